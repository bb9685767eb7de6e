"""What must hold of a text reader for any bytes at all, and where a fuzzer starts."""

import gzip
import json
import math
from unittest import mock

from profwatch_handlers.readers.text import pieces

from .text_files import kernel_table, read, trace

_OPERATOR = (
    '"hcom_a__1@7": {"Communication Time Info": {"Start Timestamp(us)": 1.5}, '
    '"Communication Bandwidth Info": {"HCCS": {"Transit Size(MB)": 1, '
    '"Size Distribution": {"1": [1, 2]}}}, "0-1": {"Transport Type": "HCCS"}}'
)
_PAIRS = '[{"ph":"B","ts":1,"args":{"a":[NaN]}},{"ph":"E","ts":2,"args":{"b":1e5}},'
_NAMED = '{"ph":"M","name":"process_name","pid":1,"args":{"name":"CANN"}}]'
_ANALYSIS = f'{{"step1": {{"p2p": {{{_OPERATOR}, {_OPERATOR}}}}}}}'.encode()

SEEDS = {
    "trace_view.json": [
        trace(3).encode(),
        f'{{"traceEvents": {_PAIRS}{_NAMED}, "a": 1}}'.encode(),
        gzip.compress(trace(2).encode(), mtime=0),
    ],
    "kernel_details.csv": [
        kernel_table(3).encode(),
        'Name;Start Time(us);Duration(us)\r\n"卷\n积";1,7E+15;1.000,5\r\n'.encode("gbk"),
        b'[{"Name": "a", "Duration(us)": 1.5}, {"Name": "b", "Duration(us)": "N/A"}]',
    ],
    "communication.json": [_ANALYSIS],
    "communication_matrix.json": [_ANALYSIS],
}


def check(name, data):
    with mock.patch.object(pieces, "PIECE_BYTES", 8_000_000 if len(data) % 2 else 256):
        result = read(name, data)
    assert result.tables or result.problems or result.delivered, "lost in silence"
    for problem in result.problems:
        problem.message.encode()
    for row in (row for rows in result.tables.values() for row in rows):
        json.loads(row.get("args") or "{}", parse_constant=_refuse, parse_int=str)
        for value in row.values():
            assert not isinstance(value, float) or math.isfinite(value)
            assert not isinstance(value, int) or abs(value) < 2**62


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
