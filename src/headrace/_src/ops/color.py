"""Colour spaces, and adjusting contrast, hue and saturation."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, Types, dtypes, op, raw
from headrace._src.opkit.adjoints import as_dtype
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import FLOATS, SIGNED, WIDE_FLOATS

_ANY_FLOAT = FLOATS.default(dtypes.float32)
_ADJUSTED = Types(dtypes.float32, dtypes.float16).default(dtypes.float32)


def _planes(images: Array) -> Array:
    """One contiguous row for each of three channels: NumPy is slow along a short last axis."""
    return np.ascontiguousarray(images.reshape(-1, 3).T)


def _pixels(planes: Any, like: Array) -> Array:
    return np.stack(planes, -1).reshape(like.shape)


def _hue(planes: Array) -> tuple[Array, Array, Array]:
    """The hue as a fraction of a turn, the greatest channel, and its lead over the least."""
    red, green, blue = planes
    value = planes.max(0)
    chroma = value - planes.min(0)
    unit = 1 / chroma * (1 / 6)
    not_red = np.where(green == value, unit * (blue - red) + 2 / 6, unit * (red - green) + 4 / 6)
    hue = np.where(chroma > 0, np.where(red == value, unit * (green - blue), not_red), 0)
    return hue + (hue < 0), value, chroma


def _pure_color(hue: Array) -> Array:
    """The red, green and blue planes of a hue at full saturation and value."""
    sector = hue * 6
    return np.array([abs(sector - 3) - 1, 2 - abs(sector - 2), 2 - abs(sector - 4)]).clip(0, 1)


@op("images: T -> output: T", T=_ANY_FLOAT, widen=True)
def RGBToHSV(images: Array) -> Array:
    """Hue, saturation and value from red, green and blue."""
    hue, value, chroma = _hue(_planes(images))
    return _pixels([hue, np.where(value > 0, chroma / value, 0), value], images)


@op("images: T -> output: T", T=_ANY_FLOAT, widen=True)
def HSVToRGB(images: Array) -> Array:
    """Red, green and blue from hue, saturation and value."""
    hue, saturation, value = _planes(images)
    return _pixels((1 - saturation + saturation * _pure_color(hue)) * value, images)


def _three_channels(images: Spec, rank: int) -> Shape:
    shape = images.at_least(rank, "images")
    return shape and (*shape[:-1], merge(shape[-1], 3, "the last dimension and a colour's parts"))


@RGBToHSV.shape
@HSVToRGB.shape
def _conversion_shape(images: Spec) -> Shape:
    return _three_channels(images, 1)


@op("images: T, delta: float32 -> output: T", T=_ADJUSTED, widen=True)
def AdjustHue(images: Array, delta: Array) -> Array:
    """Each colour with its hue moved round by `delta` turns."""
    planes = _planes(images)
    hue, _, chroma = _hue(planes)
    hue += delta
    return _pixels(planes.min(0) + chroma * _pure_color(hue - np.floor(hue)), images)


@op("images: T, scale: float32 -> output: T", T=_ADJUSTED, widen=True)
def AdjustSaturation(images: Array, scale: Array) -> Array:
    """Each colour with its saturation scaled, and kept within [0, 1]."""
    hue, value, chroma = _hue(_planes(images))
    chroma = (np.where(value > 0, chroma / value, 0) * scale).clip(0, 1) * value
    return _pixels(value - chroma + chroma * _pure_color(hue), images)


@AdjustHue.shape
@AdjustSaturation.shape
def _adjustment_shape(images: Spec, amount: Spec) -> Shape:
    amount.dims(0, "the amount")
    return _three_channels(images, 3)


@op("images: T, contrast_factor: float32 -> output: T", T=_ADJUSTED, widen=True)
def AdjustContrastv2(images: Array, contrast_factor: Array) -> Array:
    """Each channel of each image, with its distance from its mean scaled."""
    *batch, height, width, channels = images.shape
    # One axis at a time keeps the sums short, and so accurate, and the inner loops long.
    total = images.sum(-3, keepdims=True).sum(-2, np.float64, keepdims=True)
    mean = np.empty((*batch, 1, width, channels), np.float32)
    mean[...] = total / (height * width)
    result = images - mean
    result *= contrast_factor
    result += mean
    return result


@AdjustContrastv2.expand
def _contrast_expand(images: Any, contrast_factor: Any) -> Any:
    height, width, _ = images.static[-3:]
    columns = raw.Sum(images, [images.rank - 3], keep_dims=True)
    mean = raw.Sum(columns, [images.rank - 2], keep_dims=True) / (height * width)
    return (images - mean) * contrast_factor + mean


@op(
    "images: T, contrast_factor: float32, min_value: float32, max_value: float32"
    " -> output: float32",
    T=WIDE_FLOATS | SIGNED | dtypes.uint8,
)
def AdjustContrast(
    images: Array, contrast_factor: Array, min_value: Array, max_value: Array
) -> Array:
    """As AdjustContrastv2, in float32 and kept within a range."""
    adjusted = AdjustContrastv2.kernel(images.astype(np.float32), contrast_factor)
    return np.maximum(np.minimum(adjusted, max_value), min_value)


@AdjustContrast.shape
@AdjustContrastv2.shape
def _contrast_shape(images: Spec, *settings: Spec) -> Shape:
    for setting in settings:
        setting.dims(0, "the factor and each bound")
    return images.at_least(3, "images")


@AdjustContrastv2.gradient("images")
def _contrast_gradient(grad: Any, contrast_factor: Any) -> Any:
    return AdjustContrastv2(grad, contrast_factor)  # The map is its own transpose.


@AdjustContrastv2.gradient("contrast_factor")
def _factor_gradient(grad: Any, images: Any) -> Any:
    moved = grad * (images - raw.Mean(images, [-3, -2], keep_dims=True))
    return raw.Sum(raw.Reshape(as_dtype(moved, dtypes.float32), [-1]), 0)


@RGBToHSV.gradient("images")
def _hsv_gradient(grad: Any, images: Any) -> Any:
    """As in TensorFlow, the saturation passes none to a channel that is not positive."""
    red, green, blue = raw.Unpack(images, num=3, axis=-1)

    def marks(*conditions: Any) -> Any:
        return raw.Cast(raw.Pack(list(conditions), axis=-1), DstT=images.dtype)

    def total(x: Any) -> Any:
        return raw.Sum(x, -1, keep_dims=True)

    # Of equal channels, the first counts as the greatest and the last as the least.
    greatest = marks(
        (red >= green) & (red >= blue),
        (green > red) & (green >= blue),
        (blue > red) & (blue > green),
    )
    least = marks(
        (red < green) & (red < blue),
        (green <= red) & (green < blue),
        (blue <= red) & (blue <= green),
    )
    # The hue follows the channel after the greatest, less the one before.
    sides = raw.Roll(greatest, 1, -1) - raw.Roll(greatest, -1, -1)
    value, low = total(images * greatest), total(images * least)
    chroma = value - low
    of_hue = raw.DivNoNan(
        sides - raw.DivNoNan(total(images * sides), chroma) * (greatest - least), 6 * chroma
    )
    of_saturation = raw.DivNoNan(greatest * raw.DivNoNan(low, value) - least, value)
    for_hue, for_saturation, for_value = raw.Split(-1, grad, num_split=3)
    return (
        raw.SelectV2(value > 0, for_hue * of_hue, 0)
        + raw.SelectV2(images > 0, for_saturation * of_saturation, 0)
        + for_value * greatest
    )


HSVToRGB.no_gradient()
