"""The timeline of a profile or a job, cut as asked."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from profwatch_handlers import timeline
from profwatch_handlers.options import Options
from profwatch_handlers.timeline.cut import BadCut, Cut, TimelineError

from ..catalog import Catalog, Target, stored_results
from ..errors import ProfwatchError, UsageError


def parse_cut(**choices: str | None) -> Cut:
    try:
        return Cut.parse(**choices)
    except BadCut as error:
        raise UsageError(str(error)) from error


def members(catalog: Catalog, target: Target) -> list[timeline.Member]:
    return [timeline.Member(stored) for stored in stored_results(catalog, target)]


def write_target_timeline(
    catalog: Catalog,
    target: Target,
    output: Path,
    cut: Cut,
    options: Options,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> timeline.Written:
    try:
        return timeline.write_timeline(members(catalog, target), output, cut, options, progress)
    except BadCut as error:
        raise UsageError(str(error)) from error
    except TimelineError as error:
        raise ProfwatchError(str(error)) from error
