"""`OPPROF_*`, the output of `msprof op`: a few kernels, each measured block by block."""

from __future__ import annotations

from ...files import Inventory
from ...sources import Format, Source, Tier

BASIC_INFO = r"OpBasicInfo[^/]*\.csv"


def _select(inventory: Inventory) -> list[Source]:
    """With several kernels or launches, each has a folder with the same set of tables."""
    return [
        Source(
            (
                info,
                *(
                    f
                    for f in inventory.matching(r".*\.csv")
                    if f.folder == info.folder and f != info
                ),
            )
        )
        for info in inventory.matching(f"(.*/)?{BASIC_INFO}")
    ]


FORMATS = (Format("opprof", 1, Tier.MSPROF_EXPORT, _select, f"{__name__}.kernel:read"),)
