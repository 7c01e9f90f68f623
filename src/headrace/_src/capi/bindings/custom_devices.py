"""Custom devices whose callbacks are C functions. Each belongs to one context."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import UnimplementedError, already_exists, internal, invalid
from headrace._src.capi.bindings.eager_contexts import Context
from headrace._src.capi.bindings.eager_handles import end_handle, new_handle
from headrace._src.capi.callbacks import c_text, checked, lent
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi, lib
from headrace._src.capi.tensors import dtype_of
from headrace._src.capi.values import items_at
from headrace._src.core import placement
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor
from headrace._src.devices.custom import checked_name

_VERSION = 4
_HANDLES = HANDLES["TFE_TensorHandle"]


def _check(given: Any, what: str, *required: str) -> None:
    if given.version != _VERSION:
        raise invalid(f"the version of {what} must be {_VERSION}, got {given.version}")
    for name in required:
        if not getattr(given, name):
            raise invalid(f"{what} must have {name}")


@contextlib.contextmanager
def _handles_for(tensors: Sequence[Tensor]) -> Iterator[list[int]]:
    numbers = [new_handle(each) for each in tensors]
    try:
        yield numbers
    finally:
        for number in numbers:
            end_handle(number)


class _Data:
    """What C keeps for one tensor. It is released with the last handle."""

    def __init__(self, data: Any, methods: Any) -> None:
        self.data, self.methods = data, ffi.new("TFE_CustomDeviceTensorHandle*", methods)

    def __del__(self) -> None:
        if self.methods.deallocator:
            self.methods.deallocator(self.data)


class CustomDevice(Device):
    is_custom = draws_ops = True

    def __init__(self, name: str, context: Context, callbacks: Any, info: Any) -> None:
        super().__init__(name)
        self._context, self._info = context, info
        self._callbacks = ffi.new("TFE_CustomDevice*", callbacks)
        self._is_deleted = False

    def delete(self) -> None:
        self._is_deleted = True
        del self._context.custom_devices[self.name]
        self._callbacks.delete_device(self._info)

    def _call(self, name: str, *arguments: Any) -> Any:
        if self._is_deleted:
            raise invalid(f"the device {self.name} has been deleted with its context")
        with placement.beneath_devices():
            return checked(getattr(self._callbacks, name), *arguments, after=(self._info,))

    def _taken(self, number: int, callback: str) -> Tensor:
        if number not in _HANDLES:
            raise internal(f"{callback} of {self.name} gave neither a handle nor an error")
        tensor = _HANDLES[number].tensor
        end_handle(number)
        return tensor

    def copy_in(self, tensor: Tensor) -> Tensor:
        name = "copy_tensor_to_device"
        with _handles_for([tensor]) as (number,):
            return self._taken(self._call(name, self._context.number, number), name)

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        name = "copy_tensor_from_device"
        with _handles_for([tensor]) as (number,):
            copy = self._taken(self._call(name, self._context.number, number, c_text(target)), name)
        if copy.dtype is not tensor.dtype or copy.device == self.name:
            found = f"{copy.dtype.name} on {copy.device}"
            raise internal(f"{name} of {self.name} must give a {tensor.dtype.name}, got {found}")
        return copy._array

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        if not self._callbacks.pack:
            return super().pack(tensors)
        with _handles_for(tensors) as numbers:
            packed = self._call("pack", self._context.number, numbers, len(numbers))
            return self._taken(packed, "pack")

    def destination(self, op: Any) -> str:
        """The device to ask for, for an EagerOp whose inputs on custom devices are all here."""
        if self._callbacks.shall_pin_to_this_device:
            with lent("TFE_Op", op) as number, contextlib.suppress(UnimplementedError):
                is_pinned = checked(self._callbacks.shall_pin_to_this_device, number)
                return self.name if is_pinned else op.device or "CPU:0"
        return op.device

    def receive(
        self, op: Any, inputs: Sequence[Tensor], attrs: Any, is_requested: bool
    ) -> Sequence[Tensor]:
        """The callback gets the op as the program described it, with a function's own name."""
        described = getattr(self._context.described, "op", lambda: None)()
        if described is None or [id(x.tensor) for x in described.inputs] != list(map(id, inputs)):
            raise invalid(f"the device {self.name} runs only ops of its own context")
        count, outputs = ffi.new("int*", room := len(attrs.dtypes)), ffi.new("uintptr_t[]", room)
        with lent("TFE_Op", described) as number:
            self._call("execute", number, count, outputs)
        return [self._taken(each, "execute") for each in list(outputs)[: count[0]]]

    def dims_of(self, tensor: DeviceTensor) -> Shape:
        data, methods = tensor._payload.data, tensor._payload.methods
        sizes = [checked(methods.dim, data, x) for x in range(checked(methods.num_dims, data))]
        return tuple(None if size < 0 else size for size in sizes)

    def summary(self, tensor: DeviceTensor) -> str | None:
        if not (summarize := tensor._payload.methods.summarize):
            return None
        buffer = ffi.gc(checked(summarize, tensor._payload.data), lib.TF_DeleteBuffer)
        text = items_at(ffi.cast("char*", buffer[0].data), buffer.length, "the summary")
        return text.decode(errors="backslashreplace")


def TFE_RegisterCustomDevice(context: Context, callbacks: Any, name: str | None, info: Any) -> None:
    try:
        copies = "copy_tensor_to_device", "copy_tensor_from_device"
        _check(callbacks, "a custom device", *copies, "execute", "delete_device")
        device = CustomDevice(full := checked_name(name), context, callbacks, info)
        is_physical = full in context.device_names()
        if is_physical or context.custom_devices.setdefault(full, device) is not device:
            raise already_exists(f"there is already a device named {full}")
    except Exception:
        if callbacks.delete_device:
            callbacks.delete_device(info)
        raise
    context.endings.append(device.delete)


def TFE_IsCustomDevice(context: Context, name: str) -> bool:
    return name in context.custom_devices


def TFE_NewCustomDeviceTensorHandle(
    context: Context, name: str | None, dtype: int, data: Any, methods: Any
) -> int:
    held = _Data(data, methods)  # From here on, a failure releases the data.
    _check(methods, "a custom device's tensor", "num_dims", "dim", "deallocator")
    if name not in context.custom_devices:
        raise invalid(f"the context has no custom device named {name!r}")
    return new_handle(DeviceTensor(context.custom_devices[name], held, dtype_of(dtype)))
