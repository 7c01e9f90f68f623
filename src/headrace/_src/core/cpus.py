"""The CPU devices of this process. They share its memory, so a copy between them is free."""

import dataclasses
import functools
import weakref
from collections.abc import Sequence
from typing import Any

from headrace._src.base.dtypes import Array
from headrace._src.core import eager
from headrace._src.core.context import Context
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.meetings import here
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor


class _Host(Device):
    """CPU:0, whose tensors are plain ones."""

    is_host_memory = is_queued = takes_host_handles = True

    def copy_in(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, DeviceTensor):
            return tensor
        if tensor._home.is_host_memory:
            return tensor._payload
        return Tensor(tensor._array, tensor._dtype)

    def execute(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        return self._started(eager.run, op, inputs, attrs)

    def _started(self, run: Any, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        plain = [HOST_DEVICE.copy_in(tensor) for tensor in inputs]
        if attrs.is_placed:  # That has been seen to, and `run` must not send it back.
            attrs = eager.Attrs(op, attrs)
            attrs.is_placed = False
        if (queue := eager.thread.queue) is None:
            return run(op, plain, attrs)
        return queue.add(op, plain, attrs, run)


class _Cpu(_Host):
    """One of the others. It has named resources and seeded random streams of its own."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._resources = eager.resources.fork()
        self._resources.objects = {}
        self._functions: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def copy_in(self, tensor: Tensor) -> Tensor:
        return DeviceTensor(self, HOST_DEVICE.copy_in(tensor), tensor._dtype)

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        return tensor._payload._array

    def dims_of(self, tensor: DeviceTensor) -> Shape:
        return tensor._payload._dims

    def known_value(self, tensor: DeviceTensor) -> Array | None:
        return tensor._payload._static_value

    def execute(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        if op.name.endswith("PartitionedCall") and (own := self._own(attrs["f"])):
            attrs = eager.Attrs(op, attrs | {"f": own})
        results = self._started(self._as_self if op.takes_context else eager.run, op, inputs, attrs)
        return [DeviceTensor(self, result, result._dtype) for result in results]

    def _own(self, function: Any) -> Any:
        """A copy of a function that draws random numbers, since its streams go with it."""
        if function not in self._functions:
            draws = any("seed" in node.attrs for node in function.walk())
            self._functions[function] = dataclasses.replace(function) if draws else None
        return self._functions[function]

    def _as_self(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> list[Tensor]:
        outer, here.device = here.device, self.name
        try:
            return (eager.run if op.takes_functions else self._with_state)(op, inputs, attrs)
        finally:
            here.device = outer

    def _with_state(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> list[Tensor]:
        context = Context(self._resources, node=f"{op.name}{dict(attrs)}")
        try:
            arrays = op.run([tensor._array for tensor in inputs], attrs, context)
        except eager.KERNEL_FAULTS as fault:
            raise eager.explained(op, fault, inputs, attrs) from None
        return list(map(Tensor, arrays, attrs.dtypes))


HOST_DEVICE: Device = _Host("/device:CPU:0")


@functools.cache
def cpu(index: int) -> Device:
    return _Cpu(f"/device:CPU:{index}") if index else HOST_DEVICE


def home_of(tensor: Tensor) -> Device:
    return tensor._home if isinstance(tensor, DeviceTensor) else HOST_DEVICE
