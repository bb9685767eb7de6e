"""Targets that need not be catalogued: a path that is not is parsed in temporary state."""

from __future__ import annotations

import dataclasses
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from profwatch_handlers.layout import holder_of, recognise

from ..catalog import Catalog, NoCatalog, NotCatalogued, Target, open_catalog, resolve_target, under
from ..errors import ProfwatchError, UsageError
from ..settings import Settings
from ..state import State

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Opened:
    catalog: Catalog
    target: Target
    #: Its ids mean nothing to the user.
    temporary: bool


@contextmanager
def open_targets(
    settings: Settings, texts: Sequence[str], progress: Callable[[Any], None] = lambda value: None
) -> Iterator[list[Opened]]:
    """One for each text. Creates no state and leaves nothing behind. Use it on the main thread."""
    with ExitStack() as stack:
        opened: dict[str, Opened] = {}
        absent: ProfwatchError | None = None
        try:
            catalog = stack.enter_context(open_catalog(State(settings.state_dir)))
        except ProfwatchError as error:
            # A path can be parsed anew, also by a user who may not read the service's state.
            absent = error
        for text in texts:
            is_path = not text.isdecimal() and os.path.exists(text)
            if absent is None and (target := _catalogued(catalog, text, is_path)):
                opened[text] = Opened(catalog, target, False)
            elif absent is not None and not is_path:
                if isinstance(absent, NoCatalog) and not text.removeprefix("job:").isdecimal():
                    raise ProfwatchError(f"{text} does not exist.")
                raise absent
        if paths := {t: holder_of(Path(os.path.realpath(t))) for t in texts if t not in opened}:
            if absent is not None and not isinstance(absent, NoCatalog):
                log.warning("Parsing without the catalog: %s", absent)
            state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="profwatch-")))
            _scan(settings, state, sorted(set(paths.values())), progress)
            own = stack.enter_context(open_catalog(State(state)))
            opened |= {text: Opened(own, _parsed(own, path), True) for text, path in paths.items()}
        yield [opened[text] for text in texts]


def _catalogued(catalog: Catalog, text: str, is_path: bool) -> Target | None:
    try:
        target = resolve_target(catalog, text)
    except NotCatalogued:
        if is_path:
            return None
        raise
    # What lies there now is not the capture that once did.
    return None if is_path and not any(row["present"] for row in target.profiles) else target


def _scan(
    settings: Settings, state: Path, paths: list[Path], progress: Callable[[Any], None]
) -> None:
    """Only what decides a result is taken over, so that nothing is published or announced."""
    from ..service.client import perform

    defaults, replace = Settings(), dataclasses.replace
    # Somebody waits for the answer, so it may take every core.
    count = settings.workers.count or len(os.sched_getaffinity(0))
    own = Settings(
        state=state,
        workers=replace(settings.workers, count=count, priority="normal"),
        parsing=replace(settings.parsing, timeline_size=0),
        limits=settings.limits,
        jobs=settings.jobs,
        storage=replace(defaults.storage, min_free=0),
        log=settings.log,
    )
    may_name_jobs = not all(map(recognise, paths))
    perform(own, "scan", {"paths": list(map(str, paths)), "finish": may_name_jobs}, progress)


def _parsed(catalog: Catalog, path: Path) -> Target:
    """Errors name paths, since the ids will be gone."""
    condition, parameters = under(path)
    inside = catalog.rows(f"SELECT * FROM profiles WHERE {condition} ORDER BY path", parameters)
    if not inside:
        raise ProfwatchError(
            f"There is no profile at {path}. Name a *_ascend_pt, *_ascend_ms or PROF_*, "
            "or a folder that holds one job."
        )
    try:
        target = resolve_target(catalog, str(path))
    except UsageError:
        listed = "\n".join(row["path"] for row in inside[:8]) + ("\n…" if inside[8:] else "")
        raise UsageError(
            f"{path} holds {len(inside)} profiles that are not one job. Name one of them, or "
            f"`profwatch scan` the folder and name a job:\n{listed}"
        ) from None
    if all(row["result"] not in ("done", "partial") for row in target.profiles):
        [profile, *_] = target.profiles
        query = "SELECT message FROM problems WHERE profile_id = ? AND severity <> 'info' LIMIT 3"
        reasons = [row["message"] for row in catalog.rows(query, [profile["id"]])]
        raise ProfwatchError("\n".join([f"{profile['path']} is {profile['status']}.", *reasons]))
    return target
