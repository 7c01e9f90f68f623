"""Reductions over axes, and the positions of the greatest and least elements."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, Shape, Spec, dtypes, invalid, op, raw
from headrace._src.opkit.reducing import (
    Axes,
    accurate_sum,
    count_along,
    divide_toward_zero,
    reduction,
)
from headrace._src.opkit.shapes import normal_axis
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


reduction("Sum", accurate_sum, NUMBERS)
reduction("Prod", lambda x, axes, keep: x.prod(axes, x.dtype, keepdims=keep), NUMBERS)
reduction("Max", _greatest, REALS)
reduction("Min", _least, REALS)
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


_position("ArgMax", 1)
_position("ArgMin", -1)
