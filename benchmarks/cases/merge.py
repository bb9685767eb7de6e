"""The merged timeline of eight large ranks, against loading and dumping them with `json`."""

from __future__ import annotations

import hashlib
from pathlib import Path

from isal import igzip

from .. import peers
from ..bench import TRACE, Bench
from ..measure import profwatch, python

_SLICE, _ANCHOR = b'{"ph":"X"', b'{"flow anchor":true}'


def run(bench: Bench) -> None:
    root, state = bench.tiled(ranks=8), bench.fresh()
    bench.scan(root, state)
    traces = sorted(root.glob(f"*/{TRACE}"))
    command = ("timeline", "job:1", "--state", state, "-o")
    copied, drawn = bench.scratch / "copied.json.gz", bench.scratch / "drawn.json.gz"
    contenders = {
        "`json.load` and `json.dump`": lambda: python(
            peers.JSON_LOAD_AND_DUMP, *traces, bench.scratch / "dump"
        ),
        "`profwatch timeline`": lambda: profwatch(*command, copied),
        # Any cut is drawn from the stored events, even one that keeps them all.
        "The same from the events": lambda: profwatch(*command, drawn, "--window", "0s:"),
    }
    theirs, *ours = bench.race("8 ranks, nothing dropped", contenders, rounds=1).values()
    slowest = max(usage.wall for usage in ours)
    bench.at_least("merged timeline: times faster than json", theirs.wall / slowest, 5)
    [stored] = bench.sql(state, "SELECT count(*) AS n FROM events WHERE ph = 'X'", "--job", 1)
    slices, digest = _events(copied)
    bench.same("merged timeline: slices", slices, stored["n"])
    bench.same("merged timeline: text by both routes", digest, _events(drawn)[1])


def _events(timeline: Path) -> tuple[int, str]:
    """The number of slices, and a digest of all lines but the last, which names the cut."""
    slices, digest = 0, hashlib.sha256()
    with igzip.open(timeline) as stream:
        while block := stream.read(1 << 24) + stream.readline():
            slices += block.count(_SLICE) - block.count(_ANCHOR)
            digest.update(block.partition(b"\n],")[0])
    return slices, digest.hexdigest()
