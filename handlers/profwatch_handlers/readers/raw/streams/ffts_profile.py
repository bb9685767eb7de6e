"""AI Core counters of 910B, A3 and 310B: for each kernel, and for each block."""

from __future__ import annotations

import numpy as np

from ..columns import Array, Columns, take
from ..framing import DEVICE_MAGIC, Fixed
from ..stream import Stream, timed
from .context_id_info import NO_CONTEXT
from .stars_soc import packed

#: Total cycles, then the eight events that sample.json lists.
COUNTS = ("cycles", *(f"c{n}" for n in range(8)))
_FIELDS = (
    "head:u2@0 first:u2@4 second:u2@6 flags:u2@16 context:u2@18 mode:u2@20 cycles:i8@32 "
    "events:8i8@48 time:i8@120"
)
_KERNEL, _BLOCK = 40, 41
_CUBE_ONLY, _PLUS, _MIXED = 0, 4, 5
_SUBTASK_CUBE, _SUBTASK_MIX_CUBE, _SUBTASK_MIX_VECTOR = 0, 6, 7
_OVERFLOW = 1 << 10


def counts(records: Array) -> Columns:
    return dict(zip(COUNTS, [records["cycles"], *records["events"].T], strict=True))


def _is_known(records: Array) -> Array:
    return np.isin(records["head"] & 0x3F, (_KERNEL, _BLOCK))


def _decode(records: Array, ordinals: Array) -> dict[str, Columns]:
    function, mode, subtype = records["head"] & 0x3F, records["mode"] >> 13, records["flags"] & 0xFF
    plus = mode == _PLUS
    context = np.where(plus, records["context"], NO_CONTEXT)
    rows = {
        "ids": packed(records["first"], records["second"], context),
        "time": records["time"],
        **counts(records),
    }
    cube = np.isin(mode, (_CUBE_ONLY, _MIXED))
    cube |= plus & np.isin(subtype, (_SUBTASK_CUBE, _SUBTASK_MIX_CUBE))
    overflowed = (function == _KERNEL) & (records["flags"] & _OVERFLOW != 0)
    mixed = plus & np.isin(subtype, (_SUBTASK_MIX_CUBE, _SUBTASK_MIX_VECTOR))
    other = np.char.mod("%d", function[~_is_known(records)])
    return {
        "counters": take(rows | {"cube": cube}, (function == _KERNEL) & ~overflowed),
        "block_counters": take(
            rows | {"cube": records["mode"] & 1 == 0}, (function == _BLOCK) & mixed
        ),
        "skipped": {"kind": np.append(other, np.full(overflowed.sum(), "counter overflow"))},
    }


STREAM = Stream(
    ("ffts_profile.data",),
    Fixed(128, _FIELDS, DEVICE_MAGIC),
    _decode,
    lambda records, first, last: timed(records, first, last) | ~_is_known(records),
)
