"""Adds to the ids and times in lines that `spelling` has written, without parsing their JSON.

Every line begins `,\\n{"ph":"X","pid":1,"tid":2,"ts":3.000`, and a flow's goes on with `,"id":4`.
JSON has no line break within a string, so nothing in a name or an argument can pass for a line.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .lanes import Numbers

Text = NDArray[np.uint8]

_POWERS = 10 ** np.arange(1, 19)


@dataclass(frozen=True)
class Shift:
    """What to add. None of it is negative, so no number gets shorter."""

    idents: int = 0
    flows: int = 0
    ns: int = 0


@dataclass(frozen=True)
class _Field:
    """One number of each line: where its digits end, how many they are, and its value."""

    ends: Numbers
    lengths: Numbers
    values: Numbers


def renumber(lines: bytes, by: Shift) -> bytes | memoryview:
    if by == Shift():
        return lines
    text = np.frombuffer(lines, np.uint8)
    breaks = np.flatnonzero(text == ord("\n"))
    pids = _read(text, breaks + len('\n{"ph":"X","pid":'))
    tids = _read(text, pids.ends + len(',"tid":'))
    micros = _read(text, tids.ends + len(',"ts":'))
    nanos = _read(text, micros.ends + len("."))
    phases = text[breaks + len('\n{"ph":"')]
    flows = _read(text, nanos.ends[(phases == ord("s")) | (phases == ord("f"))] + len(',"id":'))

    carry, fraction = np.divmod(nanos.values + by.ns, 1000)
    changes = [(pids, pids.values + by.idents), (tids, tids.values + by.idents)] * bool(by.idents)
    changes += [(micros, micros.values + carry), (nanos, fraction)] * bool(by.ns)
    changes += [(flows, flows.values + by.flows)] * bool(by.flows)
    lengths = [
        np.maximum(np.searchsorted(_POWERS, values, side="right") + 1, field.lengths)
        for field, values in changes
    ]
    # A number that has grown gets its room before its last digit.
    room = np.concatenate(
        [
            np.repeat(field.ends - 1, length - field.lengths)
            for (field, _), length in zip(changes, lengths, strict=True)
        ]
    )
    room.sort(kind="stable")
    longer = np.insert(text, room, 0) if len(room) else text.copy()
    for (field, values), length in zip(changes, lengths, strict=True):
        _write(longer, field.ends + np.searchsorted(room, field.ends), length, values)
    return longer.data


def _read(text: Text, starts: Numbers) -> _Field:
    ends, values = starts.copy(), np.zeros_like(starts)
    while (goes_on := (digits := text.take(ends) - np.uint8(ord("0"))) < 10).any():
        values = np.where(goes_on, values * 10 + digits, values)
        ends += goes_on
    return _Field(ends, ends - starts, values)


def _write(text: Text, ends: Numbers, lengths: Numbers, values: Numbers) -> None:
    shortest = lengths.min(initial=len(_POWERS))
    for place in range(1, lengths.max(initial=0) + 1):
        if place > shortest:
            kept = lengths >= place
            ends, lengths, values = ends[kept], lengths[kept], values[kept]
        rest = values // 10
        text[ends - place] = values - rest * 10 + ord("0")
        values = rest
