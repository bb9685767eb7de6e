"""A profile's identity and time span, and its `summary.json`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from . import tables
from .engine import fetch_rows
from .layout.names import host_in_name
from .manifest import Artifact, Manifest
from .problems import Code
from .workspace import Workspace

HOST_FROM_NAME = Code(
    "host_from_name", "info", "No file names the host, so it is taken from the directory's name."
)

#: The year 2001. No counter that starts at boot gets this far.
_EPOCH_FROM_NS = 10**18

_SPANS = (
    (tables.EVENTS, "ts_ns", "ts_ns + coalesce(dur_ns, 0)", "ph <> 'M'"),
    (tables.KERNELS, "start_ns", "start_ns + coalesce(dur_ns, 0)", "true"),
    (tables.REPORTED_COMM, "start_ns", "start_ns + coalesce(elapse_ns, 0)", "true"),
    (tables.MEMORY, "ts_ns", "ts_ns", "true"),
)


def merge_metadata(into: dict[str, Any], more: dict[str, Any]) -> None:
    """What is there already came from the better source, and stays."""
    for key, value in more.items():
        if key == "devices" and into.get(key) and isinstance(value, list):
            into[key] = sorted({*into[key], *value})
        elif isinstance(value, dict) and isinstance(into.get(key, {}), dict):
            merge_metadata(into.setdefault(key, {}), value)
        elif into.get(key) is None:
            into[key] = value


def identify(manifest: Manifest) -> None:
    """Set `host` and `rank` from the metadata."""
    manifest.host, manifest.rank = manifest.metadata.get("host"), manifest.metadata.get("rank")
    if manifest.host is None and (named := host_in_name(Path(manifest.path).name)):
        manifest.host = manifest.metadata["host"] = named
        message = (
            f"The host {named} is taken from the directory's name. If that is a worker name, "
            "keep PROF_*/host/info.json with the profile."
        )
        manifest.problems.append(HOST_FROM_NAME(message))


def describe(work: Workspace) -> None:
    """Set `clock`, `started_ns` and `ended_ns`. Epoch times win over any that count from boot."""
    selects = [
        f"SELECT min({start}) AS first, max({end}) AS last, "
        f"min({start}) FILTER ({start} >= {_EPOCH_FROM_NS}) AS first_epoch "
        f"FROM {table.name} WHERE {condition}"
        for table, start, end, condition in _SPANS
        if work.has(table)
    ]
    if not selects:
        return
    query = (
        f"SELECT min(first) f, max(last) l, min(first_epoch) e FROM ({' UNION ALL '.join(selects)})"
    )
    [span] = fetch_rows(work.db, query)
    if span["f"] is not None:
        manifest = work.manifest
        manifest.clock = "relative" if span["e"] is None else "epoch"
        manifest.started_ns, manifest.ended_ns = span["e"] or span["f"], span["l"]


def write_summary(manifest: Manifest, folder: Path) -> None:
    """All that the catalog says of the profile's content, in one file that can be passed on."""
    facts = "kind path result host rank clock started_ns ended_ns event_count source_bytes metadata"
    summary = {name: getattr(manifest, name) for name in facts.split()}
    summary |= {**manifest.rows, "problems": [vars(problem) for problem in manifest.problems]}
    size = (folder / "summary.json").write_text(json.dumps(summary, allow_nan=False) + "\n")
    manifest.artifacts.append(Artifact("summary", "summary.json", size))
