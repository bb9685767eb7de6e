"""Communication operators, their links and their waiting, from the best source at hand."""

from __future__ import annotations

from collections import Counter

from ..cluster.groups import declared_groups
from ..engine import fetch_rows, literal
from ..manifest import Row
from ..tables import IS_COMMUNICATION, REPORTED_COMM, REPORTED_LINKS, REPORTED_TRANSFERS
from ..workspace import Workspace
from .coverage import Coverage
from .derived import COMM_LINKS, COMM_OPS, COMM_TRANSFERS, COMM_WAITS
from .subtasks import load_slices
from .tracks import Tracks, number

# Names repeat in graph mode, so sources are joined by name and occurrence. Their times differ.
_NTH = "row_number() OVER (PARTITION BY device, name ORDER BY start_ns) AS nth"
_SAME = "{0}.name = o.name AND {0}.nth = o.nth AND {0}.device IS NOT DISTINCT FROM o.device"

_KERNELS = f"""
    SELECT device, step, name, start_ns, start_ns + dur_ns AS end_ns, {_NTH}
    FROM kernels WHERE {IS_COMMUNICATION} AND name IS NOT NULL
"""
_REPORTED = f"""
    SELECT *, {_NTH} FROM (
        SELECT coalesce(device, {{device}}) AS device, step, name, comm_group, start_ns,
               start_ns + elapse_ns AS end_ns, wait_ns {{transfers}}
    )
"""
_WITH_TRANSFERS = """,
           coalesce(bytes, 0) AS bytes, coalesce(t.transit_ns, 0) AS transit_ns, rdma_bytes,
           rdma_transit_ns
    FROM reported_comm c LEFT JOIN (
        SELECT device d, step s, name n, comm_group g, sum(bytes) AS bytes,
               sum(transit_ns) AS transit_ns,
               sum(bytes) FILTER (transport = 'RDMA') AS rdma_bytes,
               sum(transit_ns) FILTER (transport = 'RDMA') AS rdma_transit_ns
        FROM reported_transfers GROUP BY ALL
    ) t ON n = name AND (d, s, g) IS NOT DISTINCT FROM (device, step, comm_group)
"""
_TRACED = f"""
    SELECT *, {_NTH} FROM (
        SELECT device, name, ts_ns AS start_ns, comm_group
        FROM comm_slices JOIN comm_lanes USING (pid, tid) WHERE NOT is_task
    )
"""
_TASK_TOTALS = """
    SELECT device, op_name, op_start, coalesce(sum(bytes), 0) AS bytes,
           coalesce(sum(transit_ns), 0) AS transit_ns, sum(rdma_bytes) AS rdma_bytes,
           sum(rdma_transit_ns) AS rdma_transit_ns,
           coalesce(max(for_peers), max(for_any), 0) AS wait_ns,
           arg_max(peer, for_peers) AS waited_for
    FROM (
        SELECT device, op_name, op_start, tid,
               sum(bytes) FILTER (transport <> 'LOCAL') AS bytes,
               sum(transit_ns) FILTER (transport <> 'LOCAL') AS transit_ns,
               sum(bytes) FILTER (transport = 'RDMA') AS rdma_bytes,
               sum(transit_ns) FILTER (transport = 'RDMA') AS rdma_transit_ns,
               sum(wait_ns) FILTER (remote) AS for_peers, sum(wait_ns) AS for_any,
               arg_max(dst_rank, wait_ns) FILTER (remote) AS peer
        FROM comm_tasks GROUP BY ALL
    ) GROUP BY ALL
"""
#: `hcom_allReduce__271_0_1` and `Default/AllReduce-op534_0` give `allReduce` and `AllReduce`.
_TYPE = (
    "coalesce(nullif(regexp_extract(o.name, '(?:^|/)(?:hcom_|Hcom|Hccl)?([A-Za-z]+)[^/]*$', 1), "
    "''), o.name)"
)
_KIND = "CASE WHEN regexp_matches({}, '(?i)send|receive|recv') THEN 'p2p' ELSE 'collective' END"

