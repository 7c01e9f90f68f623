"""Cuts a function into pieces, each for one device.

    inline calls -> users' passes, with placement among them -> cut

A device runs its pieces in order, and a piece starts when those that it needs have ended.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.context import OWNER_ATTR
from headrace._src.core.devices import Device
from headrace._src.core.eager import Attrs
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.devices import ordering
from headrace._src.devices.placing import CONSTANTS, Placer, uses_resources
from headrace._src.engine import user_passes
from headrace._src.engine.presenting import inlined
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.passes.surgery import cut_out, dtypes_of, make_node


@dataclasses.dataclass
class Piece:
    """One op for one device. With `is_driven`, a branch or a loop that the caller steps through."""

    device: Device
    op: Any
    attrs: Attrs
    inputs: list[Value]
    outputs: list[Value]
    after: list[int]  # The pieces that must end first.
    is_driven: bool


@dataclasses.dataclass
class Partition:
    parameters: list[Value]
    pieces: list[Piece]
    results: list[Value]
    readers: dict[Value, list[Device]]  # The devices that need each value but a handle.
    resolved: dict[str, Device]  # It holds while these names mean these devices.
    reads_weights: bool  # Whether it uses a loaded model's variables.


def call_attrs(function: Function) -> Attrs:
    given = {"f": function, "Tin": dtypes_of(function.parameters)}
    op = raw.StatefulPartitionedCall
    return Attrs(op, op.complete(given | {"Tout": dtypes_of(function.results)}))


def as_function(op: Any, attrs: Any, specs: Sequence[Spec]) -> Function:
    """A function of one node."""
    parameters = list(map(Value, specs))
    node = Node(op, parameters, attrs, op.name)
    return Function(op.name, parameters, [node], node.outputs)


def model_in(attrs: Any) -> Any:
    """The call of a loaded model that an op makes, if another device can take that over."""
    return call if getattr(call := attrs.get("call"), "has_graph", False) else None


def _flat(function: Function) -> Function:
    """With calls inlined, captured constants inside, and no copies of handles."""
    parameters = [Value(Spec(each.dtype, each.shape)) for each in function.parameters]
    nodes: list[Node] = []
    arguments = []
    for old, new in zip(function.parameters, parameters, strict=True):
        if old.constant is not None and old.dtype is not dtypes.resource:
            nodes.append(make_node(raw.Const, [], "captured", value=old.constant, dtype=old.dtype))
            new = nodes[-1].outputs[0]
        arguments.append(new)
    call = Node(raw.StatefulPartitionedCall, arguments, call_attrs(function), function.name)
    results = inlined(Function("", arguments, [call], call.outputs), arguments, nodes)
    same: dict[Value, Value] = {}
    for node in nodes:
        node.inputs = [same.get(value, value) for value in node.inputs]
        if node.op.name in ("Identity", "IdentityN") and dtypes.resource in dtypes_of(node.inputs):
            same.update(zip(node.outputs, node.inputs, strict=True))
    return Function(function.name, parameters, nodes, [same.get(x, x) for x in results]).pruned()


def _with_models(function: Function, placer: Placer) -> Function:
    """A loaded model is called through Python. For another device, its graph takes that place."""
    for node in function.nodes:
        if (call := model_in(node.attrs)) and not placer.asked_by(node).is_host_memory:
            graph, owner = call.graph_for(dtypes_of(node.inputs))
            for each in filter(uses_resources, graph.nodes):
                each.attrs = {OWNER_ATTR: owner} | each.attrs
            node.op, node.attrs = raw.StatefulPartitionedCall, call_attrs(graph)
    return _flat(function)


def _after_passes(function: Function, default: Device, homes: Sequence[Any]) -> Function:
    function = _flat(user_passes.after_passes(function, user_passes.STAGES[:1]))
    placer = _placer(function, default, homes)
    devices = placer.placed(function)
    for node in function.nodes:
        asked, found = placer.asked_by(node, is_exact=True), devices.get(node)
        is_asked = found is None or (found.is_host_memory and asked.is_host_memory)
        if not model_in(node.attrs):
            node.device = (asked if is_asked or found is None else found).name
    return _flat(user_passes.after_passes(function, user_passes.STAGES[1:]))


def _placer(function: Function, default: Device, homes: Sequence[Any]) -> Placer:
    pairs = zip(function.parameters, homes, strict=True)
    return Placer(default, {x: home for x, home in pairs if home is not None}, function)


def partition(
    function: Function, default: Device, homes: Sequence[Any], takes_passes: bool
) -> Partition:
    """`homes` has the device of each argument that is a handle, and None for the others."""
    function = _flat(function)
    if takes_passes and user_passes.are_due():
        function = _after_passes(function, default, homes)
    function = _with_models(function, _placer(function, default, homes))
    # Every result is a new tensor, and stays in the task that computed it.
    for index, value in enumerate(function.results):
        if value.node is None or value.op in CONSTANTS or value in function.results[:index]:
            copy = make_node(raw.Identity, [value], "result", T=value.dtype)
            copy.device = value.node.device if value.node else ""
            function.nodes.append(copy)
            function.results[index] = copy.outputs[0]
    placer = _placer(function, default, homes)
    devices = placer.placed(function)
    earlier_uses = ordering.earlier_uses(devices, placer)
    groups = ordering.grouped(devices, earlier_uses)
    group_of: dict[Any, int] = {node: index for index, group in enumerate(groups) for node in group}
    wanted = set(function.results)
    for node, index in group_of.items():
        wanted.update(value for value in node.inputs if group_of.get(value.node) != index)
    pieces: list[Piece] = []
    for group in groups:
        piece = _piece(function.name, group, devices[group[0]], wanted, placer)
        needed = {group_of[value.node] for value in piece.inputs if value.node in group_of}
        needed |= {group_of[earlier] for node in group for earlier in earlier_uses.get(node, ())}
        # Any device's state may change in a driven piece, so none overtakes it or is overtaken.
        piece.after = [
            index
            for index, earlier in enumerate(pieces)
            if index in needed or piece.is_driven or earlier.is_driven
        ]
        pieces.append(piece)
    readers: dict[Value, list[Device]] = {}
    for piece in pieces:
        for value in () if piece.is_driven else piece.inputs:
            if value.dtype is not dtypes.resource and piece.device not in readers.get(value, ()):
                readers.setdefault(value, []).append(piece.device)
    reads_weights = any(map(ordering.reads_weights, devices))
    return Partition(
        function.parameters, pieces, function.results, readers, placer.resolved, reads_weights
    )


def _piece(
    name: str, nodes: list[Node], device: Device | None, wanted: set[Value], placer: Placer
) -> Piece:
    if device is None:
        (node,) = nodes
        attrs = Attrs(node.op, node.attrs)
        return Piece(placer.asked_by(node), node.op, attrs, node.inputs, node.outputs, [], True)
    inside = set(nodes)
    used = dict.fromkeys(x for node in nodes for x in node.inputs if x.node not in inside)
    constants = [value.node for value in used if value.node and value.op in CONSTANTS]
    inputs = [value for value in used if value.op not in CONSTANTS]
    outputs = [value for node in nodes for value in node.outputs if value in wanted]
    function = cut_out(name, inputs, [*constants, *nodes], outputs)
    function.is_placed = False  # Whatever its inner functions ask for is this device.
    op = raw.StatefulPartitionedCall
    return Piece(device, op, call_attrs(function), inputs, outputs, [], False)
