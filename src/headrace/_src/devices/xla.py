"""The devices on which XLA runs everything: XLA_CPU, and each GPU that JAX finds.

A tensor here holds a buffer in the device's memory, an array on the host, or both: each is made
from the other when it is first needed. A variable is the host's own kind, and does the same.
"""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import UnimplementedError
from headrace._src.core import eager
from headrace._src.core.context import Context, Resources
from headrace._src.core.cpus import HOST_DEVICE
from headrace._src.core.device_registry import state
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.engine import jax_runtime
from headrace._src.engine.jax_runtime import Backend, Buffer
from headrace._src.engine.user_passes import after_passes
from headrace._src.graph.ir import Builder, Function
from headrace._src.mlir.text import ELEMENTS

_PLATFORMS = {"XLA_CPU": "cpu", "GPU": "gpu"}
_SMALL = 64  # Elements. Such a tensor may be a shape, so the host keeps it or waits for it.


def count_devices(device_type: str) -> int:
    return jax_runtime.gpu_count() if device_type == "GPU" else 1


def start_device(device_type: str, index: int) -> Device:
    return XlaDevice(device_type, index)


class _Held:
    __slots__ = ("array", "buffer")

    def __init__(self, value: Array | Buffer) -> None:
        self.array: Array | None = value if isinstance(value, np.ndarray) else None
        self.buffer: Buffer = value if self.array is None else None

    def on_host(self) -> Array:
        if self.array is None:
            self.array = jax_runtime.fetch(self.buffer)
        return self.array


class XlaDevice(Device):
    takes_host_handles = True

    def __init__(self, device_type: str, index: int) -> None:
        super().__init__(f"/device:{device_type}:{index}")
        self._place = _PLATFORMS[device_type], index
        self._handles = _Handles(self)
        self._calls: weakref.WeakKeyDictionary[Function, Any] = weakref.WeakKeyDictionary()
        self._ops: dict[int, Any] = {}

    def backend(self) -> Backend:
        return jax_runtime.backend(*self._place)

    def _kept(self, value: Array | Buffer, dtype: DType) -> Tensor:
        if dtype is dtypes.resource:
            return DeviceTensor(self._handles, Tensor(value, dtype), dtype, value.shape)
        return DeviceTensor(self, _Held(value), dtype, value.shape)

    def copy_in(self, tensor: Tensor) -> Tensor:
        return self._kept(tensor._array, tensor._dtype)

    def constant(self, array: Array, dtype: DType) -> Tensor:
        tensor: Any = self._kept(array, dtype)
        if array.size > _SMALL and dtype in ELEMENTS:
            tensor._payload.buffer = self.backend().send(array)
        return tensor

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        return tensor._payload.on_host()

    def known_value(self, tensor: DeviceTensor) -> Array | None:
        """Gradients ask for axes and shapes, which are worth a wait."""
        is_shape = tensor._dtype.is_integer and math.prod(tensor._dims) <= _SMALL  # type: ignore[arg-type]
        return tensor._array if is_shape else tensor._payload.array

    def has_kernel(self, op: Any) -> bool:
        return op.name != "_Callback" and not op.is_communication

    def execute(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        self.backend()  # Without JAX, every op says so.
        if not _is_for_the_host(op, inputs, attrs):
            program = self._program_for(op, inputs, attrs)
            try:
                results = program(Context(program.resources), list(map(_value_of, inputs)))
                return list(map(self._kept, results, attrs.dtypes))
            except UnimplementedError:
                if op.takes_functions or not state.is_soft:
                    raise
        plain = [Tensor(tensor._array, tensor._dtype) for tensor in inputs]
        return list(map(self.copy_in, HOST_DEVICE.execute(op, plain, attrs)))

    def _program(self, function: Function, resources: Resources) -> Any:
        from headrace._src.engine.xla import XlaProgram  # A list of the devices does not need it.

        return XlaProgram(function, resources, self.backend())

    def _program_for(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Any:
        if op.name.endswith("PartitionedCall"):
            if (program := self._calls.get(function := attrs["f"])) is None:
                # A copy, so that the cache can let go of the original.
                copy = Function(
                    function.name, function.parameters, function.nodes, function.results
                )
                program = self._calls[function] = self._program(
                    after_passes(copy), eager.resources.fork()
                )
            return program
        if (known := self._ops.get(id(attrs))) is not None:
            return known[1]
        builder = Builder()
        # Named as on the host, so that a seeded stream goes on from one device to the other.
        builder.name = f"{op.name}{dict(attrs)}" if "seed2" in attrs else op.name
        parameters = [builder.parameter(Spec(tensor._dtype, None)) for tensor in inputs]
        function = builder.finish(op.name, builder.apply(op, parameters, dict(attrs)))
        program = self._program(function, eager.resources)
        if not op.holds_objects:
            if len(self._ops) >= eager.MOST_REMEMBERED:
                self._ops.clear()
            self._ops[id(attrs)] = attrs, program
        return program


class _Handles(Device):
    """Where an XLA device's handles are. It goes by that device's name, and passes ops on to it.

    Behind a handle is a variable of the host's kind, so a CPU can use it, and so can a SavedModel.
    """

    is_host_memory = takes_host_handles = True

    def __init__(self, device: XlaDevice) -> None:
        super().__init__(device._name)
        self._device = device

    def copy_in(self, tensor: Tensor) -> Tensor:
        is_there = isinstance(tensor, DeviceTensor) and tensor._home is self._device
        return tensor if is_there else self._device.copy_in(tensor)

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        return tensor._payload._array

    def has_kernel(self, op: Any) -> bool:
        return self._device.has_kernel(op)

    def execute(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        return self._device.execute(op, inputs, attrs)


def _value_of(tensor: Any) -> Array | Buffer:
    held = getattr(tensor, "_payload", None)
    if type(held) is _Held:
        return held.array if held.buffer is None else held.buffer
    return (tensor if held is None else held)._array


def _is_for_the_host(op: Any, inputs: Sequence[Tensor], attrs: Any) -> bool:
    """Handles are made there, and lists live there, such as those that a tape keeps of a loop."""
    if dtypes.variant._number in [x._number for x in (*attrs.dtypes, *[x._dtype for x in inputs])]:
        return True
    return not op.takes_functions and dtypes.resource in attrs.dtypes
