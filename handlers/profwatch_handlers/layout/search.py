"""Finds the profiles under a directory, and the files of one profile."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..files import Inventory, list_files
from ..options import Options
from .kinds import DATABASE, Kind, Listing, database_kind, is_part, recognise

_is_database = re.compile(DATABASE).fullmatch


@dataclass(frozen=True)
class Found:
    path: Path
    kind: Kind


def search(
    top: Path,
    *,
    depth: int = 32,
    exclude: Callable[[Path], bool] = lambda path: False,
    entered: Callable[[Path], None] = lambda path: None,
    skipped: Callable[[Path, str], None] = lambda path, reason: None,
) -> Iterator[Found]:
    """Every profile at or under a resolved path. Raises OSError if `top` cannot be listed.

    `entered` hears of each directory just before it is listed, so that a watch set then misses
    nothing; a profile's own subdirectories are not entered. `skipped` hears of what was left out.
    """
    if top.is_file():
        if kind := database_kind(top):
            yield Found(top, kind)
        return
    pending = [(top, 0)]
    while pending:
        path, level = pending.pop()
        entered(path)
        try:
            listing = Listing.of(path)
        except OSError as error:
            if path == top:
                raise
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                skipped(path, f"it cannot be listed ({error.strerror})")
            continue
        if kind := recognise(path, listing):
            yield Found(path, kind)
        else:
            for name in listing.links:
                if not exclude(path / name):
                    skipped(path / name, "it is a symlink; add its target as a root")
            for name in sorted(filter(_is_database, listing.files)):
                if not exclude(path / name) and (loose := database_kind(path / name)):
                    yield Found(path / name, loose)
        for name in sorted(listing.folders, reverse=True):
            inner = path / name
            if (kind and is_part(kind, inner)) or exclude(inner):
                continue
            if level < depth:
                pending.append((inner, level + 1))
            else:
                skipped(inner, "it lies deeper than limits.directory_depth")


def owner_of(path: Path, root: Path) -> Found | None:
    """The profile that a path under `root` is, or is part of. The path need not exist any more."""
    here = root
    steps = path.relative_to(root).parts
    for index in range(len(steps) + 1):
        if here.is_symlink():
            return None
        if kind := recognise(here):
            last = index == len(steps)
            is_file = index == len(steps) - 1 and not path.is_dir()
            if last or is_part(kind, here / steps[index]) or is_file:
                return Found(here, kind)
        if index < len(steps):
            here = here / steps[index]
    return None


def take_inventory(found: Found, options: Options | None = None) -> Inventory:
    """List a profile's files. Raises OSError if the profile itself cannot be opened."""
    options = options or Options()

    def enter(folder: str) -> bool:
        if str(found.path / folder) in options.ignored:
            return False
        return "/" in folder or is_part(found.kind, found.path / folder)

    return list_files(found.path, options.limits, enter)
