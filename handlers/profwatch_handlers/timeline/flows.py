"""Turns flow events into arrows of two ends each, whatever the trace did with their ids."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]

START, STEP, FINISH = 0, 1, 2
END = np.dtype([(name, np.int64) for name in ("row", "key", "phase", "ts", "track", "lane")])
#: `row` is the event that lends the arrow its name.
ARROW = np.dtype([("row", np.int64), ("tail", END), ("head", END)])


def pair_flows(ends: Records, tally: Counter[str]) -> Records:
    """Join ends that share a key. All the ends of one key must be given together.

    A step or a finish hangs on the latest start or step before it, so one launch may lead to many
    kernels. Where an id is used again with as many starts as finishes, they pair off in order.
    """
    ends = ends[np.lexsort((ends["row"], ends["phase"], ends["ts"], ends["key"]))]
    # Exports that were joined repeat some events.
    repeated = np.ones(len(ends) - 1, bool)
    for name in ("key", "phase", "ts", "track"):
        repeated &= ends[name][1:] == ends[name][:-1]
    ends = ends[np.append(True, ~repeated)]

    position, phase = np.arange(len(ends)), ends["phase"]
    opens = np.append(True, ends["key"][1:] != ends["key"][:-1])
    group, first = np.cumsum(opens) - 1, np.maximum.accumulate(np.where(opens, position, 0))
    tails = np.append(-1, np.maximum.accumulate(np.where(phase != FINISH, position, -1))[:-1])
    tails[(tails < first) | (phase == START)] = -1

    starts, steps, finishes = (
        np.bincount(group[phase == wanted], minlength=group[-1] + 1)
        for wanted in (START, STEP, FINISH)
    )
    even = ((starts == finishes) & (steps == 0))[group]
    tails[even & (phase == FINISH)] = position[even & (phase == START)]
    # A device clock that lags can put a finish before its start.
    next_start = np.minimum.accumulate(np.where(phase == START, position, len(ends))[::-1])[::-1]
    early = (tails < 0) & (phase != START) & (np.append(group, -1)[next_start] == group)
    tails[early] = next_start[early]

    heads = np.flatnonzero(tails >= 0)
    tails = tails[heads]
    used = np.zeros(len(ends), bool)
    used[heads] = used[tails] = True
    backwards = ends["ts"][heads] < ends["ts"][tails]
    tally["dangling"] += int(np.count_nonzero(~used))
    tally["backwards"] += int(np.count_nonzero(backwards))

    arrows = np.empty(len(heads), ARROW)
    arrows["row"] = ends["row"][heads]
    arrows["tail"] = ends[np.where(backwards, heads, tails)]
    arrows["head"] = ends[np.where(backwards, tails, heads)]
    return arrows
