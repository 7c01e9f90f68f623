"""Choosing among overlapping boxes, and drawing them. A box is [top, left, bottom, right]."""

import math
from typing import Any

import numpy as np

from headrace._src.api.idioms import cast, joined, named, size_at, vector
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of
from headrace._src.core.tensor import Tensor


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """Indices of boxes from the best score down, less those that overlap a chosen one too much."""
    return raw.NonMaxSuppressionV3(boxes, scores, max_output_size, iou_threshold, score_threshold)


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The chosen indices and their scores. With a positive sigma, an overlap lowers the score."""
    return raw.NonMaxSuppressionV5(
        boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    )[:2]


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """Suppression by a square matrix of overlaps, in place of boxes."""
    return raw.NonMaxSuppressionWithOverlaps(
        overlaps, scores, max_output_size, overlap_threshold, score_threshold
    )


def non_max_suppression_padded(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """The chosen indices, padded with zeros if asked, and their count. Padded, it takes batches."""
    boxes, scores = cast(boxes, dtypes.float32), cast(scores, dtypes.float32)
    if (boxes.ndim or 2) > 2 and not pad_to_max_output_size:
        raise ValueError("a batch of boxes needs pad_to_max_output_size")
    # Here a box with no positive coordinate is padding, and the threshold itself is too much.
    is_wanted = raw.Any(boxes > 0, -1) & (scores > score_threshold)
    if sorted_input:
        scores = -cast(raw.Range(0, size_at(scores, -1), 1), dtypes.float32)
    ranks = raw.SelectV2(is_wanted, scores, -math.inf)
    limit = raw.Relu(raw.NextAfter(cast(iou_threshold, dtypes.float32), np.float32(-1)))
    operands = max_output_size, limit, -math.inf

    def choose(some: Tensor, their_ranks: Tensor) -> tuple[Tensor, Tensor]:
        return raw.NonMaxSuppressionV4(
            some, their_ranks, *operands, pad_to_max_output_size=pad_to_max_output_size
        )

    batch: Any = (dims_of(boxes) or ())[:-2]
    if not batch:
        return choose(boxes, ranks)
    if None in batch:
        raise unimplemented("non_max_suppression_padded needs the size of the batch when traced")
    count, size = math.prod(batch), size_at(boxes, -2)
    boxes = raw.Reshape(boxes, vector([count, size, 4]))
    chosen, counts = zip(*map(choose, boxes, raw.Reshape(ranks, [count, size])), strict=True)
    return raw.Reshape(raw.Pack(chosen), joined(batch, [-1])), raw.Reshape(raw.Pack(counts), batch)


def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    """Suppression within each class of each image: the boxes, scores, classes and their counts."""
    results = raw.CombinedNonMaxSuppression(
        boxes,
        scores,
        max_output_size_per_class,
        max_total_size,
        iou_threshold,
        score_threshold,
        pad_per_class=pad_per_class,
        clip_boxes=clip_boxes,
    )
    return named(raw.CombinedNonMaxSuppression, results)


def draw_bounding_boxes(images: Any, boxes: Any, colors: Any, name: str | None = None) -> Tensor:
    """The images with the outlines of their boxes, which take the colours in turn."""
    if colors is None:
        return raw.DrawBoundingBoxes(images, boxes)
    return raw.DrawBoundingBoxesV2(images, boxes, colors)
