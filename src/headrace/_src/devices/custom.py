"""Devices that users define with callbacks."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import invalid
from headrace._src.base.registration import Registration
from headrace._src.core import device_names, device_registry, placement
from headrace._src.core.arrays import to_array
from headrace._src.core.conversion import convert
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.eager import HOST
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.spec import Shape, describe
from headrace._src.core.tensor import Tensor, local_task
from headrace._src.core.tensor_shape import TensorShape


class DeviceOp:
    """An op as a custom device receives it.

    name: the op's type, such as "MatMul". A function's call is a "StatefulPartitionedCall".
    inputs: the device's data for each input, flat.
    attrs: the attributes, by name.
    device: the device that was asked for, or "" if the op followed an input here.
    output_dtypes: one for each output, flat.
    """

    def __init__(self, op: Any, inputs: list[Any], attrs: Any, device: str) -> None:
        self._op, self._attrs = op, attrs
        self.name: str = op.name
        self.inputs = inputs
        self.attrs = {name: x for name, x in attrs.items() if name != GRADIENT_ATTR}
        self.device = device
        self.output_dtypes: list[DType] = list(attrs.dtypes)

    def run(self, inputs: Sequence[Any] | None = None, device: str | None = None) -> list[Tensor]:
        """Run the same op on another device, on these tensors or else on `inputs` as they are."""
        given, wanted = (
            self.inputs if inputs is None else inputs,
            self._op.input_dtypes(self._attrs),
        )
        if len(given) != len(wanted):
            raise invalid(f"{self.name} takes {len(wanted)} inputs, got {len(given)}")
        with placement.beneath_devices():
            tensors = list(map(convert, given, wanted))
            with placement.asking_for(device or ""):
                return list(HOST.apply(self._op, tensors, self._attrs))

    def __repr__(self) -> str:
        return f"<DeviceOp {self.name} with {len(self.inputs)} inputs>"


class _Held:
    """A user's data. Several tensors may share it, and it is released after the last."""

    __slots__ = ("__weakref__", "data")

    def __init__(self, data: Any, release: Callable[[Any], Any] | None) -> None:
        self.data = data
        if release is not None:
            weakref.finalize(self, release, data)


class _CallbackDevice(Device):
    is_custom = draws_ops = True

    def __init__(self, name: str, callbacks: dict[str, Any]) -> None:
        super().__init__(name)
        self._callbacks = callbacks
        self.is_deleted = False

    def _call(self, name: str, *arguments: Any) -> Any:
        if self.is_deleted:
            raise invalid(f"the device {self.name} is no longer registered")
        with placement.beneath_devices():
            return self._callbacks[name](*arguments)

    def _held(self, data: Any) -> _Held:
        return _Held(data, self._callbacks["release"])

    def copy_in(self, tensor: Tensor) -> Tensor:
        data = self._call("copy_in", tensor)
        return DeviceTensor(self, self._held(data), tensor.dtype, tensor._dims)

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        value = self._call("copy_out", tensor._payload.data, target)
        is_tensor = isinstance(value, Tensor)
        array, dtype = (value._array, value.dtype) if is_tensor else to_array(value, tensor.dtype)
        if dtype is not tensor.dtype or not TensorShape(tensor._shape).is_compatible_with(
            array.shape
        ):
            wanted = f"{tensor.dtype.name}{describe(tensor._shape)}"
            found = f"{dtype.name}{describe(array.shape)}"
            raise invalid(f"copy_out of {self.name} must give {wanted}, got {found}")
        return array

    def receive(
        self, op: Any, inputs: Sequence[Tensor], attrs: Any, is_requested: bool
    ) -> Sequence[Tensor]:
        here: list[Any] = [placement.copied(tensor, self) for tensor in inputs]
        data = [tensor._payload.data for tensor in here]
        results = self._call(
            "execute", DeviceOp(op, data, attrs, self.name if is_requested else "")
        )
        results = [] if results is None else results
        is_listed = isinstance(results, list | tuple)
        # Data that is only handed on is held already, and must be released just once.
        known = {id(tensor._payload.data): tensor._payload for tensor in here}
        held = []
        for each in results if is_listed else ():
            if id(each) not in known:
                known[id(each)] = self._held(each)
            held.append(known[id(each)])
        if not is_listed or len(held) != len(attrs.dtypes):
            wanted = f"a list of {len(attrs.dtypes)} results for {op.name}"
            raise invalid(f"execute of {self.name} must give {wanted}, got {results!r:.80}")
        return [DeviceTensor(self, *pair) for pair in zip(held, attrs.dtypes, strict=True)]

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        if self._callbacks["pack"] is None:
            return super().pack(tensors)
        if len({tensor.dtype for tensor in tensors}) != 1:
            raise invalid(f"packing needs tensors of one dtype, got {[x.dtype for x in tensors]}")
        return DeviceTensor(self, self._held(self._call("pack", list(tensors))), tensors[0].dtype)

    def dims_of(self, tensor: DeviceTensor) -> Shape:
        data = tensor._payload.data
        if self._callbacks["shape"] is not None:
            return TensorShape(self._call("shape", data))._dims
        return TensorShape(data.shape)._dims if hasattr(data, "shape") else tensor._array.shape

    def summary(self, tensor: DeviceTensor) -> str | None:
        if self.is_deleted:
            return "<lost with its device>"
        is_given = self._callbacks["summary"] is not None
        return str(self._call("summary", tensor._payload.data)) if is_given else None


