"""The Python API. It works alike on a state directory and on a daemon's URL."""

from .catalog import Catalog, analyse, connect
from .results import Job, Profile

__all__ = ["Catalog", "Job", "Profile", "analyse", "connect"]
