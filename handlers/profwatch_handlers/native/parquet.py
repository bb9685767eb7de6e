"""Writes columns that are already dictionary-coded as a Parquet file of one row group.

A library would decode them and build each dictionary again, which takes longer than reading did.
The numbers that key each `struct` are the field ids of the format's `parquet.thrift`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .thrift import TRUE, Value, binary, i32, i64, listed, struct, varint

#: The code of NULL.
NO_VALUE = 2**32 - 1

_PHYSICAL = {"BOOLEAN": i32(0), "BIGINT": i32(2), "DOUBLE": i32(5), "VARCHAR": i32(6)}
_PLAIN, _RLE, _RLE_DICTIONARY = i32(0), i32(3), i32(8)
_DATA_PAGE, _DICTIONARY_PAGE = i32(0), i32(2)
_ZSTD, _OPTIONAL, _UTF8 = i32(6), i32(1), i32(0)
_ENCODINGS = listed([_PLAIN, _RLE, _RLE_DICTIONARY])
_ORDER_OF_ITS_TYPE = struct({1: struct({})})
_MAGIC = b"PAR1"
#: Longer texts are not worth a place in the footer as the least or the greatest.
_LONGEST_BOUND = 256


@dataclass(frozen=True)
class Coded:
    """A column. Each entry is used, and they are in the order of their first use."""

    codes: NDArray[np.uint32]
    #: In Parquet's PLAIN encoding, except that a boolean takes eight bytes.
    entries: memoryview
    entry_count: int
    #: The rows that are not NULL.
    values: int
    #: Of texts: where these two entries begin.
    least: int = 0
    greatest: int = 0


def constant(rows: int, text: str | None) -> Coded:
    """A column of any type, if `text` is None."""
    if text is None:
        return Coded(np.full(rows, NO_VALUE, np.uint32), memoryview(b""), 0, 0)
    data = text.encode()
    return Coded(np.zeros(rows, np.uint32), memoryview(_sized(data)), 1, rows)


def write(target: Path, rows: int, columns: Iterable[tuple[str, str, Coded]]) -> None:
    """Each column comes with its name and its type in DuckDB."""
    file = _File()
    chunks, schema = [], []
    for name, kind, column in columns:
        title = binary(name.encode())
        chunks.append(file.add(title, kind, column))
        text = {6: _UTF8} if kind == "VARCHAR" else {}
        schema.append(struct({1: _PHYSICAL[kind], 3: _OPTIONAL, 4: title, **text}))
    _, footer = struct(
        {
            1: i32(1),
            2: listed([struct({4: binary(b"schema"), 5: i32(len(schema))}), *schema]),
            3: i64(rows),
            4: listed([struct({1: listed(chunks), 2: i64(file.unpacked), 3: i64(rows)})]),
            6: binary(b"profwatch"),
            7: listed([_ORDER_OF_ITS_TYPE] * len(schema)),
        }
    )
    target.unlink(missing_ok=True)  # a result may still hold a link to it
    target.write_bytes(file.data + footer + len(footer).to_bytes(4, "little") + _MAGIC)


class _File:
    def __init__(self) -> None:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        self.data = bytearray(_MAGIC)
        #: The size that the pages would have without compression.
        self.unpacked = 0
        self._compressor = zstd.ZstdCompressor(level=1)

    def add(self, name: Value, kind: str, column: Coded) -> Value:
        """Writes a column's pages, and returns its `ColumnChunk`."""
        start, unpacked, rows = len(self.data), self.unpacked, len(column.codes)
        levels, codes = _levels(column)
        dictionary = {}
        values: bytes | memoryview
        if kind == "BOOLEAN":
            values = np.packbits(
                np.frombuffer(column.entries, np.int64)[codes], None, "little"
            ).data
        elif column.entry_count == column.values:  # nothing repeats
            values = column.entries
        else:
            header = struct({1: i32(column.entry_count), 2: _PLAIN})
            self._page(_DICTIONARY_PAGE, {7: header}, column.entries)
            values, dictionary = _indices(codes, column.entry_count), {11: i64(start)}
        data_start, encoding = len(self.data), _RLE_DICTIONARY if dictionary else _PLAIN
        header = struct({1: i32(rows), 2: encoding, 3: _RLE, 4: _RLE})
        self._page(_DATA_PAGE, {5: header}, _sized(levels) + values)
        about = {
            1: _PHYSICAL[kind],
            2: _ENCODINGS,
            3: listed([name]),
            4: _ZSTD,
            5: i64(rows),
            6: i64(self.unpacked - unpacked),
            7: i64(len(self.data) - start),
            9: i64(data_start),
            **dictionary,
            12: struct({3: i64(rows - column.values), **_bounds(kind, column)}),
        }
        return struct({2: i64(0), 3: struct(about)})

    def _page(self, kind: Value, details: dict[int, Value], body: bytes | memoryview) -> None:
        packed = self._compressor.compress(body, self._compressor.FLUSH_FRAME)
        _, header = struct({1: kind, 2: i32(len(body)), 3: i32(len(packed)), **details})
        self.data += header
        self.data += packed
        self.unpacked += len(header) + len(body)


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data


def _levels(column: Coded) -> tuple[bytes, NDArray[np.uint32]]:
    """Which rows have a value, as one run; and the codes of those."""
    rows = len(column.codes)
    if column.values in (0, rows):
        return varint(rows << 1) + bytes([column.values > 0]), column.codes[: column.values]
    present = column.codes != NO_VALUE
    bits = np.packbits(present, bitorder="little").tobytes()
    return varint(len(bits) << 1 | 1) + bits, column.codes[present]


def _indices(codes: NDArray[np.uint32], entry_count: int) -> bytes:
    """Packed into whole bytes, which costs nothing and suits the compressor."""
    if entry_count == 1:
        return b"\x01" + varint(len(codes) << 1) + b"\0"
    width = 1 if entry_count <= 2**8 else 2 if entry_count <= 2**16 else 4
    groups = -(-len(codes) // 8)
    packed = codes.astype(f"<u{width}").tobytes().ljust(8 * groups * width, b"\0")
    return bytes([8 * width]) + varint(groups << 1 | 1) + packed


def _bounds(kind: str, column: Coded) -> dict[int, Value]:
    """The statistics by which a query passes over the file."""
    if not column.values or kind not in ("BIGINT", "VARCHAR"):
        return {}
    if kind == "BIGINT":
        numbers = np.frombuffer(column.entries, np.int64)
        least, greatest = numbers.min().tobytes(), numbers.max().tobytes()
    else:
        least, greatest = (_text(column.entries[at:]) for at in (column.least, column.greatest))
        if max(len(least), len(greatest)) > _LONGEST_BOUND:
            return {}
    return {5: binary(greatest), 6: binary(least), 7: TRUE, 8: TRUE}


def _text(entries: memoryview) -> bytes:
    return bytes(entries[4 : 4 + int.from_bytes(entries[:4], "little")])
