"""Sampled hardware and host counters, as counter events."""

from __future__ import annotations

from dataclasses import dataclass

from .names import memory_word
from .schema import schema
from .tracks import Process, Tracks, json_object


@dataclass(frozen=True)
class Series:
    #: SQL for the counter's name. `label` is the text of the table's `labelled_by` column.
    name: str
    #: The key in `args`, and SQL for its value.
    key: str
    value: str


@dataclass(frozen=True)
class Sampled:
    table: str
    process: Process
    columns: str
    series: tuple[Series, ...]
    labelled_by: str | None = None
    on_host: bool = False
    #: Further members of `args`, as pairs of key and SQL.
    extra: tuple[tuple[str, str], ...] = ()


def _megabytes(column: str) -> str:
    return f"{column} / 1048576"


def _plain(key: str, **columns: str) -> tuple[Series, ...]:
    return tuple(Series(f"'{name}'", key, column) for name, column in columns.items())


def _network(table: str, process: Process) -> Sampled:
    series = tuple(
        Series(f"concat('Port ', funcId, '/{side.title()} {what}')", key, value)
        for side in ("rx", "tx")
        for what, key, value in (
            ("Bandwidth", "MB/s", _megabytes(f"{side}ByteRate")),
            ("Packets", "packets/s", f"{side}PacketRate"),
            ("Errors", "value", f"{side}Errors"),
            ("Dropped", "value", f"{side}Dropped"),
        )
    )
    kinds = ("ByteRate", "PacketRate", "Errors", "Dropped")
    columns = " ".join(f"{side}{kind}:DOUBLE" for side in ("rx", "tx") for kind in kinds)
    return Sampled(table, process, f"funcId {columns}", series)


def _rates(table: str, process: Process, **columns: str) -> Sampled:
    """Columns of bytes a second, by the name of their counter."""
    series = _plain("MB/s", **{name: _megabytes(f'"{c}"') for name, c in columns.items()})
    return Sampled(table, process, " ".join(f"{c}:DOUBLE" for c in columns.values()), series)


