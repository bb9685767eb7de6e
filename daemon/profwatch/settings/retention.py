from dataclasses import dataclass


@dataclass(frozen=True)
class Retention:
    pass