_PLACED_TASKS = """
    (FROM comm_tasks t JOIN (SELECT device AS d, step, comm_group, op_type, kind, name, traced_ns
                             FROM comm_joined) o
     ON o.name = op_name AND traced_ns = op_start AND d IS NOT DISTINCT FROM t.device)
"""
_WAITS = f"""
    SELECT device, step, comm_group, src_rank, dst_rank, count(*) AS count, sum(wait_ns) AS wait_ns
    FROM {_PLACED_TASKS} WHERE remote AND wait_ns IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_LINKS = f"""
    SELECT device, step, comm_group, op_type, kind, src_rank,
           CASE WHEN transport = 'LOCAL' THEN src_rank ELSE dst_rank END AS dst_rank, transport,
           count(*) AS count, sum(bytes) AS bytes, sum(transit_ns) AS transit_ns
    FROM {_PLACED_TASKS} WHERE transport IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_TRANSFERS = f"""
    SELECT device, step, comm_group, op_type, transport, bytes AS size_bytes,
           bytes <= 512 OR bytes % 512 = 0 AS aligned, count(*) AS count,
           sum(transit_ns) AS transit_ns
    FROM {_PLACED_TASKS} WHERE transport <> 'LOCAL' GROUP BY ALL ORDER BY ALL
"""
# The vendor's matrix has types in lower case, and calls a reduceScatter `reduce` in some versions.
_REPORTED_LINKS = """
    SELECT {device} AS device, step, comm_group, kind, src_rank, dst_rank, transport, bytes,
           transit_ns, coalesce((
               SELECT arg_min(o.op_type, length(o.op_type)) FROM types o
               WHERE o.comm_group = l.comm_group AND starts_with(lower(o.op_type), lower(l.op_type))
           ), op_type) AS op_type
    FROM reported_links l
"""
_STATS = """
    SELECT device, step, comm_group, op_type, kind, count(*) AS count,
           sum(end_ns - start_ns)::BIGINT AS total_ns, min(end_ns - start_ns) AS min_ns,
           max(end_ns - start_ns) AS max_ns, sum(bytes)::BIGINT AS bytes,
           sum(transit_ns)::BIGINT AS transit_ns, sum(wait_ns)::BIGINT AS wait_ns
    FROM comm_ops GROUP BY ALL ORDER BY device, step, comm_group, op_type
"""
# A rank starts the transfers that it records. In early matrices it may also be their target.
_PLACES = """
    SELECT comm_group, CASE WHEN min(src_rank) = max(src_rank) THEN min(src_rank)
                            ELSE min(src_rank) FILTER (src_rank = dst_rank) END,
           max(greatest(src_rank, dst_rank))
    FROM ({links}) GROUP BY ALL
"""


def comm_stats(
    work: Workspace, tracks: Tracks, device: int | None, coverage: Coverage
) -> list[Row]:
    """Store the derived communication tables, and return the catalog's rows."""
    if not _join_operators(work, tracks, device, coverage):
        return []
    work.add(COMM_OPS, "SELECT * EXCLUDE (traced_ns) FROM comm_joined ORDER BY start_ns, name")
    if not work.has(COMM_LINKS) and work.has(REPORTED_LINKS):
        types = "WITH types AS (SELECT DISTINCT comm_group, op_type FROM comm_ops)"
        work.add(COMM_LINKS, types + _REPORTED_LINKS.format(device=number(device)))
    rows = fetch_rows(work.db, _STATS)
    _describe_groups(work, rows)
    temporary = ("comm_slices", "comm_lanes", "comm_tasks", "comm_joined")
    work.db.execute("".join(f"DROP TABLE IF EXISTS {table};" for table in temporary))
    return rows


