"""The task scheduler's notes: step marks, the device's side of mstx, and task id wraps."""

from __future__ import annotations

import numpy as np

from ..columns import Array, Columns, take
from ..framing import Fixed
from ..stream import Stream, fields, timed

_MARK, _FLIP = 10, 14
#: A mark's `label` says what it marks. A flip has other fields in the same bytes.
_FIELDS = (
    "tag:u1@1 time:i8@8 index:u8@16 model:u8@24 stream:u2@32 task:u2@34 label:u2@36 "
    "flip_stream:u2@16 flip:u2@18 flip_task:u2@22"
)


def _sound(records: Array, first: int, last: int) -> Array:
    other = ~np.isin(records["tag"], (0, _MARK, _FLIP))
    return timed(records, first, last) | other


def _decode(records: Array, ordinals: Array) -> dict[str, Columns]:
    tags = records["tag"]
    marks = fields(records, "time index model task label") | {"stream": records["stream"] & 0x7FF}
    flips = {"stream": records["flip_stream"], "task": records["flip_task"]}
    return {
        "step_points": take(marks, tags == _MARK),
        "flips": take(flips | fields(records, "time flip"), tags == _FLIP),
        "skipped": {"kind": tags[(tags != _MARK) & (tags != _FLIP)]},
    }


STREAM = Stream(("ts_track.data",), Fixed(40, _FIELDS), _decode, _sound)
