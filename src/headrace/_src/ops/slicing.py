"""Taking a box or a strided slice out of a tensor, and putting one in."""

from typing import Any

from headrace._src.opkit import Array, Dimension, Shape, Spec, describe, dtypes, invalid, op, raw
from headrace._src.opkit.elements import carry, zeros
from headrace._src.opkit.gradients import as_int32, dims_of, filled_like, shape_of, unbroadcast
from headrace._src.opkit.shapes import merge, merge_shapes, shape_from
from headrace._src.opkit.slicing import (
    Masks,
    assign_slice,
    check_assignable,
    is_known,
    numpy_index,
    sliced_shape,
    spelled_out,
    trace_ranges,
)
from headrace._src.opkit.types import ANY, INDICES

_BOUNDS = ("begin", "end", "strides")


@op(
    "input: T, begin: Index, size: Index -> output: T",
    T=ANY,
    Index=INDICES,
    reads=["begin", "size"],
)
def Slice(x: Array, begin: Array, size: Array) -> Array:
    pairs = zip(begin.tolist(), size.tolist(), strict=True)
    index = [slice(start, None if count < 0 else start + count) for start, count in pairs]
    return x[tuple(index)] if index else x


def _slice_length(length: Dimension, start: Dimension, count: Dimension) -> Dimension:
    if count == -1:
        count = None if length is None or start is None else length - start
    end = (start or 0) + (count or 0)
    if (start or 0) < 0 or (count or 0) < 0 or (length is not None and end > length):
        wanted = f"a slice must lie within an axis of size {describe((length,))}"
        raise invalid(f"{wanted}, got begin and size {describe((start, count))}")
    return count


@Slice.shape
def _slice_shape(x: Spec, begin: Spec, size: Spec) -> Spec | Shape:
    rank = x.rank
    for vector, name in ((begin, "begin"), (size, "size")):
        rank = merge(rank, vector.dims(1, name)[0], f"the rank and the length of {name}")
    if rank is None:
        return None
    starts, counts = (vector.ints() or (None,) * rank for vector in (begin, size))
    shape = tuple(map(_slice_length, x.dims(rank), starts, counts))
    if begin.constant is None or size.constant is None:
        return shape
    return carry(shape, [x], lambda known: Slice.kernel(known, begin.constant, size.constant))


@Slice.expand
def _slice_expand(x: Any, begin: Any, size: Any) -> Any:
    starts = begin.known_ints()
    counts: Any = map(_slice_length, x.static, starts, size.known_ints())
    return trace_ranges(x, [range(s, s + count) for s, count in zip(starts, counts, strict=True)])


@Slice.gradient("input")
def _slice_gradient(grad: Any, like_input: Any, begin: Any) -> Any:
    after = shape_of(like_input, begin.dtype) - shape_of(grad, begin.dtype) - begin
    return raw.Pad(grad, raw.Pack([begin, after], axis=1))


