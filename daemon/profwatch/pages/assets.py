"""Styles and scripts: our own, and the chart library from its installed package."""

from __future__ import annotations

import base64
import gzip
import hashlib
import importlib.util
from functools import cache
from pathlib import Path

from ..errors import ProfwatchError

LIBRARY = "plotly.js"
OWN = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
#: Plotly adds its rules to style elements that it leaves empty.
EMPTY_HASH = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"


def location(name: str) -> Path:
    if name != LIBRARY:
        return OWN[name]
    package = importlib.util.find_spec("plotly")  # found, not imported: only its script is used
    if package is None or package.origin is None:
        raise ProfwatchError("Charts need the package plotly. `pip install plotly` adds it.")
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


@cache
def compressed(name: str) -> bytes:
    return gzip.compress(location(name).read_bytes(), 6, mtime=0)


@cache
def address(name: str) -> str:
    """Changes with the file, so that browsers may keep it for ever."""
    facts = location(name).stat()
    return f"/static/{name}?v={facts.st_mtime_ns ^ facts.st_size:x}"


def policy_hash(content: bytes) -> str:
    """How a Content-Security-Policy names an inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content).digest()).decode()}'"
