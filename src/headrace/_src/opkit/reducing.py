"""What ops that reduce axes share: the factory, an accurate sum, and whole-number division."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.op import Op, op
from headrace._src.core.signature import Types
from headrace._src.core.spec import Shape, Spec
from headrace._src.opkit.shapes import normal_axis
from headrace._src.opkit.types import INDEX_32

Axes: TypeAlias = tuple[int, ...]

_LONGEST_RUNNING_SUM = 256  # Rounding errors of this many float32 terms stay near 1e-6.
_WIDER = {"f": np.float64, "F": np.complex128}


def distinct_axes(axes: Iterable[int], rank: int) -> Axes:
    """The axes in order, counted from the front."""
    found = sorted(normal_axis(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise invalid(f"no axis may be given twice, got {found}")
    return tuple(found)


def count_along(shape: tuple[int, ...], axes: Axes) -> int:
    return math.prod([shape[axis] for axis in axes])


def accurate_sum(x: Any, axes: Axes, keep_dims: bool = False) -> Array:
    """A sum in the dtype of `x`, whose error does not grow with the length of an axis."""
    # NumPy adds pairwise only along contiguous memory; elsewhere it keeps one running sum.
    if x.size > _LONGEST_RUNNING_SUM and x.dtype.char in _WIDER:
        running = {axis % x.ndim for axis in axes}
        for axis in reversed(range(x.ndim if x.flags.c_contiguous else 0)):
            if axis not in running:
                break
            running.remove(axis)
        if count_along(x.shape, tuple(running)) > _LONGEST_RUNNING_SUM:
            return x.sum(axes, _WIDER[x.dtype.char], keepdims=keep_dims).astype(x.dtype)
    return x.sum(axes, x.dtype, keepdims=keep_dims)


def divide_toward_zero(x: Array, y: Any) -> Array:
    """Division of integers as in C. NumPy's rounds down."""
    return (x - np.fmod(x, y)) // y


def reduced_shape(x: Spec, axes: Spec, *, keep_dims: bool) -> Shape:
    """The shape rule of a reduction."""
    if x.shape is None:
        return None
    known = axes.known_ints()
    if known is None:
        if keep_dims:
            return tuple(1 if size == 1 else None for size in x.shape)
        if axes.size is not None and axes.size > len(x.shape):
            raise invalid(f"there may be {len(x.shape)} axes at most, got {axes.size}")
        return None if axes.size is None else (None,) * (len(x.shape) - axes.size)
    reduced = distinct_axes(known, len(x.shape))
    if keep_dims:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in reduced)


def reduction(name: str, function: Callable[[Any, Axes, bool], Any], types: Types | None) -> Op:
    """Define a reduction by `function(x, axes, keep_dims)`. With no types it is on Booleans."""

    def kernel(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
        return function(x, tuple(axes.ravel().tolist()), keep_dims)

    element = "T" if types else "bool"
    attributes: dict[str, Any] = {"T": types} if types else {}
    defined = op(
        f"input: {element}, reduction_indices: Tidx -> output: {element}",
        name=name,
        reads=["reduction_indices"],
        widen=True,
        Tidx=INDEX_32,
        **attributes,
    )(kernel)
    defined.shape(reduced_shape)
    return defined
