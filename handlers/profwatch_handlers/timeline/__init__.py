"""Timelines in the Chrome trace format, and the overview of a job's ranks.

The names below are imported on first use, so that `timeline.cut` loads without DuckDB and NumPy.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .cut import LAYERS, BadCut, Cut, TimelineError
from .stored import TIMELINE_TABLES

if TYPE_CHECKING:
    from .activity import store_activity
    from .automatic import write_automatic_timeline
    from .members import Member
    from .shares import Overview, OverviewRow, overview
    from .writing import Written, write_timeline

__all__ = [
    "LAYERS",
    "TIMELINE_TABLES",
    "BadCut",
    "Cut",
    "Member",
    "Overview",
    "OverviewRow",
    "TimelineError",
    "Written",
    "overview",
    "store_activity",
    "write_automatic_timeline",
    "write_timeline",
]

_HOMES = {
    "store_activity": "activity",
    "write_automatic_timeline": "automatic",
    "Member": "members",
    **dict.fromkeys(("Overview", "OverviewRow", "overview"), "shares"),
    **dict.fromkeys(("Written", "write_timeline"), "writing"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
