"""Asking for a tensor's shape, and giving its elements another: reshape, transpose, broadcast."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimensions,
    DType,
    Spec,
    describe,
    dtypes,
    integer_spec,
    invalid,
    op,
    raw,
)
from headrace._src.opkit import Shape as MaybeShape  # One of these ops is named Shape.
from headrace._src.opkit.elements import carry
from headrace._src.opkit.gradients import (
    as_int32,
    no_gradients,
    reshaped_like,
    static_value,
    unbroadcast,
    vector,
)
from headrace._src.opkit.indexing import check_indices
from headrace._src.opkit.shapes import broadcast, merge, normal_axis, product, shape_from
from headrace._src.opkit.types import ANY, INDEX_32

_SOONER_FILLED = 1024  # Up to this many elements, a copy is made sooner than a broadcast view.


def _sizes_spec(dtype: DType, shape: tuple[int, ...], sizes: Dimensions) -> Spec:
    if dtype is dtypes.int32 and any((size or 0) >= 2**31 for size in sizes):
        raise invalid(f"sizes must fit in int32, got {describe(sizes)}")
    return integer_spec(dtype, shape, sizes)


@op("input: T -> output: out_type", T=ANY, out_type=INDEX_32)
def Shape(x: Array) -> Array:
    return np.array(x.shape, np.int64)


@Shape.shape
def _shape_shape(x: Spec, *, out_type: DType) -> Spec | MaybeShape:
    return (None,) if x.shape is None else _sizes_spec(out_type, (len(x.shape),), x.shape)


@op("input: N * T -> output: N * out_type", T=ANY, out_type=INDEX_32)
def ShapeN(tensors: list[Array]) -> list[Array]:
    return [np.array(x.shape, np.int64) for x in tensors]


@ShapeN.shape
def _shapes_shape(tensors: list[Spec], *, out_type: DType) -> list[Spec | MaybeShape]:
    return [_shape_shape(x, out_type=out_type) for x in tensors]


@op("input: T -> output: out_type", T=ANY, out_type=INDEX_32)
def Size(x: Array) -> Array:
    return np.array(x.size)


@Size.shape
def _size_shape(x: Spec, *, out_type: DType) -> Spec:
    return _sizes_spec(out_type, (), (None if x.shape is None else product(x.shape),))


@op("input: T -> output: int32", T=ANY)
def Rank(x: Array) -> Array:
    return np.array(x.ndim, np.int32)


@Rank.shape
def _rank_shape(x: Spec) -> Spec:
    return integer_spec(dtypes.int32, (), (x.rank,))


def _reshaped(x: Spec, shape: MaybeShape) -> Spec | MaybeShape:
    return carry(shape, [x], lambda elements: elements.reshape(shape))


def _empty_inferred(shape: Sequence[int], sizes: Sequence[int]) -> int:
    """What -1 stands for beside a 0. NumPy refuses that; TensorFlow leaves the zeros out."""
    return math.prod(filter(None, shape)) // abs(math.prod(filter(None, sizes)))


@op("tensor: T, shape: Tshape -> output: T", T=ANY, Tshape=INDEX_32, reads=["shape"])
def Reshape(x: Array, shape: Array) -> Array:
    sizes = shape.tolist()
    if not x.size and shape.ndim and 0 in sizes and -1 in sizes:
        sizes[sizes.index(-1)] = _empty_inferred(x.shape, sizes)
    return x.reshape(sizes)


@Reshape.shape
def _reshape_shape(x: Spec, shape: Spec) -> Spec | MaybeShape:
    if shape.rank:  # Old graphs give a scalar for a vector of one.
        shape.dims(1, "the shape")
    if (sizes := shape.ints()) is None:
        return None
    if sizes.count(-1) > 1 or any((size or 0) < -1 for size in sizes):
        raise invalid(f"sizes must not be negative, but for one -1, got {describe(sizes)}")
    result = [None if size == -1 else size for size in sizes]
    if x.size is None:
        return tuple(result)
    given = math.prod(size for size in result if size is not None)
    if result.count(None) == 1 and given:
        result[result.index(None)] = x.size // given
    elif -1 in sizes and (known := shape.known_ints()):
        result[sizes.index(-1)] = _empty_inferred(x.static, known)
    if product(result) not in (None, x.size):
        raise invalid(f"the shape must hold {x.size} elements, got {describe(sizes)}")
    return _reshaped(x, tuple(result))


@op("input: T, dim: Tdim -> output: T", T=ANY, Tdim=INDEX_32, reads=["dim"])
def ExpandDims(x: Array, dim: Array) -> Array:
    shape = x.shape
    axis = dim.item() % (len(shape) + 1)
    return x.reshape((*shape[:axis], 1, *shape[axis:]))


def _with_new_axis(shape: Dimensions, axis: int) -> Dimensions:
    axis = normal_axis(axis, len(shape) + 1)
    return (*shape[:axis], 1, *shape[axis:])


@ExpandDims.shape
def _expand_dims_shape(x: Spec, dim: Spec) -> Spec | MaybeShape:
    if dim.size not in (None, 1):
        raise invalid(f"the axis must have one element, got shape {describe(dim.shape)}")
    if x.shape is None or dim.constant is None:
        return None if x.shape is None else (None,) * (len(x.shape) + 1)
    return _reshaped(x, _with_new_axis(x.shape, dim.constant.item()))


@ExpandDims.expand
def _expand_dims_expand(x: Any, dim: Any) -> Any:
    return raw.Reshape(x, _with_new_axis(x.static, dim.constant.item()))


@op("input: T -> output: T", T=ANY)
def Squeeze(x: Array, *, squeeze_dims: tuple[int, ...] = ()) -> Array:
    if len(squeeze_dims) > 1:  # TensorFlow lets an axis be named twice.
        squeeze_dims = tuple({axis % x.ndim for axis in squeeze_dims})
    return x.squeeze(squeeze_dims or None)


def _squeezed(shape: Dimensions, squeeze_dims: tuple[int, ...]) -> MaybeShape:
    if not squeeze_dims:
        return None if None in shape else tuple(size for size in shape if size != 1)
    axes = {normal_axis(axis, len(shape)) for axis in squeeze_dims}
    for axis in axes:
        if shape[axis] not in (1, None):
            raise invalid(f"axis {axis} must have size 1 to be squeezed, got {shape[axis]}")
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@Squeeze.shape
def _squeeze_shape(x: Spec, *, squeeze_dims: tuple[int, ...]) -> Spec | MaybeShape:
    return None if x.shape is None else _reshaped(x, _squeezed(x.shape, squeeze_dims))


@Squeeze.expand
def _squeeze_expand(x: Any, *, squeeze_dims: tuple[int, ...]) -> Any:
    return raw.Reshape(x, _squeezed(x.static, squeeze_dims))


@op("x: T, perm: Tperm -> y: T", T=ANY, Tperm=INDEX_32, reads=["perm"])
def Transpose(x: Array, perm: Array) -> Array:
    return x.transpose(perm.tolist())


@op("x: T, perm: Tperm -> y: T", T=ANY, Tperm=INDEX_32, reads=["perm"])
def ConjugateTranspose(x: Array, perm: Array) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).transpose(perm.tolist())


@Transpose.shape
@ConjugateTranspose.shape
def _transpose_shape(x: Spec, perm: Spec) -> MaybeShape:
    rank = merge(x.rank, perm.dims(1, "perm")[0], "the rank and the length of perm")
    if rank is None:
        return None
    given, sizes = perm.ints() or (None,) * rank, x.dims(rank)
    axes = [None if axis is None else normal_axis(axis, rank) for axis in given]
    if None not in axes and len(set(axes)) < rank:
        raise invalid(f"perm must name each axis once, got {describe(given)}")
    return tuple(None if axis is None else sizes[axis] for axis in axes)


@Transpose.expand
def _transpose_expand(x: Any, perm: Any) -> Any:
    axes = perm.known_ints()
    return raw.Transpose(x, [axis % x.rank for axis in axes]) if min(axes, default=0) < 0 else None


@ConjugateTranspose.expand
def _conjugate_expand(x: Any, perm: Any) -> Any:
    return None if x.dtype.is_complex else raw.Transpose(x, perm)


@op("x: T -> y: T", T=INDEX_32)
def InvertPermutation(x: Array) -> Array:
    check_indices(x, len(x), "a permutation's entries")
    inverse = np.full(len(x), -1, x.dtype)
    inverse[x] = np.arange(len(x))
    if len(x) and inverse.min() < 0:
        raise invalid(f"a permutation must have each entry once, got no {inverse.argmin()}")
    return inverse


@InvertPermutation.shape
def _invert_shape(x: Spec) -> MaybeShape:
    return x.dims(1)


@op("input: T, shape: Tidx -> output: T", T=ANY, Tidx=INDEX_32, reads=["shape"])
def BroadcastTo(x: Array, shape: Array) -> Array:
    sizes = tuple(shape.tolist())
    if sizes == x.shape:
        return x
    if math.prod(sizes) > _SOONER_FILLED:
        return np.broadcast_to(x, sizes)
    filled = np.empty(sizes, x.dtype)
    filled[...] = x
    return filled


@BroadcastTo.shape
def _broadcast_to_shape(x: Spec, shape: Spec) -> MaybeShape:
    target = shape_from(shape)
    if target is None or x.shape is None:
        return target
    pairs = list(zip((1,) * (len(target) - len(x.shape)) + x.shape, target, strict=False))
    if len(x.shape) > len(target) or any(
        got not in (1, None, want) and want is not None for got, want in pairs
    ):
        raise invalid(f"the input must broadcast to {describe(target)}, got {describe(x.shape)}")
    return tuple(want if got in (1, None) else got for got, want in pairs)


@op("s0: T, s1: T -> r0: T", T=INDEX_32)
def BroadcastArgs(first: Array, second: Array) -> Array:
    return np.array(broadcast(tuple(first.tolist()), tuple(second.tolist())), first.dtype)


@BroadcastArgs.shape
def _broadcast_args_shape(first: Spec, second: Spec) -> Spec | MaybeShape:
    first.dims(1, "s0")
    second.dims(1, "s1")
    sizes = broadcast(first.ints(), second.ints())
    return (None,) if sizes is None else integer_spec(first.dtype, (len(sizes),), sizes)


@op("s0: T, s1: T -> r0: T, r1: T", T=INDEX_32)
def BroadcastGradientArgs(first: Array, second: Array) -> tuple[Array, ...]:
    """The axes to sum over, to bring a broadcast result back to each of two shapes."""
    shapes = tuple(first.tolist()), tuple(second.tolist())
    rank = len(broadcast(*shapes) or ())
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    if shapes[0] == shapes[1]:
        return first[:0], first[:0]
    return tuple(np.flatnonzero(np.equal(shape, 1)) for shape in padded)


@BroadcastGradientArgs.shape
def _gradient_args_shape(first: Spec, second: Spec) -> tuple[MaybeShape, MaybeShape]:
    first.dims(1, "s0")
    second.dims(1, "s1")
    return (None,), (None,)


def _undoing(perm: Any) -> Any:
    if (known := static_value(perm)) is None:
        return InvertPermutation(as_int32(perm) % Size(perm))
    return vector(tuple((known % max(known.size, 1)).argsort().tolist()))


no_gradients("Shape ShapeN Size Rank InvertPermutation BroadcastGradientArgs")
Reshape.gradient("tensor")(lambda grad, like_tensor: reshaped_like(grad, like_tensor))
ExpandDims.gradient("input")(lambda grad, like_input: reshaped_like(grad, like_input))
Squeeze.gradient("input")(lambda grad, like_input: reshaped_like(grad, like_input))
Transpose.gradient("x")(lambda grad, perm: Transpose(grad, _undoing(perm)))
ConjugateTranspose.gradient("x")(lambda grad, perm: ConjugateTranspose(grad, _undoing(perm)))
BroadcastTo.gradient("input")(lambda grad, like_input: unbroadcast(grad, like_input))
