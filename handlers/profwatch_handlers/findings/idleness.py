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

_GAPS = {
    "under 50 µs": (0, 50_000),
    "50 µs to 1 ms": (50_000, 10**6),
    "1 to 10 ms": (10**6, 10**7),
    "over 10 ms": (10**7, 2**63 - 1),
}
#: A gap this long, with next to no call into CANN, is a pause of the whole interpreter.
PAUSE_NS = 200_000_000

_SPANS = """
    SELECT {kinds[kernel]} AS kind, start_ns, start_ns + dur_ns AS end_ns FROM kernels
    WHERE start_ns IS NOT NULL AND dur_ns >= 0 AND side IS DISTINCT FROM 'cpu'
    UNION ALL SELECT {kinds[step]}, unnest({starts}), unnest({ends})
    UNION ALL FROM (
        SELECT CASE WHEN {gc} THEN {kinds[gc]}
                    WHEN {framework} THEN CASE WHEN {loading} THEN {kinds[loader]} END
                    WHEN contains(name, 'aclrtSynchronize') THEN {kinds[sync]}
                    WHEN contains(name, 'aclopCompile') THEN {kinds[compile]}
                    WHEN starts_with(name, 'AscendCL@') OR starts_with(name, 'acl')
                        THEN {kinds[cann]}
               END AS kind, ts_ns, ts_ns + dur_ns
        FROM events WHERE ph = 'X' AND ts_ns IS NOT NULL AND dur_ns >= 0 AND {on_host}
    ) WHERE kind IS NOT NULL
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
    from .sweep import CAUSES, KINDS, find_gaps

    query = _SPANS.format(
        kinds={kind: number for number, kind in enumerate(KINDS)},
        starts=[start for start, _ in spans],
        ends=[end for _, end in spans],
        gc=profile.among(profile.processes("name", "Python GC")),
        framework=profile.among(framework),
        on_host=profile.among(framework + cann),
        loading=_LOADING,
    )
    totals: Counter[str] = Counter()
    sizes: list[Row] = [{"gaps": name, "count": 0, "total_ns": 0} for name in _GAPS]
    longest = 0
    for gaps in find_gaps(profile.work.db, query, profile.work.out.scratch):
        ns = gaps["ns"]
        longest = max(longest, int(ns.max(initial=0)))
        awake = ns - gaps["gc"] - gaps["loader"]
        calling = gaps["cann"] + gaps["compile"] + gaps["sync"]
        silent = (awake >= PAUSE_NS) & (calling <= ns // 100)
        rest = awake - gaps["compile"]
        totals.update({cause: int(gaps[cause].sum()) for cause in CAUSES})
        totals["paused"] += int(rest[silent].sum())
        totals["sync"] += int(rest[~silent & (gaps["returned"] > 0)].sum())
        for size, (least, limit) in zip(sizes, _GAPS.values(), strict=True):
            lengths = ns[(ns >= least) & (ns < limit)]
            size["count"] += len(lengths)
            size["total_ns"] += int(lengths.sum())
    each = {name: min(total // step.steps, step.idle_ns) for name, total in totals.items()}
    return Idleness(
        traced=bool(cann) and profile.has(EVENTS),
        gc_ns=each["gc"],
        loader_ns=each["loader"],
        compile_ns=each["compile"],
        cann_ns=each["cann"],
        after_sync_ns=each["sync"],
        paused_ns=each["paused"],
        longest_ns=longest or None,
        gaps=[size for size in sizes if size["count"]],
    )
