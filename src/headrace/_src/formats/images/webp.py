"""WebP files."""

import io

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import exhausted, invalid
from headrace._src.formats.images import check_size

_ANIMATION_FLAG = 2


def is_webp(data: bytes) -> bool:
    return data.startswith(b"RIFF") and data[8:12] == b"WEBP"


def is_animation(data: bytes) -> bool:
    return data[12:16] == b"VP8X" and bool(data[20] & _ANIMATION_FLAG)


def decode(data: bytes, channels: int, animate: bool) -> Array:
    """All frames, or just the first. An animation always has an alpha channel."""
    from PIL.Image import DecompressionBombError

    try:
        return _frames(data, channels, animate)
    except DecompressionBombError as fault:  # Pillow's own limit is lower than ours.
        raise exhausted(f"the WebP is too large: {fault}") from None


def _frames(data: bytes, channels: int, animate: bool) -> Array:
    from PIL.WebPImagePlugin import WebPImageFile

    with WebPImageFile(io.BytesIO(data)) as image:
        mode = "RGBA" if is_animation(data) else image.mode
        if channels not in (0, len(mode)):
            raise invalid(f"channels must be 0 or {len(mode)} for this WebP, got {channels}")
        shape = (image.n_frames if animate else 1, image.height, image.width, len(mode))
        check_size(*shape)
        frames = np.empty(shape, np.uint8)
        for number, frame in enumerate(frames):
            image.seek(number)
            frame[...] = image.convert(mode)
    return frames
