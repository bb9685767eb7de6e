"""Small text formats that are taken apart in Python, one record at a time."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

from ..files import FileInfo
from ..problems import DAMAGED, OVER_LIMIT
from ..reading import Reading

Record = TypeVar("Record")
Row = dict[str, Any]

NS_PER_US = 1_000
NS_PER_MS = 1_000_000


def exact(number: str, scale: int = 1) -> int:
    """Decimal text times `scale`, as an integer that a sum of two cannot overflow."""
    try:
        value = Decimal(number.strip())
    except InvalidOperation as error:
        raise ValueError(f"{number[:40]!r} is not a number") from error
    if not value.is_finite() or value.copy_abs() >= Decimal(2**62) / scale:
        raise ValueError(f"{number[:40]!r} is out of range")
    return round(value * scale)


def lines(reading: Reading, file: FileInfo) -> Iterator[str]:
    limit = reading.options.limits.event_size
    with reading.inventory.open(file) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")
        while line := text.readline(limit):
            if len(line) == limit and not line.endswith("\n"):
                message = (
                    f"A line is longer than {limit:,} bytes, and the rest of the file was not "
                    "read. Raise limits.event_size if the file is genuine."
                )
                reading.out.report(OVER_LIMIT(message, file.path))
                break
            if line.strip():
                yield line.replace("\0", "")
    reading.advance(file.size)


def csv_rows(reading: Reading, file: FileInfo) -> Iterator[dict[str, str]]:
    """Rows by their stripped headers, in the case that the file has them."""
    rows = csv.reader(lines(reading, file), skipinitialspace=True)
    try:
        header = [title.strip() for title in next(rows, [])]
        for row in rows:
            if any(row):
                yield dict(zip(header, row, strict=False))
    except csv.Error as error:
        message = f"Line {rows.line_num} is not CSV ({error}); the rest is lost. Copy it in again."
        reading.out.report(DAMAGED(message, file.path))


def converted(
    reading: Reading,
    file: FileInfo,
    records: Iterable[Record],
    convert: Callable[[Record], Row | None],
) -> Iterator[Row]:
    """Convert each record, and report those that cannot be, once for the file."""
    lost, first = 0, ""
    for number, record in enumerate(records, 1):
        try:
            row = convert(record)
        except (ValueError, LookupError) as error:
            cause = error if isinstance(error, ValueError) else f"a field is missing: {error}"
            lost, first = lost + 1, first or f"record {number}: {cause}"
        else:
            if row is not None:
                yield row
    if lost:
        message = (
            f"{lost:,} records cannot be understood and were left out (the first is {first}). "
            "Copy the file in again from where it was written."
        )
        reading.out.report(DAMAGED(message, file.path))


def track_names(pid: str, name: str, label: str, threads: dict[str, str]) -> list[Row]:
    """The metadata events that name a process and its threads."""
    about = [("process_name", "0", {"name": name}), ("process_labels", "0", {"labels": label})]
    about += [("thread_name", tid, {"name": title}) for tid, title in threads.items()]
    return [{"ph": "M", "name": key, "pid": pid, "tid": t, "args": args} for key, t, args in about]
