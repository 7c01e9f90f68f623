"""Ranking and searching: the greatest elements, and places in sorted rows."""

import heapq
import math
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimension,
    DType,
    Shape,
    Spec,
    dtypes,
    invalid,
    op,
    raw,
    unimplemented,
)
from headrace._src.opkit.gradients import (
    count_of,
    indicator,
    rank_of,
    reshaped_like,
    scattered_back,
)
from headrace._src.opkit.shapes import merge, normal_axis
from headrace._src.opkit.types import FLOATS, INDEX_32, INDICES, REALS

_SHORT_INDEX = (INDICES | dtypes.int16).default(dtypes.int32)
_FEW = 128  # Up to this many elements, setting up a cleverer method costs more than it saves.


def _top_positions(rows: Array, k: int) -> Array:
    """Where the k greatest of each row are, greatest first, and equal ones in order.

    NaN ranks highest, so that it shows in the result. TensorFlow has no consistent order for it.
    """
    count, length = rows.shape
    if not k or not count:
        return np.empty((count, k), np.intp)
    if k == 1:
        return rows.argmax(1)[:, None]
    # Sorting a reversed row stably, and reversing that, keeps ties in order and negates nothing.
    backwards = rows[:, ::-1]
    if rows.size <= _FEW or 3 * k > length:
        return length - 1 - backwards.argsort(1, "stable")[:, : -k - 1 : -1]
    threshold = np.partition(rows, length - k, 1)[:, length - k, None]
    row, column = np.divmod((~(backwards < threshold)).reshape(-1).nonzero()[0], length)
    order = np.lexsort((backwards[row, column], row))
    ends = row.searchsorted(np.arange(count), "right")
    return length - 1 - column[order[ends[:, None] - np.arange(1, k + 1)]]


def _heap_positions(row: Array, k: int) -> list[int]:
    """Where the k greatest are, as a heap of the best so far leaves them: TensorFlow's order."""
    heap = [(value, -place) for place, value in enumerate(row[: k + 1].tolist())]
    heapq.heapify(heap)
    heapq.heappop(heap)
    start = k + 1
    while start < len(row):  # In ever longer runs, of which ever fewer elements can get in.
        places = start + np.flatnonzero(row[start : 2 * start] > heap[0][0])
        for value, place in zip(row[places].tolist(), places.tolist(), strict=True):
            if value > heap[0][0]:
                heapq.heappop(heap)
                heapq.heappush(heap, (value, -place))
        start *= 2
    return [-place for _, place in heap]


def _take_top(x: Array, keys: Array, k: int, is_sorted: bool = True) -> tuple[Array, Array]:
    """The elements of `x` with the k greatest keys along the last axis, and their positions."""
    *batch, length = x.shape
    count = math.prod(batch)
    rows = keys.reshape(count, length)
    if is_sorted or not (count and 1 < k < length) or np.isnan(rows).any():
        positions = _top_positions(rows, k)
    else:
        positions = np.array([_heap_positions(row, k) for row in rows])
    values = x.reshape(count, length)[np.arange(count)[:, None], positions]
    return values.reshape(*batch, k), positions.reshape(*batch, k)


@op("input: T -> values: T, indices: int32", T=REALS, widen=True)
def TopK(x: Array, *, k: int, sorted: bool = True) -> tuple[Array, Array]:
    return _take_top(x, x, k, sorted)


@op(
    "input: T, k: Tk -> values: T, indices: index_type",
    T=REALS,
    Tk=_SHORT_INDEX,
    index_type=_SHORT_INDEX,
    reads=["k"],
    widen=True,
)
def TopKV2(x: Array, k: Array, *, sorted: bool = True) -> tuple[Array, Array]:
    return _take_top(x, x, k.item(), sorted)


def _top_shapes(x: Spec, k: Dimension, axis: int = -1) -> tuple[Shape, Shape]:
    if (k or 0) < 0:
        raise invalid(f"k must not be negative, got {k}")
    if (shape := x.at_least(1)) is None:
        return None, None
    axis = normal_axis(axis, len(shape))
    if (length := shape[axis]) is not None and (k or 0) > length:
        raise invalid(f"k must be at most the length of a row, {length}, got {k}")
    shape = (*shape[:axis], k, *shape[axis + 1 :])
    return shape, shape


@TopK.shape
def _top_attribute_shape(x: Spec, *, k: int) -> tuple[Shape, Shape]:
    return _top_shapes(x, k)


@TopKV2.shape
def _top_input_shape(x: Spec, k: Spec, *, index_type: DType) -> tuple[Shape, Shape]:
    if x.shape and (x.shape[-1] or 0) > 1 << 8 * index_type.size - 1:
        raise invalid(f"positions must fit in {index_type.name}, got rows of {x.shape[-1]}")
    return _top_shapes(x, k.scalar("k"))


@op(
    "input: T -> values: T, indices: int32",
    T=FLOATS - dtypes.float64,
    hints={"recall_target": 0.95, "reduction_input_size_override": -1},
    widen=True,
)
def ApproxTopK(
    x: Array,
    *,
    k: int,
    reduction_dimension: int = -1,
    is_max_k: bool = True,
    aggregate_to_topk: bool = True,
) -> tuple[Array, ...]:
    """Exact, as TensorFlow's is on a CPU."""
    x = x.swapaxes(reduction_dimension, -1)
    keys = x if is_max_k else np.where(np.isnan(x), -np.inf, -x)
    return tuple(each.swapaxes(reduction_dimension, -1) for each in _take_top(x, keys, k))


