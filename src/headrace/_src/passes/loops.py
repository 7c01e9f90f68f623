"""Encloses each loop, with the ops that make and read its lists, in a call of its own.

Only plain tensors then go in and out, so the call can be compiled as one node: see `scans.py`.
"""

import collections
from collections.abc import Callable

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.graph.ir import Function, Node, Value, has_dead_values, is_stateful, is_weight
from headrace._src.passes.inlining import WHILE
from headrace._src.passes.partition import SHAPE_OPS
from headrace._src.passes.surgery import cut_out, dtypes_of, make_node

# These have no state, and equal ones have become one, so each loop takes a copy.
_MAKERS = ("TensorListReserve", "TensorListFromTensor", "EmptyTensorList")
LIST_OPS = (
    *_MAKERS,
    *("TensorListGetItem", "TensorListSetItem", "TensorListStack", "TensorListLength"),
    *("TensorListPushBack", "TensorListPopBack"),
    *(f"TensorArray{verb}V3" for verb in ("", "Scatter", "Read", "Write", "Gather", "Size")),
)
# Ops that are gone once shapes are known.
_PLANNED = (*SHAPE_OPS, "Range", "FloorMod")
DRAWS = ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")


def is_unseeded_draw(node: Node) -> bool:
    """Such as dropout's. Its numbers follow no set order, so all rounds' can be drawn at once."""
    return node.op.name in DRAWS and not (node.attrs["seed"] or node.attrs["seed2"])


def is_list_op(node: Node) -> bool:
    """A gradient also makes zeros like a list, and adds lists."""
    is_arithmetic = node.op.name in ("ZerosLike", "AddN") and node.attrs["T"] is dtypes.variant
    return is_arithmetic or node.op.name in LIST_OPS


def is_enclosure(node: Node) -> bool:
    """Every other call without TF1 branches has been inlined."""
    return node.op.name == "PartitionedCall" and not has_dead_values(node.attrs["f"])


def bounds(enclosure: Node) -> list[Value]:
    """The integer inputs that a loop's test reads, such as the longest of some sequences."""
    inner = enclosure.attrs["f"]
    tested: set[Value] = set()
    for node in inner.nodes:
        if node.op.name in WHILE:
            read = {value for each in node.attrs["cond"].nodes for value in each.inputs}
            pairs = zip(node.inputs, node.attrs["cond"].parameters, strict=True)
            tested.update(value for value, parameter in pairs if parameter in read)
    pairs = zip(enclosure.inputs, inner.parameters, strict=True)
    return [v for v, own in pairs if own in tested and v.rank == 0 and v.dtype.is_integer]


def _is_handle(value: Value) -> bool:
    return value.dtype is dtypes.variant or value.dtype is dtypes.resource


def _is_on_integers(node: Node) -> bool:
    """Such as a gradient's work on shapes, which is gone once those are known."""
    is_plain = not (node.op.stateful or node.op.takes_context)
    return is_plain and all(value.dtype.is_integer for value in (*node.inputs, *node.outputs))


def enclosed(function: Function, may_compile: Callable[[Node], bool]) -> Function:
    """Leaves out the loops that hold a node which could never be compiled."""

    def is_hopeful(node: Node) -> bool:
        if node.op.name in WHILE:
            return all(is_hopeful(each) for inner in node.functions() for each in inner.nodes)
        if is_unseeded_draw(node) or is_list_op(node) or _is_on_integers(node):
            return True
        return node.op.name in _PLANNED or any(map(is_weight, node.outputs)) or may_compile(node)

    if not any(node.op.name in WHILE for node in function.nodes):
        return function
    function = cut_out(function.name, function.parameters, function.nodes, function.results)
    users: dict[Value, list[Node | None]] = collections.defaultdict(list)
    for value in function.results:
        users[value].append(None)
    for node in function.nodes:
        for value in node.inputs:
            users[value].append(node)
    taken: set[Node] = set()
    for node in list(function.nodes):
        if node.op.name in WHILE and node not in taken and (members := _linked(node, users)):
            taken |= members | _enclose(function, members, users, is_hopeful)
    return function.pruned()


def _linked(loop: Node, users: dict[Value, list[Node | None]]) -> set[Node] | None:
    """The nodes that share lists with the loop, or None if one goes somewhere unusual."""
    members: set[Node] = set()
    pending: list[Node | None] = [loop]
    while pending:
        node = pending.pop()
        if node is None or not (is_list_op(node) or node.op.name in WHILE):
            return None
        if node not in members and node.op.name not in _MAKERS:
            members.add(node)
            pending += [value.node for value in filter(_is_handle, node.inputs)]
            pending += [user for value in filter(_is_handle, node.outputs) for user in users[value]]
    return members


def _enclose(
    function: Function,
    members: set[Node],
    users: dict[Value, list[Node | None]],
    is_hopeful: Callable[[Node], bool],
) -> set[Node]:
    """Gives the nodes that it has taken: those between the members too, such as another loop."""
    places = [place for place, node in enumerate(function.nodes) if node in members]
    span = function.nodes[places[0] : places[-1] + 1]
    later, earlier = set(members), set(members)
    for node in span:
        if not later.isdisjoint(node.sources()):
            later.add(node)
    for node in reversed(span):
        if node in earlier:
            earlier.update(node.sources())
    inside = [node for node in span if node in later and node in earlier]
    after = [node for node in span if node in later and node not in earlier]
    if not all(map(is_hopeful, inside)) or any(map(is_stateful, after)):
        return set()
    within = set(inside)
    makers = dict.fromkeys(v.node for n in inside for v in n.inputs if v.node and v.op in _MAKERS)
    copied = [maker for maker in makers if maker not in within]
    held = within.union(copied)
    used = dict.fromkeys(v for n in (*copied, *inside) for v in n.inputs if v.node not in held)
    inputs = [value for value in used if not is_weight(value)]
    weights = [value.node for value in used if value.node and is_weight(value)]
    outputs = [v for node in inside for v in node.outputs if not within.issuperset(users[v])]
    if any(map(_is_handle, (*inputs, *outputs))):
        return set()
    inner = cut_out(inside[-1].name, inputs, [*weights, *copied, *inside], outputs)
    types = {"Tin": dtypes_of(inputs), "Tout": dtypes_of(outputs)}
    call = make_node(raw.PartitionedCall, inputs, inner.name, f=inner, **types)
    # The call takes over the values, so that their users need no change.
    call.outputs = outputs
    for index, value in enumerate(outputs):
        value.node, value.index = call, index
    for value in inputs:
        users[value].append(call)
    before = [node for node in span if node not in later]
    function.nodes[places[0] : places[-1] + 1] = [*before, call, *after]
    return within
