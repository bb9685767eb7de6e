"""Completes `kernels`: from the trace where no table lists them, and with step and device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..engine import fetch_rows, fetch_value, literal
from ..problems import Code
from ..sources import Aspect
from ..tables import KERNELS
from ..workspace import Workspace
from .marks import Mark, Marks
from .tracks import Tracks, number

FROM_TRACE = Code(
    "kernels_from_trace",
    "info",
    "There is no kernel table, so kernels were taken from the trace, without types or shapes.",
)

#: The `Task Type` of each task that computes, and the core that a kernel table gives it.
_CORES = {
    "AI_CORE": ("AI_CORE", "KERNEL_AICORE", "AIC_SQE"),
    "AI_VECTOR_CORE": ("AI_VECTOR_CORE", "KERNEL_AIVEC", "AIV", "AIV_SQE"),
    "MIX_AIC": ("MIX_AIC", "KERNEL_MIX_AIC"),
    "MIX_AIV": ("MIX_AIV", "KERNEL_MIX_AIV"),
    "AI_CPU": ("AI_CPU", "KERNEL_AICPU", "AICPU_SQE"),
    "DSA_SQE": ("DSA_SQE",),
    "DVPP": ("DVPP",),
}

#: SQL that is true for a slice of a communication process that is a sub-task, not an operator.
IS_SUB_TASK = (
    "coalesce(contains(args, '\"task type\"') OR contains(args, '\"transport type\"'), false)"
)

#: The vendor rounds a task's start differently in the trace and in the kernel table.
_SLACK_NS = 500

# The first and last start on the device of what each step launched.
_LAUNCHES = """
    SELECT device, {step} AS step, min(started), max(started)
    FROM (
        SELECT min(ts_ns) FILTER (ph = 's') AS launched, min(ts_ns) FILTER (ph = 'f') AS started,
               min({device}) FILTER (ph = 'f') AS device
        FROM events WHERE cat = '{category}' AND (ph = 's' OR ph = 'f' AND {on_device}) GROUP BY id
    )
    WHERE started IS NOT NULL AND launched IS NOT NULL GROUP BY ALL
"""


def derive_kernels(work: Workspace, tracks: Tracks) -> None:
    """Take the device's computing tasks and communication operators from the trace."""
    if Aspect.KERNELS in work.sources or not (
        tracks.pids("device") or tracks.pids("communication")
    ):
        return
    cases = " ".join(
        f"WHEN task_type IN ({', '.join(map(literal, types))}) THEN '{core}'"
        for core, types in _CORES.items()
        if core != "AI_CPU" or Aspect.AICPU not in work.sources
    )
    # A `_SQE` track repeats the queue entries of tasks that a stream's track shows.
    repeats = [
        f"pid = {literal(pid)} AND tid = {literal(tid)}"
        for (pid, tid), name in tracks.threads.items()
        if name.endswith("_SQE")
    ] + [
        f"pid = {literal(p['pid'])}" for p in tracks.processes if (p["name"] or "").endswith("_SQE")
    ]
    count = work.add(
        KERNELS,
        f"""
        SELECT * FROM (
            SELECT {tracks.device_sql()} AS device, name, ts_ns AS start_ns, dur_ns, 'npu' AS side,
                   CASE WHEN {tracks.within("communication")} THEN 'COMMUNICATION'
                        {cases} END AS core,
                   {_identifier("Physic Stream Id", "Stream Id")} AS stream_id,
                   {_identifier("Task Id")} AS task_id, {_identifier("Model Id")} AS model_id
            FROM (
                SELECT *, args ->> 'Task Type' AS task_type FROM events
                WHERE ph = 'X' AND {tracks.within("device", "communication")}
                  AND NOT {IS_SUB_TASK} AND NOT coalesce({" OR ".join(repeats) or "false"}, false)
            )
        ) WHERE core IS NOT NULL
        """,
    )
    if count:
        work.report(
            FROM_TRACE(
                f"{count} kernels were taken from the trace. For their types, shapes and counters, "
                "add the vendor's kernel_details.csv or op_summary file."
            )
        )


def _identifier(*keys: str) -> str:
    values = ", ".join(f"args ->> '{key}'" for key in keys)
    return f"nullif(try_cast(coalesce({values}) AS BIGINT), 4294967295)"


