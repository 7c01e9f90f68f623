"""Tensors made by repeating: one value, two values, or a whole tensor."""

from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    DType,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    numpy_dtype,
    op,
    raw,
    variants,
)
from headrace._src.opkit.elements import carry, filled, lone_element, zeros
from headrace._src.opkit.gradients import (
    as_int32,
    full_dims,
    rank_of,
    reshaped_like,
    shape_of,
    static_value,
    vector,
)
from headrace._src.opkit.indexing import all_below
from headrace._src.opkit.shapes import merge, product, same_as_first, shape_from
from headrace._src.opkit.types import ANY, INDEX_32, INDICES, NUMBERS

_VALUES = ANY - dtypes.resource - dtypes.variant


@op("dims: index_type, value: T -> output: T", T=ANY, index_type=INDEX_32, reads=["dims"])
def Fill(dims: Array, value: Array) -> Array:
    return filled(dims.tolist(), value.reshape(()))


@Fill.shape
def _fill_shape(dims: Spec, value: Spec) -> Spec | Shape:
    lone_element(value, "the value")
    if dims.rank == 0:  # Old graphs give a scalar for a vector of one.
        dims = Spec(dims.dtype, (1,), partial=dims.ints())
    shape: Any = shape_from(dims, "dims") if dims.shape is not None else None
    return carry(shape, [value], lambda known: filled(shape, known.reshape(())))


@Fill.expand
def _fill_expand(dims: Any, value: Any) -> Any:
    return raw.BroadcastTo(raw.Reshape(value, []) if value.rank else value, dims.known_ints())


@Fill.gradient("value")
def _fill_gradient(grad: Any, like_value: Any) -> Any:
    return reshaped_like(raw.Sum(raw.Reshape(grad, [-1]), 0), like_value)


@op("shape: int32 -> output: dtype", dtype=_VALUES, hints={"init": False}, reads=["shape"])
def Empty(shape: Array, *, dtype: DType) -> Array:
    """Always zeros, so that results never depend on what memory held."""
    return zeros(shape.tolist(), numpy_dtype(dtype))


@Empty.shape
def _empty_shape(shape: Spec) -> Shape:
    return shape_from(shape)


@op("x: T -> y: T", T=_VALUES | dtypes.variant)
def ZerosLike(x: Array, *, T: DType) -> Array:
    if T is dtypes.variant:
        return variants.each_variant(variants.zeros_like, x)
    return zeros(x.shape, x.dtype)


@op("x: T -> y: T", T=NUMBERS | dtypes.bool_)
def OnesLike(x: Array) -> Array:
    return np.ones(x.shape, x.dtype)


ZerosLike.shape(same_as_first)
OnesLike.shape(same_as_first)
ZerosLike.no_gradient()
OnesLike.no_gradient()


@ZerosLike.expand
def _zeros_expand(x: Any) -> Any:
    if x.dtype is dtypes.variant:
        return None
    return raw.BroadcastTo(zeros((), numpy_dtype(x.dtype)), x.static)


@OnesLike.expand
def _ones_expand(x: Any) -> Any:
    return raw.BroadcastTo(np.ones((), numpy_dtype(x.dtype)), x.static)


@op(
    "indices: TI, depth: int32, on_value: T, off_value: T -> output: T",
    T=ANY,
    TI=(INDICES | dtypes.uint8 | dtypes.int8).default(dtypes.int64),
    reads=["depth"],
)
def OneHot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int = -1) -> Array:
    """An index outside [0, depth) turns nothing on."""
    size, chosen = depth.item(), indices.ravel()
    result, rows = filled((len(chosen), size), off), np.arange(len(chosen))
    if not all_below(chosen, size):
        rows = np.flatnonzero((chosen >= 0) & (chosen.astype(np.int64) < size))
        chosen = chosen[rows]
    result[rows, chosen] = on
    result = result.reshape((*indices.shape, size))
    return result if axis == -1 else np.moveaxis(result, -1, axis)


