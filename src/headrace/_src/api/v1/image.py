"""Images as TF1 has them. In resizing, pixels are sampled at their corners, not their centres."""

import functools
from typing import Any

from headrace._src.api.idioms import cast, named, vector
from headrace._src.api.image.geometry import as_images, height_and_width
from headrace._src.api.image.resizing import fitted_and_padded
from headrace._src.api.v1.spelling import either
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import static_value
from headrace._src.core.tensor import Tensor


class ResizeMethod:
    """The numbers that `resize` takes as its method."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def _resizer(public_name: str, op_name: str, how: str) -> Any:
    def function(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        return getattr(raw, op_name)(
            images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
        )

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"Resample a batch of images {how}."
    return function


resize_bilinear = _resizer("resize_bilinear", "ResizeBilinear", "from four pixels each")
resize_bicubic = _resizer("resize_bicubic", "ResizeBicubic", "from sixteen pixels each")
resize_nearest_neighbor = _resizer(
    "resize_nearest_neighbor", "ResizeNearestNeighbor", "from one pixel each"
)


def resize_area(
    images: Any, size: Any, align_corners: bool = False, name: str | None = None
) -> Tensor:
    """Resample a batch of images by averaging over the area of each new pixel."""
    return raw.ResizeArea(images, size, align_corners=align_corners)


_BY_NUMBER = [resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area]
_METHODS: dict[Any, Any] = dict(
    zip([0, 1, 2, 3, "bilinear", "nearest", "bicubic", "area"], _BY_NUMBER * 2, strict=True)
)


def resize(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resample to [height, width]. Images known to have that size already keep their dtype."""
    if method not in _METHODS:
        raise ValueError(f"method must be one of the values of ResizeMethod, got {method!r}")
    x, wanted = as_images(images, may_be_empty=True), convert(size, dtypes.int32)
    if x.ndim is None:
        raise ValueError("the rank of the images must be known; state it with set_shape")
    if not wanted.shape.is_compatible_with([2]):
        raise ValueError(f"size must be a height and a width, got the shape {wanted.shape}")
    if preserve_aspect_ratio:
        now = cast(vector(height_and_width(x)), dtypes.float32)
        scale = raw.Min(cast(wanted, dtypes.float32) / now, 0)
        wanted = cast(raw.Round(scale * now), dtypes.int32)
    if (known := static_value(wanted)) is not None and known.tolist() == x.shape.as_list()[-3:-1]:
        return x
    if x.ndim == 4:
        return _METHODS[method](x, wanted, align_corners)
    resized = _METHODS[method](raw.ExpandDims(x, 0), wanted, align_corners)
    return raw.Squeeze(resized, squeeze_dims=(0,))


def resize_image_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    """Resample to fit the target without distortion, and pad the rest with zeros."""
    resized = functools.partial(resize, method=method, align_corners=align_corners)
    return fitted_and_padded(image, target_height, target_width, resized)


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """Each window's pixels, flattened into the channels."""
    sizes = either("ksizes", ksizes, "sizes", sizes)
    return raw.ExtractImagePatches(
        images, ksizes=sizes, strides=strides, rates=rates, padding=padding
    )


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """A random window that shows enough of some box. The seeds are the op's own."""
    window = raw.SampleDistortedBoundingBoxV2(
        image_size,
        bounding_boxes,
        min_object_covered,
        seed=seed,
        seed2=seed2,
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
    )
    return named(raw.SampleDistortedBoundingBoxV2, window)
