"""Python's collector holds the interpreter while the device runs dry."""

from __future__ import annotations

from collections.abc import Iterator

from ..profile import ProfileFacts
from ..rule import Finding, Rule
from ..wording import duration


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    idle = profile.idleness
    evidence = {"longest_gap_ns": idle.longest_ns, "inferred": False}
    if profile.processes("name", "Python GC"):
        message = f"The device is idle for {duration(idle.gc_ns)} a step in garbage collection."
        yield Finding(message, idle.gc_ns, evidence, profile.rank)
    elif idle.traced and not profile.section("settings").get("gc_detect_threshold"):
        message = (
            f"The host pauses for {duration(idle.paused_ns)} a step without calling CANN, as it "
            "does in garbage collection. Collections were not recorded."
        )
        remedy = f"Profile with gc_detect_threshold=1 to be sure. {RULE.remedy}"
        yield Finding(message, idle.paused_ns, evidence | {"inferred": True}, profile.rank, remedy)


RULE = Rule(
    "garbage_collection",
    "Garbage collection",
    "Call gc.freeze() after start-up, or gc.disable() and collect on all ranks at the same step.",
    _profile,
)
