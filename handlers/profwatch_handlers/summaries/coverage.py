"""Whether `kernels` holds the whole capture, or the vendor's summaries know more."""

from __future__ import annotations

from dataclasses import dataclass

from ..sources import Aspect
from ..tables import IS_COMMUNICATION, KERNELS, REPORTED_COMM
from ..workspace import Workspace
from .agreement import FLOAT_NS, is_whole, warn


@dataclass(frozen=True)
class Coverage:
    whole: bool
    #: Whether communication operators are to be listed from `kernels`.
    has_operators: bool


def kernel_coverage(work: Workspace) -> Coverage:
    """A table that was cut between two rows reads without fault, but lacks operators that the
    vendor's analysis of communication lists.
    """
    if not work.has(KERNELS):
        return Coverage(whole=False, has_operators=False)
    whole = is_whole(work, Aspect.KERNELS)
    query = f"""
        SELECT count(*), sum(dur_ns), count(step), sum(dur_ns) FILTER (step IS NOT NULL)
        FROM kernels WHERE {IS_COMMUNICATION}
    """
    [(count, total, *in_steps)] = work.db.execute(query).fetchall()
    if not work.has(REPORTED_COMM):
        return Coverage(whole, count > 0)
    query = "SELECT count(*), coalesce(sum(elapse_ns), 0) FROM reported_comm"
    [(their_count, their_total)] = work.db.execute(query).fetchall()
    # The vendor's analysis leaves out what ran outside the steps.
    for our_count, our_total in ((count, total), in_steps):
        if our_count == their_count and abs((our_total or 0) - their_total) <= FLOAT_NS * count:
            return Coverage(whole, has_operators=True)
    whole = whole and count >= their_count
    if count:
        said = f"{count} operators take {total} ns, the vendor's {their_count} {their_total} ns"
        warn(work, "comm_stats", [said], ours_kept=whole)
    return Coverage(whole, has_operators=whole)
