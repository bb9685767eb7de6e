"""The host waits for the device so often that it cannot queue work ahead."""

from __future__ import annotations

from collections.abc import Iterator

from ..profile import ProfileFacts
from ..rule import MEDIUM, Finding, Rule, lost_to
from ..wording import duration

#: Synchronisations for each kernel. Below it, they are not what starves the device.
_FREQUENT = 0.2


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    step = profile.step
    count = sum(call["count"] or 0 for call in profile.calls("aclrtSynchronize"))
    kernels = sum(row["count"] or 0 for row in profile.rows("op_stats"))
    blocking = str(profile.section("env").get("ASCEND_LAUNCH_BLOCKING")) == "1"
    if not blocking and (count <= 2 * step.steps or count < _FREQUENT * kernels):
        return
    idle = profile.idleness
    lost = idle.after_sync_ns
    if blocking or not idle.traced:
        explained = idle.gc_ns + idle.loader_ns + lost_to(profile.found, "compilation")
        lost = max(step.idle_ns - explained, 0)
    evidence = {"synchronisations": count, "kernels": kernels, "launch_blocking": blocking}
    cause = f"The host synchronises {count:,} times for {kernels:,} kernels"
    if blocking:
        cause = "ASCEND_LAUNCH_BLOCKING=1 makes the host wait for every kernel"
    message = f"{cause}, which leaves the device idle for {duration(lost)} a step."
    remedy = "Unset ASCEND_LAUNCH_BLOCKING: it is for debugging." if blocking else None
    yield Finding(message, lost, evidence, profile.rank, remedy)


RULE = Rule(
    "synchronisation",
    "Too many synchronisations",
    "Keep values on the device: move .item(), .cpu(), printing and branches on tensors out of "
    "the step.",
    _profile,
    floor=MEDIUM,
)
