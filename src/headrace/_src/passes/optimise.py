"""The stages that hold for any input shapes, in order."""

from typing import Any

from headrace._src.core.context import Resources
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function
from headrace._src.passes import inlining, variables
from headrace._src.passes.rewriter import joined, rewrite
from headrace._src.passes.structure import structured


def optimised(
    function: Function, resources: Resources
) -> tuple[Function, dict[VariableState, Any]]:
    """The function to run, and the shapes of the variables that it takes for weights."""
    function = rewrite(structured(function), inlining.RULES)
    if any(node.op.name in inlining.WHILE for node in function.walk()):
        # Only with its calls inlined does a body show what it passes through.
        function = rewrite(function, inlining.RULES)
    if shapes := variables.read_only_shapes(function, resources):
        rules = joined(variables.freezing_rules(shapes, resources), inlining.RULES)
        function = rewrite(function, rules)
    return function, shapes
