"""Small image files in many layouts."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
PASSES += [(1, 0, 2, 1)]


def noise(*shape, seed=0, levels=256):
    return np.random.default_rng(seed).integers(0, levels, shape).astype(np.uint8)


def picture(mode, height=21, width=35, seed=0):
    count = Image.getmodebands(mode)
    return Image.frombytes(mode, (width, height), noise(height, width, count, seed=seed).tobytes())


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def animation(kind, mode="RGB", **options):
    """Three frames, of which the later ones change only a part."""
    frames = [picture(mode) for _ in range(3)]
    frames[1].paste(picture(mode, 5, 6, seed=1), (3, 4))
    frames[2].paste(picture(mode, 9, 4, seed=2), (20, 8))
    return saved(frames[0], kind, save_all=True, append_images=frames[1:], **options)


def chunk(kind, body):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def png(color_type, depth, *, interlaced=False, clear=False, extra=b"", size=(11, 13), rows=None):
    """Any layout, which Pillow cannot write. `rows` overrides the height in the header."""
    count = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[color_type]
    samples = np.random.default_rng(depth).integers(0, 2**depth, (*size, count))
    samples[-1] = samples[-1, :, :1]  # A grey row.
    stream = b""
    for top, left, down, across in PASSES if interlaced else [(0, 0, 1, 1)]:
        for number, row in enumerate(samples[top::down, left::across]):
            bits = (row.reshape(-1, 1) >> np.arange(depth)[::-1]) & 1
            # The first rows go through each filter; their pixels are whatever that makes them.
            stream += (
                bytes([number * (number < 5)]) + np.packbits(bits).tobytes() if row.size else b""
            )
    header = struct.pack(">IIBBBBB", size[1], rows or size[0], depth, color_type, 0, 0, interlaced)
    if color_type == 3:
        extra += chunk(b"PLTE", noise(2**depth, 3).tobytes())
    if clear:
        key = noise(2**depth - 1) if color_type == 3 else samples[0, 0].astype(">u2")
        extra += chunk(b"tRNS", key.tobytes())
    body = chunk(b"IHDR", header) + extra + chunk(b"IDAT", zlib.compress(stream))
    return b"\x89PNG\r\n\x1a\n" + body + chunk(b"IEND", b"")


def files():
    """Sound files, by name."""
    color, grey = picture("RGB"), picture("L")
    found = {
        f"png-{color_type}-{depth}-{interlaced}-{clear}": png(
            color_type, depth, interlaced=interlaced, clear=clear
        )
        for color_type, depths in [
            (0, (1, 2, 4, 8, 16)),
            (3, (1, 2, 4, 8)),
            *((each, (8, 16)) for each in (2, 4, 6)),
        ]
        for depth in depths
        for interlaced, clear in [(False, False), (True, color_type < 4)]
    }
    gamma = chunk(b"gAMA", (55_555).to_bytes(4))
    cmyk = saved(picture("CMYK"), "JPEG")
    start = cmyk.index(b"\xff\xee")
    bitmap = saved(color, "BMP")
    return found | {
        "png-srgb": png(2, 8, extra=chunk(b"sRGB", b"\0")),
        "png-srgb-palette": png(3, 8, clear=True, extra=chunk(b"sRGB", b"\0")),
        "png-gamma": png(6, 8, extra=gamma),
        "png-linear": png(2, 8, extra=chunk(b"gAMA", (100_000).to_bytes(4))),
        "png-narrow": png(2, 8, interlaced=True, size=(3, 1)),
        "png-animated": animation("PNG"),
        **{f"jpeg-{each}": saved(color, "JPEG", subsampling=each) for each in range(3)},
        "jpeg-grey": saved(grey, "JPEG"),
        "jpeg-progressive": saved(color, "JPEG", progressive=True),
        "jpeg-cmyk": cmyk,
        "jpeg-plain-cmyk": cmyk[:start] + cmyk[start + 16 :],
        "jpeg-padded": saved(color, "JPEG")[:-2] + bytes(40) + b"\xff\xd9more",
        "gif": saved(color, "GIF"),
        "gif-clear": saved(color.quantize(5), "GIF", transparency=2, interlace=False),
        "gif-animated": animation("GIF"),
        "gif-disposed": animation("GIF", "RGBA", disposal=2),
        "bmp": bitmap,
        "bmp-top-down": bitmap[:22] + struct.pack("<i", -color.height) + bitmap[26:],
        "bmp-palette": saved(color.quantize(200), "BMP"),
        "bmp-alpha": saved(picture("RGBA"), "BMP"),
        "webp": saved(color, "WEBP"),
        "webp-alpha": saved(picture("RGBA"), "WEBP"),
        "webp-lossless": saved(picture("RGBA"), "WEBP", lossless=True, exact=True),
        "webp-animated": animation("WEBP"),
        "webp-animated-alpha": animation("WEBP", "RGBA", lossless=True),
    }
