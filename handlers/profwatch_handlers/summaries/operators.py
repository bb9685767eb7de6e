"""Compute kernels by type, name and shape."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..engine import connect, fetch_rows, literal, read_parquet
from ..manifest import Row
from ..sources import Aspect
from ..store import Stored
from ..tables import IS_COMMUNICATION, KERNELS, REPORTED_OPS
from ..workspace import Workspace
from .agreement import choose
from .coverage import Coverage
from .derived import OP_SHAPES
from .tracks import number

_SHAPES = f"""
    SELECT device, coalesce(side, 'npu') AS side, name, coalesce(op_type, name) AS op_type, core,
           input_shapes, count(*) AS count, sum(dur_ns) AS total_ns,
           min(dur_ns) AS min_ns, max(dur_ns) AS max_ns
    FROM kernels WHERE NOT {IS_COMMUNICATION} GROUP BY ALL
"""
_TOTALS = (
    "sum(count)::BIGINT AS count, sum(total_ns)::BIGINT AS total_ns, "
    "min(min_ns) AS min_ns, max(max_ns) AS max_ns"
)
_ORDER = "ORDER BY total_ns DESC NULLS LAST, op_type, core, device, side"
_KEYS = {"type": "op_type", "name": "op_type, name", "shape": "op_type, input_shapes"}


def op_stats(work: Workspace, device: int | None, coverage: Coverage) -> list[Row]:
    ours, theirs = [], []
    if work.has(KERNELS) and work.add(OP_SHAPES, _SHAPES):
        query = f"SELECT device, op_type, core, {_TOTALS}, side FROM op_shapes GROUP BY ALL"
        ours = fetch_rows(work.db, f"{query} {_ORDER}")
    if work.has(REPORTED_OPS):
        theirs = fetch_rows(
            work.db,
            f"SELECT coalesce(device, {number(device)}) AS device, op_type, core, {_TOTALS}, "
            f"'npu' AS side FROM (FROM reported_ops WHERE core IS NULL OR "
            f"core NOT IN ('HCCL', 'COMMUNICATION')) GROUP BY ALL {_ORDER}",
        )
    on_npu = [row for row in ours if row["side"] == "npu"]
    others = [row for row in ours if row["side"] != "npu"]
    if Aspect.KERNELS not in work.sources and theirs:
        return theirs + others  # kernels taken from a trace have no types
    key = "device op_type core"
    return choose(work, "op_stats", on_npu, theirs, key, whole=coverage.whole) + others


def operators(results: Sequence[Stored], by: str = "type", op: str | None = None) -> list[Row]:
    """Totals over some results for each device and side, longest first.

    `op` matches a type, a full name, or a short name: what follows the last `/`, with or
    without its `-opN`.
    """
    if by not in _KEYS:
        raise ValueError(f"Operators are listed by {', '.join(_KEYS)}, not by {by!r}.")
    if by == "type":
        # The catalog's rows also cover a result that has the vendor's statistics alone.
        rows = [row for result in results for row in result.manifest.rows.get("op_stats", [])]
        rows = [row for row in rows if op is None or row["op_type"] == op]
        if rows or op is None:
            return _by_type(rows)
    files = [file for result in results for file in result.files(OP_SHAPES.name)]
    if not files:
        return []
    short = "regexp_extract(name, '[^/]*$')"
    names = f"op_type, name, {short}, regexp_replace({short}, '-op[0-9]+$', '')"
    query = f"""
        SELECT {_KEYS[by]}, {_TOTALS}, device, side FROM {read_parquet(files)}
        WHERE {"true" if op is None else f"{literal(op)} IN ({names})"}
        GROUP BY ALL ORDER BY total_ns DESC NULLS LAST, {_KEYS[by]}, device, side
    """
    with tempfile.TemporaryDirectory() as scratch, closing(connect(Path(scratch))) as db:
        return [_with_average(row) for row in fetch_rows(db, query)]


def _by_type(rows: list[Row]) -> list[Row]:
    groups: dict[tuple[str, int | None, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((row["op_type"], row["device"], row["side"]), []).append(row)
    merged = []
    for (op_type, device, side), members in groups.items():
        total: Row = {"op_type": op_type}
        for name, fold in (("count", sum), ("total_ns", sum), ("min_ns", min), ("max_ns", max)):
            known = [member[name] for member in members if member[name] is not None]
            total[name] = fold(known) if known else None
        merged.append(_with_average(total | {"device": device, "side": side}))
    return sorted(merged, key=lambda row: (-(row["total_ns"] or 0), row["op_type"] or ""))


def _with_average(row: Row) -> Row:
    total, count = row["total_ns"], row["count"]
    average = (2 * total + count) // (2 * count) if count and total is not None else None
    last = {name: row.pop(name) for name in ("min_ns", "max_ns", "device", "side")}
    return row | {"avg_ns": average} | last
