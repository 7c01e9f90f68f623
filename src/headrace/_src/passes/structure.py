"""Raises TF1 control flow to While, If and Case, in a function and in all that it calls."""

from headrace._src.base import limits
from headrace._src.base.dtypes import bool_
from headrace._src.base.errors import exhausted
from headrace._src.core.registry import raw
from headrace._src.graph.ir import Function, Node, has_dead_values
from headrace._src.passes.raise_branches import raise_branches
from headrace._src.passes.raise_loops import ENTERS, raise_loops
from headrace._src.passes.surgery import cut_out, dtypes_of, make_node


def structured(function: Function) -> Function:
    """It also refuses a function that would be too large or too deep to inline."""
    done: dict[Function, Function] = {}
    sizes: dict[Function, int] = {}
    heights: dict[Function, int] = {}

    def visit(original: Function, depth: int) -> Function:
        if depth + heights.get(original, 0) > limits.FUNCTION_DEPTH:
            raise exhausted(f"calls, branches and loops nest over {limits.FUNCTION_DEPTH} deep")
        if original in done:
            return done[original]
        function = original
        called: list[Function] = []
        if has_dead_values(function) or any(any(node.functions()) for node in function.nodes):
            function = cut_out(function.name, function.parameters, function.nodes, function.results)
            if any(node.op.name in ENTERS for node in function.nodes):
                function = raise_loops(_with_scalar_tests(function))
            if has_dead_values(function):
                function = raise_branches(function)
            for node in function.nodes:
                if node.op.name == "BatchFunction":
                    _make_call(node)
                node.attrs = node.map_functions(lambda inner: visit(inner, depth + 1))
                called += node.functions()
        sizes[function] = len(function.nodes) + sum(sizes[each] for each in called)
        heights[original] = heights[function] = max((heights[x] + 1 for x in called), default=0)
        limits.check_node_count(sizes[function], " once calls are inlined")
        done[original] = function
        return function

    return visit(function, 0)


def _with_scalar_tests(function: Function) -> Function:
    """A TF1 loop refuses a test that is no scalar. A While would take it as true, for ever."""
    nodes = []
    for node in function.nodes:
        if node.op.name == "LoopCond" and node.inputs[0].shape != ():
            nodes.append(make_node(raw.EnsureShape, node.inputs, node.name, T=bool_, shape=()))
            node.inputs = list(nodes[-1].outputs)
        nodes.append(node)
    return Function(function.name, function.parameters, nodes, function.results)


def _make_call(node: Node) -> None:
    """Each request is a batch of its own here, and as a plain call it is inlined."""
    given = {"f": node.attrs["f"], "Tin": dtypes_of(node.inputs), "Tout": node.attrs["Tout"]}
    node.op = raw.StatefulPartitionedCall
    node.attrs = node.op.complete(given)
