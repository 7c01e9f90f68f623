"""The stages of rewriting, in order."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

from headrace._src.core.context import Resources
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function, Node
from headrace._src.passes import (
    algebra,
    columns,
    dilation,
    embeddings,
    inlining,
    layout,
    scans,
    sizes,
    strides,
    variables,
)
from headrace._src.passes.rewriter import joined, rewrite
from headrace._src.passes.structure import structured

_GENERAL = joined(inlining.RULES, algebra.ANY_SHAPE, dilation.RULES, sizes.RULES, embeddings.RULES)
# The rules for known shapes. The second stage learns from the first which values are shared.
_FIRST = joined(layout.RULES, algebra.MERGING, strides.EXPOSING)
_SECOND = joined(strides.RULES, algebra.MERGING, algebra.FOLDING, layout.JOINING)


def optimised(
    function: Function, resources: Resources
) -> tuple[Function, dict[VariableState, Any]]:
    """The function to run, and the shapes of the variables that it takes for weights."""
    function = rewrite(structured(function), _GENERAL)
    if any(node.op.name in inlining.WHILE for node in function.walk()):
        # Only with its calls inlined does a body show what it passes through.
        function = rewrite(function, inlining.RULES)
    if shapes := variables.read_only_shapes(function, resources):
        rules = joined(variables.freezing_rules(shapes, resources), _GENERAL)
        function = rewrite(function, rules)
    return function, shapes


class Backend(Protocol):
    """What a compiler says of a node."""

    def may_compile(self, node: Node, /) -> bool: ...

    def may_expand(self, node: Node, /) -> bool: ...

    def lowers(self, node: Node, /) -> bool: ...


def specialised(
    function: Function, specs: Sequence[Spec], backend: Backend, bets: bool = False
) -> Function:
    """The function for inputs of known shapes, in core ops wherever the backend allows.

    With `bets`, it takes the bet in `columns.py`. It raises `NoPlan` if that cannot hold, or if an
    enclosed loop cannot become a scan.
    """
    finished = functools.partial(rewrite, rules=_SECOND, expands=backend.may_expand)
    compiler = scans.Compiler(backend.may_compile, backend.lowers, finished)
    rules = joined(_FIRST, columns.RULES if bets else {}, {"PartitionedCall": [compiler.rule]})
    return finished(rewrite(function, rules, specs, backend.may_expand))
