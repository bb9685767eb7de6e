from dataclasses import dataclass


@dataclass(frozen=True)
class Pages:
    pass
