"""The device is idle for no other reason than that the host launches work too slowly."""

from __future__ import annotations

from collections.abc import Iterator

from ..profile import ProfileFacts
from ..rule import Finding, Rule, lost_to
from ..wording import duration, percent

_CAUSES = ("garbage_collection", "compilation", "synchronisation")
_IN_CANN = (
    "Look at the longest calls in the evidence. Replay a captured graph, raise "
    "ACLNN_CACHE_LIMIT, or set TASK_QUEUE_ENABLE=2."
)


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    step, idle = profile.step, profile.idleness
    lost = step.idle_ns - idle.loader_ns - sum(lost_to(profile.found, rule) for rule in _CAUSES)
    if lost <= 0:
        return
    message = f"The device is idle for {duration(lost)} a step, waiting for the host"
    side = None
    if idle.traced:
        side = "cann" if 2 * idle.cann_ns > lost else "framework"
        message += f", which is mostly {'in' if side == 'cann' else 'outside'} calls into CANN"
    message += "."
    if idle.gaps:
        most = max(idle.gaps, key=lambda gaps: gaps["total_ns"])
        share = most["total_ns"] / sum(gaps["total_ns"] for gaps in idle.gaps)
        message += f" Gaps of {most['gaps']} make {percent(share)} of all idle time."
    calls = [call for call in profile.calls("acl") if "Synchronize" not in call["name"]]
    calls.sort(key=lambda call: -call["total_ns"])
    evidence = {
        "idle_ns": step.idle_ns,
        "side": side,
        "idle_in_cann_ns": idle.cann_ns if idle.traced else None,
        "longest_gap_ns": idle.longest_ns,
        "gaps": idle.gaps,
        "calls": [{key: c[key] for key in ("name", "count", "total_ns")} for c in calls[:5]],
    }
    remedy = _IN_CANN if side == "cann" else RULE.remedy
    if profile.section("settings").get("with_stack"):
        remedy += " Measure again without with_stack, which slows the host."
    yield Finding(message, lost, evidence, profile.rank, remedy)


RULE = Rule(
    "host_bound",
    "Host-bound",
    "Launch fewer, larger kernels (fused operators, a larger batch, graph mode), and bind the "
    "process to cores with CPU_AFFINITY_CONF=1.",
    _profile,
    floor=0.05,
)
