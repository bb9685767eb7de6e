from dataclasses import dataclass


@dataclass(frozen=True)
class Publish:
    pass


@dataclass(frozen=True)
class Collect:
    pass
