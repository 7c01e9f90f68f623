"""Copying parts of a function, for the passes that move nodes into functions of their own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Function, Node, Value


def cut_out(
    name: str,
    inputs: Sequence[Value],
    nodes: Iterable[Node],
    results: Iterable[Value],
    aliases: Mapping[Value, Value] | None = None,
    specs: Sequence[Spec] | None = None,
) -> Function:
    """A function of copies of `nodes`, with a parameter in place of each of `inputs`.

    An alias is read as the value that it maps to. Control edges from other nodes are dropped.
    """
    parameters = [Value(spec) for spec in specs or inputs]
    values = dict(zip(inputs, parameters, strict=True))
    copies: dict[Node, Node] = {}
    for node in nodes:
        copy = copies[node] = Node(node.op, node.inputs, node.attrs, node.name, (), node.outputs)
        copy.fault = node.fault
        values.update(zip(node.outputs, copy.outputs, strict=True))

    def find(value: Value) -> Value:
        while aliases and value in aliases:
            value = aliases[value]
        return values[value]

    for node, copy in copies.items():
        copy.inputs = list(map(find, node.inputs))
        copy.controls = tuple(copies[control] for control in node.controls if control in copies)
    return Function(name, parameters, list(copies.values()), list(map(find, results)))


def make_node(
    op: Op, inputs: Sequence[Value], name: str, controls: Iterable[Node] = (), **attrs: Any
) -> Node:
    return Node(op, inputs, op.complete(attrs), name, controls)


def dtypes_of(values: Iterable[Value]) -> tuple[Any, ...]:
    return tuple(value.dtype for value in values)


def make_identity(node: Node, inputs: Sequence[Value]) -> None:
    """Turn a node into one that passes `inputs` on, so that its consumers need no change."""
    node.op, node.inputs, node.attrs = raw.IdentityN, list(inputs), {"T": dtypes_of(inputs)}
    node.fault = None


def through_identities(value: Value) -> Value:
    while value.op in ("Identity", "IdentityN", "RefIdentity"):
        value = value.inputs[value.index]
    return value
