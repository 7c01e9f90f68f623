"""JPEG files. simplejpeg decodes them, as Pillow lacks the fast transform that TensorFlow uses."""

import io
import struct
from typing import NamedTuple

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.formats.images import check_size

SIGNATURE = b"\xff\xd8\xff"
_COMPONENTS = {"Gray": 1, "CMYK": 4, "YCCK": 4}
_DENSITY_START, _JFIF_END = 13, 20
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_LONGEST_SIDE = 65500
_START_OF_SCAN = 0xDA
_LABELS = (0xE0, 0xEE)  # JFIF's and Adobe's markers, which say how colour is stored.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64" + bytes(5)
_SMOOTHED_AT = {"420": (1,), "422": (1, 2, 4)}  # The ratios at which chroma is smoothed sideways.
_CHROMA_TO_RGB = np.array([[0, -22554, 116130], [91881, -46802, 0]])  # In 2**16ths.


class Options(NamedTuple):
    ratio: int = 1
    fancy_upscaling: bool = True
    try_recover_truncated: bool = False
    acceptable_fraction: float = 1.0
    dct_method: str = ""


def shape(data: bytes) -> tuple[int, int, int]:
    import simplejpeg

    try:
        height, width, colorspace, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except ValueError as fault:
        if "subsampling" in str(fault):  # simplejpeg knows only six kinds.
            message = "the JPEG is damaged, or has an unusual subsampling that is not supported"
            raise unimplemented(message) from None
        raise
    return height, width, _COMPONENTS.get(colorspace, 3)


def _scaled(height: int, width: int, eighths: int) -> tuple[int, int]:
    return -(-height * eighths // 8), -(-width * eighths // 8)


def decode(data: bytes, channels: int, options: Options) -> Array:
    import simplejpeg

    height, width, components = shape(data)
    channels = channels or min(components, 3)
    if channels == 4 or (channels == 1 and components == 4):
        raise invalid(f"a JPEG with {components} channels cannot be decoded to {channels}")
    check_size(height, width, max(channels, components))
    settings: dict[str, str | int] = {
        "colorspace": "CMYK" if components == 4 else "GRAY" if channels == 1 else "RGB",
        "fastdct": options.dct_method != "INTEGER_ACCURATE",
        "fastupsample": not options.fancy_upscaling,
    }
    if options.ratio > 1:
        # simplejpeg takes a size, and scales by the fewest eighths that reach it.
        size = _scaled(height, width, 8 // options.ratio)
        if size == _scaled(height, width, 8 // options.ratio - 1):
            raise unimplemented(f"a {height}x{width} JPEG is too small for ratio {options.ratio}")
        settings["min_height"], settings["min_width"] = size
    try:
        pixels = simplejpeg.decode_jpeg(data, **settings)
    except ValueError as fault:
        # TensorFlow passes over every flaw that libjpeg can, but for a missing end.
        is_cut = data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
        if is_cut or "end of JPEG file" in str(fault):
            if options.try_recover_truncated or options.acceptable_fraction < 1:
                raise unimplemented(
                    "recovering part of a truncated JPEG is not supported"
                ) from None
            raise
        pixels = simplejpeg.decode_jpeg(data, strict=False, **settings)
    if components < 4:
        return pixels
    light = pixels.astype(np.uint16)
    if b"\xff\xee\x00\x0eAdobe" not in data:  # Adobe's files hold the inverse of each ink.
        light = 255 - light
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _unconverted(data: bytes) -> bytes:
    """The file relabelled as RGB, so that decoding gives its luma and chroma as they are."""
    kept, start = [data[:2], _STORED_AS_RGB], 2
    while data[start + 1] != _START_OF_SCAN:
        if data[start] != 0xFF:
            raise ValueError(f"a marker must be at byte {start}")
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if data[start + 1] not in _LABELS:
            kept.append(data[start:end])
        start = end
    return b"".join([*kept, data[start:]])


def _edge_column(stored: Array, is_right: bool, halves_rows: bool) -> Array:
    """A column's colours as libjpeg gives them at an image's side, from its luma and chroma."""
    luma, chroma = stored[:, :1].astype(np.int32), stored[:, 1:].astype(np.int32)
    if halves_rows:
        rows = np.arange(len(stored))
        neighbour = chroma[(rows - 1 + 2 * (rows % 2)).clip(0, len(rows) - 1)]
        chroma = (4 * (3 * chroma + neighbour) + 8 - is_right) >> 4
    return (luma + (((chroma - 128) @ _CHROMA_TO_RGB + (1 << 15)) >> 16)).clip(0, 255)


def decode_window(data: bytes, channels: int, options: Options, window: list[int]) -> Array:
    """The pixels with this top, left, height and width.

    TensorFlow decodes only the columns from the first block of the window to its last pixel.
    So where chroma is smoothed, the window's sides may be smoothed like the image's.
    """
    import simplejpeg

    pixels = decode(data, channels, options)
    top, left, height, width = window
    rows, columns, _ = pixels.shape
    bottom, right = top + height, left + width
    if not (0 <= top < bottom <= rows and 0 <= left < right <= columns):
        raise invalid(f"crop_window must lie within {rows}x{columns} pixels, got {window}")
    *_, colorspace, sampling = simplejpeg.decode_jpeg_header(data, strict=False)
    is_smoothed = options.fancy_upscaling and options.ratio in _SMOOTHED_AT.get(sampling, ())
    if is_smoothed and channels != 1 and width < columns:
        skipped = left % (16 // options.ratio)
        if colorspace != "YCbCr" or skipped + width <= 2:
            raise unimplemented(f"cropping this {colorspace} JPEG to {window} is not supported")
        sides = [left] * (left > 0 and not skipped) + [right - 1] * (right % 2 == 0)
        if sides:
            stored = decode(_unconverted(data), 3, options._replace(fancy_upscaling=False))
            for side in sides:
                pixels[:, side] = _edge_column(stored[:, side], side % 2 == 1, sampling == "420")
    return pixels[top:bottom, left:right]


def encode(
    image: Array,
    quality: int,
    *,
    progressive: bool = False,
    optimize: bool = False,
    downsample: bool = True,
    density: tuple[int, int, int] = (1, 300, 300),
    xmp: bytes = b"",
) -> bytes:
    """`density` is the unit (1 for inches, 2 for centimetres) and the pixels across and down."""
    from PIL import Image

    if not 0 <= quality <= 100:
        raise invalid(f"quality must be from 0 to 100, got {quality}")
    if not image.size or max(image.shape) > _LONGEST_SIDE:
        raise invalid(f"each side must be from 1 to {_LONGEST_SIDE}, got shape {list(image.shape)}")
    is_grey, file = image.shape[2] == 1, io.BytesIO()
    try:
        Image.fromarray(image[..., 0] if is_grey else image).save(
            file,
            "JPEG",
            quality=quality,
            progressive=progressive,
            optimize=optimize,
            subsampling="4:2:0" if downsample and not is_grey else "4:4:4",
        )
    except OSError as fault:  # Pillow guesses the size of an optimised file, and noise exceeds it.
        raise unimplemented(f"Pillow cannot encode this image: {fault}") from None
    data = bytearray(file.getvalue())
    unit, across, down = density
    struct.pack_into(">BHH", data, _DENSITY_START, unit, across & 0xFFFF, down & 0xFFFF)
    if xmp:
        length = 2 + len(_XMP_PREFIX) + len(xmp)
        data[_JFIF_END:_JFIF_END] = b"\xff\xe1" + length.to_bytes(2) + _XMP_PREFIX + xmp
    return bytes(data)
