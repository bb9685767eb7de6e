"""Communication operators, put together from their tasks, and the process that shows both."""

from __future__ import annotations

import numpy as np

from ...engine import fetch_rows
from ...tables import EVENTS, KERNELS
from . import tracks
from .assembly import Assembly, name_sql
from .columns import Array, Columns, Rows, take
from .device_tasks import DeviceTasks
from .hardware import write_flows
from .host_tasks import WRAPPER
from .output import NONE, json_object, named, quoted
from .streams.context_id_info import NO_CONTEXT

_UNSET = {255: "RESERVED", NONE: "INVALID_TYPE"}


def _listed(names: str) -> dict[int, str]:
    return {n: name for n, name in enumerate(names.split()) if name != "-"} | _UNSET


_DATA_TYPES = _listed(
    "INT8 INT16 INT32 FP16 FP32 INT64 UINT64 UINT8 UINT16 UINT32 FP64 BFP16 INT128 - HIF8 FP8E4M3 "
    "FP8E5M2 FP8E8M0"
)
_LINKS = _listed("ON_CHIP HCCS PCIE ROCE SIO HCCS_SW STANDARD_ROCE UB UBoE")
_TRANSPORTS = _listed("SDMA RDMA LOCAL UB ROCE")
_RDMA = _listed("RDMA_SEND_NOTIFY RDMA_SEND_PAYLOAD")
_PHASES = dict(enumerate(("MESH", "RING", "NB", "HD", "NHR", "PIPELINE", "PAIRWISE", "STAR"), 1))
_MOST_PLANES = 4096
_KEPT = [
    "slot",
    "collective",
    "master",
    "transfer",
    "time",
    "end",
    "start_ns",
    "dur_ns",
    "stream",
    "task",
    "context",
    "model",
    "thread",
    "call_ns",
    "ordinal",
]
_SERIALS = 1 << 38

# A replayed graph runs each task again; its nth runs make the operator's nth turn.
_STEPS = f"""
    CREATE OR REPLACE TABLE steps AS
    SELECT r.*, row_number() OVER (PARTITION BY collective, slot ORDER BY r.time) AS turn,
           coalesce(t.comm_group, 0) AS its_group, t.rank_size,
           CASE WHEN t.plane BETWEEN 0 AND {_MOST_PLANES} THEN t.plane END AS plane
    FROM comm_runs r LEFT JOIN transfers t USING (transfer)
"""
_OPERATORS = f"""
    CREATE OR REPLACE TABLE operators AS
    WITH spans AS (
        SELECT collective, turn, min(time) FILTER (master) AS time,
               max("end") FILTER (master) AS "end",
               max(its_group) AS its_group, max(rank_size) AS rank_size, max(plane) AS planes,
               min(model) AS model, min(thread) AS thread, min(call_ns) AS call_ns,
               min(ordinal) AS ordinal
        FROM steps GROUP BY ALL HAVING bool_or(master)
    ), known AS (
        SELECT * REPLACE (CASE its_group WHEN 0 THEN comm_group ELSE its_group END AS comm_group)
        FROM spans JOIN (SELECT DISTINCT ON (collective) * FROM collectives) USING (collective)
    )
    SELECT k.* EXCLUDE (name, op_type), row_number() OVER (ORDER BY time, collective) AS number,
           concat_ws('_', {name_sql("n", "k.name")},
                     CASE comm_group WHEN 0 THEN 'N/A' ELSE right(comm_group::VARCHAR, 3) END,
                     dense_rank() OVER (PARTITION BY comm_group ORDER BY launched) - 1,
                     turn) AS name,
           {name_sql("t", "nullif(k.op_type, 0)")} AS op_type
    FROM known k LEFT JOIN names n ON n.hash = k.name LEFT JOIN names t ON t.hash = k.op_type
    ORDER BY number
"""
_EMPTY = {name: np.arange(0) for name in ("number", "time", "start_ns", "dur_ns")}


