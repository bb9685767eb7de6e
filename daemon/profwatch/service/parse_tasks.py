"""What a worker does for one profile. Only workers import this."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

from profwatch_handlers.files import InputChanged
from profwatch_handlers.manifest import BadManifest, Manifest, checksum
from profwatch_handlers.options import Options
from profwatch_handlers.pipeline import build_result

from ..state import sync_tree


def parse(
    profile: Path,
    folder: Path,
    previous: Path | None,
    cache: Path,
    options: Options,
    distrust: bool,
    progress: Callable[[tuple[str, int, int]], None],
) -> bool:
    """With `distrust`, the flawed parts of the previous result are read again.

    Returns whether that result is corrupt, so that even an equal one must replace it.
    """
    is_broken, sound = False, folder.with_suffix(".sound")
    try:
        if previous and distrust:
            is_broken, previous = _keep_sound_parts(previous, sound, profile), sound
        build_result(
            profile,
            folder,
            previous=previous,
            cache=cache,
            options=options,
            progress=lambda now: progress((now.stage, now.done_bytes, now.total_bytes)),
        )
    except (FileNotFoundError, NotADirectoryError) as error:
        if profile.exists():
            raise
        raise InputChanged(f"{profile} is gone") from error
    finally:
        shutil.rmtree(sound, ignore_errors=True)
    sync_tree(folder)
    return is_broken


def _keep_sound_parts(previous: Path, sound: Path, profile: Path) -> bool:
    """Make `sound` a view of a result without the parts that hold an error or have been damaged."""
    try:
        manifest = Manifest.load(previous)
    except (FileNotFoundError, BadManifest):
        return True
    broken = [  # a file that is absent has been pruned, and comes back without a new revision
        name
        for name, expected in manifest.checksums.items()
        if (previous / name).is_file() and checksum(previous / name) != expected
    ]
    manifest.parts = [
        part
        for part in manifest.parts
        if not any(name.startswith(f"parts/{part.key}/") for name in broken)
        # What the vendor's clean-up has deleted cannot be read again.
        and not (
            any(problem.severity != "info" for problem in part.problems)
            and all((profile / name).exists() or profile.is_file() for name in part.inputs)
        )
    ]
    sound.mkdir()
    (sound / "parts").symlink_to(previous / "parts")
    manifest.save(sound)
    return bool(broken)
