"""Decoding and encoding image files. A decoder goes by the file's first bytes, not by its name."""

import contextlib
import struct
import zlib
from collections.abc import Iterator
from typing import Literal

import numpy as np

from headrace._src.formats.images import bmp, gif, jpeg, png, webp
from headrace._src.opkit import Array, DType, Shape, Spec, Types, dtypes, invalid, op
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import INDEX_32

_DECODE = "contents: string -> image: uint8"
_DECODE_AS = "contents: string -> image: dtype"
_SAMPLES = Types(dtypes.uint8, dtypes.uint16)
_SIGNATURES = {
    "JPEG": jpeg.SIGNATURE,
    "PNG": png.SIGNATURE,
    "GIF": gif.SIGNATURE,
    "BMP": bmp.SIGNATURE,
}
_INTERCHANGEABLE = ("JPEG", "PNG", "GIF", "WebP")
_DAMAGE = (ValueError, LookupError, OSError, EOFError, SyntaxError, struct.error, zlib.error)
_DEFAULTS = jpeg.Options()


@contextlib.contextmanager
def _reading(data: bytes, accepted: tuple[str, ...]) -> Iterator[str]:
    """Gives the file's format, and reports damage to it as TensorFlow does."""
    known = (name for name, signature in _SIGNATURES.items() if data.startswith(signature))
    found = "WebP" if webp.is_webp(data) else next(known, f"a file that starts {data[:8]!r}")
    if found not in accepted:
        raise invalid(f"the format must be {' or '.join(accepted)}, got {found}")
    try:
        yield found
    except _DAMAGE as fault:
        raise invalid(f"the {found} file is damaged: {fault}") from None


def _decoded(
    contents: Array,
    accepted: tuple[str, ...],
    channels: int,
    dtype: DType = dtypes.uint8,
    options: jpeg.Options = _DEFAULTS,
    animate: bool = True,
) -> Array:
    """The pixels, with an axis of frames first if the format has frames."""
    data = contents.item()
    with _reading(data, accepted) as found:
        if found == "JPEG":
            pixels = jpeg.decode(data, channels, options)
        elif found == "PNG":
            pixels = png.decode(data, channels, wide=dtype is not dtypes.uint8)
        elif found == "BMP":
            pixels = bmp.decode(data, channels)
        elif found == "WebP":
            pixels = webp.decode(data, channels, animate)
        elif channels in (0, 3):
            pixels = gif.decode(data, animate)
        else:
            raise invalid(f"channels must be 0 or 3 for a GIF, got {channels}")
    if dtype is dtypes.float32:
        return pixels.astype(np.float32) * np.float32(1 / np.iinfo(pixels.dtype).max)
    return pixels.astype(np.uint16) << 8 if pixels.itemsize < dtype.size else pixels


def _still(pixels: Array) -> Array:
    if pixels.ndim == 4 and len(pixels) > 1:
        raise invalid(f"the image must have one frame, got {len(pixels)}")
    return pixels.reshape(pixels.shape[-3:])


def _as_frames(pixels: Array) -> Array:
    return pixels.reshape(-1, *pixels.shape[-3:])


