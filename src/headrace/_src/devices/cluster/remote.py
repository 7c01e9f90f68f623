"""A worker's CPU, as the client sees it."""

import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core import cancellation, eager, registry
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.meetings import LOCAL_BOARD, here
from headrace._src.core.op import check_sizes
from headrace._src.core.spec import Shape, Spec
from headrace._src.core.tensor import Tensor
from headrace._src.devices.cluster import wire
from headrace._src.devices.cluster.boards import RemoteBoard
from headrace._src.devices.cluster.channel import Channel, Slot

# These hold objects of the client's, or print, which is of use only where the user looks.
_CLIENT_OPS = ("_Callback", "_Resource", "Print", "PrintV2")
# Once their shapes have been checked, the ops of these families do not fail, but for the few below.
_SURE_FAMILIES = {"activations", "arithmetic", "casts", "complex_numbers", "convolution"}
_SURE_FAMILIES |= {"convolution_gradients", "einsum", "elementary", "filling", "joining", "logic"}
_SURE_FAMILIES |= {"matmul", "pooling", "pooling_gradients", "reductions", "reshaping", "slicing"}
_SURE_OPS = ("Identity", "StopGradient", "Softmax", "LogSoftmax")
_UNSURE_ON_INTEGERS = ("Div", "Mod", "Pow", "Reciprocal", "Inv")
_HEAVY = 1 << 16  # Elements in an op's outputs. From this on, it does not wait for a full batch.


class _Kind:
    """An op with its attributes, which the worker has been told of."""

    def __init__(self, op: Any, attrs: Any, slot: Slot, versions: Any) -> None:
        self.slot, self.versions = slot, versions
        self.attrs = None if op.takes_functions else attrs  # So that its id stays taken.
        self.is_sure = not op.stateful and (
            op.name in _SURE_OPS or registry.families()[op.name] in _SURE_FAMILIES
        )
        if any(part in op.name for part in _UNSURE_ON_INTEGERS):
            self.is_sure &= not any(dtype.is_integer for dtype in attrs.dtypes)
        self.may_wait = op.takes_context or op.stateful
        self.shapes: dict[Any, tuple[list[Shape], int | None]] = {}


