"""From two large ranks to advice and to a comparison, against msprof-analyze. Needs --peers."""

from __future__ import annotations

import shutil
from pathlib import Path

from ..bench import Bench
from ..measure import Usage, measure, profwatch


def run(bench: Bench) -> None:
    if bench.peers is None:
        print("Skipped: name a virtual environment with msprof-analyze in --peers.")
        return
    root, program = bench.tiled(ranks=2), bench.peers / "bin/msprof-analyze"
    copy = Path(shutil.copytree(root, bench.scratch / "copy"))  # it writes beside its input
    first, second = "rank0_ascend_pt", "rank1_ascend_pt"

    def scan_and_report() -> Usage:
        state = bench.fresh()
        scan, report = bench.scan(root, state), profwatch("report", root, "--state", state)
        return Usage(scan.wall + report.wall, scan.cpu + report.cpu, max(scan.peak, report.peak))

    contenders = {
        "`profwatch scan` and `report`": scan_and_report,
        "`msprof-analyze advisor all`": lambda: measure(
            program, "advisor", "all", "-d", copy, "-o", bench.fresh(), "-l", "en"
        ),
        "`msprof-analyze cluster`": lambda: measure(
            program, "cluster", "-m", "all", "-d", copy, "-o", bench.fresh()
        ),
    }
    ours, theirs, _ = bench.race("Advice on two ranks", contenders).values()
    bench.at_least("advice: times faster than msprof-analyze", theirs.wall / ours.wall, 15)
    contenders = {
        "`profwatch compare`, parsing both": lambda: profwatch(
            "compare", root / first, root / second, "--state", bench.fresh()
        ),
        "`msprof-analyze compare`": lambda: measure(
            program, "compare", "-d", copy / second, "-bp", copy / first, "-o", bench.fresh()
        ),
    }
    ours, theirs = bench.race("Comparing two ranks", contenders).values()
    bench.at_least("comparison: times faster than msprof-analyze", theirs.wall / ours.wall, 15)
