"""From anything that can stand for a tensor to a tensor."""

from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.arrays import to_array
from headrace._src.core.handlers import current
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape

_PLAIN = {bool, int, float, complex, str, bytes}


def convert(value: Any, dtype: Any = None, hint: Any = None) -> Tensor:
    """A tensor for `value`. It must get `dtype`; it gets `hint` if that suits it."""
    if type(value) is Tensor and (dtype is None or dtype is value._dtype):
        return value
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype)
    if not isinstance(value, Tensor):
        value = _converted(value, dtype, hint if hint is None else dtypes.as_dtype(hint))
    if dtype is not None and value._dtype is not dtype:
        raise ValueError(f"the tensor must have dtype {dtype.name}, got {value._dtype.name}")
    return value


def _converted(value: Any, dtype: DType | None, hint: DType | None) -> Any:
    if hasattr(value, "__tf_tensor__"):
        tensor = value.__tf_tensor__(dtype, None)
        if isinstance(tensor, Tensor):
            return tensor
        value = np.asarray(tensor)
    elif isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(f"a shape must be fully known to become a tensor, got {value}")
        value, hint = value.as_list(), hint if hint is dtypes.int64 else dtypes.int32
    elif isinstance(value, list | tuple) and (found := dtype_within(value)):
        try:
            return raw.Pack([convert(member, dtype or found) for member in value])
        except ValueError as error:
            if "must have dtype" not in str(error):
                raise
            raise TypeError(f"the tensors of one list must agree: {error}") from None
    try:
        array, dtype = to_array(value, dtype or hint)
    except TypeError:
        if dtype or not hint:
            raise
        array, dtype = to_array(value)
    handler = current.handler
    return Tensor(array, dtype) if handler is None else handler.constant(array, dtype)


def convert_beside(value: Any, dtype: DType | None) -> Tensor:
    """As a hint does, but NumPy's numbers keep their own dtype sooner than lose a fraction."""
    if dtype is not None and isinstance(value, np.ndarray | np.generic):
        has_more = {"f": not (dtype.is_floating or dtype.is_complex), "c": not dtype.is_complex}
        if has_more.get(value.dtype.kind, dtype.is_bool):
            return convert(value)
    return convert(value, hint=dtype)


def dtype_within(value: Any) -> DType | None:
    """The dtype of the value if it stands for a tensor, or of the first such in nested lists."""
    if not isinstance(value, list | tuple):
        is_tensor = isinstance(value, Tensor) or hasattr(value, "__tf_tensor__")
        found = getattr(value, "dtype", None) if is_tensor else None
        return found if isinstance(found, DType) else None
    if _PLAIN.issuperset(map(type, value)):
        return None
    return next(filter(None, map(dtype_within, value)), None)


def convert_alike(*values: Any, hint: Any = None) -> list[Tensor]:
    """Tensors of one dtype, where the values allow: the first tensor's, or the first value's."""
    found = dtype_within(values) or hint
    tensors = []
    for value in values:
        tensors.append(convert(value, hint=found))
        found = found or tensors[0].dtype
    return tensors
