"""Finds the span that holds a moment: a call on its thread, a task on its stream."""

from __future__ import annotations

import numpy as np

from .columns import LATEST, Array


class Spans:
    """Closed intervals, each under a key. Without ends, each lasts until the key's next."""

    def __init__(self, keys: Array, begins: Array, ends: Array | None = None) -> None:
        self._ends = np.full(len(keys), LATEST) if ends is None else ends
        # Of spans that begin together, the inner one comes last.
        self._order = np.lexsort((-self._ends, begins, keys))
        ordered = keys[self._order]
        fresh = np.ones(len(keys), bool)
        fresh[1:] = ordered[1:] != ordered[:-1]
        self._keys, self._firsts = ordered[fresh], np.flatnonzero(fresh)
        self._groups = np.cumsum(fresh) - 1
        self._begins = begins[self._order]
        self._times = np.sort(begins)
        self._places = self._place(self._groups, self._begins)

    def find(self, keys: Array, times: Array, *, or_first: bool = False) -> Array:
        """The row of the span that holds each moment, or -1.

        With `or_first`, a moment before all of its key's spans gets the first of them.
        """
        if not len(self._keys):
            return np.full(len(keys), -1)
        groups = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        known = self._keys[groups] == keys
        firsts = self._firsts[groups]
        at = np.searchsorted(self._places, self._place(groups, times), "right") - 1
        if not or_first:
            known &= at >= firsts
        at = np.maximum(at, firsts)
        missed = known & (self._ends[self._order[at]] < times)
        if missed.any():  # it may lie in an outer span, after an inner one has ended
            at[missed] = self._outermost()[at[missed]]
            known &= self._ends[self._order[at]] >= times
        return np.where(known, self._order[at], -1)

    def _place(self, groups: Array, times: Array) -> Array:
        """One integer that sorts as (key, time) does."""
        return np.asarray(
            groups * (len(self._times) + 1) + np.searchsorted(self._times, times, "right")
        )

    def _outermost(self) -> Array:
        """For each place, the one at or before it, under the same key, that ends last."""
        ends = self._ends[self._order]
        reach = self._groups * (len(ends) + 1) + np.searchsorted(np.sort(ends), ends)
        leads = reach == np.maximum.accumulate(reach)
        return np.maximum.accumulate(np.where(leads, np.arange(len(ends)), 0))
