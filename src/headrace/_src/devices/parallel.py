"""A custom device over several others. Each op runs once on each, all at the same time."""

import contextlib
import functools
import itertools
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import dtypes, forks
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import failed_precondition, internal, invalid, unimplemented
from headrace._src.core import debug_strings, device_names, device_registry, placement
from headrace._src.core.arrays import to_array
from headrace._src.core.cpus import home_of
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.meetings import LOCAL_BOARD, Member, here
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor, is_literal, local_task
from headrace._src.devices.crews import Crew
from headrace._src.opkit.shapes import common_shape

_numbers = itertools.count()


class _Parts(NamedTuple):
    tensors: Sequence[Tensor]
    constant: Array | None = None  # The value of all, if the program wrote it down.


class Parallel(Device):
    is_custom = draws_ops = True

    def __init__(self, components: Sequence[str | Device]) -> None:
        super().__init__(f"{local_task.name}/device:PARALLEL:{next(_numbers)}")
        self._components = components
        # Workers run calls in the order of arrival, so two callers could block each other's.
        self._turn = forks.lock()

    def components(self) -> list[Device]:
        """A name is looked up each time, since a worker may have been replaced."""
        return [
            x if isinstance(x, Device) else device_registry.resolve(x) for x in self._components
        ]

    def _leaves(self) -> list[Device]:
        return [leaf for each in self.components() for leaf in _leaves_of(each)]

    def constant(self, array: Array, dtype: DType) -> Tensor:
        parts = [each.constant(array, dtype) for each in self.components()]
        return DeviceTensor(self, _Parts(parts, array), dtype, array.shape)

    def from_scalars(self, values: Sequence[Any]) -> Tensor:
        array, dtype = to_array(list(values))
        self._check_count("packing needs", len(array))
        pairs = zip(self.components(), array, strict=True)
        return self.joined([each.constant(np.array(x, array.dtype), dtype) for each, x in pairs])

    def copy_in(self, tensor: Tensor) -> Tensor:
        raise invalid(f"a tensor cannot be copied to the parallel device {self.name}; use pack")

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        if tensor._payload.constant is not None:
            return tensor._payload.constant
        raise unimplemented(
            f"a tensor on the parallel device {self.name} has no one value; unpack it"
        )

    def known_value(self, tensor: DeviceTensor) -> Array | None:
        return tensor._payload.constant

    def dims_of(self, tensor: DeviceTensor) -> Shape:
        return common_shape(*(part._dims for part in tensor._payload.tensors))

    def summary(self, tensor: DeviceTensor) -> str:
        names = [each.name for each in self.components()]
        if len(set(map(device_names.task_of, names))) == 1:
            names = list(map(device_names.short_name, names))
        texts = map(debug_strings.summary_of, tensor._payload.tensors)
        return "{" + ", ".join(f'"{x}": {y}' for x, y in zip(names, texts, strict=True)) + "}"

    def stored_form(self, tensor: Any) -> Tensor:
        first, *rest = (home_of(x).stored_form(x)._array for x in tensor._payload.tensors)
        if not all(np.array_equal(first, x, equal_nan=first.dtype.kind in "fc") for x in rest):
            raise failed_precondition("a parallel variable is saved only if its components agree")
        return Tensor(first, tensor.dtype)

    def _check_count(self, work: str, count: int) -> None:
        if count != len(self._components):
            wanted = f"{len(self._components)} tensors, one for each component"
            raise invalid(f"on {self.name}, {work} {wanted}; got {count}")

    def joined(self, parts: Sequence[Tensor], shape: Shape = None) -> Tensor:
        if len(kinds := dict.fromkeys(part.dtype.name for part in parts)) > 1:
            raise internal(f"all components must have one dtype, got {' and '.join(kinds)}")
        return DeviceTensor(self, _Parts(parts), parts[0].dtype, shape)

    def pack(self, tensors: Sequence[Any]) -> Tensor:
        self._check_count("packing needs", len(tensors))
        parts = []
        for index, (tensor, device) in enumerate(zip(tensors, self.components(), strict=True)):
            if home_of(tensor) is not self:
                is_handle = tensor.dtype is dtypes.resource
                parts.append(tensor if is_handle else placement.copied(tensor, device))
            elif tensor._payload.constant is not None:
                parts.append(tensor._payload.tensors[index])
            else:
                raise invalid(f"a tensor that is on {self.name} already cannot be packed")
        return self.joined(parts)

    def unpack(self, tensor: Any, count: int) -> list[Tensor]:
        self._check_count("unpacking gives", count)
        if home_of(tensor) is not self:
            raise invalid(
                f"only a tensor on {self.name} can be unpacked, got one on {tensor.device}"
            )
        return list(map(placement.alias, tensor._payload.tensors))

    def receive(
        self, op: Any, inputs: Sequence[Tensor], attrs: Any, is_requested: bool
    ) -> Sequence[Tensor]:
        if not is_requested:
            raise internal(
                f"{op.name} has an input on the parallel device {self.name}, so it must run inside "
                "`with` that device; or unpack the input first"
            )
        if op.name == "TPUReplicatedInput":
            return [self.pack(inputs)]
        if op.name == "TPUReplicatedOutput":
            return self.unpack(inputs[0], attrs["num_replicas"])
        may_block = op.is_communication or op.takes_functions
        takes_turn = may_block and any(leaf.is_remote for leaf in self._leaves())
        with self._turn if takes_turn else contextlib.nullcontext():
            return self.join(self.start(op, inputs, attrs))

    def start(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Crew:
        """Begin the op on every component. The thread's cancellation managers can end it."""
        devices = self.components()
        rows = [self._parts_of(op, *pair) for pair in enumerate(inputs)]
        members = self._members(devices) if op.takes_context else [None] * len(devices)
        return Crew(
            [
                functools.partial(_run, device, member, op, [row[index] for row in rows], attrs)
                for index, (device, member) in enumerate(zip(devices, members, strict=True))
            ]
        )

    def join(self, crew: Crew, shapes: Sequence[Shape] = ()) -> list[Tensor]:
        """The outputs. With `shapes`, asking for theirs need not wait for the components."""
        results = crew.join()
        if len(counts := sorted({len(each) for each in results})) > 1:
            raise internal(f"all components must give as many outputs, got {counts}")
        outputs = zip(zip(*results, strict=True), [*shapes, *[None] * counts[0]], strict=False)
        return [self.joined(parts, shape) for parts, shape in outputs]

    def _parts_of(self, op: Any, position: int, tensor: Any) -> Sequence[Tensor]:
        if home_of(tensor) is self:
            return tensor._payload.tensors
        if is_literal(tensor):
            return [each.constant(tensor._array, tensor.dtype) for each in self.components()]
        raise invalid(
            f"{op.name} runs on the parallel device {self.name}, but its input {position} is an "
            f"ordinary tensor on {tensor.device}; pack it, or make it inside `with` the device"
        )

    def _members(self, devices: Sequence[Device]) -> list[Any]:
        """Collectives join all the devices that are not parallel, in nested ones too."""
        if (first := here.member) is None or here.device != self.name:
            leaves = self._leaves()
            remote: list[Any] = [each for each in leaves if each.is_remote]
            is_twice = len(set(remote)) < len(remote)
            refusal = "a worker can take part in a collective only once" if is_twice else ""
            board = remote[0].board if remote else LOCAL_BOARD
            first = Member(uuid.uuid4().int, 0, len(leaves), board, refusal)
        counts = (len(_leaves_of(each)) for each in devices[:-1])
        return [first._replace(rank=x) for x in itertools.accumulate(counts, initial=first.rank)]


def _leaves_of(device: Device) -> list[Device]:
    return device._leaves() if isinstance(device, Parallel) else [device]


def _run(device: Device, member: Any, op: Any, inputs: list[Tensor], attrs: Any) -> Any:
    here.member, here.device = member, device.name
    return placement.execute_on(device, op, inputs, attrs)
