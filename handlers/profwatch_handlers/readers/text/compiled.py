"""The compiled core's route through CSV, for tables whose cells need no SQL."""

from __future__ import annotations

from pathlib import Path

from ...native import parquet
from ...native.table import Cell, Reader, Take
from ...tables import Table
from .headers import Column, Field, Layout, further_columns
from .rows import Shape

#: By a field's kind and the type of its column.
_TAKES = {
    ("text", "VARCHAR"): Take.TEXT,
    ("text", "BOOLEAN"): Take.FLAG,
    ("number", "DOUBLE"): Take.REAL,
    ("integer", "BIGINT"): Take.SCALED,
    ("duration", "BIGINT"): Take.SCALED,
    ("moment", "BIGINT"): Take.MOMENT,
}


class CompiledRows:
    def __init__(self, shape: Shape, layout: Layout, types: dict[str, str]) -> None:
        self._delimiter, self._constants, self._types = shape.delimiter, layout.constants, types
        self._positions = {field.name: field.position for field in shape.fields}
        self._cells = (Cell * len(shape.header))()
        for field in shape.fields:
            self._cells[field.position] = _cell(field, layout, types[field.name])

    @classmethod
    def plan(cls, shape: Shape, layout: Layout, table: Table) -> CompiledRows | None:
        if layout.computed or layout.where != "true":
            return None
        types = table.columns | further_columns(layout, table, shape.fields)
        if any((field.kind, types.get(field.name)) not in _TAKES for field in shape.fields):
            return None
        return cls(shape, layout, types)

    def convert(self, reader: Reader, lines: memoryview, target: Path) -> int | None:
        """Write flawless lines and count them, or return None."""
        rows = reader.read_csv(lines, self._delimiter, self._cells)
        if rows is None:
            return None

        def column(name: str) -> parquet.Coded:
            if name in self._positions:
                return reader.column(self._positions[name])
            return parquet.constant(rows, self._constants.get(name))

        parquet.write(target, rows, ((n, kind, column(n)) for n, kind in self._types.items()))
        return rows


def _cell(field: Field, layout: Layout, stored_as: str) -> Cell:
    column = layout.columns.get(field.name) or Column(field.kind, field.name)
    take = Take.TEXT_WITHOUT_QUOTES if column.unquoted else _TAKES[field.kind, stored_as]
    return Cell(take, field.places, field.name in layout.required, column.unknown)
