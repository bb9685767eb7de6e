"""The vendor's own summaries: `step_trace_time`, `op_statistic` and `api_statistic`."""

from __future__ import annotations

from ...reading import Reading
from ...sources import Aspect
from ...tables import REPORTED_APIS, REPORTED_OPS, REPORTED_STEPS
from .headers import Column, Layout, number_in
from .table import deliver

_DEVICE = Column("text", "device_id device")
_TOTALS = {
    "count": Column("integer", "count calls"),
    "total_ns": Column("duration", "total_time time total"),
    "min_ns": Column("duration", "min_time min"),
    "max_ns": Column("duration", "max_time max"),
}

STEPS = Layout(
    {
        "device": _DEVICE,
        "step": Column("text", "step step_id"),
        "computing_ns": Column("duration", "computing"),
        "communication_ns": Column("duration", "communication"),
        "overlapped_ns": Column("duration", "overlapped"),
        "exposed_communication_ns": Column("duration", "communication_not_overlapped"),
        "free_ns": Column("duration", "free"),
        "stage_ns": Column("duration", "stage"),
        "bubble_ns": Column("duration", "bubble"),
        "preparing_ns": Column("duration", "preparing"),
    },
    required=("computing_ns", "free_ns"),
    computed={
        "device": number_in("device"),
        "step": number_in("step"),
        # Without step marks the vendor prints 0 for what is unknown.
        "preparing_ns": "CASE WHEN step IS NOT NULL THEN preparing_ns END",
    },
)
OPS = Layout(
    {
        "device": _DEVICE,
        "op_type": Column("text", "op_type type"),
        "core": Column("text", "core_type accelerator_core core"),
        **_TOTALS,
    },
    required=("op_type", "count", "total_ns"),
    computed={"device": number_in("device")},
)
APIS = Layout(
    {
        "level": Column("text", "level"),
        "name": Column("text", "api_name name"),
        "variance_us2": Column("number", "variance"),
        **_TOTALS,
    },
    required=("name", "count", "total_ns"),
)


def read_steps(reading: Reading) -> None:
    deliver(reading, REPORTED_STEPS, STEPS, Aspect.REPORTED_STEPS)


def read_ops(reading: Reading) -> None:
    deliver(reading, REPORTED_OPS, OPS, Aspect.REPORTED_OPS)


def read_apis(reading: Reading) -> None:
    deliver(reading, REPORTED_APIS, APIS, Aspect.REPORTED_APIS)