class DeviceRegistration(Registration):
    """Undoes the registration of a device, and reaches what no op does."""

    def __init__(self, device: Device, undo: Callable[[], Any]) -> None:
        super().__init__(undo)
        self._device = device

    @property
    def name(self) -> str:
        """The device's full name."""
        return self._device.name

    def pack(self, tensors: Sequence[Any]) -> Tensor:
        """One tensor on the device, which its `pack` callback makes of these."""
        return self._device.pack(list(map(convert, tensors)))


def checked_name(name: Any) -> str:
    """The usual spelling of a name that must be full."""
    if not isinstance(name, str) or len(parts := device_names.parts_of(name)) != 5:
        example = f"{local_task.name}/device:CUSTOM:0"
        raise invalid(f"a device needs a full name, such as {example}; got {name!r}")
    return device_names.name_of(parts)


def register_device(
    name: str,
    *,
    copy_in: Callable[[Tensor], Any],
    copy_out: Callable[[Any, str], Any],
    execute: Callable[[DeviceOp], Sequence[Any] | None],
    pack: Callable[[list[Tensor]], Any] | None = None,
    shape: Callable[[Any], Sequence[int | None]] | None = None,
    summary: Callable[[Any], str] | None = None,
    release: Callable[[Any], Any] | None = None,
    delete: Callable[[], Any] | None = None,
) -> DeviceRegistration:
    """Add a device by its full name. It keeps each tensor as data, which may be any object.

    copy_in: from a tensor to data. It also gets each input of an op that is not here yet.
    copy_out: from data and the name of the target device to a tensor or an array.
    execute: from an op to a list with data for each output. `op.run()` runs it elsewhere.
    pack: from several tensors to data that stands for them all.
    shape: from data to its shape, if that is not `data.shape`.
    summary: from data to a text, which is printed in place of the value.
    release: gets data that no tensor needs any more.
    delete: called once, when the registration is undone or if it fails.
    """
    required = {"copy_in": copy_in, "copy_out": copy_out, "execute": execute}
    optional = {"pack": pack, "shape": shape, "summary": summary, "release": release}
    try:
        for label, callback in (required | optional | {"delete": delete}).items():
            if not callable(callback) and (callback is not None or label in required):
                raise invalid(f"{label} must be a function, got {callback!r:.80}")
        device = _CallbackDevice(checked_name(name), required | optional)
        registration = device_registry.add(device)
    except Exception:
        if callable(delete):
            delete()
        raise

    def undo() -> None:
        registration.undo()
        device.is_deleted = True
        if delete is not None:
            delete()

    return DeviceRegistration(device, undo)
