"""The processes that a daemon under test has started."""

import contextlib
import os
import signal
from pathlib import Path


def children(pid):
    found = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                found += map(int, (thread / "children").read_text().split())
    return found


def workers(daemon):
    return [pid for server in children(daemon.process.pid) for pid in children(server)]


def _state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "X"


def is_alive(pid):
    return _state(pid) not in "ZX"


def stopped_worker(daemon):
    return next((pid for pid in workers(daemon) if _state(pid) == "T"), None)


def kill_workers(daemon, *, fork_server=False):
    for pid in workers(daemon) + (children(daemon.process.pid) if fork_server else []):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
