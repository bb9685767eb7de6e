"""Has the core read one piece after another, and lends out the columns of the last."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum

import numpy as np

from .parquet import Coded


class Take(IntEnum):
    """How a cell of CSV is read."""

    NOTHING = 0
    TEXT = 1
    TEXT_WITHOUT_QUOTES = 2
    FLAG = 3
    REAL = 4
    #: An integer, after the decimal point has been moved by `places`.
    SCALED = 5
    #: The same, for values that hardly repeat.
    MOMENT = 6


class Cell(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("take", "places", "required", "unknown_count")),
        ("unknown", POINTER(c_int64)),
    )

    def __init__(
        self, take: Take, places: int = 0, required: bool = False, unknown: Sequence[int] = ()
    ) -> None:
        super().__init__(take, places, required, len(unknown), (c_int64 * len(unknown))(*unknown))


class _Column(ctypes.Structure):
    _fields_ = (
        ("codes", c_void_p),
        ("entries", c_void_p),
        *((name, c_size_t) for name in ("size", "count", "values", "least", "greatest")),
    )


class Reader:
    """For one thread. Each `read_*` returns the rows, or None if the piece is not flawless."""

    def __init__(self, core: ctypes.CDLL) -> None:
        self._core = core
        self._rows = 0
        self._table = core.table_new()
        if not self._table:
            raise MemoryError
        # Not by a `close`: after an interrupt, another thread may still be reading into it.
        weakref.finalize(self, core.table_free, self._table).atexit = False

    def read_trace(self, events: memoryview, depth: int) -> int | None:
        """The columns are those of `events`."""
        return self._count(self._core.read_trace(self._table, *_span(events), depth))

    def read_csv(self, lines: memoryview, delimiter: str, cells: ctypes.Array[Cell]) -> int | None:
        """The columns are the file's."""
        read = self._core.read_csv
        return self._count(read(self._table, *_span(lines), ord(delimiter), cells, len(cells)))

    def column(self, number: int) -> Coded:
        """It lies in the core's memory, and is valid until this reader reads again or is gone."""
        column = _Column.from_address(self._core.table_column(self._table, number))
        codes = np.frombuffer(_view(column.codes, 4 * self._rows), np.uint32)
        entries = _view(column.entries, column.size)
        return Coded(codes, entries, column.count, column.values, column.least, column.greatest)

    def _count(self, rows: int) -> int | None:
        self._rows = max(rows, 0)
        return rows if rows > 0 else None


def _span(data: memoryview) -> tuple[int, int]:
    return np.frombuffer(data, np.uint8).ctypes.data, len(data)


#: A type of array is costly to make, so one that is long enough for anything is cut to size.
_Memory = ctypes.c_ubyte * 2**31


def _view(address: int | None, size: int) -> memoryview:
    return memoryview(_Memory.from_address(address) if address else b"").cast("B")[:size]
