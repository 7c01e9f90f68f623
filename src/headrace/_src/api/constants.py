"""Making tensors from Python and NumPy values, and asking what a value is."""

import math
from typing import Any

import numpy as np

from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import Array, DType
from headrace._src.core.arrays import to_array
from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.eager import active_handler
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.graph.tracing import SymbolicTensor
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
        if wanted is not None and wanted is not value.dtype:
            raise TypeError(f"the value must have dtype {wanted.name}, got {value.dtype.name}")
        if shape is None and value._array is not None:
            return value
    array, found = elements_of(value, wanted)
    return active_handler().constant(array if shape is None else shaped(array, shape), found)


def elements_of(value: Any, dtype: DType | None) -> tuple[Array, DType]:
    """The array and dtype of a value that is known now. The array must not be changed."""
    if not isinstance(value, TensorShape) and not dtype_within(value):
        return to_array(value, dtype)
    tensor = convert(value, dtype)
    known = tensor._static_value
    return tensor._array if known is None else known, tensor.dtype


def shaped(array: Array, shape: Any) -> Array:
    """The elements in this shape; a single one fills it."""
    sizes: Any = tuple(TensorShape(shape).as_list())
    if None in sizes or array.size not in (1, math.prod(sizes)):
        raise TypeError(f"{array.size} elements cannot fill the shape {sizes}")
    limits.check_tensor_size(sizes, array.itemsize)
    if array.size == 1:
        return np.full(sizes, array.reshape(()), array.dtype)
    return array.reshape(sizes)


def _through(op: Any, value: Any) -> Any:
    if isinstance(value, Composite):
        return nest.map_structure(op, value, expand_composites=True)
    return op(convert(value))


def identity(input: Any, name: str | None = None) -> Any:
    """A tensor with the same value. A variable gives its value now."""
    return _through(raw.Identity, input)


def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    """`identity` of each tensor in a list."""
    return raw.IdentityN(input)


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """The same value, through which no gradient flows."""
    return _through(raw.StopGradient, input)


def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    """The same value, with a promise that it never varies."""
    return raw.GuaranteeConst(convert(input))


def is_tensor(x: Any) -> bool:
    """Whether x is a tensor of any kind or a variable, and not a Python or NumPy value."""
    return isinstance(x, TensorOperators | Composite)


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether this is a traced tensor, which has no value until its function runs."""
    return isinstance(tensor, SymbolicTensor)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """A tensor's value in NumPy if it is known without running anything, else None.

    With `partial`, a shape of which only some sizes are known has None for the others.
    """
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    if (array := tensor._static_value) is not None:
        return array.copy() if array.ndim else array[()]
    if partial and isinstance(tensor, SymbolicTensor) and tensor.value.partial is not None:
        return np.array(tensor.value.partial, object)
    return None


def type_spec_from_value(value: Any) -> TypeSpec:
    """The spec that describes a value."""
    if isinstance(value, Composite):
        return value._type_spec
    try:
        return TensorSpec.from_tensor(convert(value))
    except ValueError:
        raise TypeError(f"no spec describes {value!r:.60}") from None
