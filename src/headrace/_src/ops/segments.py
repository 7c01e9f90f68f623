"""Reductions over groups of rows: sorted groups, unsorted ones, and rows picked by index."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import (
    Array,
    Dimension,
    DType,
    Shape,
    Spec,
    Types,
    dtypes,
    invalid,
    op,
    raw,
)
from headrace._src.opkit.gradients import (
    IndexedSlices,
    aligned,
    count_of,
    differentiates,
    filled_like,
    shape_of,
    static_value,
)
from headrace._src.opkit.indexing import all_below
from headrace._src.opkit.reducing import divide_toward_zero
from headrace._src.opkit.shapes import merge, merge_shapes
from headrace._src.opkit.sparse import count_in, is_counting
from headrace._src.opkit.types import FLOATS, INDEX_32, INDICES, NUMBERS, REALS

_REDUCTIONS: dict[str, tuple[np.ufunc, Types]] = {
    "Sum": (np.add, NUMBERS),
    "Prod": (np.multiply, NUMBERS),
    "Max": (np.maximum, REALS),
    "Min": (np.minimum, REALS),
}
_GREATEST_BFLOAT16 = (2 - 2**-7) * 2.0**127  # NumPy's `finfo` does not know the type.
_ROW_COUNT = "the count of output rows"
_Scale = Callable[[Array], Array] | None  # From a segment's length to its divisor.


def _runs(ids: Array) -> tuple[Array, Array]:
    """The start and the length of each run of equal ids."""
    is_edge = np.ones(ids.size + 1, bool)
    np.not_equal(ids[1:], ids[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]


def _reduce_runs(
    combine: np.ufunc, data: Array, rows: Array | None, starts: Array, lengths: Array
) -> Array:
    """One result for each run of the given rows of data, or of all its rows."""
    width = math.prod(data.shape[1:])
    if width < 8 or len(starts) * width < 4096:
        picked = data if rows is None else data.take(rows, 0)
        return combine.reduceat(picked, starts, 0, data.dtype)
    # `reduceat` pays for each column of each run. Runs of one length reduce as one block.
    result = np.empty((len(starts), *data.shape[1:]), data.dtype)
    for length in np.unique(lengths).tolist():
        chosen = (lengths == length).nonzero()[0]
        block = starts[chosen] + np.arange(length)[:, None]
        picked = data.take(block if rows is None else rows[block], 0)
        result[chosen] = combine.reduce(picked, 0, data.dtype)
    return result


def _per_row(values: Array, like: Array) -> Array:
    return values.astype(like.dtype).reshape(-1, *[1] * (like.ndim - 1))


def _reduce_sorted(
    combine: np.ufunc,
    data: Array,
    ids: Array,
    count: int,
    *,
    rows: Array | None = None,
    scale: _Scale = None,
    empty: Any = 0,
) -> Array:
    """`count` segments, from ids that are in order and in range."""
    shape = (count, *data.shape[1:])
    limits.check_tensor_size(shape, data.itemsize)
    if not ids.size or 0 in shape:
        return np.full(shape, empty, data.dtype)
    starts, lengths = _runs(ids)
    reduced = _reduce_runs(combine, data, rows, starts, lengths)
    if scale:
        divide = divide_toward_zero if data.dtype.kind in "iu" else np.divide
        reduced = divide(reduced, _per_row(scale(lengths), reduced))
    if len(starts) == count:
        return reduced
    result = np.full(shape, empty, data.dtype)
    result[ids[starts]] = reduced
    return result


def _sorting_order(ids: Array, count: int) -> Array:
    # NumPy sorts 16-bit keys by radix, in linear time.
    return (ids.astype(np.uint16) if count <= 1 << 16 else ids).argsort(kind="stable")


def _count_sorted(ids: Array) -> int:
    """The count of segments that these ids imply."""
    if not ids.size:
        return 0
    if (ids[1:] < ids[:-1]).any():
        raise invalid("segment ids must not decrease")
    if ids[0] < 0:
        raise invalid(f"segment ids must not be negative, got {ids[0]}")
    return int(ids[-1]) + 1


def _check_range(indices: Array, count: int, what: str) -> None:
    if not all_below(indices, count):
        culprit = indices[(indices < 0) | (indices >= count)][0]
        raise invalid(f"{what} must be in [0, {count}), got {culprit}")


def _with_rows(count: Dimension, data: Spec) -> Shape:
    shape = data.at_least(1, "the data")
    return shape and (count, *shape[1:])


def _sorted_shape(data: Spec, ids: Spec) -> Shape:
    (count,) = ids.dims(1, "segment_ids")
    merge(count, data.shape[0] if data.shape else None, "the counts of ids and of rows")
    return _with_rows(None, data)


def _sorted(name: str, combine: np.ufunc, types: Types, scale: _Scale = None) -> None:
    def kernel(data: Array, ids: Array) -> Array:
        empty = combine.identity or 0
        return _reduce_sorted(combine, data, ids, _count_sorted(ids), scale=scale, empty=empty)

    signature = "data: T, segment_ids: Tindices -> output: T"
    op(signature, name=name, widen=True, T=types, Tindices=INDICES)(kernel).shape(_sorted_shape)


def _unsorted_shape(data: Spec, ids: Spec, count: Spec) -> Shape:
    rows = count_in(count, _ROW_COUNT)
    if data.shape is None or ids.shape is None:
        return None
    leading = data.shape[: len(ids.shape)]
    merge_shapes(leading, ids.shape, what="the shape of the ids and the data's first dimensions")
    return (rows, *data.shape[len(ids.shape) :])


def _starting_value(combine: np.ufunc, dtype: DType) -> Any:
    if combine.identity is not None:
        return combine.identity
    if dtype is dtypes.bfloat16:
        return -_GREATEST_BFLOAT16 if combine is np.maximum else _GREATEST_BFLOAT16
    bounds: Any = (np.finfo if dtype.is_floating else np.iinfo)(dtype.as_numpy_dtype)
    return bounds.min if combine is np.maximum else bounds.max


def _unsorted(name: str, combine: np.ufunc, types: Types, *, drops_large_ids: bool) -> None:
    def kernel(data: Array, ids: Array, num_segments: Array, *, T: DType) -> Array:
        count, row_shape = num_segments.item(), data.shape[ids.ndim :]
        start = data.dtype.type(_starting_value(combine, T))
        data, ids = data.reshape(ids.size, *row_shape), ids.ravel()
        if not data.size:
            return np.full((count, *row_shape), start)
        kept = (ids >= 0) & (ids < count) if drops_large_ids else ids >= 0
        if not kept.all():
            data, ids = data[kept], ids[kept]
        _check_range(ids, count, "segment ids")
        if not row_shape:  # Only on vectors is `ufunc.at` quick.
            result = np.full(count, start)
            combine.at(result, ids, data)
            return result
        order = _sorting_order(ids, count)
        result = _reduce_sorted(combine, data, ids[order], count, rows=order, empty=start)
        # A maximum starts from the least finite number, so it is never minus infinity.
        return combine(result, start) if combine.identity is None else result

    op(
        "data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T",
        name=name,
        reads=["num_segments"],
        widen=True,
        T=types,
        Tindices=INDICES | dtypes.int16,
        Tnumsegments=INDEX_32,
    )(kernel).shape(_unsorted_shape)


_sorted("SegmentMean", np.add, NUMBERS, lambda lengths: lengths)
for _name, (_combine, _types) in _REDUCTIONS.items():
    _sorted(f"Segment{_name}", _combine, _types)
    _unsorted(f"UnsortedSegment{_name}", _combine, _types, drops_large_ids=False)
    # TensorFlow runs these only through XLA, whose scatter passes over ids out of range.
    _unsorted(f"Segment{_name}V2", _combine, _types, drops_large_ids=True)


def _sparse_shape(data: Spec, indices: Spec, ids: Spec, *count: Spec) -> Shape:
    (index_count,), (id_count,) = indices.dims(1, "indices"), ids.dims(1, "segment_ids")
    merge(index_count, id_count, "the counts of indices and ids")
    return _with_rows(count_in(count[0], _ROW_COUNT) if count else None, data)


def _sparse(name: str, types: Types, scale: _Scale) -> None:
    def kernel(data: Array, indices: Array, ids: Array, *num_segments: Array) -> Array:
        if not num_segments and is_counting(ids):
            _check_range(indices, len(data), "indices")
            return data.take(indices, 0)
        needed = _count_sorted(ids)
        count = num_segments[0].item() if num_segments else needed
        if needed > count:
            raise invalid(f"segment ids must be in [0, {count}), got {needed - 1}")
        _check_range(indices, len(data), "indices")
        if data.itemsize == 2 and data.dtype.kind not in "iu":
            # Only the picked rows are widened: the data may be a whole table of embeddings.
            picked = data.take(indices, 0).astype(np.float32)
            return _reduce_sorted(np.add, picked, ids, count, scale=scale)
        return _reduce_sorted(np.add, data, ids, count, rows=indices, scale=scale)

    inputs = "data: T, indices: Tidx, segment_ids: Tsegmentids"
    shared: dict[str, Any] = {"T": types, "Tidx": INDEX_32, "Tsegmentids": INDEX_32}
    shared["hints"] = {"sparse_gradient": False}
    op(f"{inputs} -> output: T", name=name, **shared)(kernel).shape(_sparse_shape)
    op(
        f"{inputs}, num_segments: Tnumsegments -> output: T",
        name=f"{name}WithNumSegments",
        reads=["num_segments"],
        Tnumsegments=INDEX_32,
        **shared,
    )(kernel).shape(_sparse_shape)


def _spread_back(
    grad: Array, indices: Array, ids: Array, count: int, scale: _Scale
) -> tuple[Array, Array]:
    """The gradient for each distinct index, and those indices in order."""
    _check_range(indices, count, "indices")
    _check_range(ids, len(grad), "segment ids")
    if scale and ids.size:
        grad = grad / _per_row(scale(np.maximum(np.bincount(ids, minlength=len(grad)), 1)), grad)
    order = _sorting_order(indices, count)
    in_order = indices[order]
    starts, lengths = _runs(in_order)
    return _reduce_runs(np.add, grad, ids[order], starts, lengths), in_order[starts]


def _compact_gradient_shape(*inputs: Spec) -> tuple[Shape, Shape]:
    shape = _sparse_shape(*inputs)
    return shape and (None, *shape[1:]), (None,)


def _sparse_gradients(name: str, scale: _Scale) -> None:
    def compact(grad: Array, indices: Array, ids: Array, count: Array) -> tuple[Array, Array]:
        return _spread_back(grad, indices, ids, count.item(), scale)

    def dense(grad: Array, indices: Array, ids: Array, count: Array) -> Array:
        sums, distinct = compact(grad, indices, ids, count)
        result = np.zeros((count.item(), *grad.shape[1:]), grad.dtype)
        result[distinct] = sums
        return result

    inputs = "grad: T, indices: Tidx, segment_ids: Tsegmentids"
    shared: dict[str, Any] = {"T": FLOATS, "Tidx": INDEX_32, "Tsegmentids": INDEX_32, "widen": True}
    op(
        f"{inputs}, output_dim0: int32 -> output: T",
        name=f"{name}Grad",
        reads=["output_dim0"],
        **shared,
    )(dense).shape(_sparse_shape)
    op(
        f"{inputs}, dense_output_dim0: int32 -> output: T, sorted_unique_indices: Tidx",
        name=f"{name}GradV2",
        reads=["dense_output_dim0"],
        **shared,
    )(compact).shape(_compact_gradient_shape)


_SPARSE_REDUCTIONS: dict[str, tuple[Types, _Scale]] = {
    "SparseSegmentSum": (REALS, None),
    "SparseSegmentMean": (FLOATS, lambda lengths: lengths),
    "SparseSegmentSqrtN": (FLOATS, np.sqrt),
}
for _name, (_types, _scale) in _SPARSE_REDUCTIONS.items():
    _sparse(_name, _types, _scale)
    _sparse_gradients(_name, _scale)


def _per_member(values: Any, ids: Any) -> Any:
    """Each row's segment's value. A row with a negative id is in none, and gets zero."""
    if (known := static_value(ids)) is not None and not (known < 0).any():
        return raw.GatherV2(values, ids, 0)
    picked = raw.GatherV2(values, raw.Maximum(ids, 0), 0)
    return raw.SelectV2(aligned(ids >= 0, picked), picked, 0)


def _reduced(kind: str, data: Any, ids: Any, like_result: Any) -> Any:
    return getattr(raw, f"UnsortedSegment{kind}")(data, ids, count_of(like_result, 0, 1))


@differentiates("SegmentSum UnsortedSegmentSum", "data")
def _sum_gradient(grad: Any, segment_ids: Any) -> Any:
    return _per_member(grad, segment_ids)


@differentiates("SegmentMean", "data")
def _mean_gradient(grad: Any, segment_ids: Any) -> Any:
    lengths = raw.Maximum(raw.SegmentSum(filled_like(segment_ids, 1), segment_ids), 1)
    return raw.GatherV2(grad / aligned(raw.Cast(lengths, DstT=grad.dtype), grad), segment_ids, 0)


@differentiates("SegmentMax SegmentMin UnsortedSegmentMax UnsortedSegmentMin", "data")
def _extreme_gradient(grad: Any, data: Any, segment_ids: Any, result: Any) -> Any:
    """Elements that tie get equal shares."""
    wins = raw.Equal(data, _per_member(result, segment_ids))
    counts = _reduced("Sum", raw.Cast(wins, DstT=data.dtype), segment_ids, result)
    return raw.SelectV2(wins, _per_member(grad / raw.Maximum(counts, 1), segment_ids), 0)


@differentiates("SegmentProd UnsortedSegmentProd", "data")
def _product_gradient(grad: Any, data: Any, segment_ids: Any, result: Any) -> Any:
    """The product of the others: a quotient, unless the element is zero."""
    is_zero = raw.Equal(data, 0)
    zeros = _reduced("Sum", raw.Cast(is_zero, DstT=dtypes.int32), segment_ids, result)
    nonzero = raw.SelectV2(is_zero, 1, data)
    rest = _per_member(_reduced("Prod", nonzero, segment_ids, result), segment_ids)
    others = raw.SelectV2(is_zero, rest, _per_member(result, segment_ids) / nonzero)
    return _per_member(raw.SelectV2(zeros > 1, 0, grad), segment_ids) * others


def _differentiate_sparse(name: str) -> None:
    def rule(
        grad: Any, like_data: Any, indices: Any, segment_ids: Any, *, sparse_gradient: bool
    ) -> Any:
        inputs = grad, indices, segment_ids, count_of(like_data, 0, 1)
        if not sparse_gradient:
            return getattr(raw, f"{name}Grad")(*inputs)
        values, rows = getattr(raw, f"{name}GradV2")(*inputs)
        return IndexedSlices(values, rows, shape_of(like_data))

    for each in (name, f"{name}WithNumSegments"):
        getattr(raw, each).gradient("data")(rule)


for _name in _SPARSE_REDUCTIONS:
    _differentiate_sparse(_name)
