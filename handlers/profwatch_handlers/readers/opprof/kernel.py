"""One launch of `msprof op`: its basic facts, and a table for each group of counters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from ... import tables
from ...engine import fetch_rows
from ...problems import EMPTY_FILE
from ...reading import Reading
from ...sources import Aspect
from ..records import NS_PER_US, Row, converted, csv_rows, exact
from ..text.headers import column_name

_CORES = {"vector": "AI_VECTOR_CORE", "cube": "AI_CORE", "mix": "MIX_AIC"}
_UNKNOWN = ("", "NA", "N/A")


def read(reading: Reading) -> None:
    info = reading.source.files[0]
    kernels = list(converted(reading, info, csv_rows(reading, info), _kernel))
    if not kernels:
        reading.out.report(EMPTY_FILE("It names no kernel. Run `msprof op` again.", info.path))
        return
    # With several launches of a kernel, the folder's name is the launch's number.
    launch = info.folder.rpartition("/")[2]
    kernel = kernels[0]
    kernel["task_id"] = int(launch) if re.fullmatch(r"[0-9]{1,9}", launch) else None
    blocks = reading.out.stage(
        "metrics:VARCHAR block_id sub_block_id:VARCHAR counter:VARCHAR value:DOUBLE",
        _block_counters(reading),
    )
    owner = reading.out.stage(
        "device kernel:VARCHAR task_id", [{**kernel, "kernel": kernel["name"]}]
    )
    reading.out.write(tables.BLOCK_COUNTERS, f"FROM {blocks} CROSS JOIN {owner}")
    means = fetch_rows(
        reading.db, f"SELECT counter, avg(value) AS mean FROM {blocks} GROUP BY 1 ORDER BY 1"
    )
    counters = {
        row["counter"]: row["mean"]
        for row in means
        if row["counter"] not in {*kernel, *tables.KERNELS.columns}
    }
    spec = " ".join(f"{name}:DOUBLE" for name in ("current_mhz", "rated_mhz", *counters))
    reading.out.write_rows(tables.KERNELS.extended(spec), [kernel | counters, *kernels[1:]])
    reading.delivered.add(Aspect.KERNELS)
    reading.metadata["devices"] = sorted({k["device"] for k in kernels} - {None})


def _kernel(cells: dict[str, str]) -> Row:
    row = {column_name(title): cell.strip() for title, cell in cells.items() if title}

    def number(name: str) -> int | None:
        return None if row.get(name, "") in _UNKNOWN else exact(row[name])

    return {
        "name": row["op_name"],
        "core": _CORES.get(row.get("op_type", ""), row.get("op_type")),
        "side": "npu",
        "dur_ns": exact(row["task_duration_us"], NS_PER_US),
        "device": number("device_id"),
        "block_dim": number("block_dim"),
        "mix_block_dim": number("mix_block_dim"),
        "current_mhz": number("current_freq"),
        "rated_mhz": number("rated_freq"),
    }


def _block_counters(reading: Reading) -> Iterator[Row]:
    for file in reading.source.files[1:]:
        metrics = re.sub(r"(_\d+)?\.csv$", "", file.name)
        for block in converted(reading, file, csv_rows(reading, file), _block):
            for counter, value in block.pop("values").items():
                yield {**block, "metrics": metrics, "counter": counter, "value": value}


def _block(cells: dict[str, str]) -> Row | None:
    row = {column_name(title): cell.strip() for title, cell in cells.items() if title}
    if "block_id" not in row:  # another kind of table, such as the simulator's
        return None
    block, sub_block = exact(row.pop("block_id")), row.pop("sub_block_id", None)
    values = {name: float(cell) for name, cell in row.items() if cell not in _UNKNOWN}
    finite = {name: v for name, v in values.items() if math.isfinite(v) and name.isidentifier()}
    return {"block_id": block, "sub_block_id": sub_block, "values": finite}
