"""Ten and forty-three times the input: time by the byte, memory, and a cut of one step."""

from __future__ import annotations

import functools
import gzip
import json
from pathlib import Path

from ..bench import TRACE, Bench
from ..measure import profwatch


def run(bench: Bench) -> None:
    roots = [bench.tiled(times) for times in (100, 1000, 4310)]
    sizes = [(root / "rank0_ascend_pt" / TRACE).stat().st_size for root in roots]
    states = [bench.fresh() for _ in roots]
    contenders = {
        f"{size / 1e6:,.0f} MB": functools.partial(bench.scan, root, state)
        for root, size, state in zip(roots, sizes, states, strict=True)
    }
    results = bench.race("`profwatch scan`", contenders, rounds=1)
    base = next(iter(results.values())).wall / sizes[0]
    for (name, usage), size in list(zip(results.items(), sizes, strict=True))[1:]:
        bench.at_most(f"{name}: time by the byte over the first's", usage.wall / size / base, 1.2)
        bench.at_most(f"{name}: MB in any process", usage.peak / 1e6, 250)
    first_steps = "SELECT step, computing_ns, communication_ns FROM steps ORDER BY step LIMIT 3"
    bench.same("growth: first steps", *(bench.sql(states[i], first_steps) for i in (-1, 0)))
    _cut(bench, states[-1])


def _cut(bench: Bench, state: Path) -> None:
    steps = bench.sql(state, "SELECT step FROM steps ORDER BY step")
    step = steps[len(steps) // 2]["step"]
    command, cut = ("timeline", 1, "--state", state, "-o"), bench.scratch / "step.json.gz"
    contenders = {
        "Whole": lambda: profwatch(*command, bench.scratch / "whole.json.gz"),
        "One step": lambda: profwatch(*command, cut, "--steps", step),
    }
    whole, one = bench.race("`profwatch timeline` of the largest", contenders, rounds=1).values()
    bench.at_most("one step's time over the whole timeline's", one.wall / whole.wall, 1 / 20)
    names = {
        event["name"] for event in json.loads(gzip.decompress(cut.read_bytes()))["traceEvents"]
    }
    bench.same("the cut holds its step", f"ProfilerStep#{step}" in names, True)
