from dataclasses import dataclass

from .fields import setting
from .values import text


@dataclass(frozen=True)
class Receiver:
    url: str | None = setting(None, text, "A webhook.")
