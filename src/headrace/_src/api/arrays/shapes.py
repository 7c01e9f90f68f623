"""Asking for a tensor's shape, and giving its elements another."""

import math
from typing import Any

import numpy as np

from headrace._src.api.idioms import pair_by_default
from headrace._src.api.integers import integers, is_integer
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import full_dims, shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape

newaxis = None


def _index_dtype(out_type: Any) -> dtypes.DType:
    return dtypes.int32 if out_type is None else dtypes.as_dtype(out_type)


@overridable
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The size of each dimension, as a vector."""
    return shape_of(convert(input), _index_dtype(out_type))


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """The shape of each tensor in a list."""
    return raw.ShapeN(input, out_type=out_type)


@overridable
def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    input, dtype = convert(input), _index_dtype(out_type)
    if (dims := full_dims(input)) is None:
        return raw.Size(input, out_type=dtype)
    return convert(np.array(math.prod(dims), dtypes.numpy_dtype(dtype)))


@overridable
def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of dimensions."""
    input = convert(input)
    return raw.Rank(input) if input.ndim is None else convert(input.ndim)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same tensor, checked against a shape both while it is traced and when it runs."""
    return raw.EnsureShape(convert(x), shape=TensorShape(shape)._dims)


@overridable
def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    shape = integers(shape)
    if getattr(shape, "ndim", None) == 0:
        raise ValueError(f"the shape must be a vector, such as [-1]; got {shape!r:.60}")
    return raw.Reshape(tensor, shape)


@overridable
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """The tensor with one more axis, of size 1."""
    if axis is None:
        raise ValueError("expand_dims needs an axis")
    return raw.ExpandDims(input, integers(axis))


@overridable
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The tensor without these axes of size 1, or by default without any."""
    axes = () if axis is None else (axis,) if is_integer(axis) else axis
    return raw.Squeeze(input, squeeze_dims=axes)


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Tensor:
    """The tensor with its axes in the order `perm`, by default reversed."""
    a = convert(a)
    if perm is None:
        count = a.ndim
        perm = raw.Range(raw.Rank(a) - 1, -1, -1) if count is None else [*range(count)][::-1]
    op = raw.ConjugateTranspose if conjugate and a.dtype.is_complex else raw.Transpose
    return op(a, integers(perm))


@overridable
def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """The tensor repeated to fill a shape, by the rules of broadcasting."""
    return raw.BroadcastTo(input, integers(shape))


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The shape that two shapes, given as vectors, broadcast to."""
    return raw.BroadcastArgs(*pair_by_default(shape_x, shape_y, dtypes.int32))


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The shape that two TensorShapes broadcast to, as far as it is known."""
    first, second = TensorShape(shape_x)._dims, TensorShape(shape_y)._dims
    if first is None or second is None:
        return TensorShape(None)
    count, sizes = max(len(first), len(second)), []
    for pair in zip(*[(1,) * (count - len(x)) + x for x in (first, second)], strict=True):
        stated = {each for each in pair if each not in (None, 1)}
        if len(stated) > 1:
            raise ValueError(f"the shapes {first} and {second} do not broadcast together")
        sizes.append(stated.pop() if stated else None if None in pair else 1)
    return TensorShape(sizes)
