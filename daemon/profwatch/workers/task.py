"""What is sent to a worker."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Task:
    """`function(*arguments)`. All of it, and the result, must be picklable.

    Name the function as `module:function` if its module imports DuckDB or NumPy, and have it
    return plain data, so that the daemon loads neither.
    """

    function: Callable[..., Any] | str
    arguments: tuple[Any, ...] = ()
    #: The function also gets `progress=`, to call with picklable values.
    reports_progress: bool = False
    #: Seconds, bytes and `idle`, `low` or `normal`. None takes the value in `[workers]`.
    timeout: float | None = None
    memory: int | None = None
    priority: str | None = None
