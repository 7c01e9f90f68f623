"""Flipping, turning, cropping and padding an image or a batch of them."""

from typing import Any

import numpy as np

from headrace._src.api.idioms import (
    cast,
    greatest,
    joined,
    known,
    least,
    padded_last,
    require,
    size_at,
    vector,
)
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of, rank_of
from headrace._src.core.tensor import Tensor


def as_images(value: Any, may_be_empty: bool = False) -> Tensor:
    """A tensor of [height, width, channels], with or without a batch axis before them."""
    x = convert(value)
    if (dims := dims_of(x)) is not None:
        if len(dims) not in (3, 4):
            raise ValueError(f"an image must have 3 or 4 dimensions, got the shape {x.shape}")
        if 0 in dims[-3:] and not may_be_empty:
            raise ValueError(f"an image must not be empty, got the shape {x.shape}")
    return x


def height_and_width(x: Tensor) -> tuple[Any, Any]:
    return size_at(x, -3), size_at(x, -2)


def pixel_counts(*values: Any) -> list[Any]:
    """Each as an int, or as an int32 scalar if it is not known yet."""
    counts = list(map(known, values))
    for count in counts:
        if isinstance(count, float):
            raise TypeError(f"a number of pixels must be an integer, got {count}")
    return [cast(x, dtypes.int32) if isinstance(x, Tensor) else x for x in counts]


def _check(condition: Any, message: str, *given: Any) -> None:
    """As in TensorFlow, a fault in plain numbers is a ValueError, and one in tensors is not."""
    require(condition, message, *([] if dtype_within(given) else [ValueError]))


def flip_left_right(image: Any) -> Tensor:
    """Mirror the columns."""
    return raw.ReverseV2(as_images(image), [-2])


def flip_up_down(image: Any) -> Tensor:
    """Mirror the rows."""
    return raw.ReverseV2(as_images(image), [-3])


def _with_axes(x: Tensor, swap: Any) -> Tensor:
    """The rows and columns change places if `swap` is 1."""
    rows = rank_of(x) - 3
    return raw.Transpose(x, joined(raw.Range(0, rows, 1), [rows + swap, rows + 1 - swap, rows + 2]))


def transpose(image: Any, name: str | None = None) -> Tensor:
    """Swap the rows and the columns."""
    return _with_axes(as_images(image), 1)


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """Turn anticlockwise by `k` quarters."""
    x, turns = as_images(image), convert(k, dtypes.int32)
    if turns.ndim:
        raise ValueError(f"k must be a scalar, got the shape {turns.shape}")
    turns = known(turns) % 4
    mirrored = convert([-2, -3])[turns // 3 : least(turns, 2)]
    return _with_axes(raw.ReverseV2(x, mirrored), turns % 2)


def _window(x: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    if x.ndim is None:
        return x[..., top : top + height, left : left + width, :]
    batch = x.ndim - 3
    start, size = [*[0] * batch, top, left, 0], [*[-1] * batch, height, width, -1]
    return raw.Slice(x, vector(start), vector(size))


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The window with this top left corner and size."""
    x, given = as_images(image), (offset_height, offset_width, target_height, target_width)
    top, left, height, width = pixel_counts(*given)
    rows, columns = height_and_width(x)
    _check((top >= 0) & (left >= 0), "the offsets must not be negative", *given)
    _check((height > 0) & (width > 0), "the target size must be positive", *given)
    fits = (top + height <= rows) & (left + width <= columns)
    _check(fits, "the window must lie within the image", *given)
    return _window(x, top, left, height, width)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The image at these offsets within zeros of the target size."""
    x, given = as_images(image), (offset_height, offset_width, target_height, target_width)
    top, left, height, width = pixel_counts(*given)
    rows, columns = height_and_width(x)
    below, right = height - top - rows, width - left - columns
    _check((top >= 0) & (left >= 0), "the offsets must not be negative", *given)
    _check((below >= 0) & (right >= 0), "the image must lie within the target size", *given)
    padded = padded_last(x, [[top, below], [left, right], [0, 0]])
    if (dims := dims_of(x)) is not None:  # Widths that are computed hide every size from a trace.
        sizes = [size if isinstance(size, int) else None for size in (height, width)]
        padded.set_shape([*dims[:-3], *sizes, dims[-1]])
    return padded


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Cut or pad evenly on both sides, to this size."""
    x = as_images(image)
    height, width = pixel_counts(target_height, target_width)
    is_positive = (height > 0) & (width > 0)
    _check(is_positive, "the target size must be positive", target_height, target_width)
    rows, columns = height_and_width(x)
    top, left = greatest((rows - height) // 2, 0), greatest((columns - width) // 2, 0)
    kept = _window(x, top, left, least(rows, height), least(columns, width))
    top, left = greatest((height - rows) // 2, 0), greatest((width - columns) // 2, 0)
    return pad_to_bounding_box(kept, top, left, height, width)


def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """The middle of the image, with about this share of its height and of its width."""
    x, share = as_images(image), known(central_fraction)
    require((share > 0) & (share <= 1), "central_fraction must be in (0, 1]", ValueError)
    # A float32 tensor's arithmetic stays in float32, as TensorFlow's does.
    is_single = getattr(central_fraction, "dtype", None) == dtypes.float32
    narrow = np.float32(share) if is_single and not isinstance(share, Tensor) else share

    def margin(size: Any) -> Any:
        if not isinstance(size, Tensor) and not isinstance(share, Tensor):
            return int((size - size * narrow) / 2)
        whole = cast(size, dtypes.float64)
        # Here TensorFlow takes a Python float through float32, which can move the edge by a pixel.
        part = whole * cast(central_fraction, dtypes.float64)
        return cast((whole - part) / 2, dtypes.int32)

    rows, columns = height_and_width(x)
    top, left = margin(rows), margin(columns)
    return _window(x, top, left, rows - 2 * top, columns - 2 * left)


def extract_patches(
    images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """Each window's pixels, laid out along the channel axis."""
    return raw.ExtractImagePatches(
        images, ksizes=sizes, strides=strides, rates=rates, padding=padding
    )


def extract_glimpse(
    input: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """A window from each image. What lies outside it is "uniform", "gaussian" or "zero"."""
    return raw.ExtractGlimpseV2(
        input,
        size,
        offsets,
        centered=centered,
        normalized=normalized,
        noise=noise,
        uniform_noise=False,
    )
