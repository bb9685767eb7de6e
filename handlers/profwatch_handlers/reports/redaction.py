"""Takes user names, host names, addresses and paths out of a model, before any format sees it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from .material import Material

_HOME = re.compile(r"/(?:home[0-9]*|users?|u)/([^/\s]+)", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w.+)\]])(?:[a-z0-9]+:/|~)?/[^\s'\"`;]*[^\s'\"`;,.:)]")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_HEX = "[0-9A-Fa-f]"
# HCCL names a group after an address and an interface: `10.0.0.1%eth0_60000_0_1736412474`.
_ADDRESS = re.compile(
    rf"""(?:(?<![0-9])(?<![0-9]\.)(?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}(?![0-9])
          | (?<![0-9A-Za-z:])(?:{_HEX}{{2}}[:-]){{5}}{_HEX}{{2}}(?![0-9A-Za-z:])
          | (?<![0-9A-Za-z:])(?:(?:{_HEX}{{1,4}}:){{7}}{_HEX}{{1,4}}
              | (?:{_HEX}{{1,4}}:){{1,6}}(?::{_HEX}{{1,4}}){{1,6}})(?![0-9A-Za-z:])
        )(?:%[\w.-]+)?""",
    re.VERBOSE,
)
#: Settings whose value names someone or somewhere, whatever it looks like.
_PRIVATE = re.compile(
    r"(?:^|[._])(?:user(?:name)?|logname|owner|host(?:name|s)?|nodes?|nodelist|addr(?:ess)?|ips?|"
    r"url|endpoint|proxy|ifname|path|dir|home)$",
    re.IGNORECASE,
)
#: Our own words, which a host called `rank` or `high` must not change.
_OURS = frozenset(("kind", "type", "result", "rule", "title", "severity", "code", "side"))


def redacted(
    model: dict[str, Any], materials: Iterable[Material], users: Iterable[str] = ()
) -> dict[str, Any]:
    """A copy in which hosts are `host-1`, `host-2`, ... `users` are names known to the caller."""
    members = [member for material in materials for member in material.members]
    names = dict.fromkeys(users, "<user>")
    hosts = dict.fromkeys(member.host for member in members if member.host)
    for member in members:
        names |= dict.fromkeys(_HOME.findall(member.path), "<user>")
        # A directory is named after its host or worker, and a path may hold spaces.
        path = PurePosixPath(member.path)
        names |= {str(folder): "<path>" for folder in (path, *path.parents[:-2])}
        if re.search("_[0-9]{14}", path.name):
            names[path.name] = "<path>"
    for number, host in enumerate(hosts, 1):
        if not _ADDRESS.fullmatch(host):
            names.setdefault(host.partition(".")[0], f"host-{number}")
        names[host] = f"host-{number}"
    result: dict[str, Any] = _Scrubber(names).scrub(model, "")
    for key in {"subject", "a", "b"} & result.keys():
        result[key] |= {"name": result[key]["type"], "path": None}
    return result | {"redacted": True}


class _Scrubber:
    def __init__(self, names: dict[str, str]) -> None:
        self._names = {name: mask for name, mask in names.items() if name}
        longest_first = sorted(self._names, key=len, reverse=True)
        either = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._known = re.compile(f"(?<![A-Za-z0-9])(?:{either})(?![A-Za-z0-9])")

    def scrub(self, value: Any, key: str, section: str = "") -> Any:
        if isinstance(value, list):
            return [self.scrub(item, key, section) for item in value]
        if isinstance(value, dict):
            # A comparison lists a setting as its `name`, with the values in `a` and `b`.
            named = value.get("name") if key in ("settings", "versions") else None
            return {
                self._text(k) if key == "settings" and not named else k: self.scrub(
                    item, named if named and k in ("a", "b") else k, section or k
                )
                for k, item in value.items()
            }
        if not isinstance(value, str) or (key in _OURS and section != "settings"):
            return value
        if section == "settings" and _PRIVATE.search(key):
            return "<redacted>"
        # 8.1.0.2 is a version, not an address.
        return self._text(value, addresses=section != "versions")

    def _text(self, text: str, *, addresses: bool = True) -> str:
        text = self._known.sub(lambda match: self._names[match[0]], _EMAIL.sub("<user>", text))
        text = _PATH.sub("<path>", text).replace("<path><path>", "<path>")
        return _ADDRESS.sub("<address>", text) if addresses else text
