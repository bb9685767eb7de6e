"""Reads a profile's main database, for the aspects that no text export has given."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ...reading import Reading
from ...sources import Aspect
from ...tables import STEP_MARKS
from . import device, framework, host, memory, names
from .beside import Beside, beside
from .counters import write_counters
from .identity import describe, devices_at_work
from .kernels import write_kernels
from .overlap import write_overlap
from .staging import Staging, staging
from .tracks import Tracks

#: The tables without which an aspect cannot be there, so that it costs no query.
_HOLDERS = {
    Aspect.FRAMEWORK_EVENTS: ("PYTORCH_API", "GC_RECORD", "STEP_TIME"),
    Aspect.KERNELS: ("TASK", "COMMUNICATION_OP"),
    Aspect.MEMORY: ("NPU_MEM", "MEMORY_RECORD", "NPU_OP_MEM"),
    Aspect.MODULE_MEMORY: ("NPU_MODULE_MEM",),
    Aspect.ALLOCATIONS: ("OP_MEMORY", "NPU_OP_MEM"),
}
_TABLES = {
    Aspect.KERNELS: write_kernels,
    Aspect.MEMORY: memory.write_process_memory,
    Aspect.MODULE_MEMORY: memory.write_module_memory,
    Aspect.ALLOCATIONS: memory.write_allocations,
}


def read(reading: Reading) -> None:
    with staging(reading) as tables:
        reading.metadata.update(describe(tables))
        wanted = {a for a in _HOLDERS if reading.wants(a) and any(map(tables.defines, _HOLDERS[a]))}
        wanted |= {Aspect.DEVICE_EVENTS} - reading.covered
        if not wanted:
            return
        tracks = Tracks(tables)
        with beside(tracks) as helper:
            _write_all(tracks, wanted, helper)


def _write_all(tracks: Tracks, wanted: set[Aspect], helper: Beside) -> None:
    tables, reading = tracks.tables, tracks.tables.reading
    write_calls = None
    if Aspect.FRAMEWORK_EVENTS in wanted and tables.defines("PYTORCH_API"):
        write_calls = helper.start(framework.write_calls, gives=["connections"])
    names.prepare(tables)
    if wanted & {Aspect.DEVICE_EVENTS, Aspect.KERNELS}:
        device.prepare(tables)
        if devices := devices_at_work(tables):
            reading.metadata["devices"] = devices
    writers: dict[Aspect, Callable[[], int]] = {
        aspect: partial(write, tables) for aspect, write in _TABLES.items()
    }
    if {Aspect.KERNELS, Aspect.DEVICE_EVENTS} <= wanted:
        writers[Aspect.KERNELS] = helper.start(
            lambda own: write_kernels(own.tables), needs=["tasks", "operators", "launches"]
        )
    _write_events(tracks, wanted, write_calls)
    for aspect, write in writers.items():
        with tables.reading_of(f"rows of {aspect.replace('_', ' ')}"):
            if aspect in wanted and write():
                reading.delivered.add(aspect)


def _write_events(
    tracks: Tracks, wanted: set[Aspect], write_calls: Callable[[], int] | None
) -> None:
    tables, delivered = tracks.tables, tracks.tables.reading.delivered
    linked = False
    if Aspect.DEVICE_EVENTS in wanted:
        with tables.reading_of("device tasks and CANN calls"):
            work = device.write_tasks(tracks) + device.write_communication(tracks)
            calls = host.write_cann_calls(tracks)
            if work or calls:
                delivered.add(Aspect.DEVICE_EVENTS)
            if work:
                device.keep_targets(tracks)
                device.write_launch_flows(tracks)
                write_overlap(tracks)
                linked = True
        with tables.reading_of("counters and marks"):
            if write_counters(tracks) + host.write_system_calls(tracks):
                delivered.add(Aspect.DEVICE_EVENTS)
            if host.write_marks(tracks):
                delivered.add(Aspect.HOST_MARKS)
    if Aspect.FRAMEWORK_EVENTS in wanted:
        with tables.reading_of("framework calls"):
            if write_calls and write_calls():
                delivered.add(Aspect.FRAMEWORK_EVENTS)
                if linked:
                    framework.write_kernel_flows(tracks)
            framework.write_collections(tracks)
            _write_steps(tables)
    tracks.write_names()


def _write_steps(tables: Staging) -> None:
    if tables.has("STEP_TIME"):
        query = (
            f"SELECT id AS step, startNs AS start_ns, endNs AS end_ns FROM {tables['STEP_TIME']}"
        )
        tables.write(STEP_MARKS, query)
        tables.reading.delivered.add(Aspect.STEP_MARKS)