def _join_operators(
    work: Workspace, tracks: Tracks, device: int | None, coverage: Coverage
) -> bool:
    """Make `comm_joined`, and store what the sub-tasks say. False if there is no operator."""
    db = work.db
    reported = None
    if work.has(REPORTED_COMM):
        transfers = _WITH_TRANSFERS if work.has(REPORTED_TRANSFERS) else "FROM reported_comm"
        reported = _REPORTED.format(device=number(device), transfers=transfers)
    base = _KERNELS if coverage.has_operators else reported
    if base is None:
        return False
    traced, has_tasks = load_slices(work, tracks, device)
    digits = "nullif(regexp_extract(o.name, '__([0-9]{3})_', 1), '')"
    joins, groups = [], [_declared_group(work, digits), digits]
    figures: dict[str, list[str]] = {
        name: ["NULL::BIGINT"]
        for name in ("bytes", "transit_ns", "rdma_bytes", "rdma_transit_ns", "wait_ns")
    }
    source = "NULL::VARCHAR"
    if traced:
        joins.append(f"LEFT JOIN ({_TRACED}) e ON {_SAME.format('e')}")
        groups.insert(0, "e.comm_group")
    if reported:
        joins.append(f"LEFT JOIN ({reported}) r ON {_SAME.format('r')}")
        groups.insert(0, "r.comm_group")
        for name in figures if work.has(REPORTED_TRANSFERS) else ["wait_ns"]:
            figures[name].insert(0, f"r.{name}")
        source = "CASE WHEN r.name IS NOT NULL THEN 'vendor' END"
    if has_tasks:
        joins.append(
            f"LEFT JOIN ({_TASK_TOTALS}) t ON op_name = e.name AND op_start = e.start_ns "
            "AND t.device IS NOT DISTINCT FROM e.device"
        )
        for name, choices in figures.items():
            choices.insert(0, f"t.{name}")
        source = f"CASE WHEN op_name IS NOT NULL THEN 'tasks' ELSE {source} END"
    cells = ", ".join(f"coalesce({', '.join(c)}) AS {name}" for name, c in figures.items())
    db.execute(f"""
        CREATE TEMP TABLE comm_joined AS
        SELECT o.device, o.step, coalesce({", ".join(groups)}) AS comm_group, o.name,
               {_TYPE} AS op_type, {_KIND.format(_TYPE)} AS kind, o.start_ns, o.end_ns, {cells},
               {"t.waited_for" if has_tasks else "NULL"} AS waited_for, {source} AS source,
               {"e.start_ns" if traced else "NULL"} AS traced_ns
        FROM ({base}) o {" ".join(joins)}
    """)
    if has_tasks:
        for table, query in (
            (COMM_WAITS, _WAITS),
            (COMM_LINKS, _LINKS),
            (COMM_TRANSFERS, _TRANSFERS),
        ):
            work.add(table, query)
    return True


def _declared_group(work: Workspace, digits: str) -> str:
    """SQL for the hash of the one declared group that ends in an operator's three digits."""
    hashes = list(declared_groups(work.manifest.metadata))
    endings = Counter(group[-3:] for group in hashes)
    cases = [f"WHEN '{g[-3:]}' THEN {literal(g)}" for g in hashes if endings[g[-3:]] == 1]
    return f"CASE {digits} {' '.join(cases)} END" if cases else "NULL"


def _describe_groups(work: Workspace, stats: list[Row]) -> None:
    """Put the rank's groups into the metadata, where grouping into jobs finds them.

    Operators whose group nothing names count as one group, "".
    """
    groups: dict[str, Row] = {row["comm_group"] or "": {} for row in stats}
    links = " UNION ALL ".join(
        f"SELECT comm_group, src_rank, dst_rank FROM {table.name}"
        for table in (COMM_LINKS, COMM_WAITS)
        if work.has(table)
    )
    if links:
        for group, own, highest in work.db.execute(_PLACES.format(links=links)).fetchall():
            groups[group or ""] = {"local_rank": own, "highest_rank": highest}
    work.manifest.metadata["comm_groups"] = dict(sorted(groups.items()))