def complete_kernels(work: Workspace, tracks: Tracks, marks: Marks, device: int | None) -> None:
    """Rewrite `kernels` with steps and the only device filled in, if that changes any row."""
    if not work.has(KERNELS) or (not marks and device is None):
        return
    on_device = "side IS DISTINCT FROM 'cpu'"
    [lacking] = fetch_rows(
        work.db,
        f"SELECT bool_or(device IS NULL AND {on_device}) AS device, bool_or(step IS NULL) AS step "
        "FROM kernels",
    )
    new_device, changes = "device", []
    if device is not None and lacking["device"]:
        new_device = f"coalesce(device, CASE WHEN {on_device} THEN {number(device)} END)"
        changes.append(f"{new_device} AS device")
    if marks and lacking["step"]:
        step = _step_sql(work, tracks, marks, device, new_device)
        query = f"SELECT true FROM kernels WHERE step IS NULL AND {step} IS NOT NULL LIMIT 1"
        if changes or fetch_value(work.db, query):
            changes.append(f"coalesce(step, {step}) AS step")
    if changes:
        work.replace(KERNELS, f"SELECT * REPLACE ({', '.join(changes)}) FROM kernels")


def _step_sql(
    work: Workspace, tracks: Tracks, marks: Marks, device: int | None, device_sql: str
) -> str:
    if marks.host:
        default = step_at("start_ns", marks.host.values())
        windows = _device_windows(work, tracks, marks, device)
    else:
        default = "NULL::BIGINT"
        windows = {on: list(steps.values()) for on, steps in marks.iterations.items()}
    if not windows:
        return default
    cases = [f"WHEN side = 'cpu' THEN {default}"] if marks.host else []
    if None in windows:  # a trace that names no device speaks for all
        default = step_at("start_ns", windows.pop(None))
    cases += [
        f"WHEN {device_sql} = {on} THEN {step_at('start_ns', w)}" for on, w in windows.items()
    ]
    return f"CASE {' '.join(cases)} ELSE {default} END" if cases else default


def _device_windows(
    work: Workspace, tracks: Tracks, marks: Marks, device: int | None
) -> dict[int | None, list[Mark]]:
    """A device lags its host: a step lasts there until the last task that it launched."""
    if not tracks.pids("device") and not tracks.pids("communication"):
        return {}
    # The framework's flows come first: its task queue may call CANN a step later.
    for category in ("async_npu", "HostToDevice"):
        query = _LAUNCHES.format(
            step=step_at("launched", marks.host.values()),
            device=tracks.device_sql(device),
            category=category,
            on_device=tracks.within("device", "communication"),
        )
        spans = {(on, step): span for on, step, *span in work.db.execute(query).fetchall()}
        if spans:
            break
    windows: dict[int | None, list[Mark]] = {on: [] for on, _ in spans}
    for on, steps in windows.items():
        next_first = None
        for mark in sorted(marks.host.values(), key=lambda mark: -mark.start_ns):
            if (on, mark.step) not in spans:
                steps.append(mark)
                continue
            first, last = spans[on, mark.step]
            slack = _SLACK_NS if next_first is None else min(_SLACK_NS, (next_first - last) // 2)
            start = max(first - _SLACK_NS, min(mark.start_ns, first))
            steps.append(Mark(mark.step, start, max(last + max(slack, 1), mark.end_ns)))
            next_first = first
    return windows


def step_at(time: str, marks: Iterable[Mark]) -> str:
    """SQL for the step at a time; of two that overlap, the earlier.

    A binary search rather than a join, which would have to sort the rows and lose their order.
    """
    edges: list[tuple[int, int | None]] = []
    for mark in sorted(marks, key=lambda mark: (mark.start_ns, mark.step)):
        start = mark.start_ns
        if edges and start <= edges[-1][0]:
            if mark.end_ns <= edges[-1][0]:
                continue
            start = edges.pop()[0]
        edges += [(start, mark.step), (mark.end_ns, None)]
    return _search(time, [(0, None), *edges])


def _search(time: str, edges: Sequence[tuple[int, int | None]]) -> str:
    if len(edges) == 1:
        return number(edges[0][1])
    half = len(edges) // 2
    later, earlier = _search(time, edges[half:]), _search(time, edges[:half])
    return f"CASE WHEN {time} >= {edges[half][0]} THEN {later} ELSE {earlier} END"
