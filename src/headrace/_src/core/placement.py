"""Chooses the device of each eager op, and brings its inputs there.

An op comes here only if its thread asks for a device other than the host, if one of its inputs is
on such a device, or if it calls a function whose nodes ask for devices.
"""

import contextlib
import importlib
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import InvalidArgumentError, invalid
from headrace._src.core import device_names, eager, executors
from headrace._src.core.cpus import HOST_DEVICE, home_of
from headrace._src.core.device_registry import resolve, state
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.handlers import handled_by
from headrace._src.core.tensor import Tensor, is_literal

POLICIES = ("silent", "warn", "explicit", "silent_for_int32")


class _Scope(threading.local):
    request: str | Device = ""  # What the thread asks for. It is empty if any device will do.
    policy = "silent"  # For an input on the wrong device. The class has the process's own.


scope = _Scope()


class _Placer:
    """Takes a thread's ops, as an executor does, while the thread asks for a device."""

    def submit(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        return execute(op, inputs, attrs)

    def constant(self, array: Array, dtype: DType) -> Tensor:
        return constant(array, dtype)


_PLACER = _Placer()


def requested() -> Device:
    request = scope.request
    return request if isinstance(request, Device) else resolve(request)


def ask_for(request: str | Device) -> str | Device:
    """Send this thread's ops to a device from now on. Gives the request that this replaces."""
    outer, scope.request = scope.request, request
    try:
        is_host = requested() is HOST_DEVICE
    except InvalidArgumentError:
        is_host = False  # As in TensorFlow, it is the first op that fails.
    except BaseException:
        scope.request = outer
        raise
    executors.route(eager.thread.queue, None if is_host else _PLACER)
    return outer


@contextlib.contextmanager
def asking_for(request: str | Device) -> Iterator[None]:
    outer = ask_for(request)
    try:
        yield
    finally:
        ask_for(outer)


def within(outer: str | Device, name: str | None) -> str | Device:
    """The request of a scope inside another. It takes from that what it leaves open."""
    if not name:
        return "" if name is None else outer
    if isinstance(outer, Device):
        outer = device_names.task_of(outer.name)
    return device_names.merged(outer, name)


@contextlib.contextmanager
def beneath_devices() -> Iterator[None]:
    """For a device's own ops: no tape sees them, and they ask for no device."""
    with asking_for(""), handled_by(None):
        yield


def set_default_policy(policy: str) -> None:
    """The copy policy of every thread that has not set `scope.policy`."""
    _Scope.policy = policy


def constant(array: Array, dtype: DType) -> Tensor:
    """A tensor with this value, on the device that this thread asks for."""
    device = requested()
    if not device.is_custom:
        return device.constant(array, dtype)
    with beneath_devices():
        return device.constant(array, dtype)


def execute(op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
    """Run an op where this thread asks, or else where its inputs lead."""
    if request := scope.request:
        device = resolve(request) if isinstance(request, str) else request
        if device.is_queued and type(attrs) is eager.Attrs and not op.holds_objects:
            for tensor in inputs:  # Most often there is nothing to decide and nothing to copy.
                if type(tensor) is not DeviceTensor or tensor._home is not device:
                    break
            else:
                if device.has_kernel(op):
                    return device.execute(op, inputs, attrs)
        return execute_on(device, op, inputs, attrs)
    drawing = [x._home for x in inputs if isinstance(x, DeviceTensor) and x._home.draws_ops]
    custom = (home for home in drawing if home.is_custom)
    device = next(custom, drawing[0]) if drawing else HOST_DEVICE
    return execute_on(device, op, inputs, attrs, is_requested=False)


def execute_on(
    device: Device, op: Any, inputs: Sequence[Tensor], attrs: Any, is_requested: bool = True
) -> Sequence[Tensor]:
    """Run an op on this device, unless it uses a resource that only another can reach."""
    if type(attrs) is not eager.Attrs:
        attrs = eager.Attrs(op, attrs)
    if not device.is_queued and (queue := eager.thread.queue) is not None:
        queue.wait()  # What is queued comes first in the program.
    if device.is_custom:
        return _execute_custom(device, op, inputs, attrs, is_requested)
    if op.holds_objects:
        # Found by name: what cuts up functions is far above this layer.
        calls = importlib.import_module("headrace._src.devices.calls")
        if (outputs := calls.spread(device, op, inputs, attrs)) is not None:
            return outputs
    if not op.takes_functions and dtypes.resource in [x._dtype for x in inputs]:
        if op.name == "IdentityN":  # Each handle stays where it is.
            return [alias(x if x._dtype is dtypes.resource else copied(x, device)) for x in inputs]
        inputs = [home_of(x).member_for(x, device) for x in inputs]
        homes = [home_of(x) for x in inputs if x._dtype is dtypes.resource]
        if not homes[0].is_custom and not (device.reaches(homes[0]) and is_requested):
            device = homes[0]
    elif not device.has_kernel(op):
        if not state.is_soft:
            raise invalid(f"{op.name} cannot run on {device.name}, and placement is not soft")
        device = HOST_DEVICE
    return execute_there(device, op, inputs, attrs, scope.policy)


def execute_there(
    device: Device, op: Any, inputs: Sequence[Tensor], attrs: Any, policy: str = "silent"
) -> Sequence[Tensor]:
    """Run an op on this very device."""
    brought = list(inputs)
    for position, tensor in enumerate(inputs):
        if (home := home_of(tensor)) is device:
            continue
        if tensor._dtype is dtypes.resource and not home.is_custom:
            if not device.reaches(home):
                raise invalid(f"{op.name} on {device.name} cannot use a resource on {home.name}")
            continue
        if policy != "silent" and not home.is_custom and op.name not in ("Identity", "IdentityN"):
            _check_copy(policy, op, position, tensor, device)
        brought[position] = copied(tensor, device)
    return device.execute(op, brought, attrs)


def _execute_custom(
    device: Any, op: Any, inputs: Sequence[Tensor], attrs: Any, is_requested: bool
) -> Sequence[Tensor]:
    homes = dict.fromkeys(home for home in map(home_of, inputs) if home.is_custom)
    if len(homes) > 1 and op.name != "TPUReplicatedInput":  # That one packs what is beneath it.
        names = " and ".join(home.name for home in homes)
        raise invalid(f"the inputs of {op.name} are on different custom devices: {names}")
    with beneath_devices():
        return device.receive(op, inputs, attrs, is_requested)


def _check_copy(policy: str, op: Any, position: int, tensor: Tensor, device: Device) -> None:
    if is_literal(tensor) or (policy == "silent_for_int32" and tensor._dtype is dtypes.int32):
        return
    facts = f"{op.name} runs on {device.name}, but its input {position} is on {tensor.device}"
    if policy != "warn":
        raise invalid(f"{facts}; copy it with identity, or set the device policy to 'silent'")
    warnings.warn(f"{facts}, so it is copied", RuntimeWarning, stacklevel=2)


def copied(tensor: Tensor, device: Device) -> Tensor:
    """The tensor's value on a device. No tape sees the copy."""
    if (home := home_of(tensor)) is device:
        return tensor
    if not home.is_custom and not device.is_custom:
        return device.copy_in(tensor)
    with beneath_devices():
        if isinstance(tensor, DeviceTensor) and home.is_custom:
            tensor = Tensor(home.copy_out(tensor, device.name), tensor._dtype)
        return device.copy_in(tensor)


def alias(tensor: Tensor) -> Tensor:
    """The same value in the same place, as a tensor that no tape knows yet."""
    if isinstance(tensor, DeviceTensor):
        return DeviceTensor(tensor._home, tensor._payload, tensor._dtype, tensor._shape)
    return Tensor(tensor._array, tensor._dtype)


def copy_to(tensor: Tensor, name: str) -> Tensor:
    """The same for a name, for which no other device stands in."""
    return copied(tensor, resolve(name, is_exact=True))
