"""Keys by which an index finds the few captures that could share a job with a given one."""

from __future__ import annotations

import hashlib
import re

from .capture import Capture
from .grouping import apply_pattern
from .groups import is_unique_to_a_run
from .places import below_root, places, role
from .windows import CLOCK_SKEW_NS

_PERIOD_NS = 2 * CLOCK_SKEW_NS
#: Bounds the keys of a very long capture, or of one with a damaged time.
_MOST_PERIODS = 120


def ties(capture: Capture, expression: re.Pattern[str] | None) -> set[int]:
    """Captures that `group_jobs` could put together share one of these. Most others share none."""
    capture, labels = apply_pattern(capture, expression)
    if capture.rank is None:
        return set()
    if labels is not None:
        return {_number("pattern", labels)}
    if capture.started_ns is None:
        return set()
    # Whether the 3 of `prof_3` is a rank's depends on the neighbours, so it cannot be in the key.
    keys = [("place", places([capture])[0].rstrip("#0123456789")), ("below", below_root(capture))]
    keys += [("group", group) for group in capture.groups if is_unique_to_a_run(group)]
    first = (capture.started_ns - CLOCK_SKEW_NS // 2) // _PERIOD_NS
    last = (max(capture.started_ns, capture.ended_ns or 0) + CLOCK_SKEW_NS // 2) // _PERIOD_NS
    its_role = role(capture)
    periods = range(first, last + 1)[:_MOST_PERIODS]
    return {_number(key, its_role, period) for key in keys for period in periods}


def _number(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(key).encode(), digest_size=8).digest(), signed=True)
