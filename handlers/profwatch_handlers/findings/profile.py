"""What the rules know of one profile. A query runs once, and only when a rule needs its answer."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..cluster.membership import Group, resolve
from ..manifest import Row
from ..tables import IS_COMMUNICATION, KERNELS, Table
from .breakdown import Breakdown
from .idleness import Idleness, explain_idleness
from .rule import LOW

if TYPE_CHECKING:
    from ..workspace import Workspace

#: Their kernels are a sample of the device's work, so they say nothing about its steps.
_WITHOUT_STEPS = ("aicpu", "msprof_op")
_KERNELS = f"""
    SELECT coalesce(op_type, name) AS op_type, core, block_dim, lower(op_state) AS op_state,
           dur_ns >= 20000 AS long, count(*) AS count, sum(dur_ns) AS total_ns,
           count(input_shapes) AS shaped
    FROM kernels WHERE NOT {IS_COMMUNICATION} AND coalesce(side, 'npu') = 'npu' AND dur_ns >= 0
    GROUP BY ALL ORDER BY total_ns DESC, op_type, core, block_dim, op_state, long LIMIT 10000
"""


class ProfileFacts:
    def __init__(self, work: Workspace) -> None:
        self.work = work
        self.rank = work.manifest.rank
        self.metadata = work.manifest.metadata
        self.steps = [] if work.manifest.kind in _WITHOUT_STEPS else self.rows("steps")
        self.step = Breakdown.of(self.steps)
        #: The rows of the rules that came before.
        self.found: list[Row] = []

    def rows(self, table: str) -> list[Row]:
        return self.work.manifest.rows.get(table, [])

    def section(self, name: str) -> dict[str, Any]:
        return self.metadata.get(name) or {}

    def has(self, table: Table | str) -> bool:
        return bool(self.work.manifest.tables.get(table if isinstance(table, str) else table.name))

    def query(self, sql: str) -> list[Row]:
        from ..engine import fetch_rows

        return fetch_rows(self.work.db, sql)

    def processes(self, key: str, value: str) -> list[Row]:
        """Those with this `role` or `name`."""
        known = self.metadata.get("processes") or ()
        return [p for p in known if p[key] == value and p["pid"] is not None]

    @staticmethod
    def among(processes: list[Row]) -> str:
        """SQL that is true for the events of these processes."""
        from ..engine import literal

        return (
            f"pid IN ({', '.join(literal(p['pid']) for p in processes)})" if processes else "false"
        )

    def calls(self, prefix: str) -> list[Row]:
        """The rows of `api_stats` for calls into AscendCL whose name starts so."""
        rows = self.rows("api_stats")
        return [row for row in rows if row["total_ns"] and (row["name"] or "").startswith(prefix)]

    @cached_property
    def kernels(self) -> list[Row]:
        """Compute kernels by type, core, block dim and state, longest first."""
        return self.query(_KERNELS) if self.has(KERNELS) else []

    @cached_property
    def idleness(self) -> Idleness:
        return explain_idleness(self)

    def exposed(self, table: str) -> bool:
        """Whether a table of communication is worth a query: what is hidden costs no time."""
        return self.has(table) and self.step.share(self.step.exposed_communication_ns) >= LOW

    def communication(self, figure: str, kind: str | None = None) -> int:
        """A column of `comm_stats`, for one step."""
        rows = self.rows("comm_stats")
        return self.step.each(sum(r[figure] or 0 for r in rows if kind in (None, r["kind"])))

    @property
    def transferring_ns(self) -> int:
        """The exposed communication that is not known to be waiting."""
        return max(self.step.exposed_communication_ns - self.communication("wait_ns"), 0)

    @cached_property
    def groups(self) -> dict[str, Group]:
        """By the profile's own name for each. Without a rank, only declared members are known."""
        groups, index = resolve([(self.rank or 0, self.metadata)])
        for group in groups:
            if self.rank is None and group.source != "declared":
                group.ranks = {}
        return {name: groups[n] for (_, name), n in index.items()}

    def global_rank(self, group: str | None, local_rank: int | None) -> int | None:
        known = self.groups.get(group or "")
        return known.ranks.get(local_rank) if known and local_rank is not None else None