class RemoteDevice(Device):
    is_remote = is_queued = True

    def __init__(self, channel: Channel, token: str) -> None:
        super().__init__(f"{channel.task}/device:CPU:0")
        self.channel = channel
        self.board = RemoteBoard(channel.actor, channel.task, token)
        self._kinds: dict[int, _Kind] = {}
        self._functions: weakref.WeakKeyDictionary[Any, _Kind] = weakref.WeakKeyDictionary()
        self._serials = itertools.count()
        self._seeds = eager.resources.fork()  # Setting the seed empties its states.

    def has_kernel(self, op: Any) -> bool:
        return op.name in registry.families() and op.name not in _CLIENT_OPS

    def copy_in(self, tensor: Tensor) -> Tensor:
        home, dtype = getattr(tensor, "_home", None), tensor._dtype
        if dtype is dtypes.resource:
            raise invalid(f"a resource on {tensor.device} cannot be copied to {self.name}")
        if not isinstance(home, RemoteDevice) or tensor._static_value is not None:
            array = tensor._array  # It is sent with the first op that needs it.
            return DeviceTensor(self, Slot(self.channel, array), dtype, array.shape)
        assert isinstance(tensor, DeviceTensor)
        source, channel, slot = home.channel, self.channel, Slot(self.channel)
        with source.lock:
            source.check()
            source.flush()
            exported = source.actor.export.remote(source.name, tensor._payload.number)
        with channel.lock:
            channel.add("take", slot.number, exported, source.task, dtype)
        return DeviceTensor(self, slot, dtype, tensor._shape)

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        if (slot := tensor._payload).value is None:
            array = wire.unpacked(self.channel.ask("read", slot.number))
            if array.nbytes > wire.SMALL:
                return array
            slot.value = array
        return slot.value

    def known_value(self, tensor: DeviceTensor) -> Array | None:
        return tensor._payload.value

    def dims_of(self, tensor: DeviceTensor) -> Shape:
        if (slot := tensor._payload).value is not None:
            return slot.value.shape
        shape, value = self.channel.ask("describe", slot.number)
        slot.value = None if value is None else wire.unpacked(value)
        return shape

    def summary(self, tensor: DeviceTensor) -> str | None:
        return "<resource>" if tensor._dtype is dtypes.resource else None

    def execute(self, op: Any, inputs: Sequence[Any], attrs: Any) -> Sequence[Tensor]:
        """An op returns at once if it cannot fail, or under an asynchronous executor."""
        channel, queue = self.channel, eager.thread.queue
        if queue is not None and queue.error is not None:
            queue.report(queue.error)
        channel.check()
        kind = self._kind(op, attrs)
        shapes, size = _foreseen(kind, op, inputs, attrs)
        is_awaited = queue is None and not (kind.is_sure and size is not None)
        slots = [Slot(channel) for _ in shapes]
        epoch = None if queue is None else queue.epoch
        numbers = [tensor._payload.number for tensor in inputs], [slot.number for slot in slots]
        is_urgent = op.takes_context or (size or 0) >= _HEAVY
        with channel.lock:
            channel.add_releases()
            for tensor in inputs:
                if not (slot := tensor._payload).is_sent:
                    channel.add("put", slot.number, wire.packed(slot.value), tensor._dtype)
                    slot.is_sent = True
                    if slot.value.nbytes > wire.SMALL:
                        slot.value, is_urgent = None, True
            if queue is not None:
                channel.queues[epoch] = queue
                queue.workers.add(channel)
            if not is_awaited and not kind.may_wait:
                channel.add("run", kind.slot.number, *numbers, epoch)
            else:
                serial = self._add_call(op, (kind.slot.number, *numbers, epoch), is_awaited)
                reply = channel.send(is_awaited=True) if is_awaited else None
        if is_awaited:
            for index, (shape, value) in enumerate(channel.wait(reply, serial)):
                shapes = [*shapes[:index], shape, *shapes[index + 1 :]]
                slots[index].value = None if value is None else wire.unpacked(value)
        else:
            channel.keep_pace(is_urgent)
        return list(map(DeviceTensor, itertools.repeat(self), slots, attrs.dtypes, shapes))

    def _add_call(self, op: Any, arguments: tuple[Any, ...], is_awaited: bool) -> int:
        channel, serial = self.channel, next(self._serials)
        member = board = None
        if op.takes_context:
            if not self._seeds.node_states:
                self._seeds.node_states["sent"] = True
                channel.add("reseed")
            if op.is_communication or op.takes_functions:
                member, board = here.member, None if here.board is LOCAL_BOARD else here.board
        channel.add("call", serial, member, board, *arguments)
        if not is_awaited and cancellation.entered.managers:
            channel.calls.append((serial, cancellation.entered.managers))
        return serial

    def _kind(self, op: Any, attrs: Any) -> _Kind:
        known: Any = self._functions if op.takes_functions else self._kinds
        key = attrs["f"] if op.takes_functions else id(attrs)
        kind = known.get(key)
        if kind is None or any(each.version != at for each, at in kind.versions.items()):
            if len(self._kinds) >= eager.MOST_REMEMBERED:
                self._kinds.clear()
            pickled, versions = wire.pickled_attrs(attrs)
            kind = _Kind(op, attrs, Slot(self.channel), versions)
            with self.channel.lock:
                self.channel.add("define", kind.slot.number, op.name, pickled)
            known[key] = kind
        return kind


def _foreseen(
    kind: _Kind, op: Any, inputs: Sequence[Any], attrs: Any
) -> tuple[list[Shape], int | None]:
    """Each output's shape or None; and their size in all, if the inputs have passed every check."""
    shapes = tuple([tensor._shape for tensor in inputs])
    read = {position: inputs[position]._payload.value for position in attrs.reads}
    key = shapes, *[None if x is None else (x.tolist().__repr__()) for x in read.values()]
    if (found := kind.shapes.get(key)) is None:
        specs = [Spec(x._dtype, x._shape, read.get(position)) for position, x in enumerate(inputs)]
        try:
            outputs = op.infer(specs, attrs)
            check_sizes(outputs)
        except eager.KERNEL_FAULTS:
            return [None] * len(attrs.dtypes), None  # It fails again when it runs.
        known = [x.shape if x.is_static and not op.takes_context else None for x in outputs]
        is_checked = None not in (*shapes, *known) and all(x is not None for x in read.values())
        if len(kind.shapes) >= eager.MOST_REMEMBERED:
            kind.shapes.clear()
        size = sum(math.prod(x.static) for x in outputs) if is_checked else None
        found = kind.shapes[key] = known, size
    return found
