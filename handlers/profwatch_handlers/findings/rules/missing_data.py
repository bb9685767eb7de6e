"""The profiler was asked for data that the profile does not hold."""

from __future__ import annotations

from collections.abc import Iterator

from ...tables import ALLOCATIONS, EVENTS, KERNELS, MEMORY
from ..profile import ProfileFacts
from ..rule import Finding, Rule


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    if lacking := dict(_lacking(profile)):
        listed = ", ".join(f"{what} ({setting})" for what, setting in lacking.items())
        message = f"Asked for but missing, so findings may be too: {listed}."
        rows = [{"data": what, "setting": setting} for what, setting in lacking.items()]
        yield Finding(message, None, {"missing": rows}, profile.rank, severity="low")


def _lacking(profile: ProfileFacts) -> Iterator[tuple[str, str]]:
    settings = profile.section("settings")
    activities = str(settings.get("activities"))
    if "CPU" in activities and not profile.has(EVENTS):
        yield "the host's trace", "activities"
    if "NPU" in activities and not profile.has(KERNELS):
        yield "kernels", "activities"
    if settings.get("profile_memory") is True and not any(map(profile.has, (MEMORY, ALLOCATIONS))):
        yield "memory", "profile_memory"
    schedule, seen = settings.get("schedule"), {row["step"] for row in profile.steps} - {None}
    active = schedule.get("active") if isinstance(schedule, dict) else None
    if isinstance(active, int) and 0 < len(seen) < active:
        yield f"{active - len(seen)} of {active} steps", "schedule"
    if settings.get("profiler_level") not in ("Level1", "Level2"):
        return
    comm = profile.rows("comm_stats")
    if comm and all(row["bytes"] is None for row in comm):
        yield "communication details", "profiler_level"
    on_cores = [kernel for kernel in profile.kernels if "AI" in (kernel["core"] or "")]
    if on_cores and not any(kernel["shaped"] for kernel in on_cores):
        yield "input shapes", "profiler_level"
    metrics = str(settings.get("aic_metrics")).lower()
    if on_cores and "none" not in metrics:
        columns = {row["column_name"] for row in profile.query("DESCRIBE kernels")}
        if columns <= KERNELS.columns.keys():
            yield "hardware counters", "aic_metrics"


RULE = Rule(
    "missing_data",
    "Requested data is missing",
    "Copy the whole directory or run the vendor's analysis again. If the capture lacks it, let the "
    "run outlast the profiler's schedule.",
    _profile,
)
