"""The compiled core: the loops over every byte of a flawless file, in C.

It is optional. An installation without a C compiler lacks it, and DuckDB then does the same work.
It needs none of Python's headers, since it is called through ctypes, which also releases the GIL.
"""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_ubyte, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from ..options import Options

#: `core_interface` in table.c. A checkout may still hold a build of older sources.
_INTERFACE = 1
_PATH = Path(__file__).with_name("core") / "core.abi3.so"
#: What each function returns, and what it takes.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "table_new": (c_void_p,),
    "table_free": (None, c_void_p),
    "table_column": (c_void_p, c_void_p, c_size_t),
    "read_trace": (c_int64, c_void_p, c_void_p, c_size_t, c_int),
    "read_csv": (c_int64, c_void_p, c_void_p, c_size_t, c_ubyte, c_void_p, c_size_t),
    "read_integers": (c_bool, c_char_p, c_size_t, c_void_p, c_size_t),
}


def chosen(options: Options) -> ctypes.CDLL | None:
    return load() if options.compiled else None


@cache
def load() -> ctypes.CDLL | None:
    """None if it was not built, or not from these sources."""
    try:
        core = ctypes.CDLL(str(_PATH))
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(core, name)
            function.restype, function.argtypes = result, arguments
        return core if core.core_interface() == _INTERFACE else None
    except (OSError, AttributeError):
        return None
