"""The model of a report: where the step goes, the findings, the top kernels and versions."""

from __future__ import annotations

from typing import Any

from ..findings import RULES
from ..findings.rule import ranked
from ..manifest import Row
from .material import Material, totals

TITLES = {rule.name: rule.title for rule in RULES}
SETTINGS = ("settings", "env", "distributed_args", "hardware", "chip")
_MOST = 20
_FINDING = ("rule", "severity", "rank", "lost_ns", "share", "message", "remedy", "evidence")


def build_report(material: Material) -> dict[str, Any]:
    notes = list(material.notes)
    if material.step.count and not material.marked:
        notes.append("There are no step marks, so the whole capture counts as one step.")
    if job_id := material.subject.get("job_id"):
        notes.append(f"It is one rank of job:{job_id}, whose report compares the ranks.")
    figures = ("count", "total_ns", "bytes", "wait_ns")
    return {
        "kind": "report",
        "subject": material.described(),
        "notes": notes,
        "step": material.phases(),
        "ranks": [
            {"rank": m.rank, "host": m.host, "stage": m.stage, **material.phases(m.step)}
            for m in material.members
        ],
        "stages": material.stages,
        "findings": [
            {key: row[key] for key in _FINDING} | {"title": TITLES.get(row["rule"], row["rule"])}
            for row in ranked(material.findings)
        ],
        "kernels": _kernels(material),
        "communication": totals(material.rows("comm_stats"), ("op_type", "kind"), figures)[:_MOST],
        "waits": _waits(material),
        "memory": material.memory(),
        "versions": material.facts("versions"),
        "settings": material.facts(*SETTINGS),
        "problems": _problems(material),
    }


def _kernels(material: Material) -> list[Row]:
    """By type, with the cores that ran it. `share` is of all computing."""
    rows = totals(material.rows("op_stats"), ("op_type",), ("count", "total_ns"))
    whole = sum(row["total_ns"] or 0 for row in rows)
    cores: dict[str, set[str]] = {row["op_type"]: set() for row in rows[:_MOST]}
    for row in material.rows("op_stats"):
        if row["core"] and row["op_type"] in cores:
            cores[row["op_type"]].add(row["core"])
    return [
        row
        | {
            "core": ", ".join(sorted(cores[row["op_type"]])) or None,
            "avg_ns": row["total_ns"] // row["count"] if row["count"] and row["total_ns"] else None,
            "share": round((row["total_ns"] or 0) / whole, 4) if whole else None,
        }
        for row in rows[:_MOST]
    ]


def _waits(material: Material) -> list[Row]:
    """In one step. A rank's `notify` rows are used where it has any: they see every peer."""
    steps = {member.rank: member.step for member in material.members}
    notified = {row["rank"] for row in material.waits if row["method"] == "notify"}
    rows = [
        {
            "rank": row["rank"],
            "waited_for": row["waited_for"],
            "profiled": None if row["profiled"] is None else bool(row["profiled"]),
            "wait_ns": steps[row["rank"]].each(row["wait_ns"]),
        }
        for row in material.waits
        if row["rank"] in steps and (row["method"] == "notify") == (row["rank"] in notified)
    ]
    return sorted(rows, key=lambda row: (-row["wait_ns"], row["rank"]))[:_MOST]


def _problems(material: Material) -> list[Row]:
    """Warnings and errors. One that several ranks have is given once, with all of them."""
    rows: dict[tuple[str, str], Row] = {}
    own = [(member.rank, row) for member in material.members for row in member.rows["problems"]]
    for rank, row in [*((None, row) for row in material.problems), *own]:
        if row["severity"] != "info":
            first = {key: row.get(key) for key in ("severity", "code", "file", "message")}
            same = rows.setdefault(
                (row["code"], row["message"]), {"rank": rank, "ranks": [], **first}
            )
            same["ranks"] += [] if rank is None else [rank]
    return sorted(rows.values(), key=lambda row: row["severity"] != "error")[: 5 * _MOST]
