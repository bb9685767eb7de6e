"""The compiled core takes flawless input, and gives the rows that DuckDB and Python give."""

import csv
import io
import json
import random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profwatch_handlers.native import parquet
from profwatch_handlers.options import Limits
from profwatch_handlers.readers.database.arrays import _integers
from support import needs
from support.mutations import TOKENS, mutated
from support.text_files import KERNEL_HEADER, kernel_table, read

TRACE, TABLE = "trace_view.json", "kernel_details.csv"
SEEDED = settings(derandomize=True, max_examples=30, deadline=None, database=None)


@pytest.fixture(autouse=True, scope="module")
def core():
    return needs.compiled_core()


def compare(name, data, **options):
    """Whether the core took the file. Either way, all is as it is without the core."""
    with mock.patch.object(parquet, "write", wraps=parquet.write) as write:
        ours = read(name, data, **options)
    if write.called:
        theirs = read(name, data, compiled=False, **options)
        for event in ours["events"] + theirs["events"]:  # DuckDB spells some numbers anew
            event["args"] = event["args"] and json.loads(event["args"], object_pairs_hook=list)
        assert repr(ours) == repr(theirs), data
    return write.called


def event(members):
    return f'[{{"ph": "X", {members}}}]'.encode(errors="surrogateescape")


@pytest.mark.parametrize(
    ("members", "column", "value"),
    [
        ('"ts": 1736412474714258.991', "ts_ns", 1736412474714258991),
        ('"ts": "-1.0005"', "ts_ns", -1001),
        ('"dur": 1.2004999999999999', "dur_ns", 1200),
        ('"dur": 0.9995', "dur_ns", 1000),
        ('"dur": null', "dur_ns", None),
        ('"pid": -12', "pid", "-12"),
        ('"id": 123456789012345678901234567890', "id", "123456789012345678901234567890"),
        ('"name": ""', "name", ""),
        (r'"name": "é\u00e9\ud83d\ude00\n\"\/"', "name", 'éé😀\n"/'),
        ('"bp": {"a": [1, "}"]}, "cat": "c"', "cat", "c"),
        (r'"args": { "a" : [ true , null , { } ] }', "args", '{"a":[true,null,{}]}'),
        (r'"args": "\u001f\u000a\u0022\/\u6c49"', "args", r'"\u001F\n\"/汉"'),
        ('"args": [1736412474714258.991, 1E-5]', "args", "[1736412474714258.991,1E-5]"),
    ],
)
def test_a_member_of_an_event(members, column, value):
    assert compare(TRACE, event(members))
    assert read(TRACE, event(members))["events"][0][column] == value


@pytest.mark.parametrize(
    "members",
    [
        *(f'"ts": {text}' for text in ("01", "1.", '"1', '""', "1e3", "4611686018427387.904")),
        *(f'"pid": {text}' for text in ("-0", "007", "1.5", "true", "[]", "nul")),
        *(f'"args": {text}' for text in ("NaN", "[1,]", '{"a"}', "[}", "-", "1e", "[[[1]]]")),
        *(f'"name": "{text}"' for text in (r"\u0000", r"\ud800a", r"\udc00", r"\x", "\t")),
        *(f'"name": "{text}"' for text in ("\udcc0\udc80", "\udced\udca0\udc80", "\udce6\udcb1")),
        '"ph": "X"',
        r'"\u0074s": 1',
        '"a": 1,',
    ],
)
def test_a_doubtful_event_is_left_to_the_other_routes(members):
    assert not compare(TRACE, event(members), limits=Limits(nesting=3))


def row(**cells):
    given = {"Name": "a", "Duration(us)": "1"} | cells
    return f"{','.join(given)}\n{','.join(given.values())}\n".encode(errors="surrogateescape")


