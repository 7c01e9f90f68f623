"""Reducing and accumulating along the axes of a ragged tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like, static_value
from headrace._src.structures.nested_rows import Nested
from headrace._src.structures.ragged import RaggedTensor, axis_within, nested, wrapped
from headrace._src.structures.row_partition import Partition, cast, longest, require

Dense = Callable[[Any, Any], Any]  # Of a tensor and an axis, or None for all.
Segments = Callable[[Any, Any, Any], Any]  # Of a tensor, segment ids and their number.


def known_axes(axis: Any, rank: int) -> list[int]:
    if (known := static_value(axis)) is None:
        raise ValueError("the axis of a ragged tensor must be known while the function is traced")
    return [axis_within(int(each), rank) for each in np.ravel(known)]


def _by_segment(x: Nested, ids: Any, count: Any, segments: Segments) -> Nested:
    """Rows with one id are laid over each other, so the result's is as long as the longest."""
    partitions = []
    for each in x.partitions:
        lengths = raw.Maximum(raw.UnsortedSegmentMax(each.lengths(), ids, count), 0)
        partitions.append(Partition.of_lengths(lengths))
        ids, count = (
            each.spread(raw.GatherV2(partitions[-1].splits, ids, 0)),
            partitions[-1].total(),
        )
    return Nested(segments(x.flat, ids, count), tuple(partitions))


def reduced(tensor: Any, axis: Any, keepdims: Any, dense: Dense, segments: Segments) -> Any:
    x = nested(tensor)
    if axis is None:
        total = dense(x.flat, None)
        return raw.Reshape(total, [1] * x.rank) if keepdims else total
    dtype = x.partitions[0].dtype
    for along in sorted(set(known_axes(axis, x.rank)), reverse=True):
        if along > x.depth or not x.partitions:
            x = x._replace(flat=dense(x.flat, along - x.depth))
        elif along == 0:
            top = x.partitions[0]
            x = _by_segment(
                x.inner(), top.positions(top.row_ids()), longest(top.lengths()), segments
            )
        else:
            rows, outer = x.partitions[along - 1], x.partitions[: along - 1]
            x = _by_segment(x.inner(along), rows.row_ids(), rows.rows(), segments).under(*outer)
        if keepdims:
            x = x.with_new_axis(along, dtype)
    return wrapped(x)


def _reduction(op_name: str) -> Callable[..., Any]:
    def dense(x: Any, axis: Any) -> Any:
        return getattr(raw, op_name)(x, raw.Range(0, raw.Rank(x), 1) if axis is None else axis)

    def reduce(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
        return reduced(
            input_tensor, axis, keepdims, dense, getattr(raw, f"UnsortedSegment{op_name}")
        )

    return reduce


reduce_sum, reduce_prod, reduce_min, reduce_max = map(_reduction, ("Sum", "Prod", "Min", "Max"))


def _mapped(tensor: Any, function: Callable[[Any], Any]) -> Any:
    x = nested(tensor)
    return wrapped(x._replace(flat=function(x.flat)))


def _ones_like(tensor: Any) -> Any:
    return _mapped(tensor, lambda flat: filled_like(flat, 1))


def _quotient(total: Any, count: Any) -> Any:
    return _mapped(total, lambda flat: flat / nested(count).flat)


def reduce_mean(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    count = reduce_sum(_ones_like(input_tensor), axis, keepdims)
    return _quotient(reduce_sum(input_tensor, axis, keepdims), count)


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    if input_tensor.dtype.is_complex:
        raise ValueError("the variance of a ragged tensor needs real values")
    mean = nested(reduce_mean(input_tensor, axis, keepdims)).flat
    squares = reduce_mean(_mapped(input_tensor, raw.Square), axis, keepdims)
    return _mapped(squares, lambda flat: raw.Maximum(flat - raw.Square(mean), 0))


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return _mapped(reduce_variance(input_tensor, axis, keepdims), raw.Sqrt)


def reduce_logsumexp(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    def finite(flat: Any) -> Any:
        return raw.SelectV2(raw.IsFinite(flat), raw.StopGradient(flat), 0)

    kept, shift = (_mapped(reduce_max(input_tensor, axis, x), finite) for x in (True, keepdims))
    powers = _mapped(input_tensor - kept, raw.Exp)
    return _mapped(reduce_sum(powers, axis, keepdims), raw.Log) + shift


def _logical(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def logical(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
        marks = _mapped(input_tensor, lambda flat: cast(cast(flat, dtypes.bool_), dtypes.int32))
        return _mapped(reduce(marks, axis, keepdims), lambda flat: flat > 0)

    return logical


reduce_all, reduce_any = _logical(reduce_min), _logical(reduce_max)


def _segment_reduction(op_name: str) -> Callable[..., Any]:
    def reduce(data: Any, segment_ids: Any, num_segments: Any) -> Any:
        x, ids = nested(data), nested(segment_ids)
        dtype = (x.partitions or ids.partitions)[0].dtype
        depth = ids.rank - 1
        x, ids = x.deepened(depth, dtype), ids.deepened(depth, dtype)
        for mine, theirs in zip(x.partitions, ids.partitions, strict=False):
            mine.require_same(theirs, "the shape of data must begin with that of segment_ids")
        x, flat_ids = x.inner(depth), ids.flat
        if x.partitions:  # A negative id drops its row.
            require(x.rows() == ids.inner(depth).rows(), "there must be a segment id for each row")
            kept = raw.Where(flat_ids >= 0)[:, 0]
            x, flat_ids = x.taken(kept), raw.GatherV2(flat_ids, kept, 0)
        op = getattr(raw, f"UnsortedSegment{op_name}")
        return wrapped(_by_segment(x, flat_ids, num_segments, op))

    return reduce


unsorted_segment_sum, unsorted_segment_prod, unsorted_segment_min, unsorted_segment_max = map(
    _segment_reduction, ("Sum", "Prod", "Min", "Max")
)


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    count = unsorted_segment_sum(_ones_like(data), segment_ids, num_segments)
    return _quotient(unsorted_segment_sum(data, segment_ids, num_segments), count)


def unsorted_segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    count = unsorted_segment_sum(_ones_like(data), segment_ids, num_segments)
    return _quotient(
        unsorted_segment_sum(data, segment_ids, num_segments), _mapped(count, raw.Sqrt)
    )


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False) -> Any:
    (axis,) = known_axes(axis, nested(x).rank)
    options = {"exclusive": exclusive, "reverse": reverse}
    if axis > x.ragged_rank:
        return x.with_flat_values(raw.Cumsum(x.flat_values, axis - x.ragged_rank, **options))
    # Padded, since differences of one long sum would lose precision and spread infinities.
    padded = raw.Cumsum(x.to_tensor(), axis, **options)
    cut = RaggedTensor.from_tensor(padded, list(x.nested_row_lengths()))
    return x.with_flat_values(cut.flat_values)


def softmax(logits: Any, axis: Any = None) -> Any:
    axis = -1 if axis is None else axis
    powers = _mapped(logits - reduce_max(logits, axis, True), raw.Exp)
    return powers / reduce_sum(powers, axis, True)
