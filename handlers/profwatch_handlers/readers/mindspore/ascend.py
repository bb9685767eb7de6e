"""Ascend kernels and steps in the `profiler/` of early MindSpore releases."""

from __future__ import annotations

import json
import re
from collections.abc import Callable

from ... import tables
from ...problems import MISSING_FILE
from ...reading import Reading
from ...sources import Aspect
from ..records import NS_PER_MS, NS_PER_US, Row, converted, csv_rows, exact
from ..text import kernels
from . import copied, number_of

_NS_PER_TICK = 10
_COLLECTIVES = "(Hcom)?(AllReduce|AllGather|ReduceScatter|Broadcast|AllToAllv?|Send|Receive)"
_TENSORS = [
    f"{io}_{what}" for io in ("input", "output") for what in ("shapes", "dtypes", "formats")
]
_TENSOR_KEYS = {"shapes": "shape", "dtypes": "data_type", "formats": "format"}


def read_kernels(reading: Reading) -> None:
    files = {file.name.rpartition("_")[0]: file for file in reading.source.files}
    device = number_of(reading.source.files[0])

    def stage(name: str, spec: str, convert: Callable[[dict[str, str]], Row]) -> str:
        file = files.get(name)
        return reading.out.stage(
            spec, converted(reading, file, csv_rows(reading, file), convert) if file else ()
        )

    for name, partner in (
        ("output_timeline_data", "framework_raw"),
        ("framework_raw", "output_timeline_data"),
    ):
        if name in files and partner not in files:
            missing = f"{partner}_{device}.{'csv' if partner == 'framework_raw' else 'txt'}"
            message = f"{files[name].name} is there, but not its partner {missing}. Copy it in."
            reading.out.report(MISSING_FILE(message, missing))

    text_columns = " ".join(f"{name}:VARCHAR" for name in ("name", "op_type", *_TENSORS))
    nodes = stage("framework_raw", f"{text_columns} task_id block_dim", _node)
    runs = stage("output_timeline_data", "name:VARCHAR stream_id start_ns dur_ns", _run)
    aicpu = stage("aicpu_intermediate", "name:VARCHAR start_ns dur_ns", _aicpu)
    tail = "regexp_replace(regexp_replace(name, '^.*/', ''), '-op[0-9]+$', '')"
    query = f"""
        SELECT *, {device} AS device, 'npu' AS side FROM (
            SELECT * EXCLUDE (op_type), coalesce(op_type, {tail}) AS op_type,
                   if(regexp_full_match({tail}, '{_COLLECTIVES}'), 'HCCL', 'AI_CORE') AS core
            FROM {runs}
            LEFT JOIN (SELECT DISTINCT ON (name) * FROM {nodes} ORDER BY name, task_id) USING (name)
            UNION ALL BY NAME
            SELECT *, {tail} AS op_type, 'AI_CPU' AS core FROM {aicpu})
        ORDER BY start_ns, name"""
    if reading.out.write(tables.KERNELS, query):
        reading.delivered.add(Aspect.KERNELS)


def read_copy(reading: Reading) -> None:
    """The kernel table of releases 2.3 and 2.4 lies only in the copy that they nest inside."""
    [file] = reading.source.files
    rank = re.match(r"rank-(\d{1,9})_", file.path)
    shared = rank and len(copied(reading.inventory, r"kernel_details\.csv")) > 1
    # Ranks that share one `profiler/` would otherwise be taken for one device.
    device = {"device": f"coalesce(device, {int(rank[1])})"} if rank and shared else {}
    if kernels.read_kernels(reading, file, **device):
        reading.delivered.add(Aspect.KERNELS)


def read_steps(reading: Reading) -> None:
    [file] = reading.source.files

    def step(row: dict[str, str]) -> Row | None:
        if row["step_num"] == "-" or row["start_point"] == "0":  # the closing row of averages
            return None
        start, end = (exact(row[key], _NS_PER_TICK) for key in ("start_point", "end_point"))
        return {
            "device": number_of(file),
            "step": exact(row["step_num"]),
            "start_ns": start,
            "end_ns": end,
        }

    if reading.out.write_rows(
        tables.STEP_MARKS, converted(reading, file, csv_rows(reading, file), step)
    ):
        reading.delivered.add(Aspect.STEP_MARKS)


def _run(row: dict[str, str]) -> Row:
    return {
        "name": row.get("op_name") or row["kernel_name"],
        "stream_id": exact(row["stream_id"]),
        "start_ns": exact(row["start_time(ms)"], NS_PER_MS),
        "dur_ns": exact(row["duration(ms)"], NS_PER_MS),
    }


def _aicpu(row: dict[str, str]) -> Row:
    start, end = (exact(row[key], NS_PER_US) for key in ("run_start", "run_end"))
    return {
        "name": row.get("op_type") or row["kernel_type"],
        "start_ns": start,
        "dur_ns": end - start,
    }


def _node(row: dict[str, str]) -> Row:
    try:
        info = json.loads(row.get("op_info") or "{}")
    except RecursionError as error:
        raise ValueError("its op_info is nested too deeply") from error
    if not isinstance(info, dict):
        raise ValueError("its op_info is not an object")
    node: Row = {
        "name": row.get("full_op_name") or row["full_kernel_name"],
        "op_type": row.get("op_type") or row.get("kernel_type"),
        "task_id": exact(row["task_id"].rpartition("_")[2]),
        "block_dim": exact(row["block_dim"]),
    }
    for column in _TENSORS:
        direction, _, what = column.partition("_")
        tensors = [
            t for key, t in info.items() if key.startswith(direction) and isinstance(t, dict)
        ]
        cells = (re.sub(r"[\[\] ]", "", str(t.get(_TENSOR_KEYS[what], ""))) for t in tensors)
        node[column] = ";".join(cells) if tensors else None
    return node
