"""PNG files.

Pillow only undoes the row filters here. Its own reader cuts 16-bit colour to 8 bits, fills in
missing rows, and converts to grey otherwise than libpng does.
"""

import struct
import zlib
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import unimplemented
from headrace._src.formats.images import check_size, with_alpha

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_PALETTE = 3
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of samples in a pixel.
_SAMPLES = {color_type: count for count, color_type in _COLOR_TYPES.items()} | {_PALETTE: 1}
_DEPTHS = {0: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8), 2: (8, 16), 4: (8, 16), 6: (8, 16)}
_MODES = {1: "P", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's, by the bytes in a pixel.
# Where each pass over an interlaced image starts, and its steps: top, left, down, across.
_PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
_PASSES += [(1, 0, 2, 1)]
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # Of red, green and blue, in 2**15ths.
_UNIT_GAMMA, _SRGB_GAMMA = 100_000, 45_455
_CHUNK_BYTES = 8192


def _chunks(data: bytes) -> tuple[dict[bytes, bytes], bytes]:
    """The first chunk of each kind before the image data, and that data."""
    found: dict[bytes, bytes] = {}
    stream, start, kind = [], len(SIGNATURE), b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        (checksum,) = struct.unpack_from(">I", data, start + 8 + length)
        body = data[start + 8 : start + 8 + length]
        start += length + 12
        if zlib.crc32(body, zlib.crc32(kind)) != checksum:
            if not kind[:1].islower():  # The others are optional, and skipped when damaged.
                raise ValueError(f"the checksum of the chunk {kind!r} is wrong")
        elif kind == b"IDAT":
            stream.append(body)
        elif not stream:
            found.setdefault(kind, body)
    return found, b"".join(stream)


def _samples(
    stream: bytes, height: int, width: int, count: int, depth: int, interlaced: bool
) -> Array:
    from PIL import Image

    expected = 0
    for top, left, down, across in _PASSES if interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            expected += len(range(top, height, down)) * (1 + (columns * count * depth + 7) // 8)
    filtered = zlib.decompressobj().decompress(stream, expected)
    if len(filtered) < expected:
        raise ValueError(f"its rows must fill {expected} bytes, got {len(filtered)}")
    stored = zlib.compress(filtered, 0)

    def unfiltered(size: int, layout: str = "") -> Array:
        mode = _MODES[size]
        image = Image.frombytes(mode, (width, height), stored, "zip", mode + layout, interlaced)
        return np.asarray(image).reshape(height, width, size)

    if depth <= 8:
        return unfiltered(count, f";{depth}" if depth < 8 else "")
    if count <= 2:
        return unfiltered(2 * count).view(">u2").astype(np.uint16)
    # Pillow keeps the high byte of each sample, and so the low one if told the opposite order.
    return unfiltered(count, ";16B").astype(np.uint16) << 8 | unfiltered(count, ";16L")


def _gamma_table(gamma: int) -> Array:
    exponent = gamma / _UNIT_GAMMA if abs(gamma - _UNIT_GAMMA) > 5000 else 1
    return np.floor(255 * (np.arange(256) / 255) ** exponent + 0.5).astype(np.uint8)


def _grey(color: Array, chunks: dict[bytes, bytes]) -> Array:
    """A weighted mean, in linear light if the file states a gamma."""
    gamma = _SRGB_GAMMA if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b""))
    is_wide = color.dtype == np.uint16
    if not gamma or abs(gamma - _UNIT_GAMMA) < 4750:
        return ((color @ _GREY_WEIGHTS + (is_wide << 14)) >> 15).astype(color.dtype)
    if is_wide or not 10_000 <= gamma <= 90_000:
        raise unimplemented(
            "making a PNG with a gamma grey needs 8 bits and a gamma from 0.1 to 0.9, got"
            f" {8 * color.itemsize} and {gamma / _UNIT_GAMMA}"
        )
    inverse = round(_UNIT_GAMMA**2 / gamma)
    light = (_gamma_table(inverse)[color] @ _GREY_WEIGHTS + (1 << 14)) >> 15
    grey = _gamma_table(round(_UNIT_GAMMA**2 / inverse))[light]
    red, green, blue = np.moveaxis(color, -1, 0)
    return np.where((red == green) & (red == blue), red, grey)


