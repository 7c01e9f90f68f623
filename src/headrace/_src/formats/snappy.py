"""Decompresses Snappy blocks. Some published checkpoints have them; TensorFlow now writes none."""

from headrace._src.base import limits
from headrace._src.base.errors import data_loss, exhausted
from headrace._src.formats.wire import Bytes, read_varint

_LITERAL, _NEAR_COPY = 0, 1


def decompress(data: Bytes) -> bytearray:
    """The bytes that `data` stands for."""
    size, position = read_varint(data, 0)
    if size > limits.DECOMPRESSED_BYTES:
        most = f"{limits.DECOMPRESSED_BYTES:,}"
        raise exhausted(f"a compressed block holds {size:,} bytes; the limit is {most}")
    result = bytearray()
    while position < len(data) and len(result) <= size:
        kind, high = data[position] & 3, data[position] >> 2
        width = max(high - 59, 0) if kind == _LITERAL else 1 << (kind - 1)
        operand = int.from_bytes(data[position + 1 : position + 1 + width], "little")
        position += 1 + width
        if kind == _LITERAL:
            length = (operand if width else high) + 1
            result += data[position : position + length]
            position += length
            continue
        length, distance = high + 1, operand
        if kind == _NEAR_COPY:
            length, distance = (high & 7) + 4, high >> 3 << 8 | operand
        if not 0 < distance <= len(result):
            raise data_loss("a compressed block refers to bytes before its start")
        start = len(result) - distance
        # A copy may reach into its own output, which repeats it.
        result += (result[start : start + length] * -(-length // distance))[:length]
    if position != len(data) or len(result) != size:
        raise data_loss("a compressed block has the wrong length")
    return result
