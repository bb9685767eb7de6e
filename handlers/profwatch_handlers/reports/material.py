"""What a report is made from: catalog rows of one profile, or of a job and its members."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..findings.breakdown import Breakdown
from ..findings.wording import numbered
from ..manifest import Row

#: The tables of `Member.rows`, and the keys of `Member.metadata`, that are used.
MEMBER_TABLES = ("steps", "op_stats", "comm_stats", "memory_stats", "problems")
METADATA_KEYS = ("versions", "settings", "env", "distributed_args", "hardware", "chip", "synthetic")


@dataclass
class Member:
    path: str
    rank: int | None
    host: str | None
    metadata: dict[str, Any]
    rows: dict[str, list[Row]]
    stage: int | None = None

    @cached_property
    def step(self) -> Breakdown:
        return Breakdown.of(self.rows["steps"])


@dataclass
class Material:
    #: `type`, `id`, `name`, `path`, `result`, `world_size`, `missing_ranks` and `started_ns`;
    #: for a profile that is in a job, also `job_id`.
    subject: dict[str, Any]
    members: list[Member]
    findings: list[Row]
    #: Rows of `job_stages`, `job_waits` and `job_problems`.
    stages: list[Row] = field(default_factory=list)
    waits: list[Row] = field(default_factory=list)
    problems: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Totals by `op_type` and `input_shapes` over the members. Only a comparison calls it.
    shapes: Callable[[], list[Row]] = list
    #: Further keys of the report's model, which only a page draws.
    charts: Callable[[], dict[str, Any]] = dict

    @cached_property
    def step(self) -> Breakdown:
        return Breakdown.of(self.rows("steps"))

    def rows(self, table: str) -> Iterator[Row]:
        return (row for member in self.members for row in member.rows[table])

    def described(self) -> dict[str, Any]:
        started = self.subject.get("started_ns")
        return self.subject | {
            "ranks": [member.rank for member in self.members if member.rank is not None],
            "hosts": sorted({member.host for member in self.members if member.host}),
            "started_ns": None if started is None else str(started),  # JavaScript would round it
            "synthetic": any(member.metadata.get("synthetic") for member in self.members),
        }

    def steps_with(self, table: str) -> int:
        """Steps times devices, over the members that have the table: its totals' divisor."""
        return sum(max(member.step.count, 1) for member in self.members if member.rows[table])

    def phases(self, step: Breakdown | None = None) -> dict[str, int | None]:
        """The mean step. Computing, exposed, free, preparing and other add up to its duration."""
        step = step or self.step
        rest = step.duration_ns - step.computing_ns - step.exposed_communication_ns
        # Free may run on into the next step's Preparing, which must not count twice.
        free = max(min(step.free_ns, rest), 0)
        preparing = max(min(step.preparing_ns + step.data_aug_ns, rest - free), 0)
        figures = {
            "computing_ns": step.computing_ns,
            "exposed_communication_ns": step.exposed_communication_ns,
            "free_ns": free,
            "preparing_ns": preparing,
            "other_ns": rest - free - preparing,
            "communication_ns": step.communication_ns,
            "overlapped_ns": step.overlapped_ns,
        }
        return {
            "count": step.steps,
            "duration_ns": step.duration_ns if step.count else None,
            **(figures if step.detailed else dict.fromkeys(figures)),
        }

    @property
    def marked(self) -> bool:
        """Whether there are steps, rather than one row for the whole capture."""
        return any(row["step"] is not None for row in self.rows("steps"))

    def memory(self) -> list[Row]:
        """Each component's peaks on the device where they are highest."""
        peaks: dict[str, Row] = {}
        for row in self.rows("memory_stats"):
            if row["level"] == "process":
                name = f"{row['component']}{' (host)' * (row['device'] == -1)}"
                peak = peaks.setdefault(name, {"component": name})
                for key in ("peak_allocated_bytes", "peak_reserved_bytes"):
                    peak[key] = max(filter(None, (peak.get(key), row[key])), default=None)
        return [peak for _, peak in sorted(peaks.items())]

    def facts(self, *sections: str) -> dict[str, Any]:
        """Metadata under dotted names. Where members differ, each value is given with its ranks."""
        seen: dict[str, dict[str, tuple[Any, list[int]]]] = {}
        for member in self.members:
            for section in sections:
                prefix = "" if section in ("versions", "settings") else section
                for name, value in _flat(prefix, member.metadata.get(section)):
                    ranks = seen.setdefault(name, {}).setdefault(repr(value), (value, []))[1]
                    ranks.append(member.rank or 0)
        seen.pop("distributed_args.rank", None)
        return {name: _one(list(values.values())) for name, values in sorted(seen.items())}


def totals(rows: Iterable[Row], keys: Sequence[str], figures: Sequence[str]) -> list[Row]:
    """Sums by key, longest first. A figure that no row knows stays None."""
    sums: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        key = tuple(row.get(name) for name in keys)
        if key not in sums:
            sums[key] = dict(zip(keys, key, strict=True)) | dict.fromkeys(figures)
        for name in figures:
            if row[name] is not None:
                sums[key][name] = (sums[key][name] or 0) + row[name]
    return sorted(sums.values(), key=lambda row: (-(row["total_ns"] or 0), str(row[keys[0]])))


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(f"{name}.{key}" if name else key, inner)
    elif isinstance(value, list):  # versions write one value bare or in a list, in any order
        if value:
            yield name, ", ".join(sorted(map(str, value)))
    elif value not in (None, ""):
        yield name, value


def _one(values: list[tuple[Any, list[int]]]) -> Any:
    if len(values) == 1:
        return values[0][0]
    listed = "; ".join(f"{value} ({numbered('rank', ranks)})" for value, ranks in values[:4])
    return listed + ("; …" if values[4:] else "")