@ApproxTopK.check
def _check_aggregated(*, aggregate_to_topk: bool) -> None:
    if not aggregate_to_topk:
        raise unimplemented(
            "aggregate_to_topk must be true; otherwise a TPU's tiling sets the size"
        )


@ApproxTopK.shape
def _approximate_shape(x: Spec, *, k: int, reduction_dimension: int) -> tuple[Shape, Shape]:
    return _top_shapes(x, k, reduction_dimension)


@TopK.gradient("input")
@TopKV2.gradient("input")
def _top_gradient(grad: Any, like_input: Any, indices: Any) -> Any:
    last = rank_of(like_input) - 1
    return scattered_back(grad, indices, like_input, last, last)


@ApproxTopK.gradient("input")
def _approximate_gradient(
    grad: Any, like_input: Any, indices: Any, *, reduction_dimension: int
) -> Any:
    axis = reduction_dimension % rank_of(like_input)
    before, length = count_of(like_input, 0, axis), count_of(like_input, axis, axis + 1)
    after = count_of(like_input, axis + 1)
    chosen = [before, count_of(indices, axis, axis + 1), after]
    rows = raw.Reshape(indices, chosen) + (raw.Range(0, before, 1) * length)[:, None, None]
    places = rows * after + raw.Range(0, after, 1)
    sums = raw.UnsortedSegmentSum(raw.Reshape(grad, chosen), places, count_of(like_input))
    return reshaped_like(sums, like_input)


@op("predictions: float32, targets: T -> precision: bool", T=INDEX_32)
def InTopK(predictions: Array, targets: Array, *, k: int) -> Array:
    """Ties count as inside. A target out of range, or a row that is not finite, gives false."""
    count, classes = predictions.shape
    if not classes:
        return np.zeros(count, bool)
    is_class = (targets >= 0) & (targets < classes)
    scores = predictions[np.arange(count), targets * is_class]
    better = np.add.reduce(predictions > scores[:, None], 1)
    return is_class & np.isfinite(predictions).all(1) & (better < k)


@op("predictions: float32, targets: T, k: T -> precision: bool", T=INDEX_32)
def InTopKV2(predictions: Array, targets: Array, k: Array) -> Array:
    return InTopK.kernel(predictions, targets, k=k.item())


@InTopK.shape
@InTopKV2.shape
def _in_top_shape(predictions: Spec, targets: Spec, k: Spec | None = None) -> Shape:
    if k is not None:
        k.dims(0, "k")
    rows, count = predictions.dims(2, "predictions")[0], targets.dims(1, "targets")[0]
    return (merge(rows, count, "the numbers of predictions and targets"),)


@op("input: T, n: int32 -> values: T", T=REALS, reads=["n"], widen=True)
def NthElement(x: Array, n: Array, *, reverse: bool = False) -> Array:
    place = x.shape[-1] - 1 - n.item() if reverse else n.item()
    return np.partition(x, place)[..., place].copy()


@NthElement.shape
def _nth_shape(x: Spec, n: Spec) -> Shape:
    place, shape = n.scalar("n"), x.at_least(1)
    length = shape[-1] if shape else None
    if place is not None and (place < 0 or (length is not None and place >= length)):
        raise invalid(f"n must be a position in a row, got {place}")
    return shape and shape[:-1]


@NthElement.gradient("input")
def _nth_gradient(grad: Any, input: Any, result: Any) -> Any:
    """Elements that tie get equal shares."""
    chosen = indicator(input, result[..., None])
    return chosen * (grad / raw.Sum(chosen, -1))[..., None]


def _bisect(rows: Array, values: Array, is_upper: bool) -> Array:
    """A binary search in all rows at once."""
    length = rows.shape[1]
    first, count = np.zeros(values.shape, np.intp), np.full(values.shape, length)
    batch = np.arange(len(rows))[:, None]
    for _ in range(length.bit_length()):
        half = count >> 1
        middle = rows[batch, np.minimum(first + half, length - 1)]
        onwards = (~(values < middle) if is_upper else middle < values) & (count > 0)
        first += onwards * (half + 1)
        count = np.where(onwards, count - half - 1, half)
    return first


def _bound_shape(rows: Spec, values: Spec) -> Shape:
    batch, count = values.dims(2, "values")
    return merge(rows.dims(2, "sorted_inputs")[0], batch, "batch sizes"), count


def _bound(name: str, side: Any) -> None:
    def kernel(rows: Array, values: Array) -> Array:
        # NumPy searches one row at a time, and sorts NaN last where TensorFlow just compares.
        is_quick = len(rows) <= _FEW or values.shape[1] > _FEW
        if is_quick and not any(np.count_nonzero(x != x) for x in (values, rows[:, -1:])):
            found = [row.searchsorted(each, side) for row, each in zip(rows, values, strict=True)]
            return np.array(found).reshape(values.shape)
        return _bisect(rows, values, side == "right")

    signature = "sorted_inputs: T, values: T -> output: out_type"
    op(signature, name=name, T=REALS, out_type=INDEX_32, widen=True)(kernel).shape(_bound_shape)


_bound("LowerBound", "left")
_bound("UpperBound", "right")
