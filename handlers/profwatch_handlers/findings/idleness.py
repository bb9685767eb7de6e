"""What the host was doing while the device stood idle: one sweep that several rules share."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..manifest import Row
from ..tables import EVENTS, KERNELS
from .rule import LOW

if TYPE_CHECKING:
    from .profile import ProfileFacts

_GAPS = {50_000: "under 50 µs", 10**6: "50 µs to 1 ms", 10**7: "1 to 10 ms"}
_LONGER = "over 10 ms"
#: A gap this long, with next to no call into CANN, is a pause of the whole interpreter.
PAUSE_NS = 200_000_000

# Every span gives two edges, and a running sum over them says what is under way until the next.
# Where spans overlap, the first cause in the CASE takes the time.
_SWEEP = """
    WITH spans AS (
        SELECT 'kernel' AS kind, start_ns, start_ns + dur_ns AS end_ns FROM kernels
        WHERE start_ns IS NOT NULL AND dur_ns >= 0 AND side IS DISTINCT FROM 'cpu'
        UNION ALL SELECT 'step', unnest({starts}), unnest({ends})
        UNION ALL FROM (
            SELECT CASE WHEN {gc} THEN 'gc'
                        WHEN {framework} THEN CASE WHEN {loading} THEN 'loader' END
                        WHEN contains(name, 'aclrtSynchronize') THEN 'sync'
                        WHEN contains(name, 'aclopCompile') THEN 'compile'
                        WHEN starts_with(name, 'AscendCL@') OR starts_with(name, 'acl') THEN 'cann'
                   END AS kind, ts_ns, ts_ns + dur_ns
            FROM events WHERE ph = 'X' AND ts_ns IS NOT NULL AND dur_ns >= 0 AND {on_host}
        ) WHERE kind IS NOT NULL
    ), edges AS (
        SELECT kind::ENUM('kernel', 'step', 'gc', 'loader', 'sync', 'compile', 'cann') AS kind,
               unnest([start_ns, end_ns]) AS time, unnest([1, -1]) AS change FROM spans
    ), stretches AS (
        SELECT lead(time) OVER so_far - time AS ns, kind = 'sync' AND change < 0 AS synchronised,
               sum((kind = 'kernel' AND change > 0)::INT) OVER so_far AS gap, {under_way}
        FROM edges WINDOW so_far AS (ORDER BY time, change DESC, kind ROWS UNBOUNDED PRECEDING)
    ), gaps AS (
        SELECT sum(ns) AS ns, bool_or(synchronised) AS synchronised,
               sum(ns * (in_gc > 0)::INT) AS gc,
               sum(ns * (in_gc = 0 AND in_loader > 0)::INT) AS loader,
               sum(ns * (in_gc + in_loader = 0 AND in_compile > 0)::INT) AS compile,
               sum(ns * (in_gc + in_loader + in_compile = 0 AND in_cann > 0)::INT) AS cann,
               sum(ns * (in_sync > 0)::INT) AS sync
        FROM stretches WHERE in_kernel = 0 AND in_step > 0 GROUP BY gap HAVING sum(ns) > 0
    )
    SELECT CASE {buckets} ELSE '{longer}' END AS gaps, synchronised,
           ns - gc - loader >= {pause} AND (cann + compile + sync) * 100 <= ns AS silent,
           count(*) AS count, sum(ns) AS ns, max(ns) AS longest, sum(gc) AS gc,
           sum(loader) AS loader, sum(compile) AS compile, sum(cann) AS cann
    FROM gaps GROUP BY ALL ORDER BY longest
"""
_LOADING = (
    "contains(name, 'DataLoader') OR contains(name, 'dataloader.py') "
    "OR contains(name, 'dataloader_next') OR name = 'dataloader'"
)


@dataclass
class Idleness:
    """Idle time in one step, by what the host did meanwhile."""

    #: Whether the trace shows the calls into CANN.
    traced: bool = False
    gc_ns: int = 0
    loader_ns: int = 0
    compile_ns: int = 0
    #: Inside any other call into CANN.
    cann_ns: int = 0
    #: What the three causes leave of the gaps in which a synchronisation returned.
    after_sync_ns: int = 0
    #: The same of long gaps in which CANN was hardly called.
    paused_ns: int = 0
    longest_ns: int | None = None
    gaps: list[Row] = field(default_factory=list)


def explain_idleness(profile: ProfileFacts) -> Idleness:
    step = profile.step
    spans = [
        (row["start_ns"], row["start_ns"] + row["duration_ns"])
        for row in profile.steps
        if None not in (row["start_ns"], row["duration_ns"], row["computing_ns"])
    ]
    if step.share(step.idle_ns) < LOW or not spans or not profile.has(KERNELS):
        return Idleness()
    framework, cann = profile.processes("role", "framework"), profile.processes("role", "cann")
    kinds = ("kernel", "step", "gc", "loader", "sync", "compile", "cann")
    rows = profile.query(
        _SWEEP.format(
            starts=[start for start, _ in spans],
            ends=[end for _, end in spans],
            gc=profile.among(profile.processes("name", "Python GC")),
            framework=profile.among(framework),
            on_host=profile.among(framework + cann),
            loading=_LOADING,
            under_way=", ".join(
                f"sum(change * (kind = '{kind}')::INT) OVER so_far AS in_{kind}" for kind in kinds
            ),
            buckets=" ".join(f"WHEN ns < {limit} THEN '{name}'" for limit, name in _GAPS.items()),
            longer=_LONGER,
            pause=PAUSE_NS,
        )
    )
    totals: Counter[str] = Counter()
    gaps: dict[str, Row] = {}
    for row in rows:
        totals.update({name: row[name] for name in ("gc", "loader", "compile", "cann")})
        rest = row["ns"] - row["gc"] - row["loader"] - row["compile"]
        totals["paused" if row["silent"] else "sync" if row["synchronised"] else "other"] += rest
        gap = gaps.setdefault(row["gaps"], {"gaps": row["gaps"], "count": 0, "total_ns": 0})
        gap["count"] += row["count"]
        gap["total_ns"] += row["ns"]
    return Idleness(
        bool(cann) and profile.has(EVENTS),
        *(
            min(totals[name] // step.steps, step.idle_ns)
            for name in ("gc", "loader", "compile", "cann", "sync", "paused")
        ),
        longest_ns=max((row["longest"] for row in rows), default=None),
        gaps=list(gaps.values()),
    )