def decode(data: bytes, channels: int, wide: bool) -> Array:
    """Pixels in 16 bits if `wide`, else 8."""
    chunks, stream = _chunks(data)
    width, height, depth, color_type, *methods, interlace = _HEADER.unpack(chunks.get(b"IHDR", b""))
    if depth not in _DEPTHS.get(color_type, ()) or any(methods) or interlace > 1:
        raise ValueError("its header is not valid")
    count, clear = _SAMPLES[color_type], chunks.get(b"tRNS", b"")
    channels = channels or (3 + bool(clear) if color_type == _PALETTE else count)
    check_size(height, width, max(channels, count))
    pixels = _samples(stream, height, width, count, depth, bool(interlace))
    opaque = 2**depth - 1
    alpha: Array | int = opaque  # TensorFlow does not scale this up from depths under 8.
    if color_type == _PALETTE:
        if b"PLTE" not in chunks:
            raise ValueError("its palette is missing")
        indices = pixels[..., 0]
        palette = np.frombuffer(chunks[b"PLTE"][:768].ljust(768, b"\0"), np.uint8)
        pixels = palette.reshape(256, 3).take(indices, 0)
        if 0 < len(clear) <= len(chunks[b"PLTE"]) // 3:
            alpha = np.frombuffer(clear.ljust(256, b"\xff"), np.uint8)[indices]
    elif count % 2 == 0:
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
    else:
        if len(clear) == 2 * count:
            is_seen = (pixels != np.frombuffer(clear, ">u2") & opaque).any(-1)
            alpha = is_seen * np.iinfo(pixels.dtype).max
        if depth < 8:
            pixels = pixels * np.uint8(255 // opaque)
    if channels < 3 and pixels.shape[2] == 3:
        pixels = _grey(pixels, chunks)[..., None]
    elif channels >= 3 and pixels.shape[2] == 1:
        pixels = pixels.repeat(3, -1)
    if channels % 2 == 0:
        pixels = with_alpha(pixels, alpha)
    if depth == 16:
        return pixels if wide else (pixels >> 8).astype(np.uint8)
    return pixels.astype(np.uint16) * 257 if wide else pixels


def _chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def _filtered(rows: Array, pixel_bytes: int) -> Array:
    """Each row under the filter that leaves the least, led by that filter's number."""
    framed = np.pad(rows, [(1, 0), (pixel_bytes, 0)]).astype(np.int16)
    left, up = framed[1:, :-pixel_bytes], framed[:-1, pixel_bytes:]
    corner = framed[:-1, :-pixel_bytes]
    to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
    nearest = np.where(to_up <= to_corner, up, corner)
    nearest = np.where((to_left <= to_up) & (to_left <= to_corner), left, nearest)
    guesses: list[Any] = [0, left, up, (left + up) // 2, nearest]
    if len(rows) == 1 or rows.shape[1] == pixel_bytes:  # libpng tries fewer on a line of pixels.
        guesses = guesses[:3]
    options = np.array([(rows - guess).astype(np.uint8) for guess in guesses])
    best = np.minimum(options, -options).sum(2).argmin(0)
    return np.column_stack([best.astype(np.uint8), options[best, np.arange(len(rows))]])


def encode(image: Array, compression: int) -> bytes:
    height, width, count = image.shape
    rows = image.astype(image.dtype.newbyteorder(">"), "C").reshape(height, -1).view(np.uint8)
    packer = zlib.compressobj(compression, memLevel=9, strategy=zlib.Z_FILTERED)
    filtered = _filtered(rows, count * image.itemsize).tobytes()
    stream = packer.compress(filtered) + packer.flush()
    # libpng states the smallest window that holds the data. The two bytes are a multiple of 31.
    window = min(max((len(filtered) - 1).bit_length() - 8, 0), 7)
    start = window << 12 | 0x800 | stream[1] & 0xE0
    stream = (start + 31 - start % 31).to_bytes(2) + stream[2:]
    header = _HEADER.pack(width, height, 8 * image.itemsize, _COLOR_TYPES[count], 0, 0, 0)
    pieces = [stream[at : at + _CHUNK_BYTES] for at in range(0, len(stream), _CHUNK_BYTES)]
    body = b"".join(_chunk(b"IDAT", piece) for piece in pieces)
    return SIGNATURE + _chunk(b"IHDR", header) + body + _chunk(b"IEND", b"")
