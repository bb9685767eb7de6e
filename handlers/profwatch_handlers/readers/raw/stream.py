"""How a stream of records presents itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .columns import Array, Columns
from .framing import Framing


@dataclass(frozen=True)
class Stream:
    #: File names, without the ageing class, the device number and `.slice_N`.
    names: tuple[str, ...]
    framing: Framing
    #: Records and their ordinals to rows of named tables. It must need no other file, since it
    #: runs while the capture does. A table `skipped` counts records of a `kind` that is not read.
    decode: Callable[[Array, Array], dict[str, Columns]]
    #: Which records can be genuine, given the least and the greatest plausible tick.
    sound: Callable[[Array, int, int], Array] | None = None
    #: Without it, nothing true can be said of the kernels.
    essential: bool = False
    #: Whether it counts the host's ticks even in a device's folder.
    host_ticks: bool = False


#: Added to the ordinals of `unaging` records, which describe what outlasts a step.
UNAGING = 1 << 40


def fields(records: Array, names: str) -> Columns:
    return {name: np.ascontiguousarray(records[name]) for name in names.split()}


def timed(records: Array, first: int, last: int) -> Array:
    within: Array = (records["time"] >= first) & (records["time"] <= last)
    return within
