"""What slows a profile or a job down, and what to do about it. docs/findings.md has the rules.

Importing this package loads no DuckDB, so that reports and the daemon can name the rules.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..manifest import Row
from ..problems import Code
from .job import JobFacts
from .profile import ProfileFacts
from .rule import ranked
from .rules import RULES

if TYPE_CHECKING:
    from ..cluster.analysis import JobAnalysis
    from ..store import Stored
    from ..workspace import Workspace

__all__ = ["RULES", "diagnose", "diagnose_job"]

RULE_SKIPPED = Code(
    "rule_skipped", "warning", "A rule of the findings could not be applied; the others were."
)


def diagnose(work: Workspace) -> None:
    """Fill `manifest.rows["findings"]`. Needs the summaries."""
    import duckdb

    profile = ProfileFacts(work)
    for rule in RULES:
        if rule.profile is None:
            continue
        try:
            profile.found += rule.rows(rule.profile(profile), profile.step)
        except (duckdb.DataError, duckdb.OutOfMemoryException, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            message = f"The rule {rule.name} was skipped ({cause}). Look for it in the timeline."
            work.report(RULE_SKIPPED(message))
    work.manifest.rows["findings"] = ranked(profile.found)


def diagnose_job(
    members: Sequence[Stored], analysis: JobAnalysis, ranks: Sequence[int | None] | None = None
) -> list[Row]:
    """A job's findings. Reads neither `events` nor `kernels`. `ranks` is as for `analyse_job`."""
    job = JobFacts(members, analysis, ranks)
    for rule in RULES:
        job.found += rule.rows(rule.job(job) if rule.job else job.folded(rule.name), job.step)
    return ranked(job.found)
