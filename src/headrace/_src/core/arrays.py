"""From Python and NumPy values to arrays, by TensorFlow's rules for dtypes."""

from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.core.padded import own_copy

_PYTHON = (bool, int, float, complex, str, bytes, list, tuple, range)


def to_array(value: Any, dtype: DType | None = None) -> tuple[Array, DType]:
    """A new array and its dtype. TypeError if `dtype` does not suit; ValueError if none would."""
    if isinstance(value, np.generic) or not isinstance(value, _PYTHON):
        array = np.asarray(value)
        if not array.dtype.hasobject and array.dtype.kind not in "SU":
            found = dtypes.as_dtype(array.dtype)
            if dtype is dtypes.string or dtype in (dtypes.resource, dtypes.variant):
                raise _unsuited(value, dtype)
            return _cast(array, dtype or found), dtype or found
        if array.size == 0 and dtype is None:
            return np.empty(array.shape, object), dtypes.string
        if array.ndim == 0 and not isinstance(array.item(), (*_PYTHON, np.generic)):
            raise ValueError(f"a {type(array.item()).__name__} cannot be converted to a tensor")
        value = array.tolist() if array.size else array
    return _from_python(value, dtype)


def _from_python(value: Any, dtype: DType | None) -> tuple[Array, DType]:
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    is_text = isinstance(first, str | bytes) or np.asarray(first).dtype.kind in "OSU"
    try:
        array = np.array(value, object if is_text else None)
    except ValueError:
        raise ValueError("a sequence that is not rectangular cannot become a tensor") from None
    if array.size == 0:
        dtype = dtype or dtypes.float32
        return np.empty(array.shape, numpy_dtype(dtype)), dtype
    if is_text or array.dtype.kind in "OSU":
        strings = _encoded(np.array(value, object))
        if dtype not in (None, dtypes.string):
            raise _unsuited(value, dtype)
        return strings, dtypes.string
    found = dtypes.as_dtype(array.dtype)
    if dtype is None:
        dtype = _natural(array, found, first)
    elif not _suits(found, dtype):
        raise _unsuited(value, dtype)
    return _cast(array, dtype), dtype


def _natural(array: Array, found: DType, first: Any) -> DType:
    if found.is_integer:
        fits = array.min() >= -(2**31) and array.max() < 2**31
        return dtypes.int32 if fits else found if found is dtypes.uint64 else dtypes.int64
    if not found.is_floating:
        return dtypes.complex128 if found.is_complex else found
    leading = dtypes.as_dtype(first.dtype) if hasattr(first, "dtype") else None
    return leading if leading and leading.is_floating else dtypes.float32


def _suits(found: DType, dtype: DType) -> bool:
    if dtype.is_bool:
        return found.is_bool
    if dtype.is_integer or dtype.is_quantized:
        return found.is_integer or found.is_bool
    return dtype.is_complex or (dtype.is_floating and not found.is_complex)


def _cast(array: Array, dtype: DType) -> Array:
    held = numpy_dtype(dtype)
    if array.dtype == held:
        return own_copy(array)
    with np.errstate(all="ignore"):
        real = array.real if array.dtype.kind == "c" and not dtype.is_complex else array
        return real.astype(held, order="C")


def _encoded(array: Array) -> Array:
    result = np.empty(array.size, object)
    for index, each in enumerate(array.flat):
        if not isinstance(each, str | bytes):
            raise ValueError(
                "a tensor holds only strings, or only numbers of up to 64 bits, in a rectangle; "
                f"got {each!r:.60}"
            )
        result[index] = each.encode() if isinstance(each, str) else bytes(each)
    return result.reshape(array.shape)


def _unsuited(value: Any, dtype: DType | None) -> TypeError:
    return TypeError(
        f"{value!r:.80} cannot be converted to a tensor of dtype {dtype and dtype.name}"
    )