@OneHot.shape
def _one_hot_shape(indices: Spec, depth: Spec, on: Spec, off: Spec, *, axis: int) -> Shape:
    on.dims(0, "on_value")
    off.dims(0, "off_value")
    size, shape = depth.scalar("depth"), indices.shape
    if size is not None and size < 0:
        raise invalid(f"depth must not be negative, got {size}")
    if shape is None:
        return None
    if not -1 <= axis <= len(shape):
        raise invalid(f"the axis must be in [-1, {len(shape)}], got {axis}")
    axis %= len(shape) + 1
    return (*shape[:axis], size, *shape[axis:])


@OneHot.expand
def _one_hot_expand(indices: Any, depth: Any, on: Any, off: Any, *, axis: int) -> Any:
    shape = indices.static
    axis %= len(shape) + 1
    if indices.dtype.size == 1:  # The depth may be more than such a type can count.
        indices = raw.Cast(indices, DstT=dtypes.int32)
    positions = np.arange(depth.scalar()).reshape(-1, *[1] * (len(shape) - axis))
    spread = raw.Reshape(indices, (*shape[:axis], 1, *shape[axis:]))
    return raw.SelectV2(raw.Equal(spread, positions), on, off)


OneHot.no_gradient()


@op("input: T, multiples: Tmultiples -> output: T", T=ANY, Tmultiples=INDEX_32, reads=["multiples"])
def Tile(x: Array, multiples: Array) -> Array:
    shape = list(x.shape)
    # Inner axes first, so that each later step copies longer runs.
    for axis, count in reversed(list(enumerate(multiples.tolist()))):
        if count != 1:
            shape[axis] *= count
            x = x[(*(slice(None),) * axis, None)].repeat(count, axis).reshape(shape)
    return x


def _tile_axes(x: Spec, multiples: Spec) -> list[tuple[Any, Any]] | None:
    counts = shape_from(multiples, "multiples")
    rank = merge(x.rank, multiples.size, "the rank and the length of multiples")
    return None if rank is None else list(zip(x.dims(rank), counts or (None,) * rank, strict=True))


@Tile.shape
def _tile_shape(x: Spec, multiples: Spec) -> Shape:
    axes = _tile_axes(x, multiples)
    return None if axes is None else tuple(map(product, axes))


@Tile.expand
def _tile_expand(x: Any, multiples: Any) -> Any:
    narrow, wide = [], []
    for size, count in zip(x.static, multiples.known_ints(), strict=True):
        if count != 1:
            narrow.append(1)
            wide.append(count)
        if size != 1:
            narrow.append(size)
            wide.append(size)
    return raw.Reshape(raw.BroadcastTo(raw.Reshape(x, narrow), wide), _tile_shape(x, multiples))


@Tile.gradient("input")
def _tile_gradient(grad: Any, like_input: Any, multiples: Any) -> Any:
    if (dims := full_dims(like_input)) is not None and (
        known := static_value(multiples)
    ) is not None:
        sizes = tuple(size for pair in zip(known.tolist(), dims, strict=True) for size in pair)
        return raw.Sum(raw.Reshape(grad, vector(sizes)), vector(tuple(range(0, len(sizes), 2))))
    pairs = raw.Pack([as_int32(multiples), shape_of(like_input)], axis=1)
    tiles = raw.Reshape(grad, raw.Reshape(pairs, [-1]))
    return raw.Sum(tiles, raw.Range(0, 2 * rank_of(like_input), 2))


@op("input: T, multiples: int32 -> output: T", T=NUMBERS, reads=["multiples"], widen=True)
def TileGrad(x: Array, multiples: Array) -> Array:
    """The sum of the tiles."""
    pairs = zip(x.shape, multiples.tolist(), strict=True)
    tiles = x.reshape([part for size, count in pairs for part in (count, size // count)])
    return np.add.reduce(tiles, tuple(range(0, tiles.ndim, 2)), x.dtype)


@TileGrad.shape
def _tile_grad_shape(x: Spec, multiples: Spec) -> Shape:
    if (axes := _tile_axes(x, multiples)) is None:
        return None
    if any(count == 0 or (size or 0) % (count or 1) for size, count in axes):
        got = describe(multiples.ints())
        raise invalid(f"multiples must divide the shape {describe(x.shape)}, got {got}")
    return tuple(None if None in (size, count) else size // count for size, count in axes)
