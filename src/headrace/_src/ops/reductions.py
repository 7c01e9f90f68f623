"""Reductions over axes, and the positions of the greatest and least elements."""

import functools
from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, Shape, Spec, dtypes, invalid, op, raw
from headrace._src.opkit.gradients import (
    as_int,
    as_int32,
    broadcast_like,
    conjugate,
    dims_of,
    full_dims,
    indicator,
    rank_of,
    reshaped_like,
    shape_of,
    static_value,
    vector,
)
from headrace._src.opkit.reducing import (
    Axes,
    accurate_sum,
    count_along,
    divide_toward_zero,
    reduction,
)
from headrace._src.opkit.shapes import normal_axis, product
from headrace._src.opkit.types import INDICES, NUMBERS, REALS


def _mean(x: Any, axes: Axes, keep_dims: bool) -> Array:
    count = count_along(x.shape, axes)
    if x.dtype.kind in "iu":
        wide = np.dtype(f"{x.dtype.kind}8")
        total = x.sum(axes, wide, keepdims=keep_dims)
        return divide_toward_zero(total, wide.type(max(count, 1)))
    # The mean of nothing is NaN for real numbers only.
    return accurate_sum(x, axes, keep_dims) / (max(count, 1) if x.dtype.kind == "c" else count)


def _greatest(x: Any, axes: Axes, keep_dims: bool) -> Array:
    if x.size:
        return x.max(axes, keepdims=keep_dims)
    least = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return x.max(axes, keepdims=keep_dims, initial=least)


def _least(x: Any, axes: Axes, keep_dims: bool) -> Array:
    if x.size:
        return x.min(axes, keepdims=keep_dims)
    greatest = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    return x.min(axes, keepdims=keep_dims, initial=greatest)


def _norm(x: Any, axes: Axes, keep_dims: bool) -> Array:
    squares = (x * x.conj()).real if x.dtype.kind == "c" else x * x
    total = accurate_sum(squares, axes, keep_dims)
    return np.sqrt(total.astype(np.float64) if x.dtype.kind in "iu" else total)


Sum = reduction("Sum", accurate_sum, NUMBERS)
Prod = reduction("Prod", lambda x, axes, keep: x.prod(axes, x.dtype, keepdims=keep), NUMBERS)
Max = reduction("Max", _greatest, REALS)
Min = reduction("Min", _least, REALS)
Mean = reduction("Mean", _mean, NUMBERS)
EuclideanNorm = reduction("EuclideanNorm", _norm, NUMBERS)
All = reduction("All", lambda x, axes, keep: x.all(axes, keepdims=keep), None)
Any_ = reduction("Any", lambda x, axes, keep: x.any(axes, keepdims=keep), None)


@Mean.expand
def _mean_expand(x: Any, axes: Any, *, keep_dims: bool) -> Any:
    if not x.dtype.is_floating:
        return None
    return raw.Sum(x, axes, keep_dims=keep_dims) / count_along(x.static, axes.known_ints())


@EuclideanNorm.expand
def _norm_expand(x: Any, axes: Any, *, keep_dims: bool) -> Any:
    return raw.Sqrt(raw.Sum(x * x, axes, keep_dims=keep_dims)) if x.dtype.is_floating else None


@All.expand
def _all_expand(x: Any, axes: Any, *, keep_dims: bool) -> Any:
    return raw.Min(raw.Cast(x, DstT=dtypes.int32), axes, keep_dims=keep_dims) > 0


@Any_.expand
def _any_expand(x: Any, axes: Any, *, keep_dims: bool) -> Any:
    return raw.Max(raw.Cast(x, DstT=dtypes.int32), axes, keep_dims=keep_dims) > 0


def _known_axes(like: Any, axes: Any) -> list[int] | None:
    """The reduced axes in order, counted from the front, if they are known."""
    if (rank := like.ndim) is None or (known := static_value(axes)) is None:
        return None
    return sorted([axis % rank for axis in known.ravel().tolist()])


def _is_reduced(like: Any, axes: Any) -> Any:
    """A Boolean for each axis."""
    rank = rank_of(like)
    chosen = raw.Reshape(as_int32(axes), [-1, 1]) % rank
    return Any_(raw.Equal(chosen, raw.Range(0, rank, 1)), 0)


def _restored(reduced: Any, like: Any, axes: Any, keep_dims: bool) -> Any:
    """A result of the reduction, shaped so that it broadcasts against the input."""
    if keep_dims or dims_of(reduced) == ():
        return reduced
    if (known := _known_axes(like, axes)) is None:
        return raw.Reshape(reduced, raw.SelectV2(_is_reduced(like, axes), 1, shape_of(like)))
    if not known or known[-1] == len(known) - 1:  # Broadcasting adds leading axes by itself.
        return reduced
    if (dims := full_dims(like)) is None:
        return functools.reduce(raw.ExpandDims, known, reduced)
    kept = [1 if axis in known else size for axis, size in enumerate(dims)]
    return raw.Reshape(reduced, vector(tuple(kept)))


@Sum.gradient("input")
def _sum_gradient(grad: Any, like_input: Any, reduction_indices: Any, *, keep_dims: bool) -> Any:
    return broadcast_like(_restored(grad, like_input, reduction_indices, keep_dims), like_input)


