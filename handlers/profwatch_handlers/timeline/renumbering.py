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

_POWERS = 10 ** np.arange(19)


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

    # A line that is no flow has an id of no digits, which stays 0.
    changes = [(pids, pids.values + by.idents), (tids, tids.values + by.idents)] * bool(by.idents)
    if by.ns:
        carry, fraction = np.divmod(nanos.values + by.ns, 1000)
        changes += [(micros, micros.values + carry), (nanos, fraction)]
    if by.flows:
        phases = text[breaks + len('\n{"ph":"')]
        is_flow = (phases == ord("s")) | (phases == ord("f"))
        flows = _read(text, nanos.ends + is_flow * len(',"id":'))
        changes.append((flows, flows.values + is_flow * by.flows))

    # By line and then by field, which is their order in the text.
    ends = np.stack([field.ends for field, _ in changes], axis=1)
    growth = np.stack([_growth(field, values) for field, values in changes], axis=1)
    longer = np.insert(text, np.repeat(ends, growth.ravel()), 0) if growth.any() else text.copy()
    ends += np.cumsum(growth).reshape(ends.shape)
    for at, (field, values) in enumerate(changes):
        _write(longer, ends[:, at].copy(), field.lengths + growth[:, at], values)
    return longer.data


def _read(text: Text, starts: Numbers) -> _Field:
    ends, values = starts.copy(), np.zeros_like(starts)
    while (goes_on := (digits := text.take(ends) - np.uint8(ord("0"))) < 10).any():
        if goes_on.all():
            values *= 10
            values += digits
            ends += 1
        else:
            values = np.where(goes_on, values * 10 + digits, values)
            ends += goes_on
    return _Field(ends, ends - starts, values)


def _growth(field: _Field, values: Numbers) -> Numbers:
    """How many more digits the values take than the field has."""
    growth = np.zeros_like(values)
    while (over := values >= _POWERS.take(field.lengths + growth)).any():
        growth += over
    return growth


def _write(text: Text, ends: Numbers, lengths: Numbers, values: Numbers) -> None:
    shortest = lengths.min(initial=len(_POWERS))
    for place in range(1, lengths.max(initial=0) + 1):
        if place > shortest:
            kept = lengths >= place
            ends, lengths, values = ends[kept], lengths[kept], values[kept]
        rest = values // 10
        text[ends - place] = values - rest * 10 + ord("0")
        values = rest
