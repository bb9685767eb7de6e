"""The command line with faults patched in: `python -m support.faulty serve`.

Files in the folder `$FAULTS` say which, and may be changed while it runs:

| `kills`   | It dies at the first commit point that is not yet a line of this file, and adds it |
| `workers` | A parse of a profile called `hangs`, `crashes` or `hoards` does so                |
| `pause`   | The next parse stops itself once it has finished so many pieces, and empties this |
| `clock`   | Seconds to add to the wall clock                                                  |
"""

import contextlib
import dataclasses
import datetime
import os
import signal
import sys
import time
from pathlib import Path

#: For `Daemon.start(program=...)`.
PROGRAM = ("-m", "support.faulty")


def environment(folder):
    """For `Daemon(env=...)`."""
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    return {"FAULTS": str(folder), "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _die_at_commit_points(record):
    from profwatch.catalog import Catalog

    passed = set(record.read_text().splitlines())

    def reach(step):
        frame = sys._getframe()
        while frame and not frame.f_globals["__name__"].startswith("profwatch."):
            frame = frame.f_back
        point = frame and f"{frame.f_globals['__name__']}.{frame.f_code.co_name} {step}"
        if point and point not in passed:
            with record.open("a") as stream:
                print(point, file=stream)
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event == "os.rename" and "/state/" in str(arguments[1]):
            if not str(arguments[1]).endswith(("/token", "/origin")):
                reach("before a rename")
        elif event == "os.rmdir" and arguments[0] == "parts":
            reach("half way through a removal")

    whole = Catalog.transaction

    @contextlib.contextmanager
    def transaction(self):
        is_outer, before = not self.connection.in_transaction, self.connection.total_changes
        with whole(self):
            yield
            if writes := is_outer and self.connection.total_changes > before:
                reach("before COMMIT")
        if writes:
            reach("after COMMIT")

    Catalog.transaction = transaction
    sys.addaudithook(audit)


def _spoil_workers(switch):
    from profwatch.workers import Workers

    spoilt = {
        "hangs": ("time:sleep", (600,), {"timeout": 0.5}),
        "crashes": ("ctypes:string_at", (0,), {}),
        "hoards": ("support.tasks:hoard", (), {"memory": 150_000_000}),
    }
    run = Workers.run

    def spoiling(self, task, *rest):
        name = getattr(next(iter(task.arguments), None), "name", None)
        if name in spoilt and switch.exists():
            function, arguments, limits = spoilt[name]
            changes = {"function": function, "arguments": arguments, "reports_progress": False}
            task = dataclasses.replace(task, **changes, **limits)
        return run(self, task, *rest)

    Workers.run = spoiling


def _pause_workers(switch):
    from profwatch.workers import Workers

    run = Workers.run

    def pausing(self, task, *rest):
        if str(task.function).endswith(":parse") and switch.read_text():
            changes = {"function": "support.faulty:_parse", "arguments": (switch, *task.arguments)}
            task = dataclasses.replace(task, **changes)
        return run(self, task, *rest)

    Workers.run = pausing


def _parse(switch, *arguments, progress):
    from profwatch.service.parse_tasks import parse

    def pause(value):
        wanted = switch.read_text()
        if wanted and len(list(arguments[3].glob("*/*.json"))) >= int(wanted):
            switch.write_text("")
            os.kill(os.getpid(), signal.SIGSTOP)
        progress(value)

    return parse(*arguments, progress=pause)


def _shift_clock(file):
    from apscheduler.schedulers import base
    from apscheduler.triggers import interval

    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + int(file.read_text()) * 10**9
    time.time = lambda: time.time_ns() / 1e9

    class Shifted(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.datetime.fromtimestamp(time.time(), tz)

    base.datetime = interval.datetime = Shifted


if __name__ == "__main__":
    faults = {"kills": _die_at_commit_points, "workers": _spoil_workers}
    faults |= {"pause": _pause_workers, "clock": _shift_clock}
    for fault, patch in faults.items():
        if (control := Path(os.environ["FAULTS"], fault)).exists():
            patch(control)

    from profwatch.cli import main

    main()
