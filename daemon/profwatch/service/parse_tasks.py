"""What a worker does for one profile. Only workers import this."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from profwatch_handlers.files import InputChanged
from profwatch_handlers.options import Options
from profwatch_handlers.pipeline import build_result

from ..state import sync_tree


def parse(
    profile: Path,
    folder: Path,
    previous: Path | None,
    cache: Path,
    options: Options,
    progress: Callable[[tuple[str, int, int]], None],
) -> None:
    try:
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
    sync_tree(folder)
