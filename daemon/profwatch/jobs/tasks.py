"""What workers do for one job. Only workers import this."""

from __future__ import annotations

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from profwatch_handlers import findings, timeline
from profwatch_handlers.cluster.analysis import analyse_job
from profwatch_handlers.manifest import Row
from profwatch_handlers.options import Options
from profwatch_handlers.problems import Problem
from profwatch_handlers.store import Stored
from profwatch_handlers.tables import EVENTS, KERNELS
from profwatch_handlers.timeline.stored import SPANS, TIMELINE

from ..queries.timelines import aligned
from ..state import sync, sync_tree
from .results import IDENTITY, NO_JOB_TIMELINE, RESULT, SUMMARY, Source, rows_file

_PHASES = ("computing_ns", "exposed_communication_ns", "free_ns")


def analyse(about: Row, sources: Sequence[Source], staged: Path, options: Options) -> Row:
    """Fill `staged` with the result folder and the catalog's rows. Returns columns of `jobs`."""
    members = [_load(source) for source in sources]
    ranks = [source.rank for source in sources]
    analysis = analyse_job(members, staged, options, ranks)
    tables = analysis.rows | {
        "findings": findings.diagnose_job(members, analysis, ranks),
        "job_problems": [vars(problem) for problem in analysis.problems],
    }
    facts = {"world_size": analysis.world_size, "missing_ranks": analysis.missing_ranks}
    facts |= _figures(tables["job_steps"])
    for table, rows in tables.items():
        with rows_file(staged, table).open("w") as stream:
            stream.writelines(json.dumps(row) + "\n" for row in rows)
    folder = staged / RESULT
    folder.mkdir()
    identity = about | {"members": [{"rank": s.rank, "uid": s.uid} for s in sources]}
    (folder / IDENTITY).write_text(json.dumps(identity))
    with (folder / SUMMARY).open("w") as stream:
        stream.write(json.dumps(identity | facts).removesuffix("}"))
        for table in tables:  # spliced, so that a large job is not held as text too
            stream.write(f',\n"{table.removeprefix("job_")}": [')
            with rows_file(staged, table).open() as lines:
                stream.writelines(
                    f"{',' if n else ''}\n{line[:-1]}" for n, line in enumerate(lines)
                )
            stream.write("]")
        stream.write("}\n")
    sync_tree(folder)
    return facts


def draw(
    sources: Sequence[Source], ranks: list[Row], staged: Path, options: Options
) -> list[Problem]:
    """Write the merged timeline into `staged`, or say why there is none. `ranks`: `job_ranks`."""
    if not options.timeline_size:
        return []
    members = [_load(source) for source in sources]
    if absent := [s.rank for s, m in zip(sources, members, strict=True) if not _has_events(m)]:
        listed = ", ".join(map(str, absent[:16])) + (", ..." if absent[16:] else "")
        message = (
            f"The events of {len(absent)} rank(s) ({listed}) are not stored here: they were pruned "
            "or not collected. Fetch them, or parse those ranks again with `profwatch retry`."
        )
        return [NO_JOB_TIMELINE(message)]
    staged.mkdir()
    cut = timeline.Cut(max_size=options.timeline_size)
    try:
        written = timeline.write_timeline(aligned(members, ranks), staged / TIMELINE, cut, options)
    except timeline.TimelineError as error:
        if error.__cause__:  # the disk's fault, which may pass
            raise error.__cause__ from None
        return [NO_JOB_TIMELINE(f"{error} The setting is timeline_size.")]
    sync(staged / TIMELINE)
    return written.problems


def _load(source: Source) -> Stored:
    stored = Stored.load(source.folder, source.profile_id)
    manifest = stored.manifest
    manifest.rank = source.rank
    # A thousand manifests are held at once, and these take most of each.
    manifest.parts, manifest.files, manifest.checksums = [], [], {}
    return stored


def _has_events(member: Stored) -> bool:
    if member.manifest.event_count and not member.files(EVENTS.name):
        return False
    files = (file for table in (EVENTS, KERNELS, SPANS) for file in member.files(table.name))
    return all(file.exists() for file in files)


def _figures(steps: list[Row]) -> Row:
    """Means over steps and ranks. The skew is in time outside communication, where ranks wait."""
    own: dict[int, list[int]] = {}
    for step in steps:
        if step["duration_ns"] is not None and step["exposed_communication_ns"] is not None:
            busy = step["duration_ns"] - step["exposed_communication_ns"]
            own.setdefault(step["rank"], []).append(busy)
    means = [statistics.mean(times) for times in own.values()]
    return {
        "step_ns": _mean(steps, "duration_ns"),
        **{phase: _mean(steps, phase) for phase in _PHASES},
        "skew_ns": round(max(means) - min(means)) if len(means) > 1 else None,
    }


def _mean(steps: list[Row], name: str) -> int | None:
    known = [step[name] for step in steps if step[name] is not None]
    return sum(known) // len(known) if known else None
