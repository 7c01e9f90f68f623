"""BMP files. Like TensorFlow, and unlike Pillow, this reads the rows and ignores any palette."""

import struct

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.formats.images import check_size, with_alpha

SIGNATURE = b"BM"


def decode(data: bytes, channels: int) -> Array:
    if channels == 1:
        raise invalid("channels must be 0, 3 or 4 for a BMP, got 1")
    start, width, height, bits = struct.unpack_from("<10xI4xIi2xH", data)
    if (count := bits // 8) not in (1, 3, 4):
        raise ValueError(f"a pixel must have 8, 24 or 32 bits, got {bits}")
    row_bytes = (count * width + 3) // 4 * 4
    if (expected := start + row_bytes * abs(height)) != len(data):
        raise ValueError(f"it must have {expected} bytes, got {len(data)}")
    channels = channels or count
    check_size(abs(height), width, channels)
    rows = np.frombuffer(data, np.uint8, offset=start).reshape(-1, row_bytes)
    stored = rows[:: -1 if height > 0 else 1, : count * width].reshape(-1, width, count)
    order = [0, 0, 0] if count == 1 else [2, 1, 0, 3][:count]
    pixels = stored.take(order[:channels], 2)
    return with_alpha(pixels, 255) if pixels.shape[2] < channels else pixels
