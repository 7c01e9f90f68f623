"""The byte-level encodings that protobuf, tables and string tensors share."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from headrace._src.base.errors import DataLossError, data_loss

Bytes: TypeAlias = bytes | memoryview

TABLE_ENDING = bytes.fromhex("57fb808b247547db")
_VARINT, _DELIMITED = 0, 2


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


def parsed(message_class: Any, data: Bytes) -> Any:
    """The message in these bytes, or None if they are not one."""
    from google.protobuf.message import DecodeError

    try:
        return message_class.FromString(bytes(data))
    except (DecodeError, UnicodeDecodeError):
        return None


def first_field(message: memoryview, number: int) -> memoryview:
    """The bytes of a length-delimited field, without parsing; empty if it is not near the start.

    Writers put fields in order, so a low number comes early.
    """
    position = 0
    for _ in range(16):
        try:
            (tag, value), position = read_varints(message, position, 2)
        except DataLossError:
            break
        if tag == number << 3 | _DELIMITED:
            return message[position : position + value]
        if tag & 7 == _DELIMITED:
            position += value
        elif tag & 7 != _VARINT:
            break
    return message[:0]


def field_ends(start: Bytes) -> Iterator[int]:
    """Where the fields end that begin in the start of a message. The last may end beyond it."""
    end = 0
    while len(start) - end >= 20:  # Room for any tag and length.
        (tag, value), end = read_varints(start, end, 2)
        if tag & 7 not in (_VARINT, _DELIMITED):
            raise data_loss("a field is of an unexpected kind")
        yield (end := end + (value if tag & 7 else 0))


def checksum(*parts: Bytes) -> int:
    """The CRC-32C of the parts, scrambled as TensorFlow's files store it."""
    import google_crc32c

    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
