"""What ops that sample images or quantise values share."""

from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Dimensions, Spec, describe
from headrace._src.opkit.shapes import merge

# Adding a full half would carry the float just under 0.5 up to 1.
ALMOST_HALF = np.nextafter(np.float32(0.5), np.float32(0))
_FEW_CHANNELS = 32


def round_half_away(x: Any) -> Any:
    """C's `roundf`. NumPy's own rounding sends ties to the even side."""
    return np.trunc(x + np.copysign(ALMOST_HALF, x))


def across_channels(weights: Array, channels: int) -> Array:
    """One weight for each pixel, with a last axis that broadcasts over the channels.

    NumPy is slow over a short last axis, unless it can merge that axis with the one before.
    """
    column = weights[..., None]
    return column.repeat(channels, -1) if 1 < channels < _FEW_CHANNELS else column


def blend(low: Any, high: Any, fraction: Any) -> Any:
    """Linear interpolation, rounded as TensorFlow rounds it. An array `high` is overwritten."""
    high -= low
    high *= fraction
    high += low
    return high


def positive_sizes(size: Spec, count: int = 2, what: str = "size") -> Dimensions:
    """The `count` sizes that a vector holds."""
    merge(size.dims(1, what)[0], count, f"the length of {what} and the number of axes")
    sizes = size.ints() or (None,) * count
    if any(each is not None and each <= 0 for each in sizes):
        raise invalid(f"{what} must be positive, got {describe(sizes)}")
    return sizes


def image_dims(images: Spec, what: str = "images") -> Dimensions:
    """The dimensions of a batch of images, each of which must have a pixel."""
    dims = images.dims(4, what)
    if 0 in dims[1:3]:
        raise invalid(f"{what} must have a height and a width, got shape {describe(dims)}")
    return dims


def range_against(end: Array, values: Array, axis: int) -> Array:
    """One end of a range, or of each channel's, shaped to broadcast. An axis of -1 means none.

    It is never a scalar, with which NumPy 1 would compute in float64.
    """
    return end.reshape([1] if axis == -1 else [-1] + [1] * (values.ndim - axis - 1))
