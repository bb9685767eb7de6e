"""What a check of the host found."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Verdict(NamedTuple):
    check: str
    #: `error`: profwatch cannot do its work. `warning`: it can, but less well.
    status: Literal["ok", "repaired", "warning", "error"]
    detail: str
    remedy: str = ""
