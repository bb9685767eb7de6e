"""The allocator holds much more memory than tensors ever use."""

from __future__ import annotations

from collections.abc import Iterator

from ..profile import ProfileFacts
from ..rule import Finding, Rule
from ..wording import percent, size

_UNUSED = 0.25
#: Less than this is of no use to anyone, whatever its share.
_LEAST_BYTES = 1 << 30


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    pools = [
        (row["peak_reserved_bytes"] - row["peak_allocated_bytes"], -n, row)
        for n, row in enumerate(profile.rows("memory_stats"))
        if row["level"] == "process" and row["device"] != -1
        if row["peak_reserved_bytes"] and row["peak_allocated_bytes"]
    ]
    if not pools:
        return
    unused, _, row = max(pools)
    reserved, allocated = row["peak_reserved_bytes"], row["peak_allocated_bytes"]
    if unused < max(_LEAST_BYTES, _UNUSED * reserved):
        return
    message = (
        f"The allocator reserves {size(reserved)}, but at most {size(allocated)} is in use: "
        f"{percent(unused / reserved)} is fragmented or cached."
    )
    keys = ("device", "component", "peak_reserved_bytes", "peak_allocated_bytes")
    remedy = None
    if "expandable_segments:True" in str(profile.section("env").get("PYTORCH_NPU_ALLOC_CONF")):
        remedy = "Pad inputs to few shapes, and call torch.npu.empty_cache() once after start-up."
    yield Finding(message, None, {key: row[key] for key in keys}, profile.rank, remedy, "low")


RULE = Rule(
    "memory_fragmented",
    "Fragmented memory",
    "Set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True, and pad inputs to few shapes.",
    _profile,
)