@op(_DECODE)
def DecodeJpeg(
    contents: Array,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> Array:
    """One image. The attributes other than `channels` apply only to a JPEG."""
    options = jpeg.Options(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    return _still(_decoded(contents, _INTERCHANGEABLE, channels, options=options))


@op("contents: string, crop_window: int32 -> image: uint8")
def DecodeAndCropJpeg(
    contents: Array,
    crop_window: Array,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> Array:
    """The part of a JPEG with this top, left, height and width, after any scaling."""
    options = jpeg.Options(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    with _reading(contents.item(), ("JPEG",)):
        return jpeg.decode_window(contents.item(), channels, options, crop_window.tolist())


@op(_DECODE_AS, dtype=_SAMPLES)
def DecodePng(contents: Array, *, channels: int = 0, dtype: DType = dtypes.uint8) -> Array:
    """One image, in 8 or 16 bits."""
    return _still(_decoded(contents, _INTERCHANGEABLE, channels, dtype))


@op(_DECODE)
def DecodeGif(contents: Array) -> Array:
    """Every frame, in three channels."""
    return _as_frames(_decoded(contents, _INTERCHANGEABLE, 3))


@op(_DECODE)
def DecodeBmp(contents: Array, *, channels: int = 0) -> Array:
    """One BMP image."""
    return _decoded(contents, ("BMP",), channels)


@op(_DECODE_AS, dtype=Types(dtypes.uint8).default(dtypes.uint8))
def DecodeWebP(contents: Array, *, channels: int = 0) -> Array:
    """Every frame."""
    return _as_frames(_decoded(contents, _INTERCHANGEABLE, channels))


@op(_DECODE_AS, dtype=_SAMPLES | dtypes.float32)
def DecodeImage(
    contents: Array,
    *,
    channels: int = 0,
    dtype: DType = dtypes.uint8,
    expand_animations: bool = True,
) -> Array:
    """An image in any format. One with frames gives them all, or just its first."""
    pixels = _decoded(
        contents, (*_INTERCHANGEABLE, "BMP"), channels, dtype, animate=expand_animations
    )
    return pixels if expand_animations else _still(pixels)


@DecodePng.check
@DecodeBmp.check
@DecodeWebP.check
@DecodeImage.check
def _check_channels(*, channels: int) -> None:
    if channels not in (0, 1, 3, 4):
        raise invalid(f"channels must be 0, 1, 3 or 4, got {channels}")


@DecodeJpeg.check
@DecodeAndCropJpeg.check
def _check_jpeg_options(*, channels: int, ratio: int, dct_method: str) -> None:
    _check_channels(channels=channels)
    if ratio not in (1, 2, 4, 8):
        raise invalid(f"ratio must be 1, 2, 4 or 8, got {ratio}")
    if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise invalid(f"dct_method must be INTEGER_FAST or INTEGER_ACCURATE, got {dct_method!r}")


@DecodeJpeg.shape
@DecodePng.shape
@DecodeBmp.shape
def _still_shape(contents: Spec, *, channels: int) -> tuple[int | None, ...]:
    contents.dims(0, "contents")
    return (None, None, channels or None)


@DecodeAndCropJpeg.shape
def _cropped_shape(contents: Spec, crop_window: Spec, *, channels: int) -> Shape:
    merge(crop_window.dims(1, "crop_window")[0], 4, "the length of crop_window and a box's")
    return _still_shape(contents, channels=channels)


@DecodeGif.shape
def _gif_shape(contents: Spec) -> Shape:
    return (None, *_still_shape(contents, channels=3))


@DecodeWebP.shape
def _frames_shape(contents: Spec, *, channels: int) -> Shape:
    return (None, *_still_shape(contents, channels=channels))


@DecodeImage.shape
def _any_image_shape(contents: Spec, *, channels: int, expand_animations: bool) -> Shape:
    still = _still_shape(contents, channels=channels)
    return None if expand_animations else still


@op("contents: string -> image_shape: output_type", output_type=INDEX_32)
def ExtractJpegShape(contents: Array) -> tuple[int, int, int]:
    """The height, width and channels that a JPEG's header states."""
    with _reading(contents.item(), ("JPEG",)):
        return jpeg.shape(contents.item())


@ExtractJpegShape.shape
def _header_shape(contents: Spec) -> Shape:
    contents.dims(0, "contents")
    return (3,)


@op("image: uint8 -> contents: string")
def EncodeJpeg(
    image: Array,
    *,
    format: Literal["", "grayscale", "rgb"] = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: Literal["in", "cm"] = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: bytes = b"",
) -> bytes:
    """A JPEG file of a grey or colour image."""
    return jpeg.encode(
        image,
        quality,
        progressive=progressive,
        optimize=optimize_size,
        downsample=chroma_downsampling,
        density=(1 if density_unit == "in" else 2, x_density, y_density),
        xmp=xmp_metadata,
    )


@EncodeJpeg.shape
def _jpeg_shape(image: Spec, *, format: str) -> Shape:
    allowed = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}[format]
    if (channels := image.dims(3, "the image")[2]) not in (None, *allowed):
        raise invalid(f"channels must be {' or '.join(map(str, allowed))}, got {channels}")
    return ()


@op("images: uint8, quality: int32 -> contents: string")
def EncodeJpegVariableQuality(images: Array, quality: Array) -> bytes:
    """As EncodeJpeg, with the quality as an input."""
    return jpeg.encode(images, quality.item())


@EncodeJpegVariableQuality.shape
def _variable_quality_shape(images: Spec, quality: Spec) -> Shape:
    quality.dims(0, "quality")
    return _jpeg_shape(images, format="")


@op("image: T -> contents: string", T=_SAMPLES.default(dtypes.uint8))
def EncodePng(image: Array, *, compression: int = -1) -> Array:
    """A PNG file for each image in a batch of any rank."""
    files = [png.encode(each, compression) for each in _as_frames(image)]
    return np.array(files, object).reshape(image.shape[:-3])


@EncodePng.check
def _check_compression(*, compression: int) -> None:
    if not -1 <= compression <= 9:
        raise invalid(f"compression must be from -1 to 9, got {compression}")


@EncodePng.shape
def _png_shape(image: Spec) -> Shape:
    shape = image.at_least(3, "the image")
    if shape and (0 in shape[-3:] or (shape[-1] or 1) > 4):
        raise invalid(f"the image must have a pixel and 1 to 4 channels, got {image}")
    return shape and shape[:-3]