@pytest.mark.parametrize(
    ("cells", "column", "value"),
    [
        ({"Start Time(us)": "1736412474714258.991\t"}, "start_ns", 1736412474714258991),
        ({"Wait Time(ms)": "-0.0000015"}, "wait_ns", -2),
        ({"Stream ID": "65535"}, "stream_id", None),
        ({"Task ID": "65535"}, "task_id", 65535),
        ({"Input Shapes": '"""1,2;3"""'}, "input_shapes", "1,2;3"),
        ({"Input Shapes": '""""""'}, "input_shapes", ""),
        ({"Type": '"a\r\n""汉"""'}, "op_type", 'a\r\n"汉"'),
        ({"Type": '"N/A"'}, "op_type", None),
        ({"HF32 Eligible": "YES"}, "hf32", True),
        ({"aic_mac_ratio": "0.1"}, "aic_mac_ratio", 0.1),
        ({"aic_mac_ratio": "0.30000000000000004"}, "aic_mac_ratio", 0.30000000000000004),
        ({"aic_mac_ratio": "-1e-05"}, "aic_mac_ratio", -1e-5),
    ],
)
def test_a_cell_of_a_kernel(cells, column, value):
    assert compare(TABLE, row(**cells))
    assert read(TABLE, row(**cells))["kernels"][0][column] == value


@pytest.mark.parametrize(
    "cells",
    [
        *({"aic_mac_ratio": text} for text in ("nan", "1e999", "0x10", "1,5", ".", "\t")),
        *({"Type": text} for text in ('a"b', '"a"b', '"a', "a\0", "a\rb", "\udcff", '"\udcff"')),
        {"Task ID": str(2**62)},
        {"Duration(us)": str(10**15)},
        {"Name": "\ufeffa"},
        {"Type": "a\r\nTotal,2,"},
        {"HF32 Eligible": "maybe"},
        {"Name": "", "Duration(us)": ""},
    ],
)
def test_a_doubtful_row_is_left_to_the_other_routes(cells):
    assert not compare(TABLE, row(**cells))


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=40)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=8,
)
TIMES = st.integers(0, 2**59).map(lambda ns: f"{ns // 1000}.{ns % 1000:03d}")


@SEEDED
@given(
    st.lists(st.tuples(TEXTS, st.integers(), TIMES, VALUES), min_size=1, max_size=8),
    st.booleans(),
    st.sampled_from([None, 1]),
)
def test_any_trace_that_python_writes(rows, escaped, indent):
    events = [dict(zip(("name", "pid", "ts", "args"), each, strict=True)) for each in rows]
    assert compare(TRACE, json.dumps(events, ensure_ascii=escaped, indent=indent))


@SEEDED
@given(
    st.lists(st.tuples(TEXTS, TIMES, st.floats(-1e300, 1e300)), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_any_table_that_python_writes(rows, delimiter):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("Name", "Duration(us)", "aic_mac_ratio"), *rows])
    assert compare(TABLE, text.getvalue())


def test_short_cells_that_begin_alike_are_told_apart():
    cells = ["1", "12", "1234567", "12345678", "123456789", "1\t", "", "N/A", "-1", "1"] * 2
    text = "Name,Task ID,Duration(us)\n" + "".join(f"{cell},{cell},1\n" for cell in cells)
    assert compare(TABLE, text)


@pytest.mark.parametrize(
    ("name", "head", "seed"),
    [
        (TRACE, "", r'[{"ph":"X","name":"a\né","pid":1,"ts":"1.5","dur":2.25,"args":{"b":[1.5]}}]'),
        (TABLE, f"{KERNEL_HEADER}\n", kernel_table(2).partition("\n")[2]),
    ],
    ids=["trace", "table"],
)
def test_whatever_damage_the_core_takes_is_read_alike(name, head, seed):
    chance, tokens = random.Random(name), [*TOKENS, *(bytes([byte]) for byte in b" \t.05e+:")]
    inputs = (head.encode() + mutated(seed.encode(), chance, tokens, 1) for _ in range(120))
    assert 10 < sum(compare(name, data) for data in inputs) < 110


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (b'1,"-20",null', [1, -20, -(2**63)]),
        (b"0,9223372036854775807,-9223372036854775807", [0, 2**63 - 1, 1 - 2**63]),
        *((text, None) for text in (b"1,2", b"1,2,3,4", b"1,2,3.0", b'1,"2,3"', b'1,2,""')),
        (b"1,2,9223372036854775808", None),
        (b"1,2,18446744073709551617", None),
    ],
)
def test_the_integers_of_a_database(core, text, values):
    found = _integers(core, text, 3)
    assert (found if found is None else found.tolist()) == values


def test_every_real_export_is_taken_unless_it_is_damaged():
    files = [*needs.corpus().rglob(TRACE), *needs.corpus().rglob(TABLE)]
    assert len(files) > 4
    for path in files:
        data = path.read_bytes()
        assert compare(path.name, data) or "damaged" in read(path.name, data).codes, path
