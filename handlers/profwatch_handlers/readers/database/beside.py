"""Writes the framework's calls on a second core, while the first one reads the device's side."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ...engine import PARQUET, connect, literal, read_parquet
from ...options import MB
from ...reading import Reading
from ...writer import TableWriter
from . import framework, names
from .staging import staging
from .tracks import Tracks

#: A smaller database does not repay a second engine; with a larger one, two take too much memory.
_SIZES = range(4 * MB, 50 * MB)
_CONNECTIONS = "connections.parquet"


@contextmanager
def framework_calls(tracks: Tracks, *, wanted: bool) -> Iterator[Callable[[], int]]:
    """A function that does what `framework.write_calls` does, with a head start if that pays."""
    reading = tracks.tables.reading
    size = sum(file.size for file in reading.source.files)
    pays = reading.options.cores > 1 and size in _SIZES and tracks.tables.defines("PYTORCH_API")
    if not (wanted and pays):
        yield lambda: framework.write_calls(tracks)
        return
    with tempfile.TemporaryDirectory(dir=reading.out.scratch) as name:
        folder = Path(name)
        with closing(connect(folder, reading.options)) as db, ThreadPoolExecutor(1) as pool:
            out = TableWriter(db, folder, folder, reading.inventory.size)
            written = pool.submit(_write, replace(reading, out=out, advance=lambda size: None))

            def take_over() -> int:
                written.exception()  # what was written before a fault is kept too
                db.close()
                reading.out.take_over(out)
                count, named = written.result()
                tracks.take_names(named)
                if count:
                    tracks.tables.keep(
                        "connections", f"FROM {read_parquet([folder / _CONNECTIONS])}"
                    )
                return count

            yield take_over


def _write(reading: Reading) -> tuple[int, Tracks]:
    """With an engine and a copy of the database to itself, it shares nothing with the caller."""
    with staging(reading) as tables:
        names.prepare(tables)
        tracks = Tracks(tables)
        if count := framework.write_calls(tracks):
            path = literal(reading.out.folder / _CONNECTIONS)
            tables.db.execute(f"COPY connections TO {path} ({PARQUET})")
        return count, tracks
