"""From what a caller feeds to the array that a model takes, without losing anything silently."""

import sys
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.spec import describe

_LONGEST_FLOAT = int(sys.float_info.max)


def as_feed(name: str, value: Any, dtype: DType) -> Array:
    """Casts within a kind and from integer to float. The result may be the caller's own array."""
    if type(value).__name__ == "MaskedArray":  # Naming `np.ma` would import it.
        raise invalid(f"the input {name!r} is a masked array; fill its masked values first")
    if hasattr(value, "dense_shape") or hasattr(value, "ragged_rank"):
        raise invalid(f"the input {name!r} must be a dense tensor, got a {type(value).__name__}")
    try:
        # Fixed-width strings would lose their trailing zero bytes.
        array = np.asarray(value, object if dtype is dtypes.string else None)
    except (ValueError, TypeError) as error:
        raise invalid(f"the input {name!r} is no array: {error}") from None
    held = numpy_dtype(dtype)
    if dtype is dtypes.string:
        return _as_strings(name, array)
    if array.size == 0:
        return np.empty(array.shape, held)
    # NumPy holds Python's longest integers as objects, or beside negative ones as floats.
    is_listed = array.dtype.kind == "f" and dtype.is_integer and isinstance(value, list | tuple)
    if (array.dtype.hasobject or is_listed) and not held.hasobject:
        array = _from_objects(name, np.asarray(value, object), dtype)
    if array.dtype == held:
        return array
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


def _from_objects(name: str, array: Array, dtype: DType) -> Array:
    """Tables of mixed columns hold their numbers as objects too."""
    if not all(isinstance(each, int | float | complex | np.generic) for each in array.flat):
        return array
    integers = [each for each in array.flat if type(each) is int]
    if dtype.is_integer and len(integers) == array.size:
        low, high, held = int(dtype.min), int(dtype.max), numpy_dtype(dtype)
    elif dtype.is_floating and integers and np.array(array.tolist()).dtype.hasobject:
        low, high, held = -_LONGEST_FLOAT, _LONGEST_FLOAT, np.dtype(np.float64)
    else:
        return np.array(array.tolist())
    for each in integers:
        if not low <= each <= high:
            raise invalid(f"the input {name!r} is {dtype.name}, too small for {each}")
    return array.astype(held)


def _as_strings(name: str, array: Array) -> Array:
    if set(map(type, array.ravel().tolist())) == {bytes}:
        return array
    result = np.empty(array.size, object)
    for index, each in enumerate(array.flat):
        if isinstance(each, str):
            result[index] = each.encode(errors="surrogateescape")
        elif isinstance(each, bytes):
            result[index] = bytes(each)
        else:
            raise invalid(f"the input {name!r} must hold strings, got a {type(each).__name__}")
    return result.reshape(array.shape)
