"""Making tensors from Python and NumPy values."""

import math
from typing import Any

import numpy as np

from headrace._src.base import dtypes, limits
from headrace._src.core.arrays import to_array
from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.eager import active_handler
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.structures import nest


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """The value as a tensor. It must get `dtype`, and gets `dtype_hint` if that suits it."""
    return convert(value, dtype, dtype_hint)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """A tensor with this value. With `shape`, the value is reshaped, or one element is repeated."""
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    if isinstance(value, Tensor):
        if wanted not in (None, value.dtype):
            raise TypeError(
                f"the value must have dtype {wanted and wanted.name}, got {value.dtype.name}"
            )
        if shape is None and value._array is not None:
            return value
    if isinstance(value, TensorShape) or dtype_within(value):
        tensor = convert(value, wanted)
        array, wanted = (
            tensor._array if tensor._static_value is None else tensor._static_value,
            tensor.dtype,
        )
    else:
        array, wanted = to_array(value, wanted)
    if shape is not None:
        sizes = tuple(TensorShape(shape).as_list())
        if None in sizes or array.size not in (1, math.prod(sizes)):  # type: ignore[arg-type]
            raise TypeError(f"{array.size} elements cannot fill the shape {sizes}")
        limits.check_tensor_size(sizes, array.itemsize)  # type: ignore[arg-type]
        is_repeated = array.size == 1
        array = (
            np.full(sizes, array.reshape(()), array.dtype) if is_repeated else array.reshape(sizes)
        )  # type: ignore[arg-type]
    return active_handler().constant(array, wanted)


def identity(input: Any, name: str | None = None) -> Any:
    """A tensor with the same value. A variable gives its value now."""
    return (
        nest.map_structure(raw.Identity, input, expand_composites=True)
        if isinstance(input, Composite)
        else raw.Identity(convert(input))
    )


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """The same value, through which no gradient flows."""
    if isinstance(input, Composite):
        return nest.map_structure(raw.StopGradient, input, expand_composites=True)
    return raw.StopGradient(convert(input))
