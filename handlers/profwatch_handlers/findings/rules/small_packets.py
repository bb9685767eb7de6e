"""Operators that move too little to make up for their fixed cost."""

from __future__ import annotations

from collections.abc import Iterator

from ..profile import ProfileFacts
from ..rule import MEDIUM, MOST, Finding, Rule
from ..wording import duration, size
from .slow_link import NOMINAL

# The vendor's Wait leaves most waiting out, so only its transfer time can be trusted.
_SMALL = f"""
    SELECT op_type, count(*) AS count, sum(bytes) // count(*) AS mean_bytes,
           sum(greatest(
               least(end_ns - start_ns - coalesce(wait_ns, 0),
                     CASE WHEN source = 'vendor' THEN transit_ns END)
               - (bytes / {NOMINAL["HCCS"]})::BIGINT, 0
           )) AS overhead_ns
    FROM comm_ops
    WHERE bytes > 0 AND bytes < CASE WHEN rdma_bytes > 0 THEN 1e6 ELSE 16e6 END
    GROUP BY ALL ORDER BY overhead_ns DESC, op_type
"""


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    step = profile.step
    if not profile.exposed("comm_ops") or not (rows := profile.query(_SMALL)):
        return
    exposed = step.exposed_communication_ns / max(step.communication_ns, 1)
    overhead = step.each(sum(row["overhead_ns"] for row in rows))
    lost = min(int(overhead * exposed), profile.transferring_ns)
    count = sum(row["count"] for row in rows)
    message = (
        f"{count:,} small communication operators cost {duration(lost)} a step beyond moving "
        f"their data, chiefly {rows[0]['op_type']} of {size(rows[0]['mean_bytes'])}."
    )
    yield Finding(message, lost, {"operators": rows[:MOST]}, profile.rank)


RULE = Rule(
    "small_packets",
    "Small packets",
    "Send fewer, larger messages: raise the gradient bucket size, fuse small collectives, or "
    "shard less.",
    _profile,
    floor=MEDIUM,
)
