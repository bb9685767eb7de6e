"""The Overlap Analysis process: when a device computed, communicated, or did neither."""

from __future__ import annotations

import numpy as np

from ...tables import EVENTS
from . import tracks
from .assembly import Assembly
from .columns import LATEST, Array, Columns
from .output import named

_NAMES = dict(enumerate(("Communication", "Communication(Not Overlapped)", "Computing", "Free")))


class Overlap:
    def __init__(self, work: Assembly, device: int) -> None:
        self._work, self._device = work, device
        #: The ends still to come, of kernels and of operators.
        self._ends = [np.arange(0), np.arange(0)]
        #: For each track, the start of its slice if one is open.
        self._open = [np.arange(0) for _ in _NAMES]

    def add(self, kernels: Columns, operators: Columns, *, last: bool) -> None:
        """Take the next rows by start, and write the slices that no later row can lengthen."""
        starts = [rows["start_ns"] for rows in (kernels, operators)]
        cut = LATEST if last else int(np.concatenate(starts).max(initial=-1))
        ends = [
            np.sort(np.append(earlier, rows["start_ns"] + rows["dur_ns"]))
            for earlier, rows in zip(self._ends, (kernels, operators), strict=True)
        ]
        moments = np.sort(np.concatenate([*starts, *ends]))
        moments = moments[(moments <= cut) & (np.diff(moments, prepend=-2) != 0)]
        computing, communicating = (
            len(earlier) + np.searchsorted(np.sort(begun), moments, "right")
            > np.searchsorted(ended, moments, "right")
            for earlier, begun, ended in zip(self._ends, starts, ends, strict=True)
        )
        self._ends = [ended[ended > cut] for ended in ends]
        states = (
            communicating,
            communicating & ~computing,
            computing,
            ~(computing | communicating),
        )
        slices = [self._slices(track, moments, state) for track, state in enumerate(states)]
        track, begins, stops = map(np.concatenate, zip(*slices, strict=True))
        if len(track):
            pid = self._work.tracks.process(tracks.OVERLAP, self._device)
            for tid, name in _NAMES.items():
                self._work.tracks.thread(pid, tid, name)
            query = (
                f"SELECT 'X' AS ph, {named('tid', _NAMES)} AS name, '{pid}' AS pid, "
                f"{named('tid', {n: str(n) for n in _NAMES})} AS tid, ts_ns, dur_ns FROM slices"
            )
            rows = {"tid": track, "ts_ns": begins, "dur_ns": stops - begins}
            self._work.out.write(EVENTS, query, slices=rows)

    def _slices(self, track: int, moments: Array, state: Array) -> tuple[Array, Array, Array]:
        changes = np.diff(state, prepend=len(self._open[track]) > 0)
        edges = np.append(self._open[track], moments[changes])
        closed = len(edges) // 2 * 2
        self._open[track] = edges[closed:]
        return np.full(closed // 2, track), edges[:closed:2], edges[1:closed:2]
