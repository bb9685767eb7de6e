"""Seeded damage to a few bytes of a file."""

TOKENS = [bytes([byte]) for byte in b'"\\\0\xff\r\n,]}[{'] + [b"NaN", b"9" * 20]
TOKENS += [b"e999", b"-", b"null", b"\\u0000", b"\\ud800", b"[]", b"{}", b";"]


def mutated(seed, chance, tokens=TOKENS, most=4):
    data = bytearray(seed)
    for _ in range(chance.randint(1, most)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice([0, 0, 1, 3, 20])] = chance.choice([b"", *tokens])
    return bytes(data)
