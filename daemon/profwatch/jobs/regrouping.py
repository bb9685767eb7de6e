"""Brings `jobs` and `profiles.job_id` into line with the profiles that have changed."""

from __future__ import annotations

import hashlib
import posixpath
import time
from collections import Counter

from profwatch_handlers.cluster.grouping import Job, compile_pattern, group_jobs

from ..catalog import Catalog, Row
from ..catalog.database import cell
from ..catalog.recovery import remove
from .neighbourhood import captures, file_again, neighbourhoods

#: So many changes are taken at a time, which keeps the writer's loop turning.
_BATCH = 500


def is_behind(catalog: Catalog) -> bool:
    return bool(catalog.value("SELECT 1 FROM grouping_queue LIMIT 1"))


def use_pattern(catalog: Catalog, pattern: str | None) -> None:
    """Another pattern than last time regroups everything."""
    if catalog.value("SELECT pattern FROM grouping_pattern") == cell(pattern or None):
        return
    with catalog.transaction():
        catalog.execute("DELETE FROM grouping_pattern")
        if pattern:
            catalog.insert("grouping_pattern", {"pattern": pattern})
        catalog.execute(
            "INSERT OR IGNORE INTO grouping_queue (profile_id) "
            "SELECT id FROM profiles WHERE result IS NOT NULL"
        )


def regroup(catalog: Catalog, pattern: str | None) -> None:
    """Take one batch off the queue."""
    changes = catalog.rows(f"SELECT * FROM grouping_queue ORDER BY profile_id LIMIT {_BATCH}")
    if not changes:
        return
    with catalog.transaction():
        ids = [change["profile_id"] for change in changes]
        seeds = file_again(catalog, ids, compile_pattern(pattern) if pattern else None)
        had: dict[int, int | None] = {}
        former = {change["job_id"] for change in changes} - {None}
        jobs: list[Job] = []
        # A job is regrouped whole, also where the index no longer holds its ranks together.
        while seeds:
            for near in neighbourhoods(catalog, sorted(seeds)):
                had |= {each: _job_of(catalog, each) for each in near}
                if len(near) > 1:
                    jobs += group_jobs(captures(catalog, near), pattern)
            former |= set(had.values()) - {None}
            seeds = {each for job_id in former for each in _members(catalog, job_id)} - had.keys()
        live = {change["profile_id"] for change in changes if change["live"]}
        now: dict[int, int] = {}
        for job, job_id in _match(jobs, had):
            now |= dict.fromkeys(job.keys, _write(catalog, job, job_id, live))
        moved = [(now.get(each), each) for each in had if had[each] != now.get(each)]
        catalog.connection.executemany("UPDATE profiles SET job_id = ? WHERE id = ?", moved)
        folders = [_delete(catalog, job_id) for job_id in former - set(now.values())]
        catalog.execute("DELETE FROM grouping_queue WHERE profile_id <= ?", [ids[-1]])
    for folder in filter(None, folders):
        remove(catalog.state.path / folder)


def _match(jobs: list[Job], had: dict[int, int | None]) -> list[tuple[Job, int | None]]:
    """Jobs that merge keep the older id. Of one that splits, the larger part keeps it."""
    claims = sorted(
        (job_id, -count, n)
        for n, job in enumerate(jobs)
        for job_id, count in Counter(had[key] for key in job.keys).items()
        if job_id is not None
    )
    given: dict[int, int] = {}
    taken = set()
    for job_id, _, n in claims:
        if n not in given and job_id not in taken:
            given[n] = job_id
            taken.add(job_id)
    matched = [(job, given.get(n)) for n, job in enumerate(jobs)]
    return sorted(matched, key=lambda pair: pair[0].started_ns or 0)


def _write(catalog: Catalog, job: Job, job_id: int | None, live: set[int]) -> int:
    first = job.members[0]
    shared = {
        name: text
        for name, text in first.labels.items()
        if all(member.labels.get(name) == text for member in job.members)
    }
    query = "SELECT revision FROM profiles WHERE id = ?"
    members = [(m.key, m.rank, catalog.value(query, [m.key])) for m in job.members]
    values: Row = {
        "name": job.name,
        "root": first.root,
        "directory": posixpath.commonpath([posixpath.dirname(m.path) for m in job.members]),
        "labels": shared | job.labels,
    }
    digest = hashlib.sha256(repr(members).encode()).hexdigest()
    before = catalog.row("SELECT digest, live FROM jobs WHERE id = ?", [job_id]) or {}
    if before.get("digest") != digest:  # a mere rename is no new revision
        values |= {
            "status": "collecting",
            "members": [(key, rank) for key, rank, _ in members],
            "digest": digest,
            "analysed": None,
            "world_size": job.world_size,
            "certain": any(member.world_size for member in job.members),
            "ranks_present": len(members),
            "missing_ranks": job.missing_ranks,
            "started_ns": job.started_ns,
            "ended_ns": max((m.ended_ns for m in job.members if m.ended_ns), default=None),
            "live": bool(before.get("live")) or not live.isdisjoint(job.keys),
            "changed_ns": time.time_ns(),
            "attempts": 0,
            "not_before_ns": 0,
        }
    if job_id is None:
        return catalog.insert("jobs", values)
    catalog.update("jobs", job_id, values)
    return job_id


def _job_of(catalog: Catalog, profile_id: int) -> int | None:
    job_id: int | None = catalog.value("SELECT job_id FROM profiles WHERE id = ?", [profile_id])
    return job_id


def _members(catalog: Catalog, job_id: int) -> list[int]:
    query = "SELECT id FROM profiles WHERE job_id = ?"
    return [profile_id for (profile_id,) in catalog.execute(query, [job_id])]


def _delete(catalog: Catalog, job_id: int) -> str | None:
    folder: str | None = catalog.value("SELECT folder FROM jobs WHERE id = ?", [job_id])
    catalog.execute("DELETE FROM jobs WHERE id = ?", [job_id])
    return folder