_TITLE = "upper(label.value[1]) || label.value[2:]"
_OWNER = "CASE label.value WHEN 'app' THEN 'APP' ELSE 'Device' END"
_SAMPLED = (
    Sampled(
        "AICORE_FREQ",
        Process("AI Core Freq", 14),
        "freq",
        (Series("'AI Core Freq'", "MHz", "freq"),),
    ),
    Sampled(
        "NPU_MEM",
        Process("NPU MEM", 19),
        "type ddr hbm",
        (
            Series(f"{_OWNER} || '/DDR'", "KB", "ddr / 1024"),
            Series(f"{_OWNER} || '/HBM'", "KB", "hbm / 1024"),
            Series(f"{_OWNER} || '/Memory'", "KB", "ddr / 1024 + hbm / 1024"),
        ),
        "type",
    ),
    Sampled(
        "HBM",
        Process("HBM", 17),
        "type hbmId bandwidth:DOUBLE",
        tuple(
            Series(
                f"concat('HBM ', hbmId, '/{way}')",
                f"{way}(MB/s)",
                f"CASE {_TITLE} WHEN '{way}' THEN {_megabytes('bandwidth')} END",
            )
            for way in ("Read", "Write")
        ),
        "type",
    ),
    Sampled(
        "LLC",
        Process("LLC", 18),
        "mode llcId hitRate:DOUBLE throughput:DOUBLE",
        (
            Series(f"concat('LLC ', llcId, ' ', {_TITLE}, '/Hit Rate')", "Hit Rate(%)", "hitRate"),
            Series(
                f"concat('LLC ', llcId, ' ', {_TITLE}, '/Throughput')",
                "Throughput(MB/s)",
                _megabytes("throughput"),
            ),
        ),
        "mode",
    ),
    Sampled(
        "SOC_BANDWIDTH_LEVEL",
        Process("Stars Soc Info", 20),
        "l2BufferBwLevel mataBwLevel",
        (
            Series("'L2 Buffer Bw Level'", "L2 Buffer Bw Level", "l2BufferBwLevel"),
            Series("'Mata Bw Level'", "Mata Bw Level", "mataBwLevel"),
        ),
    ),
    Sampled(
        "ACC_PMU",
        Process("Acc PMU", 21),
        "accId readBwLevel writeBwLevel readOstLevel writeOstLevel",
        _plain(
            "value",
            read_bandwidth="readBwLevel",
            write_bandwidth="writeBwLevel",
            read_ost="readOstLevel",
            write_ost="writeOstLevel",
        ),
        extra=(("acc_id", "accId"),),
    ),
    Sampled(
        "QOS",
        Process("QoS", 22),
        "eventName bandwidth:DOUBLE",
        (Series("concat('QoS ', label.value)", "value", _megabytes("bandwidth")),),
        "eventName",
    ),
    Sampled(
        "SAMPLE_PMU_TIMELINE",
        Process("AI Core Utilization", 16),
        "coreType coreId usage:DOUBLE",
        (Series("concat(label.value, ' Core ', coreId)", "Utilization(%)", "usage"),),
        "coreType",
    ),
    _rates("DDR", Process("DDR", 23), **{"DDR/Read": "read", "DDR/Write": "write"}),
    _rates("HCCS", Process("HCCS", 24), Tx="txThroughput", Rx="rxThroughput"),
    _rates(
        "PCIE",
        Process("PCIe", 25),
        **{
            f"PCIe_{kind.lower()}/{side.title()}": f"{side}{kind}Avg"
            for side in ("tx", "rx")
            for kind in ("Post", "Nonpost", "Cpl")
        },
    ),
    _network("NIC", Process("NIC", 26)),
    _network("ROCE", Process("RoCE", 27)),
    _rates(
        "NETDEV_STATS",
        Process("Network", 28),
        **{
            f"{layer.upper()}/{side}": f"{layer}{side}Bandwidth"
            for layer in ("mac", "nic")
            for side in ("Tx", "Rx")
        },
    ),
    Sampled(
        "CPU_USAGE",
        Process("CPU Usage", 8),
        "cpuId usage:DOUBLE",
        (Series("concat('CPU ', cpuId)", "Usage(%)", "usage"),),
        on_host=True,
    ),
    *(
        Sampled(
            f"HOST_{table}_USAGE",
            Process(f"{name} Usage", index),
            "usage:DOUBLE",
            (Series(f"'{name} Usage'", "Usage(%)", "usage"),),
            on_host=True,
        )
        for table, name, index in (
            ("MEM", "Memory", 9),
            ("NETWORK", "Network", 10),
            ("DISK", "Disk", 11),
        )
    ),
)


def write_counters(tracks: Tracks) -> int:
    return sum(
        _write(tracks, sampled)
        for sampled in _SAMPLED
        if tracks.tables.has(sampled.table, schema(f"timestampNs:TIME deviceId {sampled.columns}"))
    )


def _write(tracks: Tracks, sampled: Sampled) -> int:
    tables, process = tracks.tables, sampled.process
    rows = tables[sampled.table]
    pid = (
        tracks.host_pid(process, "0") if sampled.on_host else tracks.device_pid(process, "deviceId")
    )
    device = "NULL" if sampled.on_host else "coalesce(deviceId, 0)"
    tracks.name(process, f"SELECT {pid}, {device}, 0, NULL FROM {rows}")
    label = memory_word(tables, "label", sampled.labelled_by) if sampled.labelled_by else ""
    return tracks.write(
        " UNION ALL ".join(
            f"""SELECT 'C' AS ph, {series.name} AS name, {pid} AS pid, 0 AS tid, timestampNs ts_ns,
                {json_object({series.key: f"({series.value})", **dict(sampled.extra)})} AS args
                FROM {rows} {label} WHERE isfinite({series.value})"""
            for series in sampled.series
        )
    )
