"""GIF files.

Pillow only undoes the compression here. TensorFlow lays frames over one another in its own way:
on black, on a canvas the size of the largest frame, and never clearing one away.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.formats.images import check_size

SIGNATURE = b"GIF8"
_EXTENSION, _IMAGE, _END = b"!,;"
_GRAPHIC_CONTROL = 0xF9


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    interlaced: bool
    palette: bytes
    transparent: int  # An index into the palette, or -1.
    compressed: bytes


def _palette(data: bytes, start: int, flags: int) -> tuple[bytes, int]:
    end = start + (6 << (flags & 7) if flags & 0x80 else 0)
    return data[start:end], end


def _after_blocks(data: bytes, start: int) -> int:
    while data[start]:
        start += data[start] + 1
    return start + 1


def _frames(data: bytes) -> Iterator[_Frame]:
    shared, start = _palette(data, 13, data[10])
    transparent = -1
    while data[start] != _END:
        if data[start] == _EXTENSION:
            if data[start + 1] == _GRAPHIC_CONTROL and data[start + 3] & 1:
                transparent = data[start + 6]
            start = _after_blocks(data, start + 2)
        elif data[start] == _IMAGE:
            left, top, width, height, flags = struct.unpack_from("<4HB", data, start + 1)
            own, first = _palette(data, start + 10, flags)
            start = _after_blocks(data, first + 1)
            colors, interlaced = own or shared, bool(flags & 0x40)
            yield _Frame(
                left, top, width, height, interlaced, colors, transparent, data[first:start]
            )
            transparent = -1
        else:
            raise ValueError(f"the block at byte {start} is of no known kind")


def decode(data: bytes, animate: bool) -> Array:
    """All frames, or just the first, in three channels."""
    from PIL import Image

    frames = list(_frames(data))[: None if animate else 1]
    height = max((frame.height for frame in frames), default=0)
    width = max((frame.width for frame in frames), default=0)
    check_size(len(frames), height, width, 3)
    result = np.zeros((len(frames), height, width, 3), np.uint8)
    for number, frame in enumerate(frames):
        size, bits, codes = (frame.width, frame.height), frame.compressed[0], frame.compressed[1:]
        indices = np.asarray(Image.frombytes("P", size, codes, "gif", bits, frame.interlaced))
        if number:
            result[number] = result[number - 1]
        area = result[number, frame.top :, frame.left :][: frame.height, : frame.width]
        indices = indices[: len(area), : area.shape[1]]
        colors = np.frombuffer(frame.palette, np.uint8).reshape(-1, 3).take(indices, 0)
        np.copyto(area, colors, where=(indices != frame.transparent)[..., None])
    return result