class Communication:
    """One device's operators. `spans` has each one's `number`, first tick and times."""

    def __init__(self, work: Assembly, tasks: DeviceTasks) -> None:
        self._work, self._side = work, tasks.side
        self.spans = Rows(_EMPTY)
        if tasks.sent.communicates and self._gather(tasks):
            self._time()
            if work.wants_events and self.spans:
                self._write_events()

    def write_kernels(self, spans: Columns, waits: Array) -> None:
        query = f"""
            SELECT {self._side.device} AS device, name, op_type, 'COMMUNICATION' AS core,
                   'npu' AS side, nullif(start_ns, -1) AS start_ns, dur_ns,
                   nullif(wait_ns, -1) AS wait_ns,
                   nullif(model, {NONE}) AS model_id, 0 AS block_dim
            FROM spans JOIN operators USING (number)
        """
        self._work.out.write(KERNELS, query, spans=spans | {"wait_ns": waits})

    def _gather(self, tasks: DeviceTasks) -> bool:
        out = self._work.out
        out.wait()
        out.drop("comm_runs")
        for window in tasks.windows:
            runs = tasks.matched(*window)
            chosen = (runs["collective"] >= 0) & (runs["role"] != WRAPPER)
            if chosen.any():
                out.load("comm_runs", [take({name: runs[name] for name in _KEPT}, chosen)])
        if not out.has("comm_runs"):
            return False
        if not out.has("transfers"):
            out.load_rows("transfers", self._work.host["transfers"])
        out.db.execute(_STEPS)
        out.drop("comm_runs")
        out.db.execute(_OPERATORS)
        return True

    def _time(self) -> None:
        clock = self._side.clock
        for rows in self._work.out.fetch('SELECT number, time, "end" FROM operators'):
            times = {
                "start_ns": clock.ns(rows["time"]),
                "dur_ns": clock.duration(rows["time"], rows.pop("end")),
            }
            self._work.out.keep(self.spans, rows | times)

    def _write_events(self) -> None:
        work, out = self._work, self._work.out
        pid = work.tracks.process(tracks.COMMUNICATION, self._side.device)
        self._name_threads(pid)
        phases = ", ".join(named(f"(algorithm >> {4 * n} & 15)", _PHASES, "NULL") for n in range(4))
        args = {
            "rank_size": "coalesce(rank_size, -1)",
            "connection_id": "collective",
            "model id": "model",
            "data_type": _detail(named("data_type", _DATA_TYPES)),
            "alg_type": _detail(f"coalesce(a.text, nullif(concat_ws('-', {phases}), ''), 'NONE')"),
            "count": "CASE WHEN detailed THEN count::HUGEINT ELSE -1 END",
            "relay": _detail("if(flags & 1 = 1, 'yes', 'no')"),
            "retry": _detail("if(flags & 2 = 2, 'yes', 'no')"),
        }
        query = f"""
            SELECT 'X' AS ph, name, '{pid}' AS pid, tid, nullif(start_ns, -1) AS ts_ns, dur_ns,
                   {json_object(args)} AS args
            FROM spans JOIN operators USING (number) JOIN lanes USING (comm_group)
            LEFT JOIN names a ON a.hash = algorithm
        """
        for spans in self.spans:
            out.write(EVENTS, query, spans=spans)
        launched = """
            SELECT thread, call_ns, tid, time, ordinal FROM operators JOIN lanes USING (comm_group)
        """
        for rows in out.fetch(launched):
            more = {
                "start_ns": self._side.clock.ns(rows["time"]),
                "serial": rows["ordinal"] + _SERIALS,
            }
            write_flows(work, self._side, pid, rows | more)
        if not work.host.side.level0:
            out.write(EVENTS, _subtasks(pid))

    def _name_threads(self, pid: int) -> None:
        """Each group has a thread for its operators, and its planes take the next ones."""
        work = self._work
        work.out.db.execute("""
            CREATE OR REPLACE TABLE lanes AS
            SELECT comm_group, (sum(width) OVER (ORDER BY first, comm_group) - width)::BIGINT AS tid
            FROM (SELECT comm_group, min(launched) AS first, coalesce(max(planes), 0) + 2 AS width
                  FROM operators GROUP BY ALL)
        """)
        query = f"""
            SELECT DISTINCT tid, plane,
                   CASE WHEN comm_group <> 0 THEN {name_sql("n", "comm_group")} END AS name
            FROM steps
            JOIN (SELECT collective, turn, comm_group FROM operators) USING (collective, turn)
            JOIN lanes USING (comm_group) LEFT JOIN names n ON n.hash = comm_group
            ORDER BY ALL LIMIT 100000
        """
        for row in fetch_rows(work.out.db, query):
            group = f"Group {row['name']} " if row["name"] else ""
            work.tracks.thread(pid, row["tid"], f"{group}Communication")
            if row["plane"] is not None:
                work.tracks.thread(pid, row["tid"] + row["plane"] + 1, f"Plane {row['plane']}")


def _detail(text: str) -> str:
    return quoted(f"CASE WHEN detailed THEN {text} ELSE 'N/A' END")


def _subtasks(pid: int) -> str:
    name = name_sql("n", "t.name")
    args = {
        "notify_id": quoted("notify::VARCHAR"),
        "duration estimated(us)": "estimate",
        "stream id": "stream",
        "task id": "task",
        "context id": f"CASE s.context WHEN {NO_CONTEXT} THEN {NONE} ELSE s.context END",
        "task type": quoted(name),
        "src rank": "local_rank",
        "dst rank": "remote_rank",
        "transport type": quoted(named("transport", _TRANSPORTS)),
        "size(Byte)": "size",
        "data type": quoted(named("data_type", _DATA_TYPES)),
        "link type": quoted(named("link", _LINKS)),
        "rdma type": quoted(named("rdma", _RDMA)),
        "bandwidth(GB/s)": "coalesce(size / nullif(dur_ns, 0), 0)",
        "model id": "model",
    }
    return f"""
        SELECT 'X' AS ph, {name} AS name, '{pid}' AS pid, tid + s.plane + 1 AS tid,
               nullif(start_ns, -1) AS ts_ns, dur_ns, {json_object(args)} AS args
        FROM steps s JOIN transfers t USING (transfer)
        JOIN (SELECT collective, turn, tid FROM operators JOIN lanes USING (comm_group))
        USING (collective, turn)
        LEFT JOIN names n ON n.hash = t.name
        WHERE s.plane IS NOT NULL
    """
