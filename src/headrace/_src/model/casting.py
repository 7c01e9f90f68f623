"""From what a caller feeds to the array that a model takes, without losing anything silently."""

from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.spec import describe


def as_feed(name: str, value: Any, dtype: DType) -> Array:
    """Casts within a kind and from integer to float. The result may be the caller's own array."""
    if isinstance(value, np.ma.MaskedArray):
        raise invalid(f"the input {name!r} is a masked array; fill its masked values first")
    try:
        # Fixed-width strings would lose their trailing zero bytes.
        array = np.asarray(value, object if dtype is dtypes.string else None)
    except (ValueError, TypeError) as error:
        raise invalid(f"the input {name!r} is no array: {error}") from None
    held = numpy_dtype(dtype)
    if dtype is dtypes.string:
        return _as_strings(name, array)
    if array.dtype == held:
        return array
    if array.size == 0:
        return np.empty(array.shape, held)
    if array.dtype.hasobject and not held.hasobject:
        array = _from_objects(array)
    given = _dtype_of(array)
    if given and given.is_integer and (dtype.is_integer or dtype.is_quantized):
        result = array.astype(held[0] if dtype.is_quantized else held)
        if (wrong := (result != array) | ((result < 0) != (array < 0))).any():
            raise invalid(f"the input {name!r} is {dtype.name}, too small for {array[wrong][0]}")
        return result.view(held)
    is_real = given is not None and (given.is_integer or given.is_floating)
    if (is_real and dtype.is_floating) or (
        dtype.is_complex and (is_real or array.dtype.kind == "c")
    ):
        with np.errstate(over="ignore"):
            return array.astype(held)
    found = f"{given.name if given else array.dtype}{describe(array.shape)}"
    raise invalid(f"the input {name!r} must be {dtype.name}, got {found}; convert it first")


def _dtype_of(array: Array) -> DType | None:
    return dtypes.string if array.dtype.kind in "SU" else dtypes.from_name(array.dtype.name)


def _from_objects(array: Array) -> Array:
    """Tables of mixed columns hold their numbers as objects."""
    is_numeric = all(isinstance(each, int | float | complex | np.generic) for each in array.flat)
    return np.array(array.tolist()) if is_numeric else array


def _as_strings(name: str, array: Array) -> Array:
    result = np.empty(array.size, object)
    for index, each in enumerate(array.flat):
        if isinstance(each, str):
            result[index] = each.encode(errors="surrogateescape")
        elif isinstance(each, bytes):
            result[index] = bytes(each)
        else:
            raise invalid(f"the input {name!r} must hold strings, got a {type(each).__name__}")
    return result.reshape(array.shape)
