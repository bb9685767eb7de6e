from dataclasses import dataclass


@dataclass(frozen=True)
class Jobs:
    pass
