"""The core under sanitizers, and a stale build of it."""

import random
import subprocess

import pytest

from profwatch_handlers import native
from support import needs
from support.mutations import TOKENS, mutated

DRIVER = needs.REPOSITORY / "tests/fuzz/fuzz_core.c"
#: After the byte that chooses the reader.
SEEDS = [
    r't{"ph":"X","name":"é\u00e9\ud83d\ude00","pid":-1,"ts":"1.5","dur":2,"s":null}'.encode(),
    r't{"ts": 1, "args": {"a": [true, false, -1.5e+3, "\u001f\\汉"]}}, {"name": ""}'.encode(),
    ',汉,"""1,2""",YES,0.25,65535,1.5\t,x\r\n"a\nb",,NO,-1e-5,7,N/A,\r\n'.encode(),
    b'n1,"-2",null',
]


def test_no_input_makes_the_core_touch_memory_that_is_not_its_own(tmp_path):
    flags = ["-g", "-O1", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"]
    build = [needs.program("gcc"), *flags, "-fno-sanitize-recover", DRIVER]
    # At a random address, the program may land where older sanitizers keep their heap.
    subprocess.run([*build, "-no-pie", "-o", tmp_path / "fuzz"], check=True)
    chance, tokens = random.Random(0), [*TOKENS, b"\\u", b"\xf0\x9f", b" ", b"."]
    inputs = [seed[:size] for seed in SEEDS for size in range(1, len(seed) + 1)]
    inputs += [s[:1] + mutated(s[1:], chance, tokens, 2) for s in SEEDS for _ in range(5000)]
    inputs.append(b"t" + b",".join(b'{"ts":%d,"dur":%d,"id":%d}' % (n, n, n) for n in range(9999)))
    stream = b"".join(len(data).to_bytes(4, "little") + data for data in inputs)
    env = {"ASAN_OPTIONS": "detect_leaks=0"}  # that needs ptrace, which containers often refuse
    done = subprocess.run([tmp_path / "fuzz"], input=stream, capture_output=True, env=env)
    assert done.returncode == 0, done.stderr.decode()
    assert 500 < int(done.stdout) < len(inputs) / 2


@pytest.fixture
def reloaded():
    native.load.cache_clear()
    yield
    native.load.cache_clear()


@pytest.mark.parametrize(("name", "value"), [("_INTERFACE", 0), ("_FUNCTIONS", {"new": (None,)})])
def test_a_build_of_other_sources_is_not_used(monkeypatch, reloaded, name, value):
    monkeypatch.setattr(native, name, value)
    assert native.load() is None
