"""Drawing the outlines of boxes on images."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, Types, dtypes, invalid, op
from headrace._src.opkit.shapes import merge

_IMAGES = Types(dtypes.float32, dtypes.float16).default(dtypes.float32)
_PALETTE = np.array(
    [
        *([1, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 0, 1], [0.5, 0, 0.5, 1]),
        *([0.5, 0.5, 0, 1], [0.5, 0, 0, 1], [0, 0, 0.5, 1], [0, 1, 1, 1], [1, 0, 1, 1]),
    ],
    np.float32,
)


@op("images: T, boxes: float32, colors: float32 -> output: T", T=_IMAGES)
def DrawBoundingBoxesV2(images: Array, boxes: Array, colors: Array = _PALETTE) -> Array:
    """The images with the outline of each box drawn on, in the colours in turn."""
    _, height, width, channels = images.shape
    if colors is _PALETTE or not colors.size:  # On a grey image, every default colour is white.
        colors = _PALETTE if channels > 1 else np.ones((1, 1), np.float32)
    palette = colors[:, :channels]
    edges: Any = (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64)
    result = images.copy()
    for canvas, outlines in zip(result, edges.tolist(), strict=True):
        for number, (top, left, bottom, right) in enumerate(outlines):
            if bottom < max(top, 0) or right < max(left, 0):
                continue
            color = palette[number % len(palette)]
            rows = [row for row in (top, bottom) if 0 <= row < height]
            columns = [column for column in (left, right) if 0 <= column < width]
            canvas[rows, max(left, 0) : right + 1] = color
            canvas[max(top, 0) : bottom + 1, columns] = color
    return result


DrawBoundingBoxes = op(
    "images: T, boxes: float32 -> output: T", name="DrawBoundingBoxes", T=_IMAGES
)(DrawBoundingBoxesV2.kernel)


@DrawBoundingBoxes.shape
@DrawBoundingBoxesV2.shape
def _drawing_shape(images: Spec, boxes: Spec, *colors: Spec) -> Shape:
    batch, height, width, channels = images.dims(4, "images")
    if channels not in (None, 1, 3, 4):
        raise invalid(f"images must have 1, 3 or 4 channels, got {channels}")
    count, _, corners = boxes.dims(3, "boxes")
    merge(corners, 4, "the last dimension of boxes and a box's coordinates")
    for palette in colors:
        parts = palette.dims(2, "colors")[1]
        if parts is not None and channels is not None and parts < channels:
            raise invalid(f"colors must have {channels} columns or more, got {parts}")
    return (merge(batch, count, "the batch sizes of images and boxes"), height, width, channels)


DrawBoundingBoxes.no_gradient()
