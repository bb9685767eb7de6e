"""Operators that fell back to the device's general-purpose cores."""

from __future__ import annotations

from collections.abc import Iterator

from ..profile import ProfileFacts
from ..rule import MOST, Finding, Rule
from ..wording import duration, names


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    rows = [
        {key: row[key] for key in ("op_type", "count", "total_ns")}
        for row in profile.rows("op_stats")
        # `*AicpuKernel` only carries out a communication operator.
        if row["core"] == "AI_CPU" and row["total_ns"] and "AicpuKernel" not in str(row["op_type"])
    ]
    rows.sort(key=lambda row: -row["total_ns"])
    lost = min(profile.step.each(sum(row["total_ns"] for row in rows)), profile.step.computing_ns)
    message = (
        f"Kernels on the AI CPU take {duration(lost)} a step: "
        f"{names(row['op_type'] for row in rows)}."
    )
    yield Finding(message, lost, {"kernels": rows[:MOST]}, profile.rank)


RULE = Rule(
    "ai_cpu",
    "AI CPU kernels",
    "Give them a data type that the AI Cores support (often int32 or float32 for int64 or "
    "float64), or replace them with equivalent operators.",
    _profile,
)
