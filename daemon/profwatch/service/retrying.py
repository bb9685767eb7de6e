"""`profwatch retry`: a new round for profiles whose files have not changed."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any

from ..catalog.queue import Priority, enqueue, hasten
from .awaiting import await_rounds, outcomes
from .extensions import Extension, Request


class Retrying(Extension):
    def requests(self) -> Mapping[str, Request]:
        return {"retry": self._retry}

    def _retry(self, payload: Any) -> Generator[Any, None, Any]:
        """`ids` names profiles. With `wait` false, the answer comes once they are queued."""
        catalog = self.service.catalog
        condition = f"id IN ({', '.join(str(int(each)) for each in payload['ids'])})"
        with catalog.transaction():
            enqueue(catalog, condition, [], Priority.REQUESTED)
            hasten(catalog, condition, [])
        if payload.get("wait", True):
            yield from await_rounds(self.service, condition, [])
        return {"profiles": outcomes(self.service, condition, [])}
