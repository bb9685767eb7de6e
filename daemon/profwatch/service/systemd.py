"""sd_notify: tells systemd that the daemon is ready, alive, reloading or stopping."""

from __future__ import annotations

import contextlib
import math
import os
import socket
import time


class Notifier:
    """Does nothing when the daemon was not started by systemd."""

    def __init__(self) -> None:
        name = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + name[1:] if name.startswith("@") else name
        limit = os.environ.get("WATCHDOG_USEC", "")
        is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        #: Seconds between signs of life.
        self.interval = int(limit) / 4e6 if limit.isdigit() and int(limit) and is_ours else math.inf
        self._last = -math.inf

    def send(self, *lines: str) -> None:
        if self._address:
            with (
                contextlib.suppress(OSError),
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender,
            ):
                sender.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)

    def alive(self) -> None:
        """Call from the loop that the watchdog is to guard."""
        if self.interval < math.inf and time.monotonic() - self._last >= self.interval:
            self._last = time.monotonic()
            self.send("WATCHDOG=1")
