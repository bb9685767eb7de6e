"""Runs commands in turn and takes their wall time, CPU time and peak memory."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Command = Sequence[object]

# A process inherits its parent's peak memory, so commands start from this small one. As a
# subreaper it also collects descendants that their own parents never wait for.
_LAUNCHER = """
import ctypes, json, os, resource, sys, time
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status = os.waitpid(child, 0)
wall = time.perf_counter() - began
try:
    while True:
        os.wait()
except ChildProcessError:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([wall, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Usage:
    #: Seconds. CPU time includes every descendant.
    wall: float
    cpu: float
    #: Bytes resident in the largest single process.
    peak: int


def measure(*command: object, stdin: str = "") -> Usage:
    words = [str(word) for word in command]
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *words]
    done = subprocess.run(launch, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)[:300]} failed:\n{done.stderr[-2000:]}")
    return Usage(*json.loads(done.stdout))


def interleave(contenders: Mapping[str, Callable[[], Usage]], rounds: int) -> dict[str, Usage]:
    """Each in turn, so that all meet the same noise. Times are medians; memory is the most seen."""
    runs: dict[str, list[Usage]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            runs[name].append(run())
    return {
        name: Usage(
            statistics.median(usage.wall for usage in usages),
            statistics.median(usage.cpu for usage in usages),
            max(usage.peak for usage in usages),
        )
        for name, usages in runs.items()
    }


def python(code: str, *arguments: object) -> Usage:
    return measure(sys.executable, "-c", code, *arguments)


def profwatch(*arguments: object, **variables: str) -> Usage:
    settings = (f"{name}={value}" for name, value in variables.items())
    return measure(
        *(["env", *settings] if variables else []), sys.executable, "-m", "profwatch", *arguments
    )
