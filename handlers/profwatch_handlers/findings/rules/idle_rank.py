"""Ranks with next to nothing to compute, which the other rules leave out."""

from __future__ import annotations

from collections.abc import Iterator

from ..job import JobFacts
from ..rule import Finding, Rule
from ..wording import duration, numbered


def _job(job: JobFacts) -> Iterator[Finding]:
    working = {rank.number for ranks in job.working.values() for rank in ranks}
    idle = [
        rank
        for rank in job.ranks.values()
        if rank.step.count and rank.number not in working and rank.stage in job.usual
        # Without kernels, a damaged profile says nothing about the device.
        if rank.step.detailed or rank.stored.manifest.result == "done"
    ]
    if not idle:
        return
    ranks = [rank.number for rank in idle]
    computing = max(rank.step.computing_ns for rank in idle)
    usual = job.usual[idle[0].stage].computing_ns
    message = (
        f"{numbered('rank', ranks).capitalize()} computed at most {duration(computing)} a step, "
        f"against {duration(usual)} on the others: idle, not fast, and left out of comparisons."
    )
    evidence = {"ranks": ranks, "computing_ns": computing, "usual_computing_ns": usual}
    yield Finding(message, None, evidence, ranks[0], severity="medium")


RULE = Rule(
    "idle_rank",
    "Idle rank",
    "Check that the rank gets its share of the data, and that the profiler watched its device.",
    job=_job,
)
