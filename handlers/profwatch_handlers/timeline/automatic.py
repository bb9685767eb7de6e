"""The pipeline's stage: each profile's own timeline, and what later timelines will need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..manifest import Artifact
from ..store import Stored
from ..workspace import Workspace
from .activity import store_activity
from .cut import Cut, TimelineError
from .index import build_index
from .members import Member
from .remarks import NO_TIMELINE, about_events
from .stored import SPANS
from .writing import ENGINE_MEMORY, Timeline

TIMELINE = "timeline.json.gz"

_FEW_EVENTS = 300_000


def write_automatic_timeline(work: Workspace) -> None:
    def store_spans(rows: Iterable[Mapping[str, Any]]) -> list[str]:
        work.add(SPANS, rows)
        return work.manifest.tables[SPANS.name]

    index = build_index(work.db, work.folder, work.manifest, store_spans)
    index.save(work.folder)
    store_activity(work)
    problems = about_events(index.tally)
    if index.rows > _FEW_EVENTS:
        work.db.execute(f"SET memory_limit = '{min(work.options.engine_memory, ENGINE_MEMORY)}B'")
    if index.rows:
        members = [Member(Stored(work.folder, work.manifest))]
        cut = Cut(max_size=work.options.timeline_size)
        timeline = Timeline(work.db, work.out.scratch, members, cut, work.options)
        try:
            written = timeline.write(work.folder / TIMELINE, lambda done, total: None)
            work.manifest.artifacts.append(Artifact("timeline", TIMELINE, written.bytes))
            problems = written.problems
        except TimelineError as error:
            problems.append(NO_TIMELINE(f"{error} The setting is timeline_size."))
    for problem in problems:
        work.report(problem)
