"""Which profiles are ranks of one job. Imports neither DuckDB nor NumPy: the daemon calls it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from .capture import Capture, census
from .groups import is_unique_to_a_run
from .places import below_root, places, role
from .windows import Window, order, split

__all__ = ["BadPattern", "Capture", "Job", "compile_pattern", "group_jobs"]

#: Named groups that describe a member, and so do not tell jobs apart.
_OF_A_MEMBER = ("rank", "host")
#: How many earlier windows, in order of time, one is tried against across directories.
_LOOK_BACK = 16

Labels = tuple[tuple[str, str], ...]


class BadPattern(ValueError):
    pass


@dataclass(frozen=True)
class Job:
    name: str
    #: In order of rank. A rank that the pattern gave is filled in.
    members: list[Capture]
    labels: dict[str, str]
    world_size: int | None
    missing_ranks: list[int]
    started_ns: int | None

    @property
    def keys(self) -> list[Any]:
        return [member.key for member in self.members]


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        example = "/(?P<job>[^/]+)/(?P<role>prefill|decode)/"
        raise BadPattern(
            f"{pattern!r} is no regular expression ({error}). An example is {example!r}."
        ) from error


def apply_pattern(
    capture: Capture, expression: re.Pattern[str] | None
) -> tuple[Capture, Labels | None]:
    """The capture with any rank that its path gives, and its job's labels if the path matches."""
    match = expression and expression.search(capture.path)
    if not match:
        return capture, None
    found = {name: text for name, text in match.groupdict().items() if text is not None}
    if capture.rank is None and re.fullmatch("[0-9]{1,9}", found.get("rank", "")):
        capture = replace(capture, rank=int(found["rank"]))
    labels = {name: text for name, text in found.items() if name not in _OF_A_MEMBER}
    key = labels if match.re.groupindex else {"job": match[0].strip("/")}
    return capture, tuple(sorted(key.items()))


def group_jobs(captures: Iterable[Capture], pattern: str | None = None) -> list[Job]:
    """The jobs among some profiles, whatever their order. A profile that is alone is in none.

    `pattern` is searched for in each path. Profiles in which its named groups agree are one job,
    wherever they lie and whatever their clocks say; only repeated captures are still kept apart.
    """
    expression = compile_pattern(pattern) if pattern else None
    named: dict[Labels, list[Capture]] = {}
    others = []
    for capture in captures:
        capture, key = apply_pattern(capture, expression)
        if key is not None:
            if capture.rank is not None:
                named.setdefault(key, []).append(capture)
        elif capture.rank is not None and capture.started_ns is not None:
            others.append(capture)
    windows = [(w, dict(key)) for key, same in named.items() for w in split(same, timed=False)]
    for window in _join_places(_by_place(others)):
        windows.append((window, {"role": r} if (r := role(window.first)) else {}))
    windows.sort(key=lambda pair: order(pair[0].first))
    return [_job(window, labels) for window, labels in windows if len(window.members) > 1]


def _by_place(captures: list[Capture]) -> list[Window]:
    same: dict[tuple[str, str], list[Capture]] = {}
    for capture, place in zip(captures, places(captures), strict=True):
        same.setdefault((place, role(capture)), []).append(capture)
    return [window for members in same.values() for window in split(members)]


def _join_places(windows: list[Window]) -> list[Window]:
    """Join the parts of a job that hosts wrote to different directories."""
    recent: dict[Hashable, list[Window]] = {}
    kept = []
    for window in sorted(windows, key=lambda window: order(window.first)):
        ties: list[Hashable] = [("place", below_root(window.first))]
        ties += [("group", g) for g in sorted(window.groups) if is_unique_to_a_run(g)]
        earlier = (other for tie in ties for other in reversed(recent.get(tie, [])[-_LOOK_BACK:]))
        home = next((other for other in earlier if _belong_together(other, window)), None)
        if home is None:
            kept.append(home := window)
        else:
            for member in window.members.values():
                home.add(member)
        for tie in ties:
            if home not in recent.setdefault(tie, [])[-_LOOK_BACK:]:
                recent[tie].append(home)
    return kept


def _belong_together(a: Window, b: Window) -> bool:
    if role(a.first) != role(b.first) or not all(map(a.admits, b.members.values())):
        return False
    if a.groups and b.groups:
        return not a.groups.isdisjoint(b.groups)
    return a.first.origin != b.first.origin


def _job(window: Window, labels: dict[str, str]) -> Job:
    members = sorted(window.members.values(), key=lambda member: member.rank or 0)
    folder = posixpath.commonpath([posixpath.dirname(member.path) for member in members])
    words = [labels.get("job") or posixpath.basename(folder) or "job"]
    words += [text for text in labels.values() if text not in words]
    if steps := window.steps:
        words.append(f"step {steps[0]}" if steps[0] == steps[1] else f"steps {steps[0]}-{steps[1]}")
    started = min((m.started_ns for m in members if m.started_ns is not None), default=None)
    return Job(" ".join(words), members, labels, *census(members), started)
