"""Decides a profile's outcome from what was read."""

from __future__ import annotations

from collections.abc import Container

from .files import Inventory
from .layout.readiness import output_folders, uses_npu
from .manifest import Manifest, Outcome
from .problems import MISSING_FILE, NOT_SUPPORTED, BadInput, Problem
from .sources import Aspect

_EVENTS = (Aspect.DEVICE_EVENTS, Aspect.FRAMEWORK_EVENTS, Aspect.CPU_EVENTS)


def missing_data(inventory: Inventory, given: Container[Aspect]) -> list[Problem]:
    """What an analysis that has begun should have given, from whichever source."""
    folders = output_folders(inventory)
    if not folders:
        return []
    try:
        needs_kernels = uses_npu(inventory)
    except BadInput:
        needs_kernels = True
    lacking = []
    if not any(aspect in given for aspect in _EVENTS):
        lacking.append("trace (trace_view.json or msprof_*.json), so the timeline is incomplete")
    if needs_kernels and Aspect.KERNELS not in given:
        lacking.append("kernel table (kernel_details.csv or op_summary_*.csv)")
    remedy = "Copy it in or run the vendor's analysis again; the profile is then updated."
    return [MISSING_FILE(f"There is no readable {what}. {remedy}", folders[0]) for what in lacking]


def decide(manifest: Manifest, inventory: Inventory) -> Outcome:
    """May add the problem that explains an outcome without data."""
    damaged = any(problem.severity == "error" for problem in manifest.problems)
    if any(manifest.tables.values()):
        return "partial" if damaged else "done"
    if damaged:
        return "failed"
    if any(problem.code == NOT_SUPPORTED.name for problem in manifest.problems):
        return "unsupported"
    unread = [
        file.path
        for file in manifest.files
        if file.reader is None and file.size and not file.path.endswith((".log", ".done"))
    ]
    if unread:
        message = (
            f"No reader takes any of its {len(unread)} data files. Run the vendor's analysis on "
            f"{inventory.base}; the profile is read as soon as the export appears."
        )
        manifest.problems.append(NOT_SUPPORTED(message, unread[0]))
        return "unsupported"
    message = "It holds no profiling data: the run ended before any was written. Profile again."
    manifest.problems.append(MISSING_FILE(message))
    return "failed"
