"""The Overlap Analysis process, which a text export holds and a database leaves to its viewer."""

from __future__ import annotations

from .tracks import OVERLAP, Tracks

#: A track's name, and when it is on, given the numbers of running kernels and operators.
_TRACKS = (
    ("Communication", "{m} > 0"),
    ("Communication(Not Overlapped)", "{m} > 0 AND {c} = 0"),
    ("Computing", "{c} > 0"),
    ("Free", "{c} = 0 AND {m} = 0"),
)


def write_overlap(tracks: Tracks) -> None:
    if not tracks.tables.keep(
        "edges",
        """
        SELECT device, ns, dc, dm, sum(dc) OVER so_far::INTEGER AS c, sum(dm) OVER so_far::INTEGER m
        FROM (
            SELECT device, ns, sum(c * sign)::INTEGER AS dc, sum((1 - c) * sign)::INTEGER AS dm
            FROM (
                SELECT coalesce(deviceId, 0) AS device, c, unnest([startNs, endNs]) AS ns,
                       unnest([1, -1]) AS sign
                FROM (
                    SELECT deviceId, startNs, endNs, 1 AS c FROM tasks WHERE computes
                    UNION ALL SELECT deviceId, startNs, endNs, 0 FROM operators
                )
                WHERE endNs > startNs
            )
            GROUP BY ALL
        )
        WINDOW so_far AS (PARTITION BY device ORDER BY ns ROWS UNBOUNDED PRECEDING)
        """,
    ):
        return
    pid = tracks.device_pid(OVERLAP, "device")
    names = "[" + ", ".join(f"'{name}'" for name, _ in _TRACKS) + "]"
    tracks.name(
        OVERLAP,
        f"SELECT {pid}, device, tid, {names}[tid + 1] "
        f"FROM (SELECT DISTINCT device FROM edges), range({len(_TRACKS)}) tids(tid)",
    )
    changes = " UNION ALL ".join(
        f"SELECT device, {tid} AS tid, ns, {rule.format(c='c', m='m')} AS begins FROM edges "
        f"WHERE begins <> ({rule.format(c='(c - dc)', m='(m - dm)')})"
        for tid, (_, rule) in enumerate(_TRACKS)
    )
    tracks.write(f"""
        SELECT 'X' AS ph, {names}[tid + 1] AS name, {pid} AS pid, tid, ns AS ts_ns,
               lead(ns) OVER (PARTITION BY device, tid ORDER BY ns) - ns AS dur_ns
        FROM ({changes}) QUALIFY begins AND dur_ns IS NOT NULL
    """)
