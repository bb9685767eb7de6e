from dataclasses import dataclass


@dataclass(frozen=True)
class Receiver:
    pass
