"""Which file system a path lies on, and whether inotify can be trusted there."""

from __future__ import annotations

import os
import re
from pathlib import Path

_NETWORK = re.compile(
    r"nfs\d?|cifs|smb.*|lustre|gpfs|beegfs|ceph|glusterfs|afs|9p|virtiofs|ocfs2|gfs2|panfs|wekafs"
    r"|dpc.*|dtfs|fuse(\..+)?"
)


def file_system(path: Path, mountinfo: Path = Path("/proc/self/mountinfo")) -> str:
    """The type of the mount that holds a resolved path. Does not touch the path itself."""
    holders = [(len(at.parts), kind) for at, kind in _mounts(mountinfo) if path.is_relative_to(at)]
    # Of mounts at one place, the last hides the others.
    return max(reversed(holders), key=lambda holder: holder[0], default=(0, "unknown"))[1]


def is_network(kind: str) -> bool:
    """Whether other hosts may write to it, which inotify does not see."""
    return bool(_NETWORK.fullmatch(kind))


def reaches_network(top: Path, mountinfo: Path = Path("/proc/self/mountinfo")) -> bool:
    """Whether a directory lies on a network file system, or has one mounted below it."""
    below = [kind for at, kind in _mounts(mountinfo) if at != top and at.is_relative_to(top)]
    return any(map(is_network, [file_system(top, mountinfo), *below]))


def _mounts(mountinfo: Path) -> list[tuple[Path, str]]:
    mounts = []
    for line in mountinfo.read_bytes().split(b"\n")[:-1]:
        place = re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), line.split(b" ")[4])
        mounts.append((Path(os.fsdecode(place)), line.partition(b" - ")[2].split()[0].decode()))
    return mounts
