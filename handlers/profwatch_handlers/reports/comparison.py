"""The model of a comparison. Times are for one step on one device, so that any two runs compare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..findings.rule import lost_to
from ..manifest import Row
from .material import Material, totals
from .report import SETTINGS, TITLES

_MOST = 500
PHASES = {
    "computing_ns": "Computing",
    "exposed_communication_ns": "Communication, not overlapped",
    "free_ns": "Free",
    "preparing_ns": "Preparing",
    "other_ns": "Other",
}


def build_comparison(a: Material, b: Material) -> dict[str, Any]:
    """From `a`, the baseline, to `b`."""
    before, after = a.phases(), b.phases()
    phases = PHASES | {"overlapped_ns": "Communication, overlapped"}
    ops = [_Side(m.rows("op_stats"), m.steps_with("op_stats")) for m in (a, b)]
    shapes = [_Side(m.shapes(), m.steps_with("op_stats")) for m in (a, b)]
    comm = [_Side(m.rows("comm_stats"), m.steps_with("comm_stats")) for m in (a, b)]
    shaped = [any(row["input_shapes"] for row in side.rows) for side in shapes]
    notes = [*_notes(a, b)]
    if any(shaped) and not all(shaped):
        notes.append(f"Only {'A' if shaped[0] else 'B'} has input shapes, so none are compared.")
    return {
        "kind": "compare",
        "a": a.described(),
        "b": b.described(),
        "notes": notes,
        "step_time": change(before["duration_ns"], after["duration_ns"]),
        "step": [{"name": name, **change(before[key], after[key])} for key, name in phases.items()],
        "operators": _changes(ops, ("op_type",)),
        "shapes": _changes(shapes, ("op_type", "input_shapes")) if all(shaped) else [],
        "communication": _changes(comm, ("op_type",), ("count", "bytes")),
        "memory": _memory(a, b),
        "versions": _differences(a.facts("versions"), b.facts("versions")),
        "settings": _differences(_settings(a), _settings(b)),
        "findings": _findings(a, b),
    }


def change(a: int | None, b: int | None) -> Row:
    if a is None or b is None:
        return {"a": a, "b": b, "change": None, "percent": None}
    return {"a": a, "b": b, "change": b - a, "percent": round((b - a) * 100 / a, 2) if a else None}


class _Side:
    def __init__(self, rows: Iterable[Row], steps: int) -> None:
        self.rows, self.steps = list(rows), max(steps, 1)

    def each(self, row: Row | None, figure: str) -> Any:
        """What one side lacks is 0, unless that side has no such data at all."""
        if row is None or row[figure] is None:
            return 0 if row is None and self.rows else None
        whole, rest = divmod(row[figure], self.steps)
        return round(row[figure] / self.steps, 2) if rest and figure == "count" else whole


def _changes(
    sides: list[_Side], keys: Sequence[str], figures: Sequence[str] = ("count",)
) -> list[Row]:
    a, b = (
        {tuple(row[k] for k in keys): row for row in totals(s.rows, keys, (*figures, "total_ns"))}
        for s in sides
    )
    rows = []
    for key in a | b:
        pairs = ("a", sides[0], a.get(key)), ("b", sides[1], b.get(key))
        rows.append(
            dict(zip(keys, key, strict=True))
            | {f"{f}_{name}": side.each(row, f) for f in figures for name, side, row in pairs}
            | change(*(side.each(row, "total_ns") for _, side, row in pairs))
        )
    return _largest_first(rows)[:_MOST]


def _largest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-abs(row["change"] or 0), -(row["a"] or row["b"] or 0)))


def _memory(a: Material, b: Material) -> list[Row]:
    before, after = (
        {
            f"{row['component']} {what}": row[f"peak_{what}_bytes"]
            for row in material.memory()
            for what in ("allocated", "reserved")
            if row[f"peak_{what}_bytes"]
        }
        for material in (a, b)
    )
    return _largest_first(
        [{"name": name, **change(before.get(name), after.get(name))} for name in before | after]
    )


def _settings(material: Material) -> Row:
    return material.facts(*SETTINGS) | {"world_size": material.subject["world_size"]}


def _differences(a: Row, b: Row) -> list[Row]:
    names = sorted(name for name in a | b if a.get(name) != b.get(name))
    return [{"name": name, "a": a.get(name), "b": b.get(name)} for name in names]


def _findings(a: Material, b: Material) -> list[Row]:
    """A rule that did not fire counts as 0, though it may have stayed just under its floor."""
    rules = dict.fromkeys(row["rule"] for row in a.findings + b.findings if row["lost_ns"])
    return _largest_first(
        [
            {"rule": rule, "title": TITLES.get(rule, rule)}
            | change(lost_to(a.findings, rule), lost_to(b.findings, rule))
            for rule in rules
        ]
    )


def _notes(a: Material, b: Material) -> Iterator[str]:
    for name, material in (("A", a), ("B", b)):
        yield from (f"{name}: {note}" for note in material.notes)
        if not material.step.count:
            yield f"{name} has no step times; its figures are totals."
        elif not material.marked:
            yield f"{name} has no step marks, so its whole capture counts as one step."
        if material.subject["result"] == "partial":
            yield f"{name} is partial: some of its data is damaged or missing."
        with_kernels = sum(bool(member.rows["op_stats"]) for member in material.members)
        if 0 < with_kernels < len(material.members):
            yield f"{name} has operators for {with_kernels} of its {len(material.members)} ranks."
    costly = ("profiler_level", "with_stack", "profile_memory", "record_shapes")
    before, after = a.facts("settings"), b.facts("settings")
    if differing := [k for k in costly if k in before and k in after and before[k] != after[k]]:
        yield f"Profiling itself costs time, and its settings differ: {', '.join(differing)}."
