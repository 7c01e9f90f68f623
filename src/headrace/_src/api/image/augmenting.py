"""Adjustments by a random amount. Each has a seeded form and a stateless one."""

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.api.idioms import named, require, size_at, vector
from headrace._src.api.image import colour
from headrace._src.api.image.geometry import as_images
from headrace._src.api.overrides import elementwise
from headrace._src.api.random.seeded import uniform
from headrace._src.api.random.seeds import seed_attrs
from headrace._src.api.random.stateless import stateless_uniform
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor

Draw = Callable[..., Tensor]  # `uniform` or `stateless_uniform`, with its seed.


def _seeded(seed: Any) -> Draw:
    return functools.partial(uniform, seed=seed)


def _stateless(seed: Any) -> Draw:
    return functools.partial(stateless_uniform, seed=seed)


def _delta(draw: Draw, max_delta: Any, most: float | None = None) -> Tensor:
    require(max_delta >= 0, "max_delta must not be negative", ValueError)
    require(most is None or max_delta <= most, f"max_delta must be at most {most}", ValueError)
    return draw([], minval=-max_delta, maxval=max_delta)


def _factor(draw: Draw, lower: Any, upper: Any) -> Tensor:
    require(lower >= 0, "lower must not be negative", ValueError)
    require(upper > lower, "upper must be above lower", ValueError)
    return draw([], minval=lower, maxval=upper)


def _quality(draw: Draw, lowest: Any, highest: Any) -> Tensor:
    rises = (lowest >= 0) & (lowest < highest) & (highest <= 100)
    require(rises, "the qualities must rise, between 0 and 100", ValueError)
    return draw([], minval=lowest, maxval=highest, dtype=dtypes.int32)


def _flipped(draw: Draw, image: Any, axis: int) -> Tensor:
    x = as_images(image)
    # TensorFlow flips one image on a low draw, and those of a batch on a high one.
    if x.ndim == 3:
        is_flipped = draw([]) < 0.5
    elif x.ndim == 4:
        is_flipped = draw([size_at(x, 0), 1, 1, 1]) > 0.5
    else:
        noise = draw(raw.Pad(shape_of(x)[:-3] - 1, [[0, 3]]) + 1)
        is_flipped = raw.SelectV2(raw.Rank(x) == 3, noise < 0.5, noise > 0.5)
    return raw.SelectV2(is_flipped, raw.ReverseV2(x, [axis]), x)


def _cropped(draw: Draw, value: Any, size: Any) -> Tensor:
    x, size = convert(value), convert(size, dtypes.int32)
    spare = shape_of(x) - size
    require(spare >= 0, "size must not exceed the shape of the value")
    offsets = draw(shape_of(spare), maxval=2**31 - 1, dtype=dtypes.int32) % (spare + 1)
    return raw.Slice(x, offsets, vector(size))


@elementwise
def random_brightness(image: Any, max_delta: Any, seed: int | None = None) -> Tensor:
    """Change the brightness by up to `max_delta` either way."""
    return colour.adjust_brightness(image, _delta(_seeded(seed), max_delta))


@elementwise
def stateless_random_brightness(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """random_brightness, decided by a seed of two integers."""
    return colour.adjust_brightness(image, _delta(_stateless(seed), max_delta))


def random_contrast(image: Any, lower: Any, upper: Any, seed: int | None = None) -> Tensor:
    """Multiply the contrast by a factor between the bounds."""
    return colour.adjust_contrast(image, _factor(_seeded(seed), lower, upper))


def stateless_random_contrast(image: Any, lower: Any, upper: Any, seed: Any) -> Tensor:
    """random_contrast, decided by a seed of two integers."""
    return colour.adjust_contrast(image, _factor(_stateless(seed), lower, upper))


def random_hue(image: Any, max_delta: Any, seed: int | None = None) -> Tensor:
    """Turn the hue by up to `max_delta` either way."""
    return colour.adjust_hue(image, _delta(_seeded(seed), max_delta, 0.5))


def stateless_random_hue(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """random_hue, decided by a seed of two integers."""
    return colour.adjust_hue(image, _delta(_stateless(seed), max_delta, 0.5))


def random_saturation(image: Any, lower: Any, upper: Any, seed: int | None = None) -> Tensor:
    """Multiply the saturation by a factor between the bounds."""
    return colour.adjust_saturation(image, _factor(_seeded(seed), lower, upper))


def stateless_random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """random_saturation, decided by a seed of two integers."""
    return colour.adjust_saturation(image, _factor(_stateless(seed), lower, upper))


def random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: int | None = None
) -> Tensor:
    """Add the losses of a JPEG whose quality is between the bounds."""
    quality = _quality(_seeded(seed), min_jpeg_quality, max_jpeg_quality)
    return colour.adjust_jpeg_quality(image, quality)


def stateless_random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any
) -> Tensor:
    """random_jpeg_quality, decided by a seed of two integers."""
    quality = _quality(_stateless(seed), min_jpeg_quality, max_jpeg_quality)
    return colour.adjust_jpeg_quality(image, quality)


def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    """Mirror the columns of each image, with even odds."""
    return _flipped(_seeded(seed), image, -2)


def stateless_random_flip_left_right(image: Any, seed: Any) -> Tensor:
    """random_flip_left_right, decided by a seed of two integers."""
    return _flipped(_stateless(seed), image, -2)


def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    """Mirror the rows of each image, with even odds."""
    return _flipped(_seeded(seed), image, -3)


def stateless_random_flip_up_down(image: Any, seed: Any) -> Tensor:
    """random_flip_up_down, decided by a seed of two integers."""
    return _flipped(_stateless(seed), image, -3)


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """A slice of this size, from anywhere in the tensor."""
    return _cropped(_seeded(seed), value, size)


def stateless_random_crop(value: Any, size: Any, seed: Any, name: str | None = None) -> Tensor:
    """random_crop, decided by a seed of two integers."""
    return _cropped(_stateless(seed), value, size)


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """A random window that shows enough of some box: a slice's start and size, and a box."""
    window = raw.SampleDistortedBoundingBoxV2(
        image_size,
        bounding_boxes,
        min_object_covered,
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
        **(seed_attrs(seed) if seed else {}),
    )
    return named(raw.SampleDistortedBoundingBoxV2, window)


def stateless_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """sample_distorted_bounding_box, decided by a seed of two integers."""
    window = raw.StatelessSampleDistortedBoundingBox(
        image_size,
        bounding_boxes,
        min_object_covered,
        seed,
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
    )
    return named(raw.StatelessSampleDistortedBoundingBox, window)
