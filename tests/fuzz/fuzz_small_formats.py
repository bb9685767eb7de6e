"""Fuzz MindSpore's, `msprof op`'s, the AI CPU's and the metadata files.

`python tests/fuzz/fuzz_small_formats.py [-max_total_time=60]` needs `pip install atheris`. An
input's first byte picks the file. Keep each finding as a test.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path[:0] = [str(Path(__file__).parents[1])]

with atheris.instrument_imports(include=["profwatch_handlers.readers"]):
    from profwatch_handlers.readers.aicpu import log  # noqa: F401
    from profwatch_handlers.readers.metadata import cann, framework  # noqa: F401
    from profwatch_handlers.readers.mindspore import ascend, operators  # noqa: F401
    from profwatch_handlers.readers.opprof import kernel  # noqa: F401
    from support.small_formats import SEEDS, check


def check_input(data):
    if data:
        check([*SEEDS][data[0] % len(SEEDS)], data[1:])


def main():
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(SEEDS.values()):
            Path(folder, str(number)).write_bytes(bytes([number]) + seed)
        atheris.Setup([sys.argv[0], folder, "-max_len=600", *sys.argv[1:]], check_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
