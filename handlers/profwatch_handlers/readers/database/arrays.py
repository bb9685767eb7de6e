"""Puts one batch, a JSON array for each column, into a DuckDB table."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine import Database
from .schema import Column, Schema

#: Times beyond it (the year 2116) are no times, and their sums would overflow.
_LATEST = 2**62
_NULL = -(2**63)
_NUMERALS = {"BIGINT": b"0123456789,-", "DOUBLE": b"0123456789,-+.e"}
#: The filters of warnings belong to the whole process.
_FILTERS = threading.Lock()


def store_batch(db: Database, target: str, schema: Schema, arrays: Mapping[Column, str]) -> int:
    """`target` starts the statement. A cell of the wrong type is NULL; a row needs its times."""
    numbers = _all_numbers(arrays)
    cells = []
    for column in schema.columns:
        if column not in arrays:
            cell = f"NULL::{column.type}"
        elif numbers:
            cell = f'nullif("{column.name}", {_NULL})::{column.type}'
        else:
            cell = f"""unnest(from_json(?, '["{column.type}"]'))"""
        cells.append(f'{cell} AS "{column.name}"')
    timed = [f'"{c.name}" BETWEEN 0 AND {_LATEST}' for c in schema.columns if c.kind == "TIME"]
    rows = f"SELECT {', '.join(cells)} {'FROM batch' if numbers else ''}"
    statement = f"{target} FROM ({rows}) WHERE {' AND '.join(timed) or 'true'}"
    if not numbers:
        return int(db.execute(statement, list(arrays.values())).fetchall()[0][0])
    db.register("batch", numbers)
    try:
        return int(db.execute(statement).fetchall()[0][0])
    finally:
        db.unregister("batch")


def _all_numbers(arrays: Mapping[Column, str]) -> dict[str, NDArray[Any]] | None:
    """NumPy reads plain numbers four times as fast as DuckDB's JSON does. None for all else."""
    numbers = {}
    for column, array in arrays.items():
        if column.type not in _NUMERALS:
            return None
        # Some tables store their times as text.
        text = array[1:-1].encode().replace(b'"', b"").replace(b"null", b"%d" % _NULL)
        if text.translate(None, _NUMERALS[column.type]):
            return None
        try:
            with _FILTERS, warnings.catch_warnings(action="error"):
                dtype = np.int64 if column.type == "BIGINT" else np.float64
                numbers[column.name] = np.fromstring(text, dtype, sep=",")
        except (ValueError, DeprecationWarning):
            return None
    return numbers if len({len(values) for values in numbers.values()}) == 1 else None
