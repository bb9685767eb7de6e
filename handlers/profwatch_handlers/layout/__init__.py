"""Where profiles lie, which files are theirs, and whether they are finished."""

from .identity import capture_marks, same_capture
from .kinds import Kind, belongs, holder_of, recognise
from .readiness import Readiness, State, readiness
from .search import Found, owner_of, search, take_inventory

__all__ = [
    "Found",
    "Kind",
    "Readiness",
    "State",
    "belongs",
    "capture_marks",
    "holder_of",
    "owner_of",
    "readiness",
    "recognise",
    "same_capture",
    "search",
    "take_inventory",
]
