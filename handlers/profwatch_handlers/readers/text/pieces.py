"""Turns a large file into Parquet piece by piece: in parallel, and resumable after a kill.

Each piece goes straight to DuckDB. One that DuckDB refuses is read by Python, which keeps what is
whole and passes an unfinished last record on to the next piece. So any cut gives the right rows,
and a good cut only saves time.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import duckdb
import msgspec

from ...engine import PARQUET, Database, literal
from ...files import FileInfo
from ...options import MB
from ...problems import MISSING_FILE
from ...reading import Reading
from .content import Content
from .damage import Damage, Flaw
from .exports import slice_number
from .numbers import LARGEST

PIECE_BYTES = 8 * MB
#: What one piece in flight takes of the engine's memory.
_ENGINE_BYTES = 50 * MB

Bytes = bytes | memoryview


@dataclass(frozen=True)
class Piece:
    offset: int
    #: The piece is `data[:size]`; slicing would copy it.
    data: bytes
    size: int
    last: bool


class Converter(Protocol):
    #: What messages call one record.
    record: str

    def cut(self, data: bytes) -> int:
        """Where the last whole record probably ends, or 0."""

    def quickly(self, db: Database, piece: Piece, target: Path) -> int | None:
        """Write a flawless piece and count its rows, or return None. Runs in any thread."""

    def carefully(
        self, db: Database, piece: Piece, target: Path, damage: Damage
    ) -> tuple[int, int]:
        """Write what is whole. Returns the rows, and the bytes that were dealt with."""


@dataclass
class _Done:
    rows: int
    next_offset: int
    last: bool
    damage: Damage


def convert(
    reading: Reading, file: FileInfo, content: Content, converter: Converter, purpose: str
) -> list[tuple[Path, int]]:
    """Parquet files and their row counts. `purpose` tells two conversions of one file apart."""
    folder = reading.checkpoint_path(purpose, [file])
    folder.mkdir(exist_ok=True)
    done: list[tuple[Path, _Done]] = []
    offset = 0
    while (note := _load(folder / f"{offset}.json")) and not (done and done[-1][1].last):
        done.append((folder / f"{offset}.parquet", note))
        offset = note.next_offset
    if done and done[-1][1].last:
        reading.spared.add(file.path)
    else:
        content.skip(offset)
        told = 0
        for start, note in _convert(reading, content, converter, folder, offset):
            done.append((folder / f"{start}.parquet", note))
            if start or not note.last:
                _save(folder, start, note)
            reading.advance(content.consumed - told)
            told = content.consumed

    damage = Damage()
    for _, note in done:
        damage.add(note.damage)
    kept = sum(note.rows for _, note in done)
    for problem in damage.problems(file.path, converter.record, kept, content.decoded):
        reading.out.report(problem)
    return [(path, note.rows) for path, note in done if note.rows]


def check_slices(reading: Reading) -> None:
    """A source has a context only where slices are missing before it."""
    for before in reading.source.context:
        [file] = reading.source.files
        first = 0 if before == file else slice_number(before) + 1
        message = f"The export lacks slice {first}, before this one. Copy it in, or export again."
        reading.out.report(MISSING_FILE(message, file.path))


def _convert(
    reading: Reading, content: Content, converter: Converter, folder: Path, offset: int
) -> Iterator[tuple[int, _Done]]:
    limit = reading.options.limits.event_size
    left = b""
    for piece, rows in _attempts(reading, content, converter, folder, offset):
        damage = Damage()
        if left:  # the attempt began in the middle of a record
            data = left + piece.data[: piece.size]
            piece, rows = Piece(piece.offset - len(left), data, len(data), piece.last), None
        target, used = folder / f"{piece.offset}.parquet", piece.size
        if rows is None:
            rows, used = converter.carefully(reading.db, piece, target, damage)
            if piece.size - used > limit:
                damage.note(Flaw.TOO_BIG, piece.offset + used, 1)
                used = piece.size
        left = piece.data[used : piece.size]
        if piece.last:
            damage.add(content.damage)
        if used or piece.last:
            yield piece.offset, _Done(rows, piece.offset + used, piece.last, damage)


def _attempts(
    reading: Reading, content: Content, converter: Converter, folder: Path, offset: int
) -> Iterator[tuple[Piece, int | None]]:
    """Each piece in order, with what the quick route made of it."""
    options = reading.options
    # No record in a piece can then be over the limit.
    size = max(64, min(PIECE_BYTES, options.limits.event_size))
    workers = min(options.cores, options.engine_memory // _ENGINE_BYTES)

    def attempt(db: Database, piece: Piece) -> int | None:
        target = folder / f"{piece.offset}.parquet"
        target.unlink(missing_ok=True)  # a result may still hold a link to it
        return converter.quickly(db, piece, target)

    def attempt_apart(db: Database, piece: Piece) -> int | None:
        with db:
            return attempt(db, piece)

    running: deque[tuple[Piece, Future[int | None]]] = deque()
    with ThreadPoolExecutor(max(1, workers)) as pool:
        for piece in _pieces(content, converter, offset, size):
            if workers < 2 or (piece.last and not running):
                yield piece, attempt(reading.db, piece)
                continue
            running.append((piece, pool.submit(attempt_apart, reading.db.cursor(), piece)))
            while running and (len(running) > workers or piece.last):
                oldest, future = running.popleft()
                yield oldest, future.result()


def _pieces(content: Content, converter: Converter, offset: int, size: int) -> Iterator[Piece]:
    while True:
        data = content.read(size)
        last = len(data) < size
        end = len(data) if last else converter.cut(data) or size
        yield Piece(offset, data, end, last)
        if last:
            return
        content.unread(data[end:])
        offset += end


def _save(folder: Path, offset: int, note: _Done) -> None:
    unfinished = folder / "note.tmp"
    unfinished.write_bytes(msgspec.json.encode(note))
    unfinished.rename(folder / f"{offset}.json")


def _load(path: Path) -> _Done | None:
    """A finished piece. After a power cut its data may be missing though its note is there."""
    try:
        note = msgspec.json.decode(path.read_bytes(), type=_Done)
        if note.rows:
            with path.with_suffix(".parquet").open("rb") as stream:
                stream.seek(-4, os.SEEK_END)
                return note if stream.read() == b"PAR1" else None
        return note
    except (OSError, msgspec.DecodeError):
        return None


@contextmanager
def in_memory(parts: Sequence[Bytes]) -> Iterator[str]:
    """Bytes as a file that DuckDB can open and that costs no disk."""
    with open(os.memfd_create("piece"), "wb") as stream:
        stream.writelines(parts)
        stream.flush()
        yield literal(f"/proc/self/fd/{stream.fileno()}")


def write_parquet(db: Database, query: str, target: Path) -> tuple[int, bool]:
    """Returns the rows, and whether every time, size and measurement is within range."""
    options = f"{PARQUET}, WRITE_BLOOM_FILTER false, USE_TMP_FILE false, RETURN_STATS"
    [(_, rows, _, _, columns, *_)] = db.execute(
        f"COPY ({query}) TO {literal(target)} ({options})"
    ).fetchall()
    for name, stats in columns.items():
        if "has_nan" in stats or name.endswith(('_ns"', 'bytes"')):
            ends = (abs(float(stats.get(end, 0))) for end in ("min", "max"))
            if stats.get("has_nan") == "true" or max(ends) >= LARGEST:
                return rows, False
    return rows, True


def try_parquet(db: Database, query: str, target: Path) -> int | None:
    """None if the input is at fault. A full disk or a lack of memory is still raised."""
    try:
        rows, sound = write_parquet(db, query, target)
    except (duckdb.InvalidInputException, duckdb.DataError, UnicodeDecodeError):
        return None  # the last: DuckDB's message quoted bytes that are not UTF-8
    return rows if sound else None
