"""Groups nodes into kernels. A group has one result, and only that is written to memory."""

import collections
import dataclasses

from headrace._src.graph.ir import Function, Node, Value
from headrace._src.jit.kernels.arithmetic import REDUCTIONS
from headrace._src.jit.support import PRODUCTS, WINDOWS
from headrace._src.opkit.core_ops import ELEMENTWISE

_MOST_MEMBERS = 48  # Longer kernels compile slowly and run out of registers.


@dataclasses.dataclass(eq=False)
class Group:
    """Elementwise nodes, with row reductions and gathers, or else after one anchor.

    An anchor is a product or a window. Every member has `shape`, or one element for each row.
    """

    result: Value
    shape: tuple[int, ...]
    members: set[Node] = dataclasses.field(default_factory=set)
    anchor: Node | None = None
    anchored: Value | None = None  # The anchor's output, or a Reshape of it.
    reduces: bool = False
    gathers: bool = False


def reduces_rows(node: Node) -> bool:
    if node.op.name not in REDUCTIONS or not node.attrs["keep_dims"]:
        return False
    shape = node.inputs[0].static
    return len(shape) > 0 and shape[-1] > 1 and node.outputs[0].static == (*shape[:-1], 1)


def _is_anchor(node: Node) -> bool:
    return (
        node.op.name in PRODUCTS
        or node.op.name in WINDOWS
        or (node.op.name in REDUCTIONS and not reduces_rows(node))
    )


def consumers_of(function: Function) -> dict[Value, list[Node | None]]:
    """The nodes that use each value, and None for each time that it is a result."""
    consumers: dict[Value, list[Node | None]] = collections.defaultdict(list)
    for value in function.results:
        consumers[value].append(None)
    for node in function.nodes:
        for value in node.inputs:
            consumers[value].append(node)
    return consumers


def grouped(function: Function) -> dict[Node, Group]:
    """The group of each node that computes, from the last node to the first."""
    consumers = consumers_of(function)
    groups: dict[Node, Group] = {}
    for node in reversed(function.nodes):
        if node in groups:
            continue
        value = node.outputs[0]
        anchor = node if _is_anchor(node) else _product_behind(node, consumers)
        if not (anchor or node.op.name in (*ELEMENTWISE, "GatherV2") or reduces_rows(node)):
            continue
        # Only these take their input from a register; the others need it in memory.
        takers = {
            groups[user] if user and (user.op.name in ELEMENTWISE or reduces_rows(user)) else None
            for user in consumers[value]
        }
        group = takers.pop() if len(takers) == 1 else None
        if group is None or not _fits(group, node, anchor):
            group = Group(value, value.static)
        if anchor:
            group.anchor, group.anchored = anchor, value
            groups[anchor] = group
        elif reduces_rows(node):
            group.shape, group.reduces = node.inputs[0].static, True
        group.gathers |= node.op.name == "GatherV2"
        group.members.add(node)
        groups[node] = group
    return groups


def _product_behind(node: Node, consumers: dict[Value, list[Node | None]]) -> Node | None:
    """The matrix product whose rows, and only those, this Reshape regroups."""
    if node.op.name != "Reshape":
        return None
    source = node.inputs[0]
    is_plain = source.op == "BatchMatMulV2" and source.rank == 2 and len(consumers[source]) == 1
    keeps_columns = source.static[-1:] == node.outputs[0].static[-1:] != (1,)
    return source.node if is_plain and keeps_columns else None


def _fits(group: Group, node: Node, anchor: Node | None) -> bool:
    shape = node.outputs[0].static
    if len(group.members) >= _MOST_MEMBERS:
        return False
    if anchor:
        return shape == group.shape and not (group.anchor or group.reduces or group.gathers)
    if node.op.name == "GatherV2":
        return shape == group.shape and not group.anchor
    if reduces_rows(node):
        # A group of one column widens to the row that it comes from.
        widens = shape == group.shape and not group.gathers
        return not group.anchor and (widens or node.inputs[0].static == group.shape)
    is_per_row = bool(group.shape) and shape == (*group.shape[:-1], 1) and not group.anchor
    return shape == group.shape or is_per_row
