"""Our Parquet files, as two independent readers see them."""

import json

import duckdb
import pyarrow.parquet
import pytest

from profwatch_handlers.native import parquet
from profwatch_handlers.native.table import Cell, Reader, Take
from profwatch_handlers.tables import EVENTS
from support import needs


@pytest.fixture
def reader():
    return Reader(needs.compiled_core())


def both(path):
    """Each column's values."""
    columns = pyarrow.parquet.read_table(path).to_pydict()
    assert duckdb.read_parquet(str(path)).fetchall() == list(zip(*columns.values(), strict=True))
    return columns


@pytest.mark.parametrize("distinct", [1, 2, 256, 257, 65_536, 65_537])
def test_dictionaries_of_every_width(reader, tmp_path, distinct):
    numbers = [None if n % 7 == 0 else n % distinct for n in range(2 * distinct + 11)]
    numbers += range(distinct)
    lines = "".join(",,\n" if n is None else f"{n},{n},{n}.5\n" for n in numbers)
    cells = (Cell * 3)(Cell(Take.TEXT), Cell(Take.SCALED), Cell(Take.REAL))
    rows = reader.read_csv(memoryview(lines.encode()), ",", cells)
    kinds = enumerate(["VARCHAR", "BIGINT", "DOUBLE"])
    parquet.write(tmp_path / "a", rows, ((kind, kind, reader.column(n)) for n, kind in kinds))
    assert both(tmp_path / "a") == {
        "VARCHAR": [None if n is None else str(n) for n in numbers],
        "BIGINT": numbers,
        "DOUBLE": [None if n is None else n + 0.5 for n in numbers],
    }


def test_flags_constants_and_many_columns(reader, tmp_path):
    flags = [True, None, False, False, True, True, None, False, True, True, True]
    lines = "".join({True: "YES\n", False: "NO\n", None: "N/A\n"}[flag] for flag in flags)
    rows = reader.read_csv(memoryview(lines.encode()), ",", (Cell * 1)(Cell(Take.FLAG)))
    kinds = ["BOOLEAN", "BIGINT", "DOUBLE", "VARCHAR"] * 4
    empty = [(f"列{n}", kind, parquet.constant(rows, None)) for n, kind in enumerate(kinds)]
    given = [("a", "BOOLEAN", reader.column(0)), ("b", "VARCHAR", parquet.constant(rows, "npu"))]
    parquet.write(tmp_path / "a", rows, given + empty)
    nulls = {name: [None] * rows for name, _, _ in empty}
    assert both(tmp_path / "a") == {"a": flags, "b": ["npu"] * rows, **nulls}


def test_statistics_are_exact_and_owe_nothing_to_the_piece_before(reader, tmp_path):
    def write(*events):
        rows = reader.read_trace(memoryview(json.dumps(events)[1:-1].encode()), 5)
        columns = enumerate(EVENTS.columns.items())
        parquet.write(tmp_path / "a", rows, ((*title, reader.column(n)) for n, title in columns))

    write({"name": "!", "ts": -99, "cat": "c"}, {"name": "😀", "ts": 99})
    write(*({"name": n, "ts": ts, "id": "x" * 300} for n, ts in [("b", 5), ("汉", -2), ("ab", 0)]))
    group = pyarrow.parquet.read_metadata(tmp_path / "a").row_group(0)
    found = {name: group.column(n).statistics for n, name in enumerate(EVENTS.columns)}
    assert (found["name"].min, found["name"].max) == ("ab", "汉")
    assert (found["ts_ns"].min, found["ts_ns"].max) == (-2000, 5000)
    assert (found["cat"].null_count, found["id"].has_min_max) == (3, False)
    assert both(tmp_path / "a")["cat"] == [None] * 3
