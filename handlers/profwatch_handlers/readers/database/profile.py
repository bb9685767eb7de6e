"""Reads a profile's main database, for the aspects that no text export has given."""

from __future__ import annotations

from collections.abc import Callable

from ...reading import Reading
from ...sources import Aspect
from ...tables import STEP_MARKS
from . import device, framework, host, memory, names
from .beside import framework_calls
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
_MEMORY = {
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
        with framework_calls(tracks, wanted=Aspect.FRAMEWORK_EVENTS in wanted) as write_calls:
            names.prepare(tables)
            if wanted & {Aspect.DEVICE_EVENTS, Aspect.KERNELS}:
                device.prepare(tables)
                if devices := devices_at_work(tables):
                    reading.metadata["devices"] = devices
            _write_events(tracks, wanted, write_calls)
        for aspect, write in {Aspect.KERNELS: write_kernels, **_MEMORY}.items():
            with tables.reading_of(f"rows of {aspect.replace('_', ' ')}"):
                if aspect in wanted and write(tables):
                    reading.delivered.add(aspect)


def _write_events(tracks: Tracks, wanted: set[Aspect], write_calls: Callable[[], int]) -> None:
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
            if write_calls():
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
