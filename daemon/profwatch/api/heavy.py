"""Questions that need event data, answered by a worker process under limits."""

from __future__ import annotations

import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

from ..catalog import NotCatalogued
from ..errors import ProfwatchError, TimedOut, UsageError
from ..queries.answers import QueryTimedOut
from ..service.core import Service
from ..workers import Task, TaskFailed, WorkerStopped

#: Besides the parsing workers. More requests than this wait their turn.
_AT_ONCE = threading.BoundedSemaphore(2)
_EXPECTED = (NotCatalogued, UsageError, TimedOut)


def ask(service: Service, question: str, target: str | None, **arguments: Any) -> Any:
    """Blocks until the function of that name in `questions` has answered with plain data."""
    settings = service.settings
    # Writing out a large profile is no runaway query, and may take as long as parsing it.
    seconds = settings.workers.timeout if "output" in arguments else settings.limits.query_time
    if not _AT_ONCE.acquire(timeout=settings.limits.query_time):
        raise TimedOut("Other queries are keeping the daemon busy. Try again shortly.")
    try:
        # A worker that is stopped cannot tidy up, so its temporary files are ours to remove.
        scratch = Path(tempfile.mkdtemp(dir=service.state.staging))
        try:
            call = (settings, scratch, question, target, arguments)
            return service.workers.run(
                Task(f"{__package__}.questions:answer", call, timeout=seconds)
            )
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except WorkerStopped as error:
        if error.cause == "time":
            raise QueryTimedOut(seconds) from error
        raise ProfwatchError(f"{error}. Narrow the query, or raise workers.memory.") from error
    except TaskFailed as error:
        if "BadQuery" in error.kinds:
            raise UsageError(str(error)) from error
        kind = next((kind for kind in _EXPECTED if kind.__name__ in error.kinds), ProfwatchError)
        raise kind(str(error)) from error
    finally:
        _AT_ONCE.release()
