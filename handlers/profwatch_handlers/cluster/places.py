"""What a profile's path says about its job."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from .capture import Capture

_MEMBER = re.compile(
    r"(?<![a-z])(rank|device|dev|npu|card|node|host|worker|proc|pid|pod|server|machine|[tpdec]p)"
    r"([-_=]?(?:id)?[-_=]?)[0-9]+",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}")
_ROLE = re.compile(
    r"(?<![a-z])(prefill|decode|actor|rollout|critic|reward|reference)r?(?![a-z])", re.IGNORECASE
)


def role(capture: Capture) -> str:
    """A `role` label, else the last word in the path that names a role."""
    words = _ROLE.findall(capture.path)
    return str(capture.labels.get("role") or (words[-1].lower() if words else ""))


def places(captures: Sequence[Capture]) -> list[str]:
    """Each profile's directory, with `#` for what merely names its rank or host."""
    folders = [_without_members(posixpath.dirname(c.path), c.host) for c in captures]
    ranks: dict[str, set[int | None]] = {}
    for capture, folder in zip(captures, folders, strict=True):
        ranks.setdefault(folder, set()).add(capture.rank)
    # `prof_3` may be a rank's or a run's: it is the rank's if no other rank writes there.
    return [
        _without_rank(folder, capture) if len(ranks[folder]) == 1 else folder
        for capture, folder in zip(captures, folders, strict=True)
    ]


def below_root(capture: Capture) -> str:
    """Like its place, but the same on hosts whose roots are mounted or named differently."""
    folder = posixpath.dirname(capture.path)
    inside = folder[len(capture.root) :] if folder.startswith(capture.root) else ""
    return _without_members(inside, capture.host)


def _without_members(folder: str, host: str | None) -> str:
    names = ("#" if name == host else name for name in folder.split("/"))
    # A host may be called `node1` in one job's path and be unknown to another rank of it.
    return "/".join(
        "#" if _MEMBER.fullmatch(name) or _ADDRESS.fullmatch(name) else _MEMBER.sub(r"\1\2#", name)
        for name in names
    )


def _without_rank(folder: str, capture: Capture) -> str:
    parent, name = posixpath.split(folder)
    return posixpath.join(parent, re.sub(rf"(?<![0-9])0*{capture.rank}$", "#", name))
