"""What is known of a tensor while it is traced, with ops to find the rest when it runs."""

from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape

_HANDLES = (dtypes.resource, dtypes.variant)


class Like:
    """A tensor's dtype and shape without its elements. The functions here take it for a tensor."""

    __slots__ = ("_dims", "_tensor", "dtype")

    def __init__(self, tensor: Tensor) -> None:
        self.dtype = dtype = tensor._dtype
        self._dims = dims = tensor._array.shape if type(tensor) is Tensor else tensor._dims
        is_enough = dims is not None and None not in dims and dtype._kind != "handle"
        self._tensor = None if is_enough else tensor

    @property
    def shape(self) -> TensorShape:
        return TensorShape.of(self._dims)

    @property
    def ndim(self) -> int | None:
        return None if self._dims is None else len(self._dims)


def dims_of(x: Any) -> Shape:
    """The static shape of a tensor, a variable or a Like: a tuple, or None for an unknown rank."""
    return x._dims


def full_dims(x: Any) -> tuple[int, ...] | None:
    """The static shape, if all of it is known."""
    return None if (dims := x._dims) is None or None in dims else dims


def static_value(x: Any) -> Array | None:
    """The value, if it is known without running anything. It must not be changed."""
    return (x if isinstance(x, Tensor) else convert(x))._static_value


def shape_of(x: Any, dtype: DType = dtypes.int32) -> Tensor:
    """The shape as a vector."""
    if (dims := full_dims(x)) is not None:
        return convert(np.array(dims, dtypes.numpy_dtype(dtype)))
    if not isinstance(x, Like):
        return raw.Shape(x, out_type=dtype)
    # Asked where the tensor was made, so that a loop saves the shape and not the whole tensor.
    home = getattr(x._tensor, "trace", None)
    if home is None or not home.is_open:
        return raw.Shape(x._tensor, out_type=dtype)
    with handled_by(home):
        return raw.Shape(x._tensor, out_type=dtype)


def sizes_of(x: Any, rank: int | None = None) -> list[Any]:
    """Each dimension: an int where it is known, else an int32 scalar. The rank must be known."""
    dims = x._dims
    if dims is None and rank is None:
        raise ValueError("the rank of the tensor must be known; state it with set_shape")
    dims = (None,) * (rank or 0) if dims is None else dims
    shape: Any = shape_of(x) if None in dims else None
    return [shape[axis] if size is None else size for axis, size in enumerate(dims)]


def rank_of(x: Any) -> Any:
    """An int where the rank is known, else an int32 scalar."""
    return raw.Size(shape_of(x)) if x._dims is None else len(x._dims)


def filled_like(x: Any, value: int) -> Tensor:
    """A tensor of the same dtype and shape that holds only 0, or only 1."""
    if x.dtype in _HANDLES:
        return raw.ZerosLike(x._tensor if isinstance(x, Like) else x)
    array = np.array(value, dtypes.numpy_dtype(x.dtype))
    is_plain = current.handler is None and x.dtype.is_floating
    element = Tensor(array, x.dtype) if is_plain else convert(array)
    return element if x._dims == () else raw.Fill(shape_of(x), element)
