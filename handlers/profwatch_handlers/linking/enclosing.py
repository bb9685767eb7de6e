"""Finds the slice that was running on a thread at a given moment."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from ..writer import TableWriter
from .spool import Spool, stream


def enclosing(out: TableWriter, slices: str, moments: str, *, outermost: bool = False) -> Spool:
    """Pair the `key` of each moment with that of the slice around it, as `moment` and `slice`.

    `slices` is a query for (lane, start, stop, key) and `moments` one for (lane, time, key), with
    lanes of one type. Both ends belong to a slice. Of several slices, the last to start is taken,
    or with `outermost` the first. One sorted pass does it; a range join could take quadratic time.
    """
    query = f"""
        SELECT lane, time, stop, key FROM (
            SELECT hash(lane) AS lane, start AS time, stop, key FROM ({slices}) WHERE stop >= start
            UNION ALL
            SELECT hash(lane), time, NULL, key FROM ({moments}) WHERE time IS NOT NULL
        ) ORDER BY lane, time, stop DESC NULLS LAST, key DESC
    """
    return Spool(out, "moment slice").add_tuples(_sweep(stream(out.db, query), outermost))


def _sweep(
    rows: Iterable[tuple[int, int, int | None, int]], outermost: bool
) -> Iterator[tuple[int, int]]:
    running: deque[tuple[int, int]] = deque()
    side, drop = (0, running.popleft) if outermost else (-1, running.pop)
    current = None
    for lane, time, stop, key in rows:
        if lane != current:
            current = lane
            running.clear()
        while running and running[side][0] < time:
            drop()
        if stop is not None:
            running.append((stop, key))
        elif running:
            yield key, running[side][1]
