"""The queue of profiles to parse, which is their rows with the status `queued`."""

from __future__ import annotations

import time
from collections.abc import Collection
from enum import IntEnum
from typing import Any

from .database import Catalog, Row


class Priority(IntEnum):
    LIVE = 0
    #: Somebody waits for it: `scan` or `retry`.
    REQUESTED = 1
    BACKLOG = 2
    UPGRADE = 3


def next_queued(
    catalog: Catalog,
    priority: Priority,
    *,
    busy: Collection[int],
    down_roots: Collection[str],
    largest: int | None,
) -> Row | None:
    """Live captures go in the order in which they ended, all others newest first."""
    return catalog.row(
        "SELECT * FROM profiles INDEXED BY profiles_queue "
        "WHERE status = 'queued' AND priority = ? AND not_before_ns <= ? "
        f"AND coalesce(source_bytes <= ?, 1) AND id NOT IN ({_marks(busy)}) "
        f"AND root NOT IN ({_marks(down_roots)}) "
        f"ORDER BY modified_ns {'ASC' if priority == Priority.LIVE else 'DESC'} LIMIT 1",
        [int(priority), time.time_ns(), largest, *busy, *down_roots],
    )


def enqueue(catalog: Catalog, condition: str, parameters: list[Any], priority: Priority) -> int:
    """Start a new round for those of our present, idle profiles that meet a condition."""
    return catalog.execute(
        "UPDATE profiles SET status = 'queued', priority = ?, queued_ns = ?, attempts = 0, "
        "not_before_ns = 0 WHERE present AND origin = ? "
        f"AND +status NOT IN ('collecting', 'queued', 'parsing') AND {condition}",
        [int(priority), time.time_ns(), catalog.state.origin(), *parameters],
    ).rowcount


def hasten(catalog: Catalog, condition: str, parameters: list[Any]) -> None:
    catalog.execute(
        "UPDATE profiles SET priority = min(priority, ?), not_before_ns = 0 "
        f"WHERE status = 'queued' AND {condition}",
        [int(Priority.REQUESTED), *parameters],
    )


def _marks(values: Collection[Any]) -> str:
    return ", ".join("?" * len(values))
