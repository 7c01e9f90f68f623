"""Calls of functions and models where there are several devices."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base import dtypes, forks
from headrace._src.base.errors import InvalidArgumentError, invalid
from headrace._src.core import cancellation, device_registry, eager, placement
from headrace._src.core.cpus import home_of
from headrace._src.core.devices import Device
from headrace._src.core.executors import Executor
from headrace._src.core.meetings import here
from headrace._src.core.spec import Spec, describe
from headrace._src.core.tensor import Tensor
from headrace._src.devices.crews import Crew
from headrace._src.devices.packing import homes_of
from headrace._src.devices.partitions import Partition, Piece, as_function, model_in, partition
from headrace._src.devices.placing import Placer
from headrace._src.engine import user_passes
from headrace._src.graph.ir import Function, Value
from headrace._src.opkit.branching import chosen_branch, truth

_MOST_PARTITIONS = 64  # For one function, each for other devices.
_PATIENCE = 0.02  # Seconds between two looks at whether a wait has been cancelled.

# By function or model. None stands for a function that runs as it is.
_known: "weakref.WeakKeyDictionary[Any, dict[Any, tuple[Partition | None, Any]]]"
_known = weakref.WeakKeyDictionary()
_whole: "weakref.WeakKeyDictionary[Function, bool]" = weakref.WeakKeyDictionary()
_lock = forks.reentrant_lock()


def spread(
    device: Device, op: Any, inputs: Sequence[Tensor], attrs: Any
) -> Sequence[Tensor] | None:
    """The outputs of an op that holds functions or a model, or None if it runs as others do."""
    if op.takes_functions:
        is_near = all(device.reaches(home_of(x)) for x in inputs if x._dtype is dtypes.resource)
        is_call = op.name.endswith("PartitionedCall")
        is_plain = is_near and not attrs.is_placed and not device.is_remote
        if is_plain and (device.is_host_memory or not is_call or _is_whole(attrs["f"])):
            return None
        if is_call:
            return _call(attrs["f"], device, inputs)
        owner = variant = None
    else:
        if device.is_host_memory or (call := model_in(attrs)) is None:
            return None
        owner, variant = call.key, call.variant

    def function() -> Function:
        return as_function(op, attrs, [Spec(tensor._dtype, None) for tensor in inputs])

    # A single op is no graph for passes, and a model has had them.
    found = _partition(owner, function, device, inputs, False, variant)
    return None if found is None else _run(found, inputs)


def _is_whole(function: Function) -> bool:
    """Whether XLA can take it as it is. The host runs collectives, and opens up loaded models."""
    if (found := _whole.get(function)) is None:
        has_model = any(model_in(node.attrs) for node in function.walk())
        found = _whole[function] = not (has_model or function.communicates)
    return found


def _call(
    function: Function, device: Device, inputs: Sequence[Tensor], takes_passes: bool = True
) -> Sequence[Tensor] | None:
    found = _partition(function, lambda: function, device, inputs, takes_passes)
    if found is None:
        return None
    for parameter, tensor in zip(function.parameters, inputs, strict=True):
        shape: Any = getattr(tensor, "_shape", None) if type(tensor) is not Tensor else tensor._dims
        if shape is not None and None not in shape and not parameter.admits(shape):
            wanted = f"a tensor of shape {describe(parameter.shape)}"
            raise invalid(f"{function.name} needs {wanted}, got {describe(shape)}")
    return _run(found, inputs)


def _partition(
    owner: Any,
    function_for: Callable[[], Function],
    device: Device,
    inputs: Sequence[Tensor],
    takes_passes: bool,
    variant: Any = None,
) -> Partition | None:
    homes = tuple([homes_of(x) if x._dtype is dtypes.resource else None for x in inputs])
    key = device, variant, homes, tuple([tensor._dtype for tensor in inputs])
    with _lock:
        known = {} if owner is None else _known.setdefault(owner, {})
        if key in known and _still_holds(known[key][1]):
            return known[key][0]
        if len(known) >= _MOST_PARTITIONS:
            known.clear()
        function = function_for()
        placer = Placer(device, {}, function)
        is_near = all(x is None or (isinstance(x, Device) and device.reaches(x)) for x in homes)
        if is_near and takes_passes and not user_passes.are_due() and placer.is_local(function):
            known[key] = None, placer.resolved
        else:
            found = partition(function, device, homes, takes_passes)
            known[key] = found, found.resolved
        return known[key][0]


def _still_holds(resolved: dict[str, Device]) -> bool:
    try:
        return all(device_registry.resolve(name) is each for name, each in resolved.items())
    except InvalidArgumentError:
        return False


class _Run:
    """One call of a partition."""

    def __init__(self, found: Partition) -> None:
        self._found = found
        self.values: dict[Value, Tensor] = {}
        self._copies: dict[tuple[Value, Device], Tensor] = {}
        self._ended = [threading.Event() for _ in found.pieces]

    def deliver(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        """Copies are started at once. Later, their source may be waiting in a collective."""
        for value, tensor in zip(values, tensors, strict=True):
            self.values[value] = tensor
            for device in self._found.readers.get(value, ()):
                self._copies[value, device] = placement.copied(tensor, device)

    def lane(self, indices: Sequence[int]) -> None:
        for index in indices:
            piece = self._found.pieces[index]
            for earlier in piece.after:
                while not self._ended[earlier].wait(_PATIENCE):
                    cancellation.check()
            cancellation.check()
            outer, here.device = here.device, piece.device.name
            try:
                outputs = self._outputs_of(piece)
            finally:
                here.device = outer
            self.deliver(piece.outputs, outputs)
            self._ended[index].set()

    def _outputs_of(self, piece: Piece) -> Sequence[Tensor]:
        device, values = piece.device, self.values
        if piece.is_driven:
            return _driven(
                piece, [values[x] if x in values else _constant(x) for x in piece.inputs]
            )
        inputs = [
            home_of(values[x]).member_for(values[x], device)
            if x.dtype is dtypes.resource
            else self._copies[x, device]
            for x in piece.inputs
        ]
        run = placement.execute_on if device.is_custom else placement.execute_there
        with user_passes.withheld():
            return run(device, piece.op, inputs, piece.attrs)


def _run(found: Partition, inputs: Sequence[Tensor]) -> list[Tensor]:
    run = _Run(found)
    lanes: dict[Any, list[int]] = {}
    for index, piece in enumerate(found.pieces):
        lanes.setdefault(None if piece.is_driven else piece.device, []).append(index)
    tasks = [functools.partial(run.lane, indices) for indices in lanes.values()]
    # Under an asynchronous executor, a call for just one worker does not wait.
    is_one_worker = len(lanes) == 1 and None not in lanes and found.pieces[0].device.is_remote
    queue = None if is_one_worker else eager.thread.queue
    if queue is not None:
        queue.wait()
    elif found.reads_weights and eager.thread.queue is not None:
        eager.thread.queue.drain_host()  # They go with the call, and an update may be queued.
    with contextlib.nullcontext() if queue is None else Executor():
        run.deliver(found.parameters, inputs)
        if len(tasks) == 1:
            tasks[0]()
        else:
            Crew(tasks).join()
    return [run.values[value] for value in found.results]


def _constant(value: Value) -> Tensor:
    array = value.attrs["weight"].get() if value.constant is None else value.constant
    return Tensor(array, value.dtype)


def _driven(piece: Piece, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """A branch or a loop whose functions span devices."""
    attrs = piece.attrs

    def call(function: Function, arguments: Sequence[Tensor]) -> Any:
        return _call(function, piece.device, arguments, takes_passes=False)

    if "body" in attrs:
        while truth(call(attrs["cond"], inputs)[0]._array):
            pairs = zip(inputs, call(attrs["body"], inputs), strict=True)
            inputs = [old if old._dtype is dtypes.resource else new for old, new in pairs]
        return list(map(placement.alias, inputs))
    selector = inputs[0]._array
    if "branches" in attrs:
        return call(attrs["branches"][chosen_branch(selector, len(attrs["branches"]))], inputs[1:])
    return call(attrs["then_branch" if truth(selector) else "else_branch"], inputs[1:])
