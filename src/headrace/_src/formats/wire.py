"""Variable-length integers, as protobuf, tables and string tensors store them."""

from typing import TypeAlias

from headrace._src.base.errors import data_loss

Bytes: TypeAlias = bytes | memoryview


def read_varint(data: Bytes, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    if position < len(data) and (value := data[position]) < 0x80:
        return value, position + 1
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise data_loss("a number is cut short or too long")


def read_varints(data: Bytes, position: int, count: int) -> tuple[list[int], int]:
    """`count` numbers in a row, and the position after them."""
    values = []
    for _ in range(count):
        value, position = read_varint(data, position)
        values.append(value)
    return values, position
