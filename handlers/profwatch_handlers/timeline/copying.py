"""A result's own timeline as a source for others: to renumber its lines beats drawing them anew."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import igzip_lib, isal_zlib

from .index import Drawn, Index
from .selection import Selection
from .stored import TIMELINE

_READ_BYTES = 1_000_000
#: With less, threads spend their time handing each other the GIL.
_LINES_BYTES = 4_000_000


@dataclass(frozen=True)
class Original:
    selection: Selection
    drawn: Drawn
    #: Held open, since the file may be pruned at any time.
    file: BinaryIO

    def packed(self) -> Iterator[bytes]:
        """The same as `lines`, still deflated."""
        with self.file:
            yield from _blocks(self.file, self.drawn.start, self.drawn.end)

    def lines(self) -> Iterator[bytes]:
        """All but the metadata, in stretches of whole lines."""
        # glibc keeps twice as much free memory as the largest block that it has seen freed. This
        # one, which is never touched, spares each stretch the cost of fresh pages.
        np.empty(8 * _LINES_BYTES, np.uint8)
        inflate = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
        unfinished: list[bytes] = []
        for packed in self.packed():
            while text := inflate.decompress(packed, _LINES_BYTES):
                packed, end = b"", text.rfind(b",\n")
                if end >= 0:
                    yield b"".join([*unfinished, memoryview(text)[:end]])
                    unfinished.clear()
                unfinished.append(text[max(end, 0) :])
        yield b"".join(unfinished)


def open_original(selection: Selection) -> Original | None:
    """None if the selection is not the whole result, or its files are not as they were written."""
    drawn = selection.index.drawn
    if drawn is None or not selection.is_whole or selection.seat.zero_ns > drawn.zero_ns:
        return None
    with suppress(OSError, ValueError):  # the latter: an offset that no file has
        folder = selection.seat.stored.folder
        if _source_bytes(folder, selection.index) != drawn.source_bytes:
            return None
        file = (folder / TIMELINE).open("rb")
        if _crc(file, drawn) == drawn.crc:
            return Original(selection, drawn, file)
        file.close()
    return None


def as_original(folder: Path, index: Index, drawn: Drawn | None) -> Drawn | None:
    """What the index keeps of the result's own timeline, just written with no layer left out."""
    if drawn is None or any(piece.first_ns < drawn.zero_ns for piece in index.pieces):
        return None
    drawn = replace(drawn, source_bytes=_source_bytes(folder, index))
    with (folder / TIMELINE).open("rb") as file:
        return replace(drawn, crc=_crc(file, drawn))


def _source_bytes(folder: Path, index: Index) -> int:
    return sum((folder / piece.path).stat().st_size for piece in index.pieces)


def _crc(file: BinaryIO, drawn: Drawn) -> int:
    crc = isal_zlib.crc32(ascii(astuple(replace(drawn, crc=0))).encode())
    for block in _blocks(file, drawn.start, drawn.end):
        crc = isal_zlib.crc32(block, crc)
    return crc


def _blocks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    while block := file.read(max(0, min(_READ_BYTES, end - file.tell()))):
        yield block
