"""What the ops that read and write variables share."""

from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import invalid, not_found
from headrace._src.core.context import unbox
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.variable import VariableState


class ReferenceVariable(VariableState):
    """A TF1 variable. Unlike a resource, it exists, with a shape, before it has a value."""

    def __init__(self, name: str, dtype: DType, declared: Shape) -> None:
        super().__init__(name, dtype)
        self.declared = declared


def variable_of(handle: Array, dtype: DType) -> VariableState:
    variable = handle.item() if handle.size == 1 else None
    if not isinstance(variable, VariableState):
        variable = unbox(handle, VariableState)
    if variable.dtype is not dtype:
        raise invalid(
            f"the variable {variable.name!r} must hold {dtype.name}, got {variable.dtype.name}"
        )
    return variable


def current(variable: VariableState) -> Array:
    """The value, for the ops to which a resource that has none does not exist."""
    if variable.array is None and not isinstance(variable, ReferenceVariable):
        raise not_found(f"the variable {variable.name!r} has no value yet")
    return variable.read()


def _owner(array: Array) -> Array:
    return array.base if isinstance(array.base, np.ndarray) else array


def sealed(array: Array) -> Array:
    """An array that nobody else holds, made read-only so that `kept` need not copy it."""
    array = np.asarray(array)
    array.setflags(write=False)
    if array.base is not None:
        _owner(array).setflags(write=False)
    return array


def kept(array: Array) -> Array:
    """The array in a form that may outlive the call: it could be a feed that its owner reuses."""
    owner = _owner(array)
    if owner.flags.writeable or owner.nbytes != array.nbytes:
        return sealed(array.copy())
    return array


def shaped(value: Any, shape: Shape) -> Any:
    """For update rules: the value, checked, since arithmetic would broadcast it."""
    return value if value.shape == shape else raw.EnsureShape(value, shape=shape)


def rounds(indices: Array) -> list[Array]:
    """The positions in a vector, in groups with no index twice, each index's in their order."""
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    repeat = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    ends = np.cumsum(np.bincount(repeat))[:-1]
    return np.split(order[np.argsort(repeat, kind="stable")], ends)
