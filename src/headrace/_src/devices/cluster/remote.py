"""A worker's CPU, as the client sees it."""

import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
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
_NO_VALUES: dict[int, Any] = {}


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
        self.communicates = attrs["f"].communicates if op.takes_functions else op.is_communication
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
            channel.add("take", slot.number, exported, source.task, dtype, is_plain=False)
        return DeviceTensor(self, slot, dtype, tensor._shape)

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        if (array := (slot := tensor._payload).value) is None:
            array = wire.unpacked(self.channel.ask("read", slot.number))
            slot.value = array if array.nbytes <= wire.SMALL else None
        return array

    def known_value(self, tensor: DeviceTensor) -> Array | None:
        return tensor._payload.value

    def dims_of(self, tensor: DeviceTensor) -> Shape:
        slot = tensor._payload
        shape, slot.value = self.channel.ask("describe", slot.number)
        return shape

    def summary(self, tensor: DeviceTensor) -> str | None:
        if self.channel.lost is not None and tensor._payload.value is None:
            return "<lost with its worker>"
        return "<resource>" if tensor._dtype is dtypes.resource else None

    def execute(self, op: Any, inputs: Sequence[Any], attrs: Any) -> Sequence[Tensor]:
        """An op returns at once if it cannot fail, or under an asynchronous executor."""
        channel, queue = self.channel, eager.thread.queue
        if queue is not None and queue.error is not None:
            queue.report(queue.error)
        if channel.lost is not None:
            channel.check()
        kind = self._kinds.get(id(attrs)) or self._kind(op, attrs)
        shapes, size = _foreseen(kind, op, inputs, attrs)
        is_awaited = queue is None and not (kind.is_sure and size is not None)
        is_urgent = op.takes_context or (size or 0) >= _HEAVY
        outputs, made, used, epoch = [], [], [], None
        for dtype, shape in zip(attrs.dtypes, shapes, strict=False):
            outputs.append(DeviceTensor(self, slot := Slot(channel), dtype, shape))
            made.append(slot.number)
        with channel.lock:
            for tensor in inputs:
                used.append((slot := tensor._payload).number)
                if not slot.is_sent:
                    is_urgent |= self._put(slot, tensor._dtype)
            if queue is not None:
                channel.queues[epoch := queue.epoch] = queue
                queue.workers.add(channel)
            arguments = kind.slot.number, used, made, epoch, channel.take_released()
            if is_awaited or kind.may_wait:
                serial = self._add_call(op, kind, arguments, is_awaited)
                reply = channel.send(is_awaited=True) if is_awaited else None
            else:
                channel.add("run", *arguments)
        if not is_awaited:
            channel.keep_pace(is_urgent)
            return outputs
        for tensor, (shape, value) in zip(outputs, channel.wait(reply, serial), strict=True):
            tensor._shape, tensor._payload.value = shape, value
        return outputs

    def _put(self, slot: Slot, dtype: Any) -> bool:
        """Send the client's value. Gives whether it is large: then only the worker keeps it."""
        is_small = slot.value.nbytes <= wire.SMALL
        self.channel.add("put", slot.number, wire.packed(slot.value), dtype, is_plain=is_small)
        slot.is_sent, slot.value = True, slot.value if is_small else None
        return not is_small

    def _add_call(self, op: Any, kind: _Kind, arguments: tuple[Any, ...], is_awaited: bool) -> int:
        channel, serial = self.channel, next(self._serials)
        member = board = None
        if op.takes_context and not self._seeds.node_states:
            self._seeds.node_states["sent"] = True
            channel.add("reseed")
        if kind.communicates:
            if (member := here.member) is not None and member.board is LOCAL_BOARD:
                raise unimplemented(f"{self.name} is no component, so it cannot join a collective")
            board = None if here.board is LOCAL_BOARD else here.board.sent_by(channel.name)
        channel.add("call", serial, member, board, *arguments, is_plain=not (member or board))
        if not is_awaited:
            queue, managers = eager.thread.queue, cancellation.entered.managers

            def is_over() -> bool:
                """After a failure on another worker, nobody may come to a collective."""
                has_failed = queue.error is not None or queue.epoch != arguments[3]
                return (kind.communicates and has_failed) or any(x.is_cancelled for x in managers)

            channel.calls.append((serial, is_over))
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
    read = {at: inputs[at]._payload.value for at in attrs.reads} if attrs.reads else _NO_VALUES
    key = (shapes, *[x is None or repr(x.tolist()) for x in read.values()]) if read else shapes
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
