"""How much a CPU-bound process on every core is slowed by a daemon that parses."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from tests.support.captures import capture

from ..bench import Bench
from ..serving import Daemon

_SPIN = """
import os, sys, time
os.sched_setaffinity(0, [int(sys.argv[1])])
turns, end = 0, time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    turns += bool(sum(range(10_000)))
print(turns)
"""
_OWN, _OTHER = "the daemon's own session", "another session"


def run(bench: Bench) -> None:
    seconds = max(2.0, 12 * bench.scale)
    slowed: dict[str, list[float]] = {_OWN: [], _OTHER: []}
    busy = []
    for _ in range(bench.rounds):
        for group, figures in slowed.items():
            daemon = Daemon(bench.fresh(), base={})
            arriving = daemon.folder / "arriving"
            shutil.copytree(bench.tiled(), arriving, copy_function=os.link)
            for seed in range(100):
                capture(arriving / str(seed), seed=seed)
            alone = _turns(_spin(seconds, group))
            with daemon:  # finding the profiles and starting the workers are in the figure
                spinners = _spin(seconds, group)
                arriving.rename(daemon.root / "run")
                figures.append(100 * (alone / _turns(spinners) - 1))
                busy.append(bool(daemon.metric("profwatch_workers")))
            shutil.rmtree(daemon.folder)
    switch = Path("/proc/sys/kernel/sched_autogroup_enabled")
    grouping = "on" if switch.exists() and switch.read_text().strip() == "1" else "off"
    for group, figures in slowed.items():
        print(f"In {group}: slowed by {', '.join(f'{each:.1f}%' for each in figures)}.")
    print(f"Autogroups, which make a scheduling group of each session, are {grouping}.")
    bench.at_most("neighbour: % slower in the same group", statistics.median(slowed[_OWN]), 5)
    bench.same("neighbour: the daemon was parsing to the end", busy, [True] * len(busy))


def _spin(seconds: float, group: str) -> list[subprocess.Popen[bytes]]:
    return [
        subprocess.Popen(
            [sys.executable, "-S", "-c", _SPIN, str(core), str(seconds)],
            stdout=subprocess.PIPE,
            start_new_session=group == _OTHER,
        )
        for core in os.sched_getaffinity(0)
    ]


def _turns(spinners: list[subprocess.Popen[bytes]]) -> int:
    return sum(int(spinner.communicate()[0]) for spinner in spinners)
