"""CPU and GPU operators: their executions, joined to their types and input shapes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from ... import tables
from ...engine import fetch_value, literal
from ...files import FileInfo
from ...problems import MISSING_FILE, Code
from ...reading import Reading
from ...sources import Aspect
from ..records import NS_PER_MS, NS_PER_US, Row, converted, csv_rows, exact, lines, track_names
from . import number_of

SHAPES_UNMATCHED = Code(
    "shapes_unmatched", "warning", "Operators' shapes cannot be tied to their executions."
)

_SHORT_NAME = "regexp_replace(name, '^.*/', '')"
_PARTNERS = {
    "op_execute_timestamp_{}.txt": "when operators ran",
    "framework_{}.txt": "input shapes",
    "op_detail_info_{}.csv": "operator types",
}


def read_cpu(reading: Reading) -> None:
    runs = _runs(reading, "cpu", NS_PER_MS, _PARTNERS)
    _write_kernels(reading, "cpu", runs, Aspect.CPU_KERNELS)
    if reading.wants(Aspect.CPU_EVENTS) and _write_slices(reading, "cpu", runs, "thread"):
        threads = reading.db.execute(f"SELECT DISTINCT thread FROM {runs} ORDER BY 1").fetchall()
        names = {str(thread): f"Thread {thread}" for (thread,) in threads}
        reading.out.write_rows(
            tables.EVENTS, track_names(_pid(reading, "cpu"), "CPU OP", "CPU", names)
        )
        reading.delivered.add(Aspect.CPU_EVENTS)


def read_gpu(reading: Reading) -> None:
    runs = _runs(reading, "gpu", NS_PER_US, {**_PARTNERS, "activity_data_{}.csv": "CUDA kernels"})
    file = _file(reading, "activity_execute")
    launched = _stage(reading, file, "name:VARCHAR stream start_ns dur_ns", _activity, lines)
    timed = runs
    if file:
        # An operator's own span is mostly launch overhead. Its time on the GPU is that of the
        # CUDA kernels which start between its start and the next operator's.
        timed = f"""(
            SELECT r.* REPLACE (coalesce(a.busy, 0) AS dur_ns), r.dur_ns AS operator_ns
            FROM {runs} r LEFT JOIN (
                SELECT r.position, sum(a.dur_ns) AS busy
                FROM {launched} a ASOF JOIN {runs} r ON a.start_ns >= r.start_ns GROUP BY ALL
            ) a USING (position))"""
    else:
        _report_missing(reading, "activity_execute_timestamp_{}.txt", "times on the GPU")
    _write_kernels(reading, "gpu", timed, Aspect.KERNELS)
    if reading.wants(Aspect.DEVICE_EVENTS) and _write_slices(reading, "gpu", runs, "'ops'"):
        _write_slices(reading, "gpu", launched, "stream")
        streams = reading.db.execute(
            f"SELECT DISTINCT stream FROM {launched} ORDER BY 1"
        ).fetchall()
        names = {"ops": "Operators"} | {str(stream): f"Stream {stream}" for (stream,) in streams}
        label = f"GPU {number_of(reading.source.files[0])}"
        reading.out.write_rows(
            tables.EVENTS, track_names(_pid(reading, "gpu"), "GPU", label, names)
        )
        reading.delivered.add(Aspect.DEVICE_EVENTS)


def executions(reading: Reading, file: FileInfo) -> Iterator[tuple[str, str]]:
    """A line is `name;kind;start,duration[,thread] start,duration…`."""
    for line in lines(reading, file):
        name, _, times = line.rpartition(";")
        for execution in times.split():
            yield name.rpartition(";")[0], execution


def _runs(reading: Reading, side: str, unit: int, partners: dict[str, str]) -> str:
    """SQL for each execution with its type and shapes."""
    for name, holds in partners.items():
        if not _file(reading, f"{side}_{name.partition('_{')[0]}"):
            _report_missing(reading, f"{side}_{name}", holds)

    def execution(record: tuple[str, str]) -> Row:
        name, times = record
        start, duration, *thread = times.split(",")
        if not name:
            raise ValueError("it has no operator name")
        spans = {"start_ns": exact(start), "dur_ns": exact(duration, unit)}
        return {"name": name, "thread": exact(thread[0]) if thread else 0, **spans}

    timestamps, framework = (
        _file(reading, f"{side}_op_execute"),
        _file(reading, f"{side}_framework"),
    )
    ran = _stage(reading, timestamps, "name:VARCHAR thread start_ns dur_ns", execution, executions)
    shapes = _stage(reading, framework, "line short:VARCHAR shapes:VARCHAR", _shapes, _numbered)
    details = _file(reading, f"{side}_op_detail")
    spec = "name:VARCHAR op_type:VARCHAR count total_ns"
    types = _stage(reading, details, spec, lambda row: _detail(row, unit), csv_rows)
    if not timestamps:
        totals = "op_type, sum(count) AS count, sum(total_ns) AS total_ns"
        device = number_of(reading.source.files[0])
        keys = f"{device} AS device, '{side.upper()}' AS core"
        query = f"SELECT {keys}, {totals} FROM {types} GROUP BY ALL"
        reading.out.write(tables.REPORTED_OPS, query)

    # The framework file has one line for each execution, in order, but only the short name, which
    # two operators can share. So the nth line of a name belongs to its nth execution. Where the
    # counts differ, only a name with a single shape can be trusted.
    reading.db.execute(f"""
        CREATE OR REPLACE TEMP TABLE operator_runs AS
        WITH r AS (
            SELECT *, row_number() OVER (PARTITION BY short ORDER BY start_ns, name) AS nth,
                   row_number() OVER (ORDER BY start_ns, name) AS position
            FROM (SELECT *, {_SHORT_NAME} AS short FROM {ran})),
        s AS (SELECT *, row_number() OVER (PARTITION BY short ORDER BY line) AS nth FROM {shapes}),
        fit AS (
            SELECT short, listed = counted AS in_step, only_shape
            FROM (SELECT short, count(*) AS listed,
                         if(min(shapes) = max(shapes), min(shapes), NULL) AS only_shape
                  FROM s GROUP BY short)
            JOIN (SELECT short, count(*) AS counted FROM r GROUP BY short) USING (short))
        SELECT r.name, r.thread, r.start_ns, r.dur_ns, r.position,
               coalesce(t.op_type, regexp_replace(r.short, '-op[0-9]+$', '')) AS op_type,
               if(fit.in_step, s.shapes, fit.only_shape) AS input_shapes,
               NOT fit.in_step AND fit.only_shape IS NULL AS unmatched
        FROM r LEFT JOIN fit USING (short) LEFT JOIN s USING (short, nth)
        LEFT JOIN (SELECT name, min(op_type) AS op_type FROM {types} GROUP BY name) t USING (name)
    """)
    if framework and (
        lost := fetch_value(reading.db, "SELECT count_if(unmatched) FROM operator_runs")
    ):
        message = (
            f"Its lines do not match the executions in number, so {lost:,} executions have no "
            "shapes. Copy all the files of one run in again."
        )
        reading.out.report(SHAPES_UNMATCHED(message, framework.path))
    return "operator_runs"


def _stage(
    reading: Reading,
    file: FileInfo | None,
    spec: str,
    convert: Callable[..., Row | None],
    split: Callable[[Reading, FileInfo], Iterator[object]],
) -> str:
    rows = converted(reading, file, split(reading, file), convert) if file else ()
    return reading.out.stage(spec, rows)


def _numbered(reading: Reading, file: FileInfo) -> Iterator[tuple[int, str]]:
    return enumerate(lines(reading, file))


def _shapes(record: tuple[int, str]) -> Row | None:
    """`type;short name;graph;input_1:[4, 256];input_2:NoShape;` becomes `4,256;`."""
    number, line = record
    _, short, _, *inputs = line.strip().removesuffix(";").split(";")
    dimensions = [re.findall(r"-?\d+", text.partition(":")[2]) for text in inputs]
    # PyNative leaves the line of an operator that has no graph node blank.
    return (
        {"line": number, "short": short, "shapes": ";".join(map(",".join, dimensions))}
        if short
        else None
    )


def _detail(cells: dict[str, str], unit: int) -> Row:
    row = {title.lower().partition("(")[0]: cell for title, cell in cells.items()}
    return {
        "name": row.get("full_op_name") or row["op_full_name"],
        "op_type": row["op_type"],
        "count": exact(row["op_occurrences"]),
        "total_ns": exact(row["op_total_time"], unit),
    }


def _activity(line: str) -> Row:
    name, stream, start, duration = line.rsplit(";", 3)
    return {
        "name": name,
        "stream": exact(stream),
        "start_ns": exact(start),
        "dur_ns": exact(duration, NS_PER_US),
    }


def _write_kernels(reading: Reading, side: str, runs: str, aspect: Aspect) -> None:
    query = f"""
        SELECT * EXCLUDE (thread, position, unmatched), '{side}' AS side, '{side.upper()}' AS core,
               {number_of(reading.source.files[0])} AS device
        FROM {runs} ORDER BY position"""
    if reading.wants(aspect) and reading.out.write(tables.KERNELS, query):
        reading.delivered.add(aspect)


def _write_slices(reading: Reading, side: str, runs: str, tid: str) -> int:
    return reading.out.write(
        tables.EVENTS,
        f"SELECT 'X' AS ph, name, {literal(_pid(reading, side))} AS pid, {tid} AS tid, "
        f"start_ns AS ts_ns, dur_ns FROM {runs} ORDER BY start_ns",
    )


def _pid(reading: Reading, side: str) -> str:
    return f"{side}:{number_of(reading.source.files[0])}"


def _file(reading: Reading, prefix: str) -> FileInfo | None:
    return next((file for file in reading.source.files if file.name.startswith(prefix)), None)


def _report_missing(reading: Reading, name: str, holds: str) -> None:
    first = reading.source.files[0]
    name = name.format(number_of(first))
    message = f"{first.name} is there, but not its partner {name}, which gives {holds}. Copy it in."
    reading.out.report(MISSING_FILE(message, f"{first.folder}/{name}".lstrip("/")))