@Mean.gradient("input")
def _mean_gradient(grad: Any, like_input: Any, reduction_indices: Any, *, keep_dims: bool) -> Any:
    dims, known = dims_of(like_input), _known_axes(like_input, reduction_indices)
    count: Any = None if dims is None or known is None else product(dims[axis] for axis in known)
    if count is None:
        sizes = shape_of(like_input, dtypes.int64)
        count = Prod(raw.SelectV2(_is_reduced(like_input, reduction_indices), sizes, 1), 0)
        count = raw.Cast(count, DstT=grad.dtype)
    return _sum_gradient(grad / count, like_input, reduction_indices, keep_dims=keep_dims)


@Max.gradient("input")
@Min.gradient("input")
def _extreme_gradient(
    grad: Any, input: Any, reduction_indices: Any, result: Any, *, keep_dims: bool
) -> Any:
    """Elements that tie get equal shares."""
    winners = indicator(input, _restored(result, input, reduction_indices, keep_dims))
    share = grad / Sum(winners, reduction_indices, keep_dims=keep_dims)
    return winners * _restored(share, input, reduction_indices, keep_dims)


@EuclideanNorm.gradient("input")
def _norm_gradient(
    grad: Any, input: Any, reduction_indices: Any, result: Any, *, keep_dims: bool
) -> Any:
    return input * _restored(raw.DivNoNan(grad, result), input, reduction_indices, keep_dims)


def _others_along(x: Any, axis: Any) -> Any:
    """For each element, the product of the rest. Nothing is divided, so zeros do no harm."""
    return raw.Cumprod(x, axis, exclusive=True) * raw.Cumprod(x, axis, exclusive=True, reverse=True)


@Prod.gradient("input")
def _product_gradient(grad: Any, input: Any, reduction_indices: Any, *, keep_dims: bool) -> Any:
    if full_dims(reduction_indices) in ((), (1,)):
        others = _others_along(input, as_int(reduction_indices))
    else:  # The reduced axes go last, and become one.
        is_reduced = as_int32(_is_reduced(input, reduction_indices))
        groups = raw.DynamicPartition(raw.Range(0, rank_of(input), 1), is_reduced, num_partitions=2)
        order = raw.ConcatV2(groups, 0)
        moved = raw.Transpose(input, order)
        sizes = [Prod(raw.GatherV2(shape_of(input), group, 0), 0) for group in groups]
        others = reshaped_like(_others_along(raw.Reshape(moved, sizes), 1), moved)
        others = reshaped_like(raw.Transpose(others, raw.InvertPermutation(order)), input)
    return _restored(grad, input, reduction_indices, keep_dims) * conjugate(others)


# TensorFlow's search starts from the worst finite number at position 0 and moves on only to a
# better one. So it passes over NaN, which NumPy would pick.
def _worst(held: Any, sign: int) -> Any:
    return np.finfo(held).min if sign > 0 else np.finfo(held).max


def _position_shape(x: Spec, axis: Spec) -> Shape:
    given = axis.scalar("the axis")
    shape = x.at_least(1)
    if shape is None or given is None:
        return shape and (None,) * (len(shape) - 1)
    position = normal_axis(given, len(shape))
    if shape[position] == 0:
        raise invalid(f"the axis must not be empty, got size 0 on axis {given}")
    return shape[:position] + shape[position + 1 :]


def _position(name: str, sign: int) -> None:
    def kernel(x: Array, axis: Array) -> Any:
        if x.dtype.kind == "f":
            x = (np.fmax if sign > 0 else np.fmin)(x, _worst(x.dtype, sign))
        return x.argmax(axis.item()) if sign > 0 else x.argmin(axis.item())

    def expand(x: Any, axis: Any, *, output_type: DType) -> Any:
        position = axis.scalar() % x.rank
        size = x.static[position]
        if x.dtype is not dtypes.float32 or size > 2**24:  # Positions must be exact as floats.
            return None
        worst = _worst(np.float32, sign)
        x = raw.SelectV2(x > worst if sign > 0 else x < worst, x, worst)
        best = (raw.Max if sign > 0 else raw.Min)(x, [position], keep_dims=True)
        steps = np.arange(size, dtype=np.float32).reshape(-1, *[1] * (x.rank - 1 - position))
        first = raw.Min(raw.SelectV2(raw.Equal(x, best), steps, size), [position])
        whole = raw.Cast(first, DstT=dtypes.int32)
        return whole if output_type is dtypes.int32 else raw.Cast(whole, DstT=output_type)

    defined = op(
        "input: T, dimension: Tidx -> output: output_type",
        name=name,
        reads=["dimension"],
        widen=True,
        T=REALS | dtypes.bool_,
        Tidx=(INDICES | dtypes.int16).default(dtypes.int32),
        output_type=(INDICES | dtypes.int16 | dtypes.uint16).default(dtypes.int64),
    )(kernel)
    defined.shape(_position_shape)
    defined.expand(expand)
    defined.no_gradient()


_position("ArgMax", 1)
_position("ArgMin", -1)
