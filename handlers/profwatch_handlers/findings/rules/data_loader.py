"""The device waits for its next batch."""

from __future__ import annotations

from collections.abc import Iterator

from ..profile import ProfileFacts
from ..rule import Finding, Rule
from ..wording import duration


def _profile(profile: ProfileFacts) -> Iterator[Finding]:
    loading, between = profile.idleness.loader_ns, profile.step.data_aug_ns
    evidence = {"idle_in_loader_ns": loading, "data_aug_ns": between}
    if loading >= between:
        message = f"The device waits {duration(loading)} a step for the data loader."
    else:
        message = f"{duration(between)} pass between iterations (Data_aug Bound), waiting for data."
    yield Finding(message, max(loading, between), evidence, profile.rank)


RULE = Rule(
    "data_loader",
    "Slow data loader",
    "Raise num_workers and prefetch_factor, set pin_memory and persistent_workers, and keep the "
    "data on a local disk.",
    _profile,
    floor=0.02,
)
