"""Turns variables that a function only reads into weights, which fold and pack like constants."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.context import Context, Resources, unbox
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.core.weights import Weight
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.passes.inlining import is_shared_variable
from headrace._src.passes.rewriter import Rewriter, Rules

_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")


def variable_behind(handle: Value, resources: Resources) -> VariableState | None:
    if handle.node is None or not is_shared_variable(handle):
        return None
    (array,) = handle.node.op.run([], handle.node.attrs, Context(resources, node=handle.node.name))
    return unbox(array, VariableState)


def read_only_shapes(function: Function, resources: Resources) -> dict[VariableState, Any]:
    """The shape of each variable that has a value, and whose handle goes to reads alone."""
    if any(value.dtype is dtypes.resource for value in function.parameters):
        return {}  # A handle from outside may be to any variable.
    read: set[VariableState | None] = set()
    escaped = {variable_behind(value, resources) for value in function.results}
    for node in function.walk():
        found = {variable_behind(value, resources) for value in node.inputs}
        (read if node.op.name in _READS else escaped).update(found)
        for inner in node.functions():
            escaped.update(variable_behind(value, resources) for value in inner.results)
    return {v: v.array.shape for v in read - escaped if v is not None and v.array is not None}


def freezing_rules(shapes: dict[VariableState, Any], resources: Resources) -> Rules:
    def read_as_weight(rewriter: Rewriter, node: Node) -> Any:
        variable = variable_behind(node.inputs[0], resources)
        if variable is None or variable not in shapes or variable.dtype is not node.attrs["dtype"]:
            return None
        value = rewriter.weight(
            Weight.of_variable(variable), Spec(variable.dtype, shapes[variable])
        )
        if node.op.name == "ResourceGatherNd":
            return raw.GatherNd(value, node.inputs[1])
        if node.op.name == "ResourceGather":
            batch = node.attrs["batch_dims"]
            return raw.GatherV2(value, node.inputs[1], batch, batch_dims=batch)
        return value

    return {name: [read_as_weight] for name in _READS}
