"""Splits the profiles of one place into capture windows, without trusting their clocks."""

from __future__ import annotations

import bisect
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .capture import Capture

SECOND = 1_000_000_000
#: How far the clocks of two hosts may differ.
CLOCK_SKEW_NS = 30 * SECOND
_SAME_HOST_GAP_NS = SECOND
#: How many of the nearest windows that fit are compared.
_CANDIDATES = 8

_Cost = tuple[bool, bool, int]


def _start(capture: Capture) -> int:
    return capture.started_ns or 0


def _span(capture: Capture) -> tuple[int, int]:
    return _start(capture), capture.ended_ns or _start(capture)


def _gap(a: tuple[int, int], b: tuple[int, int]) -> int:
    return max(a[0], b[0]) - min(a[1], b[1])


def order(capture: Capture) -> tuple[int, str, str]:
    """A total order that owes nothing to arrival."""
    return _start(capture), capture.path, capture.origin


@dataclass(eq=False)
class Window:
    """Profiles of different ranks that were captured together."""

    first: Capture
    members: dict[int | None, Capture] = field(default_factory=dict)
    hosts: dict[str, tuple[int, int]] = field(default_factory=dict)
    groups: set[str] = field(default_factory=set)
    steps: tuple[int, int] | None = None
    world_size: int | None = None

    def __post_init__(self) -> None:
        self.add(self.first)

    def add(self, capture: Capture) -> None:
        self.members[capture.rank] = capture
        self.groups |= capture.groups
        self.steps = self.steps or capture.steps
        self.world_size = self.world_size or capture.world_size
        if capture.host is not None:
            start, end = _span(capture)
            known = self.hosts.get(capture.host, (start, end))
            self.hosts[capture.host] = min(known[0], start), max(known[1], end)

    def admits(self, capture: Capture, *, timed: bool = True) -> bool:
        if capture.rank in self.members:
            return False
        if self.steps and capture.steps and _gap(self.steps, capture.steps) > 0:
            return False
        if not timed:
            return True
        if self.world_size and capture.world_size and self.world_size != capture.world_size:
            return False
        if capture.host in self.hosts:
            return _gap(self.hosts[capture.host], _span(capture)) <= _SAME_HOST_GAP_NS
        return _gap(_span(self.first), _span(capture)) <= CLOCK_SKEW_NS


def split(captures: Sequence[Capture], *, timed: bool = True) -> list[Window]:
    """Match each rank's captures to the windows so far, the rank with the most captures first.

    Unless `timed`, time only chooses among the windows and never rules one out.
    """
    lanes: dict[int | None, list[Capture]] = {}
    for capture in sorted(captures, key=order):
        lanes.setdefault(capture.rank, []).append(capture)
    longest = max(end - start for start, end in map(_span, captures))
    reach = 2 * CLOCK_SKEW_NS + longest if timed else None
    windows: list[Window] = []
    for _, lane in sorted(lanes.items(), key=lambda item: (-len(item[1]), item[0])):
        free, shift = list(windows), _shift(lane, windows, timed)
        matches = [_best(capture, free, shift, reach) for capture in lane]
        # The surest match goes first, so that a stray capture cannot take its window.
        for _, n in sorted((match[0], n) for n, match in enumerate(matches) if match):
            matches[n] = match = _best(lane[n], free, shift, reach)
            if match:
                free.pop(match[1]).add(lane[n])
        if new := [Window(c) for c, match in zip(lane, matches, strict=True) if not match]:
            windows = sorted(windows + new, key=lambda window: order(window.first))
    return windows


def _shift(lane: list[Capture], windows: list[Window], timed: bool) -> int:
    """A rank with as many captures as there are windows shows how far off its clock is."""
    if len(lane) != len(windows):
        return 0
    pairs = list(zip(lane, windows, strict=True))
    if not all(window.admits(capture, timed=timed) for capture, window in pairs):
        return 0
    return statistics.median_low(_start(c) - _start(window.first) for c, window in pairs)


def _best(
    capture: Capture, free: list[Window], shift: int, reach: int | None
) -> tuple[_Cost, int] | None:
    time = _start(capture) - shift
    found: list[tuple[_Cost, int]] = []
    for distance, n in _nearest(free, time):
        if len(found) == _CANDIDATES or (reach is not None and distance > reach):
            break
        window = free[n]
        if window.admits(capture, timed=reach is not None):
            beside = capture.host in window.hosts
            beside = beside and _gap(window.hosts[capture.host or ""], _span(capture)) <= 0
            found.append(((window.groups.isdisjoint(capture.groups), not beside, distance), n))
    return min(found, default=None)


def _nearest(windows: list[Window], time: int) -> Iterator[tuple[int, int]]:
    """The distance and index of each window, nearest first."""
    after = bisect.bisect_left(windows, time, key=lambda window: _start(window.first))
    before = after - 1
    while before >= 0 or after < len(windows):
        back = time - _start(windows[before].first) if before >= 0 else None
        ahead = _start(windows[after].first) - time if after < len(windows) else None
        if ahead is not None and (back is None or ahead <= back):
            yield ahead, after
            after += 1
        elif back is not None:
            yield back, before
            before -= 1
