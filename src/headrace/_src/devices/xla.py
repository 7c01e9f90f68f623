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
from headrace._src.core.spec import Shape, Spec
from headrace._src.core.tensor import Tensor, new_identity
from headrace._src.engine import jax_runtime
from headrace._src.engine.jax_runtime import Backend, Buffer
from headrace._src.graph.ir import Builder, Function

_PLATFORMS = {"XLA_CPU": "cpu", "GPU": "gpu"}
_SMALL = 64  # Elements. Such a tensor may be a shape, so its value is used from the host if it can.


def count_devices(device_type: str) -> int:
    return jax_runtime.gpu_count() if device_type == "GPU" else 1


def start_device(device_type: str, index: int) -> Device:
    return XlaDevice(device_type, index)


class _Held(Tensor):
    """The payload of a tensor here, and what the host sees of it."""

    __slots__ = ("_buffer", "_host")

    def __init__(self, value: Array | Buffer, dtype: DType) -> None:
        is_array = isinstance(value, np.ndarray)
        self._host, self._buffer = (value, None) if is_array else (None, value)
        self._dtype, self._identity = dtype, new_identity()

    @property
    def _array(self) -> Array:  # type: ignore[override]
        if self._host is None:
            self._host = jax_runtime.fetch(self._buffer)
        return self._host

    @property
    def _dims(self) -> Shape:
        return (self._buffer if self._host is None else self._host).shape


class XlaDevice(Device):
    # Whatever takes a tensor or a variable of the host's can take one of these as well.
    is_host_memory = takes_host_handles = True

    def __init__(self, device_type: str, index: int) -> None:
        super().__init__(f"/device:{device_type}:{index}")
        self._place = _PLATFORMS[device_type], index
        self._calls: weakref.WeakKeyDictionary[Function, Any] = weakref.WeakKeyDictionary()
        self._ops: dict[Any, Any] = {}

    @property
    def _backend(self) -> Backend:
        return jax_runtime.backend(*self._place)

    def _kept(self, value: Array | Buffer, dtype: DType) -> DeviceTensor:
        return DeviceTensor(self, _Held(value, dtype), dtype, tuple(value.shape))

    def copy_in(self, tensor: Tensor) -> Tensor:
        return self._kept(tensor._array, tensor._dtype)

    def constant(self, array: Array, dtype: DType) -> Tensor:
        tensor = self._kept(array, dtype)
        if array.size > _SMALL:
            self._send(tensor._payload)
        return tensor

    def _send(self, held: _Held) -> None:
        from headrace._src.mlir.text import ELEMENTS

        if held._buffer is None and held._dtype in ELEMENTS:
            held._buffer = self._backend.send(held._array)

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        return tensor._payload._array

    def known_value(self, tensor: DeviceTensor) -> Array | None:
        """Gradients ask for axes and shapes, which are worth a wait."""
        held = tensor._payload
        is_shape = held._dtype.is_integer and math.prod(held._dims) <= _SMALL
        return held._array if is_shape else held._host

    def execute(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        held = [x._payload if isinstance(x, DeviceTensor) else x for x in inputs]
        self._backend  # noqa: B018  Without JAX, every op says so.
        if hasattr(call := attrs.get("call"), "graph_for"):
            return self._call_model(call, held, attrs)
        is_call = op.takes_functions
        if _is_for_the_host(op, inputs, attrs):
            return self._on_host(op, held, attrs)
        try:
            return self._run(self._program_for(op, inputs, attrs), held, attrs)
        except UnimplementedError:
            if is_call or not state.is_soft:
                raise
        return self._on_host(op, held, attrs)

    def _run(self, program: Any, held: Sequence[Tensor], attrs: Any, deadline: Any = None) -> Any:
        values = [
            x._buffer if type(x) is _Held and x._buffer is not None else x._array for x in held
        ]
        results = program(Context(program.resources, deadline), values)
        return list(map(self._kept, results, attrs.dtypes))

    def _on_host(self, op: Any, held: Sequence[Tensor], attrs: Any) -> list[Tensor]:
        plain = [Tensor(tensor._array, tensor._dtype) for tensor in held]
        return list(map(self.copy_in, HOST_DEVICE.execute(op, plain, attrs)))

    def _program(self, function: Function, resources: Resources) -> Any:
        from headrace._src.engine.xla import XlaProgram  # A list of the devices does not need it.

        # A copy, so that a cache by the original can let go.
        copy = Function(function.name, function.parameters, function.nodes, function.results)
        return XlaProgram(copy, resources, self._backend)

    def _program_for(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Any:
        if op.name.endswith("PartitionedCall"):
            if (program := self._calls.get(function := attrs["f"])) is None:
                program = self._calls[function] = self._program(function, eager.resources.fork())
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

    def _call_model(self, call: Any, held: list[Tensor], attrs: Any) -> Sequence[Tensor]:
        for position, (name, parameter) in enumerate(call._targets):
            if (wanted := parameter.spec.dtype) is not held[position]._dtype:
                held[position] = Tensor(parameter.checked(name, held[position]._array), wanted)
        programs = self._calls.setdefault(call.key, {})
        if call.variant not in programs:
            programs[call.variant] = self._program(*call.graph_for([x._dtype for x in held]))
        return self._run(programs[call.variant], held, attrs)


def _is_for_the_host(op: Any, inputs: Sequence[Tensor], attrs: Any) -> bool:
    """Handles are made there, and lists live there, such as those that a tape keeps of a loop."""
    kinds = [*(tensor._dtype for tensor in inputs), *attrs.dtypes]
    return dtypes.variant in kinds or (dtypes.resource in attrs.dtypes and not op.takes_functions)
