"""Builds the compiled core. Everything else is declared in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

SOURCES = "handlers/profwatch_handlers/native/core"

core = Extension(
    "profwatch_handlers.native.core.core",
    sources=sorted(glob(f"{SOURCES}/*.c")),
    depends=sorted(glob(f"{SOURCES}/*.h")),
    extra_compile_args=["-std=gnu11", "-O2", "-fvisibility=hidden", "-fstack-protector-strong"],
    optional=True,  # without a C compiler, DuckDB does its work
    py_limited_api=True,  # it calls nothing of Python's, so its file is named for no version
)
setup(ext_modules=[core])
