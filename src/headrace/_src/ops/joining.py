"""Joining tensors along an axis, and splitting them again."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimension,
    Dimensions,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    op,
    raw,
)
from headrace._src.opkit.elements import carry, lone_element
from headrace._src.opkit.gradients import as_int, as_int32, dims_of, shape_of, vector
from headrace._src.opkit.shapes import merge, merge_shapes, normal_axis, total
from headrace._src.opkit.slicing import along, trace_along
from headrace._src.opkit.types import ANY, INDEX_32, INDEX_64


def _resized(shape: Dimensions, axis: int, *sizes: Dimension) -> Dimensions:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _check_some(*, N: int) -> None:
    if N < 1:
        raise invalid("there must be at least one input, got none")


@op("values: N * T, axis: Tidx -> output: T", T=ANY, Tidx=INDEX_32, reads=["axis"])
def ConcatV2(values: list[Array], axis: Array) -> Array:
    return np.concatenate(values, axis.item())


@op("concat_dim: int32, values: N * T -> output: T", T=ANY, reads=["concat_dim"])
def Concat(axis: Array, values: list[Array]) -> Array:
    return ConcatV2.kernel(values, axis)


@ConcatV2.shape
def _concat_shape(values: list[Spec], axis: Spec) -> Spec | Shape:
    chosen, rank = lone_element(axis, "the axis"), None
    for value in values:
        rank = merge(rank, value.rank, "the inputs' ranks")
    if rank is None:
        return None
    if chosen is None:
        return (None,) * rank
    chosen = normal_axis(chosen, rank)
    shapes = [value.dims(rank) for value in values]
    others = (_resized(shape, chosen, None) for shape in shapes)
    shared = merge_shapes(*others, what=f"shapes apart from axis {chosen}") or ()
    shape = _resized(shared, chosen, total(shape[chosen] for shape in shapes))
    return carry(shape, values, lambda *known: np.concatenate(known))


@ConcatV2.expand
def _concat_expand(values: list[Any], axis: Any) -> Any:
    return raw.ConcatV2(values, axis.constant.item()) if axis.rank else None


@Concat.shape
def _axis_first_shape(axis: Spec, values: list[Spec]) -> Spec | Shape:
    return _concat_shape(values, axis)


@Concat.expand
def _axis_first_expand(axis: Any, values: list[Any]) -> Any:
    return raw.ConcatV2(values, axis.constant.item())


@op(
    "concat_dim: int32, shape: N * shape_type -> offset: N * shape_type",
    shape_type=INDEX_32,
    reads=["concat_dim", "shape"],
)
def ConcatOffset(axis: Array, shapes: list[Array]) -> list[Array]:
    """Where each input of a concatenation begins in its result."""
    offsets = np.zeros((len(shapes), len(shapes[0])), shapes[0].dtype)
    offsets[1:, axis] = np.cumsum([shape[axis] for shape in shapes[:-1]])
    return list(offsets)


@ConcatOffset.shape
def _offset_shape(axis: Spec, shapes: list[Spec]) -> list[Shape]:
    length = merge_shapes(*(shape.dims(1, "each shape") for shape in shapes), what="ranks")
    if axis.scalar("the axis") is not None and length != (None,):
        _concat_shape([Spec(shape.dtype, shape.ints()) for shape in shapes], axis)
    return [length] * len(shapes)


@op("values: N * T -> output: T", T=ANY)
def ParallelConcat(values: list[Array], *, shape: Shape) -> Array:
    return np.concatenate(values)


@ParallelConcat.shape
def _parallel_shape(values: list[Spec], *, shape: Shape) -> Shape:
    each = merge_shapes(*(value.at_least(1) for value in values))
    if each is None:
        return shape
    merge(each[0], 1, "each input's first dimension and 1")
    return merge_shapes(shape, _resized(each, 0, len(values)))


@ParallelConcat.expand
def _parallel_expand(values: list[Any]) -> Any:
    return raw.ConcatV2(values, 0)


@op("values: N * T -> output: T", T=ANY)
def Pack(values: list[Array], *, axis: int = 0) -> Array:
    axis %= values[0].ndim + 1
    index = along(axis, None)
    return np.concatenate([value[index] for value in values], axis)


@Pack.shape
def _pack_shape(values: list[Spec], *, axis: int) -> Spec | Shape:
    each = merge_shapes(*(value.shape for value in values))
    if each is None:
        return None
    axis = normal_axis(axis, len(each) + 1)
    shape = (*each[:axis], len(values), *each[axis:])
    return carry(shape, values, lambda *known: np.concatenate(known, None))


@Pack.expand
def _pack_expand(values: list[Any], *, axis: int) -> Any:
    shape = values[0].static
    axis %= len(shape) + 1
    slabs = [raw.Reshape(value, (*shape[:axis], 1, *shape[axis:])) for value in values]
    return raw.ConcatV2(slabs, axis) if len(slabs) > 1 else slabs[0]


for _op in (Concat, ConcatV2, ConcatOffset, ParallelConcat, Pack):
    _op.check(_check_some)


@op("value: T -> output: num * T", T=ANY)
def Unpack(x: Array, *, axis: int = 0) -> list[Array]:
    return [x[along(axis % x.ndim, position)] for position in range(x.shape[axis])]


@Unpack.shape
def _unpack_shape(x: Spec, *, num: int, axis: int) -> list[Spec | Shape]:
    if x.shape is None:
        return [None] * num
    axis = normal_axis(axis, len(x.shape))
    merge(x.shape[axis], num, f"the size of axis {axis} and num")
    return [_part(x, _resized(x.shape, axis), position) for position in range(num)]


def _part(x: Spec, shape: Shape, entry: int | slice) -> Spec | Shape:
    return carry(shape, [x], lambda known: known[entry, ...])


@Unpack.expand
def _unpack_expand(x: Any, *, num: int, axis: int) -> list[Any]:
    axis %= x.rank
    shape = _resized(x.static, axis)
    return [raw.Reshape(part, shape) for part in _trace_parts(x, axis, [1] * num)]


def _spans(sizes: Sequence[Any]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))


def _trace_parts(x: Any, axis: int, sizes: Sequence[Any]) -> list[Any]:
    return [trace_along(x, axis, range(*span)) for span in _spans(sizes)]


def _part_shapes(x: Spec, axis: int, sizes: Dimensions) -> list[Spec | Shape]:
    shapes = [_resized(x.shape or (), axis, size) for size in sizes]
    if None in sizes:
        return list(shapes)
    return [
        _part(x, shape, slice(*span)) for shape, span in zip(shapes, _spans(sizes), strict=True)
    ]


@op("split_dim: int32, value: T -> output: num_split * T", T=ANY, reads=["split_dim"])
def Split(axis: Array, x: Array, *, num_split: int) -> list[Array]:
    chosen = axis.item() % x.ndim
    size, leading = x.shape[chosen] // num_split, (slice(None),) * chosen
    return [x[(*leading, slice(part * size, (part + 1) * size))] for part in range(num_split)]


@Split.shape
def _split_shape(axis: Spec, x: Spec, *, num_split: int) -> list[Spec | Shape]:
    chosen = axis.scalar("the axis")
    if chosen is None or x.shape is None:
        return [x.shape and (None,) * len(x.shape)] * num_split
    chosen = normal_axis(chosen, len(x.shape))
    size = x.shape[chosen]
    if size is not None and size % num_split:
        raise invalid(f"axis {chosen} must divide into {num_split} parts, got size {size}")
    return _part_shapes(x, chosen, (size and size // num_split,) * num_split)


@Split.expand
def _split_expand(axis: Any, x: Any, *, num_split: int) -> list[Any]:
    return _trace_parts(x, axis.scalar(), [x.static[axis.scalar()] // num_split] * num_split)


def _resolved(sizes: Dimensions, length: Dimension) -> Dimensions:
    """The sizes of the parts, with what a -1 stands for in its place."""
    rest = total(size for size in sizes if size != -1)
    remainder = None if rest is None or length is None else length - rest
    if sizes.count(-1) > 1 or any((size or 0) < -1 for size in sizes):
        raise invalid(f"sizes must not be negative, but for one -1, got {describe(sizes)}")
    if remainder and (remainder < 0 or -1 not in sizes):
        raise invalid(f"sizes must add up to {length}, got {describe(sizes)}")
    return tuple(remainder if size == -1 else size for size in sizes)


@op(
    "value: T, size_splits: Tlen, split_dim: int32 -> output: num_split * T",
    T=ANY,
    Tlen=(INDEX_64 | dtypes.int8).default(dtypes.int64),
    reads=["size_splits", "split_dim"],
)
def SplitV(x: Array, size_splits: Array, axis: Array) -> list[Array]:
    chosen, sizes = axis.item() % x.ndim, size_splits.tolist()
    leading = (slice(None),) * chosen
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[chosen] - sum(sizes) - 1
    return [x[(*leading, slice(*span))] for span in _spans(sizes)]


@SplitV.shape
def _split_sizes_shape(x: Spec, sizes: Spec, axis: Spec, *, num_split: int) -> list[Spec | Shape]:
    merge(sizes.dims(1, "size_splits")[0], num_split, "the length of size_splits and num_split")
    chosen = lone_element(axis, "the axis")
    if chosen is None or x.shape is None:
        return [x.shape and (None,) * len(x.shape)] * num_split
    chosen = normal_axis(chosen, len(x.shape))
    return _part_shapes(x, chosen, _resolved(sizes.ints() or (None,) * num_split, x.shape[chosen]))


@SplitV.expand
def _split_sizes_expand(x: Any, sizes: Any, axis: Any) -> list[Any]:
    chosen = axis.constant.item()
    return _trace_parts(x, chosen, _resolved(sizes.known_ints(), x.static[chosen]))


@Split.check
@SplitV.check
def _check_parts(*, num_split: int) -> None:
    if num_split < 1:
        raise invalid(f"num_split must be positive, got {num_split}")


@ConcatV2.gradient("values")
def _concat_gradient(grad: Any, like_values: list[Any], axis: Any) -> Any:
    chosen = as_int(axis)

    def size_of(like: Any) -> Any:
        known = dims[chosen] if (dims := dims_of(like)) and isinstance(chosen, int) else None
        return shape_of(like)[chosen] if known is None else known

    sizes: Any = tuple(map(size_of, like_values))
    sizes = vector(sizes) if all(isinstance(size, int) for size in sizes) else sizes
    return SplitV(grad, sizes, as_int32(axis), num_split=len(like_values))


Concat.gradient("values")(
    lambda grad, like_values, concat_dim: _concat_gradient(grad, like_values, concat_dim)
)
ConcatOffset.no_gradient()
Pack.gradient("values")(lambda grad, *, N, axis: Unpack(grad, num=N, axis=axis))
Unpack.gradient("value")(lambda grads, *, axis: Pack(grads, axis=axis))
Split.gradient("value")(lambda grads, split_dim: ConcatV2(grads, split_dim))
SplitV.gradient("value")(lambda grads, split_dim: ConcatV2(grads, split_dim))
