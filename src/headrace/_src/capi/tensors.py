"""TF_Tensors to and from arrays."""

import math
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import exhausted, invalid
from headrace._src.capi.native import address_of, ffi, lib
from headrace._src.capi.values import items_at

_STRING_BYTES = ffi.sizeof("TF_TString")
_DTYPES = {each.as_datatype_enum: each for each in dtypes.ALL_DTYPES}
# Resources and variants have no form in C. A tensor of them stands for its array, by its address.
_opaque: dict[int, tuple[Array, Any]] = {}


def dtype_of(number: int) -> DType:
    if (dtype := _DTYPES.get(number)) is None:
        raise invalid(f"there is no dtype with the number {number}")
    return dtype


def _too_short(tensor: Any, shape: list[int]) -> Exception:
    name = dtype_of(tensor.type).name
    return invalid(f"{tensor.length} bytes are too few for a {name} tensor of shape {shape}")


def borrowed(tensor: Any, data: Any = None) -> Array:
    """The value, on the tensor's own memory where it can be: for use only during the call."""
    dtype, shape = dtype_of(tensor.type), ffi.unpack(tensor.dims, tensor.rank)
    if (held := dtype._numpy).hasobject:
        return _strings(tensor, shape) if dtype is dtypes.string else _opaque_array(tensor, shape)
    try:
        return np.ndarray(shape, held, ffi.buffer(data or tensor.data, tensor.length))
    except TypeError:
        raise _too_short(tensor, shape) from None


def owned(tensor: Any) -> Any:
    """The same TF_Tensor, which is deleted once Python lets go of it."""
    return ffi.gc(tensor, lib.TF_DeleteTensor)


def share(tensor: Any) -> Any:
    """A new TF_Tensor on the same memory."""
    if not (made := lib.headrace_share_tensor(tensor)):
        raise _too_short(tensor, ffi.unpack(tensor.dims, tensor.rank))
    return made


def shared(tensor: Any) -> Array:
    """The value, which keeps the tensor's memory alive and is not copied."""
    keeper = owned(share(tensor))
    # It stays writeable, which tells a variable that takes it to make a copy.
    return borrowed(keeper, ffi.gc(keeper.data, lambda data, keeper=keeper: None))


def _strings(tensor: Any, shape: list[int]) -> Array:
    if (count := math.prod(shape)) * _STRING_BYTES > tensor.length:
        raise _too_short(tensor, shape)
    lib.headrace_list_strings(tensor, count, views := ffi.new("TF_StringView[]", count))
    found = (items_at(each.data, each.len, "a string of the tensor") for each in views)
    return np.fromiter(found, object, count).reshape(shape)


def _opaque_array(tensor: Any, shape: list[int]) -> Array:
    if (known := _opaque.get(address_of(tensor.data))) is None:
        raise invalid("a resource or variant tensor must be one that the library has returned")
    return known[0].reshape(shape)


def new_tensor(array: Array, dtype: DType) -> Any:
    """A TF_Tensor with a copy of the value, for the caller to delete."""
    if not array.dtype.hasobject:
        if not array.flags.c_contiguous:
            array = array.copy()
        data = ffi.from_buffer(array)
        made = lib.headrace_copy_tensor(dtype._number, array.shape, array.ndim, data, array.nbytes)
    elif dtype is dtypes.string:
        items = array.ravel().tolist()
        sizes = list(map(len, items))
        made = lib.headrace_pack_strings(array.shape, array.ndim, b"".join(items), sizes)
    else:
        token = ffi.new("char[]", 8)
        _opaque[address_of(token)] = array, token
        forget = lib.headrace_forget_tensor
        made = lib.TF_NewTensor(dtype._number, array.shape, array.ndim, token, 8, forget, ffi.NULL)
    if not made:
        raise exhausted(f"there is no memory for a tensor of shape {list(array.shape)}")
    return made


def forget(data: Any) -> None:
    """The last TF_Tensor that stood for a resource or a variant has gone."""
    del _opaque[address_of(data)]
