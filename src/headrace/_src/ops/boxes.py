"""Choosing among overlapping boxes."""

from collections.abc import Callable

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import (
    Array,
    Dimension,
    Shape,
    Spec,
    Types,
    dtypes,
    invalid,
    op,
    unimplemented,
)
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.shapes import merge

_SCORES = Types(dtypes.float32, dtypes.float16).default(dtypes.float32)
_BLOCK = 128  # This many candidates are compared with one another at once.
_WIDEST_WINDOW = 4096
_NOWHERE = np.array([[np.inf], [np.inf], [-np.inf], [-np.inf], [1]], np.float32)
_NONE = np.zeros(0, np.intp)

# Candidates are the columns of a table. Given two tables, this says for each candidate of the
# first (a row) which candidates of the second it would suppress.
Suppresses = Callable[[Array, Array], Array]


def _ranked(scores: Array, threshold: Array) -> Array:
    """The indices of the scores above the threshold, best first; the first of a tie is better."""
    (indices,) = (scores > threshold).nonzero()
    if len(indices) < _BLOCK:
        return indices[(-scores[indices]).argsort(kind="stable")]
    # Sorting integers that hold the score above the index is far quicker than a stable argsort.
    bits = (0 - scores[indices].astype(np.float32, copy=False)).view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32 | indices
    keys.sort()
    return keys & 0xFFFFFFFF


def _table(boxes: Array) -> Array:
    """A column for each box: its top, left, bottom, right and area."""
    corners = boxes.T.astype(np.float32, order="C")
    first, second = corners[:2], corners[2:]
    table = np.empty((5, len(boxes)), np.float32)
    # As in C++, a NaN wins only as the first of two.
    np.minimum(first, np.fmin(first, second), out=table[:2])
    np.maximum(first, np.fmax(first, second), out=table[2:4])
    np.multiply(table[2] - table[0], table[3] - table[1], out=table[4])
    if (is_flat := table[4] <= 0).any():  # These overlap nothing, not even each other.
        table[:, is_flat] = _NOWHERE
    return table


def _overlap(first: Array, second: Array) -> Array:
    """Intersection over union, with a row for each box of the first table."""
    first, second = first[:, :, None], second[:, None]
    sides = np.minimum(first[2:4], second[2:4])
    sides -= np.maximum(first[:2], second[:2])
    shared, width = np.maximum(sides, 0, out=sides)
    shared *= width
    union = np.add(first[4], second[4], out=width)
    union -= shared
    return np.divide(shared, union, out=shared)


def _keep_in_block(suppressed: Array, room: int) -> list[int]:
    """The greedy choice, with each row of a square matrix held as the bits of an integer."""
    spared = np.packbits(~suppressed, 1, "little")
    rows, width = spared.tobytes(), spared.shape[1]
    kept: list[int] = []
    alive = (1 << len(suppressed)) - 1
    while alive and len(kept) < room:
        best = (alive & -alive).bit_length() - 1
        kept.append(best)
        alive &= (alive - 1) & int.from_bytes(rows[best * width : (best + 1) * width], "little")
    return kept


