"""Handles that share memory with the caller, directly or through DLPack."""

import ctypes
import math
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.capi import tensors
from headrace._src.capi.bindings.eager_contexts import Context
from headrace._src.capi.bindings.eager_extras import TFE_TensorHandleDeviceID
from headrace._src.capi.bindings.eager_handles import Handle, TFE_NewTensorHandle, new_handle
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import address_of, ffi, lib
from headrace._src.capi.values import fill, present
from headrace._src.core import dlpack
from headrace._src.core.cpus import HOST_DEVICE, home_of
from headrace._src.core.tensor import Tensor


class _Foreign(Handle):
    """Its owner may write to the memory at any time, so no copy of that is kept."""

    __slots__ = ()

    def resolved(self) -> Any:
        return tensors.owned(tensors.new_tensor(self.tensor._array, self.tensor._dtype))


def _foreign_handle(tensor: Tensor) -> int:
    handle = _Foreign(tensor)
    handle.number = HANDLES["TFE_TensorHandle"].add(handle)
    return handle.number


def _memory(handle: Handle) -> Array:
    """The tensor's own array, which from now on is in one piece."""
    if not home_of(handle.tensor).is_host_memory:
        raise invalid(f"a tensor on {handle.tensor.device} has no memory in this process")
    tensor = HOST_DEVICE.copy_in(handle.tensor)
    if not tensor._array.flags.c_contiguous:
        tensor._array = tensor._array.copy()
    return tensor._array


def TFE_TensorHandleDevicePointer(handle: Handle) -> Any:
    tensor: Any = handle.tensor
    if home_of(tensor).is_custom:
        return tensor._payload.data
    if (array := _memory(handle)).dtype.hasobject:
        return handle.resolved().data
    return ffi.cast("void*", array.ctypes.data)


def TFE_TensorHandleDeviceMemorySize(handle: Handle) -> int:
    return handle.resolved().length if (array := _memory(handle)).dtype.hasobject else array.nbytes


def _check_dims(dims: list[int]) -> None:
    if min(dims, default=0) < 0:
        raise invalid(f"no tensor can have the shape {dims}")


def TFE_NewTensorHandleFromDeviceMemory(
    context: Context,
    device: str,
    dtype: int,
    dims: list[int],
    data: Any,
    length: int,
    deallocator: Any,
    argument: Any,
) -> int:
    """It takes the memory over, even if it fails."""
    keeper = ffi.gc(data, lambda data: deallocator and deallocator(data, length, argument))
    try:
        _check_dims(dims)
        if 0 not in dims:
            present(data, "data")
        if not context.device(device).is_host_memory:
            raise invalid(f"the memory must be on a CPU device of this process, got {device}")
        fields = {"type": dtype, "rank": len(dims), "dims": (held := ffi.new("int64_t[]", dims))}
        fields |= {"data": ffi.cast("char*", data), "length": length}
        array = tensors.borrowed(ffi.new("TF_Tensor*", fields), keeper)
        del held
        tensor = Tensor(array if array.flags.aligned else array.copy(), tensors.dtype_of(dtype))
        tensor = context.copy(tensor, device)
        return new_handle(tensor) if array.dtype.hasobject else _foreign_handle(tensor)
    except BaseException:
        ffi.release(keeper)
        raise


def allocated(dtype: int, dims: list[int]) -> Any:
    """A TF_Tensor with room for this shape, for the caller to delete."""
    _check_dims(dims)
    if (kind := tensors.dtype_of(dtype))._kind == "handle":
        raise invalid(f"a tensor of {kind.name} cannot be allocated")
    size = ffi.sizeof("TF_TString") if kind is dtypes.string else lib.TF_DataTypeSize(dtype)
    if not (made := lib.TF_AllocateTensor(dtype, dims, len(dims), size * math.prod(dims))):
        raise MemoryError(f"there is no memory for a tensor of shape {dims}")
    return made


def TFE_AllocateHostTensor(context: Context, dtype: int, dims: list[int]) -> Any:
    return allocated(dtype, dims)


def TFE_NewTensorHandleFromTensor(context: Context, tensor: Any) -> int:
    return TFE_NewTensorHandle(tensor)


def TFE_NewTensorHandleFromScalar(dtype: int, data: bytes) -> int:
    if not 0 < lib.TF_DataTypeSize(dtype) == len(data):
        raise invalid(f"{len(data)} bytes are not one {tensors.dtype_of(dtype).name}")
    return TFE_NewTensorHandle(
        tensors.owned(lib.headrace_copy_tensor(dtype, [], 0, data, len(data)))
    )


def TFE_GetDLDevice(handle: Handle) -> Any:
    """The caller uses C++'s `delete`, so it comes from the program's `new`, if it has one."""
    _memory(handle)
    process = ctypes.CDLL(None)
    allocate = getattr(process, "_Znwm", process.malloc)
    allocate.restype = ctypes.c_void_p
    device = ffi.cast("int32_t*", allocate(ctypes.c_size_t(8)))
    fill(device, [dlpack.CPU, TFE_TensorHandleDeviceID(handle)])
    return device


def TFE_HandleToDLPack(handle: Handle) -> Any:
    capsule = dlpack.to_capsule(_memory(handle), handle.tensor.dtype)
    dlpack.header_of(capsule).device_id = TFE_TensorHandleDeviceID(handle)
    return ffi.cast("void*", dlpack.released(capsule))


def TFE_HandleFromDLPack(managed: Any, context: Context) -> int:
    """A tensor that is refused stays the caller's."""
    capsule = dlpack.capsule_at(address_of(present(managed, "the DLPack tensor")))
    return _foreign_handle(Tensor(*dlpack.from_capsule(capsule)))
