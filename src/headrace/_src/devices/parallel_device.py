"""The parallel device as programs use it."""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from headrace._src.base.errors import internal, invalid, unimplemented
from headrace._src.core import device_names, device_registry, dispatch, placement
from headrace._src.core.conversion import convert
from headrace._src.core.cpus import cpu, home_of
from headrace._src.core.devices import Device
from headrace._src.core.eager import Attrs, active_handler
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.devices import variables
from headrace._src.devices.parallel import Parallel
from headrace._src.graph.replay import Closure
from headrace._src.state.variable import Variable
from headrace._src.structures import nest


def _component(given: Any) -> str | Device:
    if isinstance(given, ParallelDevice):
        return given._device
    name = getattr(given, "name", given)
    if not isinstance(name, str):
        raise invalid(f"a component is given by its name, got {given!r:.80}")
    found = device_registry.resolve(name)
    parts = device_names.parts_of(device_registry.completed(name))
    if found.is_host_memory and parts["type"] == "CPU":
        return cpu(int(parts["index"]))  # It need not have been configured.
    return found.name if found.is_remote else found


class _Entered(threading.local):
    def __init__(self) -> None:
        self.requests: list[Any] = []


class ParallelDevice:
    """Inside `with device:`, each op runs once on each component device, all at the same time.

    Its tensors have a value for each component. `pack` makes one of ordinary tensors, and a
    constant that is made inside has the same value in all. Nothing else is implicit: an ordinary
    tensor is no input for it, and its tensors are none for ops outside it.
    """

    def __init__(self, components: Sequence[Any]) -> None:
        if isinstance(components, str) or not (components := list(components)):
            raise invalid(f"a parallel device needs a list of devices, got {components!r}")
        self._device = Parallel(list(map(_component, components)))
        self._entered = _Entered()
        weakref.finalize(self, device_registry.add(self._device).undo)

    @property
    def name(self) -> str:
        """The full name, which `device` takes too."""
        return self._device.name

    @property
    def components(self) -> tuple[str, ...]:
        """The full name of each component device."""
        return tuple(getattr(each, "name", each) for each in self._device._components)

    @property
    def device_ids(self) -> Tensor:
        """A parallel tensor that holds each component's number, from 0."""
        return self._device.from_scalars(range(len(self.components)))

    def pack(self, tensors: Sequence[Any]) -> Any:
        """A parallel tensor of one tensor for each component.

        Variables give a parallel variable. Nests of tensors or variables give a nest.
        """
        tensors = list(tensors)
        self._device._check_count("packing needs", len(tensors))
        leaves = nest.flatten(tensors[0], expand_composites=True)
        if not any(isinstance(leaf, Tensor | Variable | np.ndarray) for leaf in leaves):
            return None if tensors[0] is None else self._packed(*tensors)  # Lists of numbers.
        return nest.map_structure(self._packed, *tensors, expand_composites=True)

    def unpack(self, parallel_tensor: Any) -> list[Any]:
        """Each component of a parallel tensor or variable, or of a nest of them."""
        leaves = nest.flatten(parallel_tensor, expand_composites=True)
        rows = list(map(self._unpacked, leaves))
        return [
            nest.pack_sequence_as(parallel_tensor, [row[i] for row in rows], expand_composites=True)
            for i in range(len(self.components))
        ]

    def _packed(self, *values: Any) -> Any:
        _check_eager()
        if all(value is None for value in values):
            return None
        if all(isinstance(value, Variable) for value in values):
            return variables.packed(self._device, values)
        with placement.asking_for(""):
            tensors = list(map(convert, values))
        if len(kinds := dict.fromkeys(tensor.dtype.name for tensor in tensors)) > 1:
            raise internal(f"all components must have one dtype, got {' and '.join(kinds)}")
        given = {"N": len(tensors)}
        return self._applied(raw.TPUReplicatedInput, tensors, given, lambda x: self.unpack(x[0]))[0]

    def _unpacked(self, value: Any) -> list[Any]:
        _check_eager()
        if value is None:
            return [None] * len(self.components)
        is_ours = isinstance(value, Variable) and home_of(value.handle) is self._device
        with placement.asking_for(self._device if is_ours else ""):
            tensor = convert(value)
        parts = self._device.unpack(tensor, len(self.components))

        def backward(gradients: list[Any]) -> list[Any]:
            with placement.asking_for(""):
                pairs = zip(gradients, parts, strict=True)
                return [self._packed(*(raw.ZerosLike(y) if x is None else x for x, y in pairs))]

        given = {"num_replicas": len(self.components)}
        return self._applied(raw.TPUReplicatedOutput, [tensor], given, backward)

    def _applied(
        self, op: Any, inputs: list[Tensor], given: Any, backward: Callable[..., Any]
    ) -> list[Tensor]:
        attrs = Attrs(op, dispatch.resolved(op, inputs, given) | {GRADIENT_ATTR: Closure(backward)})
        with self:
            return list(active_handler().apply(op, inputs, attrs))

    def __enter__(self) -> Self:
        _check_eager()
        self._entered.requests.append(placement.ask_for(self._device))
        return self

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        placement.ask_for(self._entered.requests.pop())

    def __repr__(self) -> str:
        return f"<ParallelDevice {self.name} over {', '.join(self.components)}>"


def _check_eager() -> None:
    if current_trace() is not None:
        raise unimplemented(
            "a trace cannot use a ParallelDevice; call the function inside `with` it"
        )
