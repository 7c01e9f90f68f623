"""The stages of rewriting, in order."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.context import Resources
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function, Node
from headrace._src.passes import algebra, inlining, variables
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


def specialised(
    function: Function, specs: Sequence[Spec], expands: Callable[[Node], bool]
) -> Function:
    """The function for inputs of known shapes, in core ops wherever `expands` allows."""
    return rewrite(rewrite(function, {}, specs, expands), algebra.RULES, expands=expands)