def _greedy(
    order: Array, room: int, describe: Callable[[Array], Array], suppresses: Suppresses
) -> Array:
    """Up to `room` candidates in order, of which none is suppressed by an earlier choice.

    The choice is usually complete long before the candidates run out, so they are described
    and compared in windows that start small and grow.
    """
    chosen: list[Array] = []
    winners: list[Array] = []
    start, size = 0, min(room + room // 2 + 8, _BLOCK)
    while room and start < len(order):
        window = order[start : start + size]
        start, size = start + size, min(size * 3, _WIDEST_WINDOW)
        table, compared = describe(window), 0
        while room and len(window):
            if compared < len(winners):
                (spared,) = np.nonzero(~suppresses(winners[compared], table).any(0))
                window, table = window.take(spared), table.take(spared, 1)
                compared += 1
                continue
            block = table[:, :_BLOCK]
            kept = np.array(_keep_in_block(suppresses(block, block), room))
            chosen.append(window.take(kept))
            winners.append(block.take(kept, 1))
            room -= len(kept)
            window, table = window[_BLOCK:], table[:, _BLOCK:]
    return chosen[0] if len(chosen) == 1 else np.concatenate([_NONE, *chosen])


def _decayed(
    boxes: Array,
    scores: Array,
    order: Array,
    room: int,
    threshold: Array,
    decay: Callable[[Array], Array],
) -> tuple[Array, Array]:
    """The choice, and its scores, when each chosen box scales the scores of those it overlaps."""
    size = 8 * room + _BLOCK
    while True:
        window, bar = np.sort(order[:size]), scores[order[size]] if size < len(order) else -np.inf
        table, first = _table(boxes[window]), scores[window]
        current, is_flat = first.copy(), table[0] > table[2]
        chosen: list[int] = []
        final = []
        while len(chosen) < room and len(window):
            # A negative score rises as it decays, but keeps its place in the queue.
            rank = np.where(current > threshold, np.minimum(first, current), -np.inf)
            best = int(rank.argmax())
            if rank[best] <= bar:
                break
            chosen.append(best)
            final.append(current[best])
            if not is_flat[best]:
                overlap = _overlap(table[:, best : best + 1], table)[0]
                overlap[is_flat] = 0
                current *= decay(overlap.astype(scores.dtype, copy=False))
            current[best] = np.nan
        if len(chosen) == room or size >= len(order):
            return window[chosen], np.array(final, scores.dtype)
        size *= 4  # A candidate outside the window might have been next.


def _checked_overlap(threshold: Array) -> Array:
    if not 0 <= threshold.item() <= 1:
        raise invalid(f"iou_threshold must be in [0, 1], got {threshold}")
    return threshold


def _room(max_output_size: Array) -> int:
    if (room := max_output_size.item()) < 0:
        raise invalid(f"max_output_size must not be negative, got {room}")
    return room


def _select(
    boxes: Array, scores: Array, room: int, iou_threshold: Array, score_threshold: Array
) -> tuple[Array, Array]:
    """The boxes that overlap no better one by more than the threshold, and their scores."""
    limit = iou_threshold.astype(scores.dtype, copy=False)
    threshold = score_threshold.astype(scores.dtype, copy=False)
    order = _ranked(scores, threshold)
    if len(order) > 1 and not np.isfinite(boxes).all():

        def decay(overlap: Array) -> Array:
            # An overlap of NaN does not drop a box, but makes its score zero.
            return np.where(overlap > limit, np.nan, overlap <= limit)

        return _decayed(boxes, scores, order, room, threshold, decay)
    chosen = _greedy(
        order,
        room,
        lambda indices: _table(boxes.take(indices, 0)),
        lambda first, second: _overlap(first, second).astype(limit.dtype, copy=False) > limit,
    )
    return chosen, scores[chosen]


def _padded(values: Array, length: int) -> Array:
    limits.check_tensor_size([length], values.itemsize)
    result = np.zeros(length, values.dtype)
    result[: len(values)] = values
    return result


@op(
    "boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold,"
    " score_threshold: T_threshold -> selected_indices: int32",
    T=_SCORES,
    T_threshold=_SCORES,
)
def NonMaxSuppressionV3(
    boxes: Array,
    scores: Array,
    max_output_size: Array,
    iou_threshold: Array,
    score_threshold: Array,
) -> Array:
    """The best boxes in order, without those that overlap a better choice too much."""
    room = _room(max_output_size)
    return _select(boxes, scores, room, _checked_overlap(iou_threshold), score_threshold)[0]


@op(
    "boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold"
    " -> selected_indices: int32",
    T=_SCORES,
    T_threshold=_SCORES,
)
def NonMaxSuppressionV2(
    boxes: Array, scores: Array, max_output_size: Array, iou_threshold: Array
) -> Array:
    """As V3, with no threshold on scores."""
    lowest = np.array(np.finfo(scores.dtype).min)
    return NonMaxSuppressionV3.kernel(boxes, scores, max_output_size, iou_threshold, lowest)


@op("boxes: float32, scores: float32, max_output_size: int32 -> selected_indices: int32")
def NonMaxSuppression(
    boxes: Array, scores: Array, max_output_size: Array, *, iou_threshold: float = 0.5
) -> Array:
    """As V2, with the threshold as an attribute."""
    return NonMaxSuppressionV2.kernel(boxes, scores, max_output_size, np.array(iou_threshold))


@op(
    "boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold,"
    " score_threshold: T_threshold -> selected_indices: int32, valid_outputs: int32",
    T=_SCORES,
    T_threshold=_SCORES,
    reads=["max_output_size"],
)
def NonMaxSuppressionV4(
    boxes: Array,
    scores: Array,
    max_output_size: Array,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    pad_to_max_output_size: bool = False,
) -> tuple[Array, int]:
    """As V3, with a count, so that the result can be padded."""
    chosen = NonMaxSuppressionV3.kernel(
        boxes, scores, max_output_size, iou_threshold, score_threshold
    )
    return _padded(chosen, int(max_output_size)) if pad_to_max_output_size else chosen, len(chosen)


@op(
    "boxes: T, scores: T, max_output_size: int32, iou_threshold: T, score_threshold: T,"
    " soft_nms_sigma: T -> selected_indices: int32, selected_scores: T, valid_outputs: int32",
    T=_SCORES,
    reads=["max_output_size"],
)
def NonMaxSuppressionV5(
    boxes: Array,
    scores: Array,
    max_output_size: Array,
    iou_threshold: Array,
    score_threshold: Array,
    soft_nms_sigma: Array,
    *,
    pad_to_max_output_size: bool = False,
) -> tuple[Array, Array, int]:
    """As V4, with scores. With a positive sigma, overlaps lower scores and drop no box."""
    room, limit = _room(max_output_size), _checked_overlap(iou_threshold)
    if not soft_nms_sigma.item() >= 0:
        raise invalid(f"soft_nms_sigma must not be negative, got {soft_nms_sigma}")
    if soft_nms_sigma:
        rate = scores.dtype.type(-0.5) / soft_nms_sigma

        def decay(overlap: Array) -> Array:
            # NumPy's float32 exponential is often a unit off, which would reorder near ties.
            return np.exp(rate * overlap * overlap, dtype=np.float64).astype(scores.dtype)

        order = _ranked(scores, score_threshold)
        chosen, final = _decayed(boxes, scores, order, room, score_threshold, decay)
    else:
        chosen, final = _select(boxes, scores, room, limit, score_threshold)
    if pad_to_max_output_size:
        return _padded(chosen, room), _padded(final, room), len(chosen)
    return chosen, final, len(chosen)


def _check_candidates(count: Dimension, scores: Spec, settings: tuple[Spec, ...]) -> None:
    merge(count, scores.dims(1, "scores")[0], "the numbers of boxes and scores")
    for setting in settings:
        setting.dims(0, "each size and threshold")


def _check_corners(count: Dimension) -> None:
    merge(count, 4, "the last dimension of boxes and a box's coordinates")


@NonMaxSuppression.shape
@NonMaxSuppressionV2.shape
@NonMaxSuppressionV3.shape
def _selection_shape(boxes: Spec, scores: Spec, *settings: Spec) -> Shape:
    count, corners = boxes.dims(2, "boxes")
    _check_corners(corners)
    _check_candidates(count, scores, settings)
    return (None,)


@NonMaxSuppressionV4.shape
def _counted_shape(
    boxes: Spec, scores: Spec, *settings: Spec, pad_to_max_output_size: bool
) -> tuple[Shape, Shape]:
    _selection_shape(boxes, scores, *settings)
    size = settings[0].constant
    return (_room(size) if pad_to_max_output_size and size is not None else None,), ()


@NonMaxSuppressionV5.shape
def _scored_shape(*inputs: Spec, pad_to_max_output_size: bool) -> tuple[Shape, Shape, Shape]:
    shape, _ = _counted_shape(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return shape, shape, ()


@op(
    "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32,"
    " score_threshold: float32 -> selected_indices: int32"
)
def NonMaxSuppressionWithOverlaps(
    overlaps: Array,
    scores: Array,
    max_output_size: Array,
    overlap_threshold: Array,
    score_threshold: Array,
) -> Array:
    """As V3, where `overlaps[i, j]` is how much a chosen `j` counts against a candidate `i`."""
    # In TensorFlow an overlap of NaN makes a score zero, which drops the box only if that is low.
    if score_threshold < 0 and np.isnan(overlaps).sum() > np.isnan(overlaps.diagonal()).sum():
        raise unimplemented("with a negative score_threshold, overlaps must be numbers, got NaN")
    return _greedy(
        _ranked(scores, score_threshold),
        _room(max_output_size),
        lambda indices: indices[None],
        lambda first, second: ~(overlaps[second, first.T] <= overlap_threshold),
    )


@NonMaxSuppressionWithOverlaps.shape
def _overlaps_shape(overlaps: Spec, scores: Spec, *settings: Spec) -> Shape:
    rows, columns = overlaps.dims(2, "overlaps")
    _check_candidates(merge(rows, columns, "the rows and columns of overlaps"), scores, settings)
    return (None,)


def _select_by_class(
    boxes: Array, scores: Array, per_class: int, room: int, limit: Array, threshold: Array
) -> Array:
    """The best of each class's choices in one image, as indices into its flattened scores."""
    classes, flat_scores = scores.shape[1], scores.ravel()

    def describe(indices: Array) -> Array:
        box, kind = np.divmod(indices, classes)
        table = _table(boxes[box, kind % boxes.shape[1]])
        return np.concatenate([table, kind[None]], dtype=np.float32)

    def suppresses(first: Array, second: Array) -> Array:
        return (_overlap(first, second) > limit) & (first[5][:, None] == second[5])

    if per_class >= room:  # No class can pass its quota, so one pass serves them all.
        return _greedy(_ranked(flat_scores, threshold), room, describe, suppresses)
    choices = [
        _greedy(_ranked(column, threshold) * classes + kind, per_class, describe, suppresses)
        for kind, column in enumerate(scores.T)
    ]
    chosen = np.sort(np.concatenate([_NONE, *choices]))
    return chosen[_ranked(flat_scores[chosen], threshold)[:room]]


@op(
    "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32,"
    " iou_threshold: float32, score_threshold: float32 -> nmsed_boxes: float32,"
    " nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
    reads=["max_output_size_per_class", "max_total_size"],
)
def CombinedNonMaxSuppression(
    boxes: Array,
    scores: Array,
    max_output_size_per_class: Array,
    max_total_size: Array,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> tuple[Array, ...]:
    """Suppression within each class of each image, then the best of all classes, padded."""
    batch, _, classes = scores.shape
    per_class, room = int(max_output_size_per_class), int(max_total_size)
    room = min(room, per_class * classes) if pad_per_class else room
    limit = _checked_overlap(iou_threshold)
    corners = np.zeros((batch, room, 4), np.float32)
    final, kinds = np.zeros((2, batch, room), np.float32)
    counts = np.zeros(batch, np.int32)
    for image in range(batch if classes else 0):
        chosen = _select_by_class(
            boxes[image], scores[image], per_class, room, limit, score_threshold
        )
        box, kind = np.divmod(chosen, classes)
        counts[image] = count = len(chosen)
        corners[image, :count] = boxes[image, box, kind % boxes.shape[2]]
        final[image, :count], kinds[image, :count] = scores[image, box, kind], kind
    return corners.clip(0, 1) if clip_boxes else corners, final, kinds, counts


@CombinedNonMaxSuppression.shape
def _combined_shape(
    boxes: Spec, scores: Spec, *settings: Spec, pad_per_class: bool
) -> tuple[Shape, ...]:
    batch, count, kinds, corners = boxes.dims(4, "boxes")
    _check_corners(corners)
    scored_batch, scored_count, classes = scores.dims(3, "scores")
    batch = merge(batch, scored_batch, "the batch sizes of boxes and scores")
    merge(count, scored_count, "the numbers of boxes and scores")
    if kinds != 1:
        merge(kinds, classes, "the numbers of classes in boxes and scores")
    per_class, room, _, _ = (each.scalar("each size and threshold") for each in settings)
    if any(size is not None and size <= 0 for size in (per_class, room)):
        raise invalid(f"both sizes must be positive, got {per_class} and {room}")
    if pad_per_class:
        room = None if None in (room, per_class, classes) else min(room, per_class * classes)
    return (batch, room, 4), (batch, room), (batch, room), (batch,)


no_gradients("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionWithOverlaps")
