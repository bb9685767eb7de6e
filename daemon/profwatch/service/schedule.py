"""The daemon's periodic work: sweeps and upkeep."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from apscheduler.schedulers.background import BackgroundScheduler

if TYPE_CHECKING:
    from .core import Service

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY = 60
#: A larger jump of the wall clock against the monotonic one is a step.
_STEP = 2.0


class Schedule:
    """Jobs only pass a request to the thread that does the work, so none can hold up another."""

    def __init__(self, service: Service) -> None:
        self._service = service
        # On a busy host it warns of each tick that it skips, which is harmless.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._offset = time.time() - time.monotonic()
        self._scheduler = BackgroundScheduler(
            timezone="UTC", job_defaults={"misfire_grace_time": None, "coalesce": True}
        )

    def __enter__(self) -> Schedule:
        self._scheduler.start()
        self.plan()
        return self

    def __exit__(self, *exception: object) -> None:
        self._scheduler.shutdown(wait=False)

    def plan(self) -> None:
        service, watching = self._service, self._service.settings.watching
        self._scheduler.remove_all_jobs()
        for seconds, function, argument in (
            (watching.sweep, service.roots.ask_for_sweeps, "events"),
            (watching.poll, service.roots.ask_for_sweeps, "poll"),
            (_CHECKPOINT_EVERY, service.post, service.catalog.checkpoint),
        ):
            self._scheduler.add_job(function, "interval", [argument], seconds=seconds)

    def follow_clock(self) -> None:
        """APScheduler and the queue's back-off go by the wall clock, and stall if it steps back."""
        before, self._offset = self._offset, time.time() - time.monotonic()
        if abs(step := self._offset - before) > _STEP:
            log.warning("The clock has stepped by %+.0f s", step)
            self.plan()
            query = "UPDATE profiles SET not_before_ns = 0 WHERE status = 'queued'"
            self._service.post(lambda: self._service.catalog.execute(query))
