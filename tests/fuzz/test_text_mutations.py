"""The fuzzer's checks on seeded mutations, so that they run where atheris is not installed."""

import random

import pytest

from support import small_formats
from support.text_fuzzing import SEEDS, check

TOKENS = [
    b'"',
    b"\\",
    b"\0",
    b"\xff",
    b"\r",
    b"\n",
    b",",
    b"]",
    b"}",
    b"[",
    b"{",
    b"NaN",
    b"9" * 20,
]
TOKENS += [b"e999", b"-", b"null", b"\\u0000", b"\\ud800", b"[]", b"{}", b";"]


def mutated(seed, chance):
    data = bytearray(seed)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice([0, 0, 1, 3, 20])] = chance.choice([b"", *TOKENS])
    return bytes(data)


@pytest.mark.parametrize("name", SEEDS)
def test_no_mutation_crashes_a_reader_or_passes_in_silence(name):
    chance = random.Random(name)
    for _ in range(25 if "." in name else 1000):
        check(name, mutated(chance.choice(SEEDS[name]), chance))


@pytest.mark.parametrize("name", small_formats.SEEDS)
def test_no_mutation_of_a_small_format_crashes_its_parse(name):
    chance = random.Random(name)
    for _ in range(2):
        small_formats.check(name, mutated(small_formats.SEEDS[name], chance))
