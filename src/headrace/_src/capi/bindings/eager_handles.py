"""Tensor handles."""

import math
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi import tensors
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import lib
from headrace._src.core.tensor import Tensor

_HANDLES = HANDLES["TFE_TensorHandle"]


class Handle:
    """`memory` is the TF_Tensor that it was made from or has been resolved to, if there is one."""

    __slots__ = ("memory", "number", "tensor")

    def __init__(self, tensor: Tensor, memory: Any = None) -> None:
        self.tensor, self.memory = tensor, memory
        self.number = 0

    def resolved(self) -> Any:
        """A TF_Tensor with the value. C may write to it, so the handle moves to a copy."""
        if self.memory is None:
            array, dtype = (tensor := self.tensor)._array, tensor._dtype
            self.memory = tensors.owned(tensors.new_tensor(array, dtype))
            if type(tensor) is Tensor and not array.dtype.hasobject:
                self.tensor = Tensor(tensors.shared(self.memory), dtype)
                self.tensor._identity = tensor._identity
        return self.memory

    def dims(self) -> tuple[int, ...]:
        """A device may know only a part of the shape. An unknown size is -1."""
        if (dims := self.tensor._dims) is None:
            return self.tensor._array.shape
        return tuple([-1 if size is None else size for size in dims])


def new_handle(tensor: Tensor, memory: Any = None) -> int:
    """A TFE_TensorHandle, for the caller to delete."""
    handle = Handle(tensor, memory)
    handle.number = number = _HANDLES.add(handle)
    return number


def end_handle(number: int) -> None:
    """By way of the shim, which knows whether the draft of an op still needs it."""
    if number in _HANDLES:
        lib.TFE_DeleteTensorHandle(number)


def TFE_NewTensorHandle(tensor: Any) -> int:
    value = Tensor(tensors.shared(tensor), dtype := tensors.dtype_of(tensor.type))
    # The caller may free its strings once this returns, and they have been copied.
    return new_handle(
        value, None if dtype.name == "string" else tensors.owned(tensors.share(tensor))
    )


def TFE_TensorHandleDataType(handle: Handle) -> int:
    return handle.tensor._dtype._number


def TFE_TensorHandleNumDims(handle: Handle) -> int:
    return len(handle.dims())


def TFE_TensorHandleNumElements(handle: Handle) -> int:
    return -1 if -1 in (dims := handle.dims()) else math.prod(dims)


def _dimension(dims: tuple[int, ...], index: int) -> int:
    if not 0 <= index < len(dims):
        raise invalid(f"the tensor has {len(dims)} dimensions, so none at {index}")
    return dims[index]


def TFE_TensorHandleDim(handle: Handle, index: int) -> int:
    return _dimension(handle.dims(), index)


def TFE_TensorHandleDeviceName(handle: Handle) -> str:
    return handle.tensor.device


def TFE_TensorHandleBackingDeviceName(handle: Handle) -> str:
    return handle.tensor.backing_device


def TFE_TensorHandleCopySharingTensor(handle: Handle) -> int:
    number = _HANDLES.add(handle)
    if handle.number not in _HANDLES:
        handle.number = number
    return number


def TFE_TensorHandleResolve(handle: Handle) -> Any:
    return tensors.share(handle.resolved())


def TFE_TensorHandleCopyToDevice(handle: Handle, context: Any, device: str) -> int:
    return new_handle(context.copy(handle.tensor, device))


def TFE_TensorHandleTensorDebugInfo(handle: Handle) -> tuple[int, ...]:
    return handle.dims()


TFE_TensorDebugInfoOnDeviceNumDims = len
TFE_TensorDebugInfoOnDeviceDim = _dimension
