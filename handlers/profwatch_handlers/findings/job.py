"""What the rules know of a job: its analysis, and its members' manifests."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_high, median_low
from typing import TYPE_CHECKING

from ..manifest import Row
from .breakdown import Breakdown
from .rule import MOST, Finding, ranked
from .stage_gap import StageGap, find_stage_gap
from .wording import numbered

if TYPE_CHECKING:
    from ..cluster.analysis import JobAnalysis
    from ..store import Stored

#: A rank that computes less than this part of what its peers do has no work.
_IDLE = 0.1


@dataclass
class Rank:
    number: int
    stored: Stored
    stage: int | None
    step: Breakdown
    #: Over the capture, the sums of `job_comm` by kind of operator and column.
    comm: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: How much longer its collectives within the stage took than on the quickest rank.
    excess_ns: int = 0
    #: How many of those there were, and how often it came last.
    matched: int = 0
    last: int = 0

    def communication(self, figure: str, kind: str) -> int:
        return self.step.each(self.comm[kind, figure])


@dataclass(frozen=True)
class Usual:
    """Medians over the working ranks of a stage, on the side of the quicker ones."""

    ranks: int
    own_ns: int
    computing_ns: int
    excess_ns: int


class JobFacts:
    def __init__(
        self, members: Sequence[Stored], analysis: JobAnalysis, ranks: Sequence[int | None] | None
    ) -> None:
        self.rows = analysis.rows
        self.missing_ranks = analysis.missing_ranks
        #: The rows of the rules that came before.
        self.found: list[Row] = []
        stages = {row["rank"]: row["stage"] for row in self.rows["job_ranks"]}
        numbers = [rank or 0 for rank in ranks or [member.manifest.rank for member in members]]
        self.ranks = {
            n: Rank(n, member, stages.get(n), Breakdown.of(member.manifest.rows.get("steps", ())))
            for n, member in sorted(zip(numbers, members, strict=True), key=lambda pair: pair[0])
        }
        self.step = Breakdown.of(row for m in members for row in m.manifest.rows.get("steps", ()))
        self._count_communication()

    def _count_communication(self) -> None:
        stages: dict[str | None, set[int | None]] = defaultdict(set)
        #: The groups in which waiting is the pipeline's doing, and nobody's fault.
        self.pipeline_groups: set[str | None] = set()
        for row in self.rows["job_comm"]:
            stages[row["comm_group"]].add(self.ranks[row["rank"]].stage)
            if row["kind"] == "p2p":
                self.pipeline_groups.add(row["comm_group"])
        self.across_stages = {group for group, own in stages.items() if len(own) > 1}
        self.pipeline_groups |= self.across_stages
        for row in self.rows["job_comm"]:
            rank = self.ranks[row["rank"]]
            for figure in ("total_ns", "transit_ns", "wait_ns", "excess_ns"):
                rank.comm[row["kind"], figure] += row[figure] or 0
            if row["kind"] == "collective" and row["comm_group"] not in self.across_stages:
                rank.excess_ns += rank.step.each(row["excess_ns"])
                rank.matched += row["matched"]
                rank.last += row["quickest"]

    @cached_property
    def working(self) -> dict[int | None, list[Rank]]:
        """By stage, the ranks that can be compared. An idle rank is not a fast rank."""
        stages: dict[int | None, list[Rank]] = defaultdict(list)
        for rank in self.ranks.values():
            if rank.step.detailed:
                stages[rank.stage].append(rank)
        working = {}
        for stage, ranks in stages.items():
            computing = sorted(rank.step.computing_ns for rank in ranks)
            # The upper quartile: most ranks may be idle, and a few may be very slow.
            least = computing[len(computing) * 3 // 4] * _IDLE
            working[stage] = [rank for rank in ranks if rank.step.computing_ns >= least]
        return working

    @cached_property
    def usual(self) -> dict[int | None, Usual]:
        return {
            stage: Usual(
                len(ranks),
                median_low(rank.step.own_ns for rank in ranks),
                median_low(rank.step.computing_ns for rank in ranks),
                median_high(rank.excess_ns for rank in ranks),
            )
            for stage, ranks in self.working.items()
        }

    @cached_property
    def stage_gap(self) -> StageGap | None:
        return find_stage_gap(self)

    def blamed(self, *rules: str) -> set[int]:
        rows = [row for row in self.found if row["rule"] in rules]
        keys = ("ranks", "further_ranks")
        return {rank for row in rows for key in keys for rank in row["evidence"].get(key, ())}

    def members_found(self, rule: str) -> list[Row]:
        """The members' own findings of one rule, each with the member's rank."""
        return [
            row | {"rank": rank.number}
            for rank in self.ranks.values()
            for row in rank.stored.manifest.rows.get("findings", ())
            if row["rule"] == rule
        ]

    def folded(self, rule: str) -> Iterator[Finding]:
        return self.fold(self.members_found(rule))

    def fold(self, rows: Iterable[Row]) -> Iterator[Finding]:
        """One finding for all: the worst rank's, since ranks move at the pace of the slowest."""
        by_rank: dict[int, Row] = {}
        for row in ranked(rows):
            by_rank.setdefault(row["rank"], row)
        if not by_rank:
            return
        worst, *others = by_rank.values()
        where = numbered("rank", by_rank).capitalize()
        lost, blamed = worst["lost_ns"], worst["rank"]
        if others:
            where += f", {'most of all' if lost else 'such as'} rank {blamed}"
            stands_out = lost and lost >= 2 * (others[0]["lost_ns"] or 0)
            if 2 * len(by_rank) > len(self.ranks) and not stands_out:
                blamed = None
        evidence = worst["evidence"] | {"ranks": sorted(by_rank), "shown_rank": worst["rank"]}
        if others and lost:
            losses = [{"rank": n, "lost_ns": row["lost_ns"]} for n, row in by_rank.items()]
            evidence["worst_ranks"] = losses[:MOST]
        message = f"{where}: {worst['message']}"
        yield Finding(message, lost, evidence, blamed, worst.get("remedy"), worst["severity"])
