"""Collectives during which nothing is computed, apart from waiting and the pipeline."""

from __future__ import annotations

from collections.abc import Iterator

from ...manifest import Row
from ..breakdown import Breakdown
from ..job import JobFacts
from ..profile import ProfileFacts
from ..rule import HIGH, Finding, Rule, lost_to
from ..wording import duration, percent

_CAUSES = ("slow_link", "rdma_retransmission", "small_packets", "unaligned_transfers")


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    waiting = profile.communication("wait_ns", "collective")
    pipeline = profile.communication("total_ns", "p2p")
    return _judge(profile.step, profile.rank, waiting, pipeline, profile.found)


def _job(job: JobFacts) -> Iterator[Finding]:
    """Across ranks, waiting is known even where the profiles do not record it."""
    rows = []
    for rank in job.ranks.values():
        waiting = max(rank.communication(name, "collective") for name in ("wait_ns", "excess_ns"))
        pipeline = rank.communication("total_ns", "p2p")
        rows += RULE.rows(_judge(rank.step, rank.number, waiting, pipeline, job.found), rank.step)
    return job.fold(rows)


def _judge(
    step: Breakdown, rank: int | None, waiting: int, pipeline: int, found: list[Row]
) -> Iterator[Finding]:
    exposed = step.exposed_communication_ns - waiting - pipeline - lost_to(found, *_CAUSES)
    # Only as much can be hidden as there is computing to hide it behind.
    lost = min(exposed, step.computing_ns - step.overlapped_ns)
    if lost <= step.overlapped_ns:
        return
    hidden = step.overlapped_ns / max(step.communication_ns, 1)
    message = (
        f"{f'Only {percent(hidden)}' if hidden else 'None'} of the communication overlaps "
        f"computing; up to {duration(lost)} a step could be hidden."
    )
    evidence = {
        "exposed_communication_ns": step.exposed_communication_ns,
        "overlapped_ns": step.overlapped_ns,
        "known_waiting_ns": waiting,
        "point_to_point_ns": pipeline,
    }
    yield Finding(message, lost, evidence, rank)


RULE = Rule(
    "poor_overlap",
    "Poor overlap",
    "Reduce gradients and gather parameters behind the computation (in Megatron, "
    "--overlap-grad-reduce and --overlap-param-gather), or use async_op=True.",
    _profile,
    _job,
    floor=HIGH,
)
