"""Communication groups, which the vendor's files call by a name, its hash, or three digits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_MASK = 0xFFFFFFFF
#: Shorter numbers are the digits in an operator's name, or a track's index.
_HASH_DIGITS = 10


def is_hash(group: str) -> bool:
    return len(group) >= _HASH_DIGITS and group.isascii() and group.isdigit()


def group_hash(name: str) -> str:
    """The number that CANN's profiler gives a group's name: two 32-bit polynomial hashes."""
    if is_hash(name):
        return name
    high = low = 0
    for byte in name.encode(errors="replace"):
        high, low = (high * 29 + byte) & _MASK, (low * 131 + byte) & _MASK
    return str(high << 32 | low)


def declared_groups(metadata: Mapping[str, Any]) -> dict[str, tuple[str | None, list[int]]]:
    """The purpose (such as `pp`) and global ranks of the groups that the framework listed."""
    groups = {}
    for key, group in (metadata.get("parallel_groups") or {}).items():
        ranks, purpose = group.get("global_ranks"), group.get("group_name")
        if isinstance(ranks, list) and all(type(rank) is int and rank >= 0 for rank in ranks):
            groups[group_hash(key)] = (purpose if isinstance(purpose, str) else None, ranks)
    return groups
