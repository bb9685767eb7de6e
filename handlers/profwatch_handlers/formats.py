"""Every format that can be read."""

from __future__ import annotations

import hashlib

from .options import Options
from .readers import (
    aicpu,
    database,
    framework,
    metadata,
    mindspore,
    old_layout,
    opprof,
    raw,
    text,
    vendor_exporter,
)
from .sources import Format

#: Raise it when summaries, findings or timelines change: results are then made again from
#: their stored tables, with no source file read.
ANALYSIS_VERSION = 1

_FAMILIES = (
    metadata,
    text,
    old_layout,
    database,
    framework,
    mindspore,
    aicpu,
    opprof,
    raw,
    vendor_exporter,
)

#: In the order in which they are tried.
FORMATS: list[Format] = sorted(
    (format for family in _FAMILIES for format in family.FORMATS), key=lambda format: format.tier
)


def signature(options: Options) -> str:
    """Differs when the same files could give another result."""
    versions = [(format.name, format.version) for format in FORMATS]
    state = ascii([ANALYSIS_VERSION, versions, options.source, options.msprof, options.limits])
    return hashlib.blake2b(state.encode(), digest_size=8).hexdigest()
