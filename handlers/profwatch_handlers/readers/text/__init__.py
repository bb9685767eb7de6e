"""The vendor's text exports: Chrome traces, CSV tables and the communication analysis."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...files import FileInfo, Inventory
from ...sources import Aspect, Format, Source, Tier
from .exports import framework_export, newest_export, scope_of, slice_number

_VERSION = 1
_EVENTS = (Aspect.DEVICE_EVENTS, Aspect.FRAMEWORK_EVENTS, Aspect.CPU_EVENTS)


def _format(
    name: str,
    tier: Tier,
    find: Callable[[Inventory], list[FileInfo]],
    reader: str,
    aspects: tuple[Aspect, ...],
) -> Format:
    def select(inventory: Inventory) -> Iterator[Source]:
        files = find(inventory)
        for index, file in enumerate(files):
            # After a gap in the slices, the one before it is the context: see `check_slices`.
            before = [other for other in files[:index] if other.folder == file.folder][-1:]
            gap = slice_number(file) != (slice_number(before[0]) + 1 if before else 0)
            context = tuple(before or [file]) if gap else ()
            yield Source((file,), frozenset(aspects), context, scope_of(file))

    return Format(name, _VERSION, tier, select, f"{__name__}.{reader}")


def _framework(name: str, reader: str, *aspects: Aspect) -> Format:
    def find(inventory: Inventory) -> list[FileInfo]:
        return framework_export(inventory, name)

    return _format(name.partition(".")[0], Tier.FRAMEWORK_EXPORT, find, reader, aspects)


def _msprof(stem: str, extensions: str, reader: str, *aspects: Aspect) -> Format:
    def find(inventory: Inventory) -> list[FileInfo]:
        return newest_export(inventory, stem, extensions)

    name = "msprof_trace" if stem == "msprof" else f"msprof_{stem.removeprefix('msprof_')}"
    return _format(name, Tier.MSPROF_EXPORT, find, reader, aspects)


FORMATS: tuple[Format, ...] = (
    _framework("trace_view.json", "trace:read", *_EVENTS),
    _framework("kernel_details.csv", "kernels:read", Aspect.KERNELS),
    _framework("step_trace_time.csv", "statistics:read_steps", Aspect.REPORTED_STEPS),
    _framework("op_statistic.csv", "statistics:read_ops", Aspect.REPORTED_OPS),
    _framework("api_statistic.csv", "statistics:read_apis", Aspect.REPORTED_APIS),
    _framework("memory_record.csv", "memory:read_records", Aspect.MEMORY),
    _framework("npu_module_mem.csv", "memory:read_modules", Aspect.MODULE_MEMORY),
    _framework("operator_memory.csv", "memory:read_allocations", Aspect.ALLOCATIONS),
    _framework("communication.json", "communication:read_operators", Aspect.REPORTED_COMM),
    _framework("communication_matrix.json", "communication:read_links", Aspect.REPORTED_LINKS),
    _msprof("msprof", "json", "trace:read", Aspect.DEVICE_EVENTS),
    _msprof("op_summary", "csv|json", "kernels:read", Aspect.KERNELS),
    _msprof("op_statistic", "csv|json", "statistics:read_ops", Aspect.REPORTED_OPS),
    _msprof("api_statistic", "csv|json", "statistics:read_apis", Aspect.REPORTED_APIS),
    _msprof("npu_module_mem", "csv|json", "memory:read_modules", Aspect.MODULE_MEMORY),
    _msprof("operator_memory", "csv|json", "memory:read_allocations", Aspect.ALLOCATIONS),
)
