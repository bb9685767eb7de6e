"""Thrift's compact protocol, as far as Parquet's headers need it. A value is its type and bytes."""

from __future__ import annotations

from collections.abc import Sequence

Value = tuple[int, bytes]

TRUE: Value = 1, b""


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
    return bytes(out)


def i32(number: int) -> Value:
    """No number is negative here, so its zigzag form is its double."""
    return 5, varint(2 * number)


def i64(number: int) -> Value:
    return 6, varint(2 * number)


def binary(data: bytes) -> Value:
    return 8, varint(len(data)) + data


def listed(items: Sequence[Value]) -> Value:
    kind, count = items[0][0], len(items)
    head = bytes([count << 4 | kind]) if count < 15 else bytes([0xF0 | kind]) + varint(count)
    return 9, head + b"".join(data for _, data in items)


def struct(fields: dict[int, Value]) -> Value:
    """By their ids, which rise in steps of 15 at most."""
    out, last = bytearray(), 0
    for number, (kind, data) in fields.items():
        out.append((number - last) << 4 | kind)
        out += data
        last = number
    out.append(0)
    return 12, bytes(out)
