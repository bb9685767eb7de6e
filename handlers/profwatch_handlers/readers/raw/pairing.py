"""Pairs the start and end records of a device's tasks."""

from __future__ import annotations

import numpy as np

from .columns import Columns, length, take


def pair(edges: Columns) -> tuple[Columns, Columns]:
    """Runs, and the edges left over: those may find their partner in another batch.

    `ids` holds a record's two id words and its context, undecoded, and `closes` marks an end.
    """
    order = np.lexsort((edges["ordinal"], edges["time"], edges["ids"]))
    ids, closes = edges["ids"][order], edges["closes"][order]
    at = np.flatnonzero((ids[:-1] == ids[1:]) & ~closes[:-1] & closes[1:])
    starts, ends = order[at], order[at + 1]
    runs = take({name: edges[name] for name in edges if name != "closes"}, starts)
    runs["end"] = edges["time"][ends]
    left = np.ones(length(edges), bool)
    left[starts] = left[ends] = False
    return runs, take(edges, left)
