"""Resampling images to another size."""

import functools
from typing import Any

from headrace._src.api.idioms import cast, greatest, require, vector
from headrace._src.api.image.geometry import (
    as_images,
    height_and_width,
    pad_to_bounding_box,
    pixel_counts,
)
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


class ResizeMethod:
    """The names that `resize` takes as its method."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_WIDENED = {"bilinear": "triangle", "bicubic": "keyscubic"}


def _floats(sizes: Any) -> Tensor:
    return cast(vector(sizes), dtypes.float32)


def _resampled(batch: Tensor, size: Tensor, method: str, antialias: bool) -> Tensor:
    if method == "nearest":
        return raw.ResizeNearestNeighbor(batch, size, half_pixel_centers=True)
    if method == "area":
        return raw.ResizeArea(batch, size)
    if method in _WIDENED and not antialias:
        operation = raw.ResizeBilinear if method == "bilinear" else raw.ResizeBicubic
        return operation(batch, size, half_pixel_centers=True)
    if method not in (*_WIDENED, "lanczos3", "lanczos5", "gaussian", "mitchellcubic"):
        raise ValueError(f"method must be one of the values of ResizeMethod, got {method!r}")
    scale, kernel = _floats(size) / _floats(height_and_width(batch)), _WIDENED.get(method, method)
    return raw.ScaleAndTranslate(
        batch, size, scale, [0.0, 0.0], kernel_type=kernel, antialias=antialias
    )


@overridable
def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resample to [height, width]. Every method but "nearest" gives float32."""
    x = as_images(images, may_be_empty=True)
    if x.ndim is None:
        raise ValueError("the rank of the images must be known; state it with set_shape")
    try:
        wanted = convert(size, dtypes.int32)
    except (TypeError, ValueError):
        raise ValueError(f"size must be two int32 values, got {size!r:.60}") from None
    if not wanted.shape.is_compatible_with([2]):
        raise ValueError(f"size must be a height and a width, got the shape {wanted.shape}")
    if preserve_aspect_ratio:
        now = _floats(height_and_width(x))
        wanted = _fitted(now, raw.Min(_floats(wanted) / now, 0))
    if x.ndim == 4:
        return _resampled(x, wanted, method, antialias)
    resampled = _resampled(raw.ExpandDims(x, 0), wanted, method, antialias)
    return raw.Squeeze(resampled, squeeze_dims=(0,))


def _fitted(sizes: Tensor, scale: Tensor) -> Tensor:
    return cast(raw.Round(scale * sizes), dtypes.int32)


def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resample to fit the target without distortion, and pad the rest with zeros."""
    resized = functools.partial(resize, method=method, antialias=antialias)
    return fitted_and_padded(image, target_height, target_width, resized)


def fitted_and_padded(image: Any, target_height: Any, target_width: Any, resized: Any) -> Tensor:
    x, (height, width) = as_images(image), pixel_counts(target_height, target_width)
    require((height > 0) & (width > 0), "the target size must be positive", ValueError)
    now, target = _floats(height_and_width(x)), _floats([height, width])
    fitted = now / raw.Max(now / target, 0)
    margins = greatest(cast(raw.Floor((target - fitted) / 2), dtypes.int32), 0)
    smaller = resized(x, cast(raw.Floor(fitted), dtypes.int32))
    return pad_to_bounding_box(smaller, margins[0], margins[1], height, width)


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Each box, in coordinates from 0 to 1, cut from its image and resampled to `crop_size`."""
    return raw.CropAndResize(
        image, boxes, box_indices, crop_size, method=method, extrapolation_value=extrapolation_value
    )
