"""A random window of an image that shows enough of some object."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Context, Shape, Spec, dtypes, invalid, op, philox
from headrace._src.opkit.draws import Draws
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import INDICES, SIGNED

_SIZES = SIGNED | dtypes.uint8
_INPUTS = "image_size: T, bounding_boxes: float32, min_object_covered: float32"
_OUTPUTS = "begin: T, size: T, bboxes: float32"

Window = tuple[int, int, int, int]  # Top, left, height and width.


def _proposal(draws: Draws, rows: int, columns: int, ratio: Any, areas: Array) -> Window | None:
    """A window of this width over height, whose area lies between the two given."""

    def width_at(height: int) -> int:
        return round(np.float32(height) * ratio)

    height, tallest = map(round, np.sqrt(areas / ratio))
    if width_at(tallest) > columns:
        tallest = int((columns + 0.5 - 1e-7) / float(ratio))
        tallest -= width_at(tallest) > columns
    tallest = min(tallest, rows)
    height = tallest if height >= tallest else height + draws.below(tallest - height + 1)
    # Rounding the width may take the area just out of its range.
    height += bool(height * width_at(height) < areas[0])
    height -= bool(height * width_at(height) > areas[1])
    width = width_at(height)
    if not (areas[0] <= height * width <= areas[1] and 0 < height <= rows and 0 < width <= columns):
        return None
    top, left = (draws.below(spare) if spare else 0 for spare in (rows - height, columns - width))
    return top, left, height, width


def _shows_enough(window: Window, objects: Array, share: Any) -> bool:
    start, size = np.array(window).reshape(2, 2)
    shown = np.minimum(objects[:, 2:], start + size) - np.maximum(objects[:, :2], start)
    areas = (objects[:, 2:] - objects[:, :2]).prod(1).astype(np.float32)
    shares = shown.clip(0).prod(1).astype(np.float32) / areas
    return bool(((areas >= 1) & (shares >= share)).any())


def _window(
    source: philox.Philox,
    inputs: tuple[Array, Array, Array],
    ratios: Sequence[float],
    areas: Sequence[float],
    attempts: int,
    use_image: bool,
) -> tuple[Any, Any, Array]:
    """The whole image, if no attempt succeeds."""
    (rows, columns, _), boxes, share = inputs[0].tolist(), inputs[1].reshape(-1, 4), inputs[2]
    if len(ratios) != 2 or min(ratios) <= 0:
        raise invalid(f"aspect_ratio_range must be two positive numbers, got {ratios}")
    if len(areas) != 2 or min(areas) <= 0 or max(areas) > 1:
        raise invalid(f"area_range must be two numbers in (0, 1], got {areas}")
    if attempts < 1 or share < 0 or min(rows, columns) < 1:
        raise invalid("max_attempts and the size must be positive, and the share not negative")
    if ((boxes < 0) | (boxes > 1)).any():
        raise invalid(f"the boxes must lie in [0, 1], got {boxes.min()} to {boxes.max()}")
    if not len(boxes) and not use_image:
        raise invalid("there must be a box, unless use_image_if_no_bounding_boxes is set")
    sides = np.array([rows, columns] * 2, np.float32)
    objects = (boxes * sides if len(boxes) else sides[None] * [0, 0, 1, 1]).astype(np.int64)
    draws, (low, high) = Draws(source), np.array(ratios, np.float32)
    bounds = np.array(areas, np.float32) * sides[1] * sides[0]
    top, left, height, width = 0, 0, rows, columns
    for _ in range(attempts if areas[0] <= areas[1] else 0):
        found = _proposal(draws, rows, columns, draws.single() * (high - low) + low, bounds)
        if found and _shows_enough(found, objects, share):
            top, left, height, width = found
            break
    corners = np.array([[[top, left, top + height, left + width]]], np.float32)
    return np.array([top, left, 0]), np.array([height, width, -1]), corners / sides


@op(f"{_INPUTS} -> {_OUTPUTS}", T=_SIZES, stateful=True, removable=True)
def SampleDistortedBoundingBoxV2(
    image_size: Array,
    bounding_boxes: Array,
    min_object_covered: Array,
    *,
    context: Context,
    seed: int = 0,
    seed2: int = 0,
    aspect_ratio_range: Sequence[float] = (0.75, 1.33),
    area_range: Sequence[float] = (0.05, 1.0),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> tuple[Any, Any, Array]:
    """The window as the start and size of a slice, and as a box."""
    return _window(
        philox.reserve(context, seed, seed2, max_attempts),
        (image_size, bounding_boxes, min_object_covered),
        aspect_ratio_range,
        area_range,
        max_attempts,
        use_image_if_no_bounding_boxes,
    )


@op(f"{_INPUTS}, seed: Tseed -> {_OUTPUTS}", T=_SIZES, Tseed=INDICES)
def StatelessSampleDistortedBoundingBox(
    image_size: Array,
    bounding_boxes: Array,
    min_object_covered: Array,
    seed: Array,
    *,
    aspect_ratio_range: Sequence[float] = (0.75, 1.33),
    area_range: Sequence[float] = (0.05, 1.0),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> tuple[Any, Any, Array]:
    """The same, decided by a pair of seeds."""
    return _window(
        philox.from_seed(seed),
        (image_size, bounding_boxes, min_object_covered),
        aspect_ratio_range,
        area_range,
        max_attempts,
        use_image_if_no_bounding_boxes,
    )


@SampleDistortedBoundingBoxV2.shape
@StatelessSampleDistortedBoundingBox.shape
def _window_shape(image_size: Spec, boxes: Spec, share: Spec, *seeds: Spec) -> tuple[Shape, ...]:
    merge(image_size.dims(1, "image_size")[0], 3, "the length of image_size and 3")
    merge(boxes.dims(3, "bounding_boxes")[2], 4, "the coordinates of a box and 4")
    share.dims(0, "min_object_covered")
    for seed in seeds:
        merge(seed.dims(1, "the seed")[0], 2, "the seed's length and 2")
    return (3,), (3,), (1, 1, 4)


SampleDistortedBoundingBoxV2.no_gradient()
