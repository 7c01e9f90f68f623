"""Tensors to and from TensorProto messages."""

import math
from typing import Any

import numpy as np

from headrace._src.api.constants import elements_of, shaped
from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import Array
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.formats import messages, tensors

# Where TensorFlow lists a lone element; readers of scalars look for it there.
_FIELDS = {
    dtypes.bool_: "bool_val",
    dtypes.float32: "float_val",
    dtypes.float64: "double_val",
    dtypes.int64: "int64_val",
    dtypes.uint32: "uint32_val",
    dtypes.uint64: "uint64_val",
    **dict.fromkeys(
        (dtypes.int8, dtypes.int16, dtypes.int32, dtypes.uint8, dtypes.uint16), "int_val"
    ),
}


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
    proto = tensors.from_array(array, found)
    if found in _FIELDS and (array.size == 1 or found.is_bool):
        proto.ClearField("tensor_content")
        getattr(proto, _FIELDS[found]).extend(array.ravel().tolist())
    return proto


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
