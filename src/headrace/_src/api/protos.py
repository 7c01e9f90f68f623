"""Tensors to and from TensorProto messages."""

import math
from typing import Any

import numpy as np

from headrace._src.api.constants import elements_of, shaped
from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import Array
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.formats import messages, tensors


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A TensorProto of the values. If they are too few for `shape`, the last one fills the rest."""
    if allow_broadcast and verify_shape:
        raise ValueError("allow_broadcast and verify_shape exclude each other")
    if isinstance(values, messages.TensorProto):
        return values
    array, found = elements_of(values, None if dtype is None else dtypes.as_dtype(dtype))
    if shape is not None:
        wanted = TensorShape(shape)
        if verify_shape and wanted != array.shape:
            raise TypeError(f"the values must have the shape {wanted}, got {array.shape}")
        array = shaped(array, wanted) if allow_broadcast else _extended(array, wanted)
    # Readers of scalars look for a lone element in the repeated field.
    is_listed = array.size == 1 or found.is_bool
    return (tensors.as_listed if is_listed else tensors.from_array)(array, found)


def _extended(array: Array, shape: TensorShape) -> Array:
    shape.assert_is_fully_defined()
    sizes: Any = shape.as_list()
    limits.check_tensor_size(sizes, array.itemsize)
    if (missing := math.prod(sizes) - array.size) < 0 or (missing and not array.size):
        raise ValueError(f"{array.size} elements cannot fill the shape {shape}")
    return np.concatenate([array.ravel(), array.ravel()[-1:].repeat(missing)]).reshape(sizes)


def make_ndarray(tensor: Any) -> Array:
    """The value of a TensorProto, as a new array."""
    return tensors.to_array(tensor).copy()
