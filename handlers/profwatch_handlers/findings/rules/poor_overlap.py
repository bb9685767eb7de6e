"""Collectives during which nothing is computed, apart from waiting and the pipeline."""

from __future__ import annotations

from collections.abc import Iterator

from ...manifest import Row
from ..job import JobFacts, Rank
from ..profile import ProfileFacts
from ..rule import HIGH, Finding, Rule, lost_to
from ..wording import duration, percent

_CAUSES = ("slow_link", "rdma_retransmission", "small_packets", "unaligned_transfers")


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    waiting = profile.communication("wait_ns", "collective")
    return _judge(profile, waiting, profile.rank, profile.found)


def _job(job: JobFacts) -> Iterator[Finding]:
    """Across ranks, waiting is known even where the profiles do not record it."""
    rows = []
    for rank in job.ranks.values():
        waiting = max(rank.communication(name, "collective") for name in ("wait_ns", "excess_ns"))
        rows += RULE.rows(_judge(rank, waiting, rank.number, job.found), rank.step)
    return job.fold(rows)


def _judge(
    facts: ProfileFacts | Rank, waiting: int, rank: int | None, found: list[Row]
) -> Iterator[Finding]:
    step, pipeline = facts.step, facts.communication("total_ns", "p2p")
    exposed = step.exposed_communication_ns - waiting - pipeline
    # The vendor's Wait is a lower bound, but no more than the transfers can be work.
    exposed = min(exposed, facts.communication("transit_ns", "collective") or exposed)
    # Only as much can be hidden as there is computing to hide it behind.
    lost = min(exposed - lost_to(found, *_CAUSES), step.computing_ns - step.overlapped_ns)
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