@op(
    "input: T, begin: Index, end: Index, strides: Index -> output: T",
    T=ANY,
    Index=INDICES | dtypes.int16,
    reads=_BOUNDS,
)
def StridedSlice(
    x: Array,
    begin: Array,
    end: Array,
    strides: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return x[numpy_index(begin, end, strides, masks)]


@StridedSlice.shape
def _strided_shape(x: Spec, begin: Spec, end: Spec, strides: Spec, **attrs: Any) -> Spec | Shape:
    masks = Masks.of(attrs)
    shape = sliced_shape(x.shape, begin, end, strides, masks)
    if x.constant is None and x.partial is None:
        return shape
    index = spelled_out(x.rank, begin, end, strides, masks)
    if index is None or not is_known(index):
        return shape
    return carry(shape, [x], lambda known: known[(*index, ...)])


def _axis_entries(rank: int, *slice_: Any) -> list[Any]:
    return [each for each in spelled_out(rank, *slice_) or () if each is not None]


def _chosen(entry: slice | int, size: int) -> range:
    return range(size)[entry] if isinstance(entry, slice) else range(entry % size, entry % size + 1)


@StridedSlice.expand
def _strided_expand(x: Any, begin: Any, end: Any, strides: Any, **attrs: Any) -> Any:
    masks = Masks.of(attrs)
    index = _axis_entries(x.rank, begin, end, strides, masks)
    pairs = zip(index, x.static, strict=True)
    is_plain = not any(masks) and begin.size == x.rank
    if is_plain and all(0 <= e.start < e.stop <= size and e.step > 0 for e, size in pairs):
        return None
    ranges = list(map(_chosen, index, x.static))
    box, shape = trace_ranges(x, ranges), sliced_shape(x.static, begin, end, strides, masks)
    return box if box.static == shape else raw.Reshape(box, shape)


@op(
    "shape: Index, begin: Index, end: Index, strides: Index, dy: T -> output: T",
    T=ANY,
    Index=INDICES,
    reads=("shape", *_BOUNDS),
)
def StridedSliceGrad(
    shape: Array,
    begin: Array,
    end: Array,
    strides: Array,
    dy: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    result = zeros(shape.tolist(), dy.dtype)
    result[numpy_index(begin, end, strides, masks)] = dy
    return result


@StridedSliceGrad.shape
def _grad_shape(
    shape: Spec, begin: Spec, end: Spec, strides: Spec, dy: Spec, **attrs: Any
) -> Shape:
    whole = shape_from(shape)
    part = sliced_shape(whole, begin, end, strides, Masks.of(attrs))
    merge_shapes(dy.shape, part, what="the shapes of dy and the slice")
    return whole


@StridedSliceGrad.expand
def _grad_expand(shape: Any, begin: Any, end: Any, strides: Any, dy: Any, **attrs: Any) -> Any:
    sizes = shape.known_ints()
    index = _axis_entries(len(sizes), begin, end, strides, Masks.of(attrs))
    ranges = list(map(_chosen, index, sizes))
    if any(abs(each.step) > 1 and len(each) > 1 for each in ranges):
        return None
    box = raw.Reshape(dy, tuple(map(len, ranges)))
    if falling := [axis for axis, each in enumerate(ranges) if each.step < 0 and len(each) > 1]:
        box = raw.ReverseV2(box, falling)
    amounts = [
        (min(each[0], each[-1]), size - 1 - max(each[0], each[-1]))
        for each, size in zip(ranges, sizes, strict=True)
    ]
    return raw.Pad(box, amounts) if amounts else box


@op(
    "input: T, begin: Index, end: Index, strides: Index, value: T -> output: T",
    T=ANY,
    Index=INDICES,
    reads=_BOUNDS,
)
def TensorStridedSliceUpdate(
    x: Array,
    begin: Array,
    end: Array,
    strides: Array,
    value: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    result = x.copy()
    assign_slice(result, numpy_index(begin, end, strides, masks), value)
    return result


@TensorStridedSliceUpdate.shape
def _update_shape(
    x: Spec, begin: Spec, end: Spec, strides: Spec, value: Spec, **attrs: Any
) -> Shape:
    check_assignable(value.shape, sliced_shape(x.shape, begin, end, strides, Masks.of(attrs)))
    return x.shape


def _masks(attrs: dict[str, Any]) -> dict[str, int]:
    return {name: value for name, value in attrs.items() if name.endswith("_mask")}


@StridedSlice.gradient("input")
def _strided_gradient(
    grad: Any, like_input: Any, begin: Any, end: Any, strides: Any, **attrs: Any
) -> Any:
    if begin.dtype is dtypes.int16:
        begin, end, strides = map(as_int32, (begin, end, strides))
    shape = shape_of(like_input, begin.dtype)
    return StridedSliceGrad(shape, begin, end, strides, grad, **_masks(attrs))


@StridedSliceGrad.gradient("dy")
def _spread_gradient(grad: Any, begin: Any, end: Any, strides: Any, **attrs: Any) -> Any:
    return StridedSlice(grad, begin, end, strides, **_masks(attrs))


@TensorStridedSliceUpdate.gradient("input")
def _kept_gradient(grad: Any, begin: Any, end: Any, strides: Any, **attrs: Any) -> Any:
    return TensorStridedSliceUpdate(grad, begin, end, strides, 0, **_masks(attrs))


@TensorStridedSliceUpdate.gradient("value")
def _written_gradient(
    grad: Any, begin: Any, end: Any, strides: Any, like_value: Any, **attrs: Any
) -> Any:
    part = StridedSlice(grad, begin, end, strides, **_masks(attrs))
    # A value of any shape may be written to an empty slice.
    return (
        filled_like(like_value, 0) if 0 in (dims_of(part) or ()) else unbroadcast(part, like_value)
    )
