"""Axes, sizes and shapes as arguments: Python's integers where they are known, else tensors."""

import functools
import operator
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.arrays import to_array
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of, static_value
from headrace._src.core.tensor import Tensor, literal

_ONLY_INT = frozenset([int])


@functools.lru_cache(maxsize=1024)
def _remembered(value: int | tuple[int, ...]) -> Tensor:
    return literal(*to_array(value, dtypes.int32 if value == () else None))


def integers(value: Any) -> Any:
    """An op's operand. Plain integers skip conversion, which costs more than a small op does."""
    kind = type(value)
    if kind is int:
        return _remembered(value)
    if (kind is list or kind is tuple) and len(value) <= 16:
        return _remembered(tuple(value)) if _ONLY_INT.issuperset(map(type, value)) else value
    return value


def known(value: Any) -> Any:
    """A scalar as an int if its value is known now, else as an int32 tensor."""
    if type(value) is int:
        return value
    tensor = convert(value)
    if not tensor.dtype.is_integer:
        raise TypeError(f"an integer is needed here, got {value!r:.60}")
    if (array := static_value(tensor)) is not None:
        return operator.index(array[()])
    return tensor if tensor.dtype is dtypes.int32 else raw.Cast(tensor, DstT=dtypes.int32)


def joined(*parts: Any) -> Any:
    """One vector from lists and int32 vectors."""
    if all(type(part) is list for part in parts):
        return integers([each for part in parts for each in part])
    filled = [part for part in parts if type(part) is not list or part]
    vectors = [convert(part, dtypes.int32) for part in filled]
    return vectors[0] if len(vectors) == 1 else raw.ConcatV2(vectors, integers(0))


def counting(start: Any, limit: Any) -> Any:
    """The integers from start up to limit: a list if both are ints, else a vector."""
    if type(start) is int and type(limit) is int:
        return list(range(start, limit))
    return raw.Range(start, raw.Maximum(start, limit), 1)


def ones_for(count: Any) -> Any:
    """So many dimensions of size 1: a list if the count is an int, else a vector."""
    return [1] * count if type(count) is int else raw.Fill([count], 1)


def shape_parts(x: Tensor) -> Any:
    """The shape, to slice and to join: a list if the rank is known, else a vector."""
    if (dims := x._dims) is None:
        return shape_of(x)
    shape: Any = shape_of(x) if None in dims else None
    return [shape[axis] if size is None else size for axis, size in enumerate(dims)]


def part_of(shape: Any, start: Any = None, stop: Any = None) -> Any:
    """A slice of what `shape_parts` gives. The bounds may be tensors."""
    if type(shape) is list and (isinstance(start, Tensor) or isinstance(stop, Tensor)):
        shape = convert(shape, dtypes.int32)
    return shape[start:stop]


def product_of(sizes: Any) -> Any:
    """The number of elements for a part of a shape."""
    if type(sizes) is not list:
        return raw.Prod(sizes, integers(0))
    return functools.reduce(operator.mul, sizes) if sizes else 1


def positive_axis(axis: Any, rank: Any) -> Any:
    """The axis counted from the front. ValueError if it is known to be out of range."""
    axis = known(axis)
    if type(axis) is not int:
        return axis + rank * raw.Cast(axis < 0, DstT=dtypes.int32)
    if type(rank) is int and not -rank <= axis < rank:
        raise ValueError(f"the axis must be in [{-rank}, {rank}), got {axis}")
    return axis + rank if axis < 0 else axis


def swap_with_last(axis: Any, rank: Any) -> Any:
    """The permutation that exchanges a non-negative axis with the last one."""
    if type(axis) is int and type(rank) is int:
        order = list(range(rank))
        order[axis], order[-1] = order[-1], order[axis]
        return integers(order)
    last, axes = rank - 1, raw.Range(0, rank, 1)
    return raw.SelectV2(axes == axis, last, raw.SelectV2(axes == last, axis, axes))


def reduced_axes(x: Tensor, axis: Any) -> Any:
    """A reduction's operand, where None stands for every axis."""
    if axis is not None:
        return integers(axis)
    if (dims := x._dims) is None:
        return raw.Range(0, raw.Rank(x), 1)
    return _remembered(tuple(range(len(dims))))


def is_integer(value: Any) -> bool:
    """Whether this is Python's or NumPy's integer."""
    return isinstance(value, int | np.integer)
