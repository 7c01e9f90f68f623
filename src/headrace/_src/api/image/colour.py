"""Pixel types, colour spaces, and adjustments of tone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.api.idioms import by_default, cast, known, number, require, size_at
from headrace._src.api.overrides import elementwise
from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of
from headrace._src.core.tensor import Tensor

# A row for each channel that goes in.
_GRAY = [[0.2989], [0.587], [0.114]]
_TO_YIQ = [
    [0.299, 0.59590059, 0.2115],
    [0.587, -0.27455667, -0.52273617],
    [0.114, -0.32134392, 0.31119955],
]
_FROM_YIQ = [
    [1, 1, 1],
    [0.95598634, -0.27201283, -1.10674021],
    [0.6208248, -0.64720424, 1.70423049],
]
_TO_YUV = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]
_FROM_YUV = [[1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]]


def _range(dtype: DType) -> tuple[int, int]:
    limits = np.iinfo(dtypes.numpy_dtype(dtype))
    return limits.min, limits.max


def _saturated(x: Tensor, dtype: DType) -> Tensor:
    """Cast to an integer dtype, with what it cannot hold at its nearest bound."""
    (low, high), held = _range(dtype), dtypes.numpy_dtype(x.dtype)
    if x.dtype.is_integer:
        bounds = np.array([max(low, _range(x.dtype)[0]), min(high, _range(x.dtype)[1])], held)
    else:
        with np.errstate(over="ignore"):
            bounds = np.array([float(low), float(high)]).astype(held)
        is_beyond = [float(bounds[0]) < low, float(bounds[1]) > high]
        bounds = np.where(is_beyond, np.nextafter(bounds, np.zeros_like(bounds)), bounds)
    return cast(raw.ClipByValue(x, convert(bounds[0]), convert(bounds[1])), dtype)


@elementwise
def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Cast and rescale: floats run from 0 to 1, and integers up to their greatest value."""
    x, dtype = convert(image), dtypes.as_dtype(dtype)
    for each in (x.dtype, dtype):
        if not each.is_floating and not each.is_integer:
            raise AttributeError(f"pixels must be floating point or integer, got {each.name}")
    if dtype.is_floating:
        return cast(x, dtype) * (1 / _range(x.dtype)[1]) if x.dtype.is_integer else cast(x, dtype)
    narrow = _saturated if saturate else cast
    if not x.dtype.is_integer:
        return narrow(x * (_range(dtype)[1] + 0.5), dtype)
    before, after = _range(x.dtype)[1] + 1, _range(dtype)[1] + 1
    if before > after:
        return narrow(x // (before // after), dtype)
    return x if x.dtype is dtype else narrow(x, dtype) * (after // before)


def _in_floats(image: Any, adjust: Callable[[Tensor], Tensor]) -> Tensor:
    x = convert(image)
    floats = x if x.dtype is dtypes.float16 else convert_image_dtype(x, dtypes.float32)
    return convert_image_dtype(adjust(floats), x.dtype, saturate=True)


@elementwise
def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Add `delta`, on the scale of 0 to 1."""
    return _in_floats(image, lambda x: x + cast(delta, x.dtype))


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Multiply each pixel's distance from the mean of its channel."""
    return _in_floats(images, lambda x: raw.AdjustContrastv2(x, contrast_factor))


@elementwise
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """gain * pixel ** gamma, on the scale of 0 to 1."""
    require(gamma >= 0, "gamma must not be negative", ValueError)
    return _in_floats(image, lambda x: gain * x**gamma)


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turn the hue by `delta` of a full circle."""
    if not isinstance(turn := known(delta), Tensor) and not -1 <= turn <= 1:
        raise ValueError(f"delta must be in [-1, 1], got {turn}")
    return _in_floats(image, lambda x: raw.AdjustHue(x, delta))


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Multiply the saturation."""
    return _in_floats(image, lambda x: raw.AdjustSaturation(x, saturation_factor))


def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None
) -> Tensor:
    """The image as it is after being saved as a JPEG of this quality, from 0 to 100."""
    x = convert(image)
    pixels = convert_image_dtype(x, dtypes.uint8, saturate=True)
    saved = raw.EncodeJpegVariableQuality(pixels, jpeg_quality)
    loaded = raw.DecodeJpeg(saved, channels=(dims_of(x) or [0])[-1], dct_method=dct_method)
    return convert_image_dtype(loaded, x.dtype, saturate=True)


def _mixed(images: Any, weights: Any) -> Tensor:
    x = convert(images)
    matrix = convert(weights, x.dtype)
    mixed = raw.BatchMatMulV2(raw.ExpandDims(x, 0), matrix)
    return raw.Squeeze(mixed, squeeze_dims=(0,))


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """The luminance, as one channel."""
    x = convert(images)
    return convert_image_dtype(_mixed(convert_image_dtype(x, dtypes.float32), _GRAY), x.dtype)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """The one channel, three times."""
    x = convert(images)
    if x.ndim is not None and x.ndim < 2:
        raise ValueError(f"an image must have at least 2 dimensions, got the shape {x.shape}")
    require(size_at(x, -1) == 1, "a grayscale image must have one channel", ValueError)
    return raw.ConcatV2([x, x, x], -1)


def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1."""
    return raw.RGBToHSV(by_default(images, dtypes.float32))


def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """The inverse of rgb_to_hsv."""
    return raw.HSVToRGB(by_default(images, dtypes.float32))


def rgb_to_yiq(images: Any) -> Tensor:
    """Luma and the two chroma channels of NTSC."""
    return _mixed(images, _TO_YIQ)


def yiq_to_rgb(images: Any) -> Tensor:
    """The inverse of rgb_to_yiq."""
    return _mixed(images, _FROM_YIQ)


def rgb_to_yuv(images: Any) -> Tensor:
    """Luma and the two chroma channels of PAL."""
    return _mixed(images, _TO_YUV)


def yuv_to_rgb(images: Any) -> Tensor:
    """The inverse of rgb_to_yuv."""
    return _mixed(images, _FROM_YUV)


def per_image_standardization(image: Any) -> Tensor:
    """Each image as float32 with a mean of 0 and, unless it is flat, a variance of 1."""
    x, axes = cast(image, dtypes.float32), [-3, -2, -1]
    count = size_at(x, -3) * size_at(x, -2) * size_at(x, -1)
    centred = x - raw.Mean(x, axes, keep_dims=True)
    spread = raw.Sqrt(raw.Mean(raw.Square(centred), axes, keep_dims=True))
    return centred / raw.Maximum(spread, raw.Rsqrt(number(count, dtypes.float32)))
