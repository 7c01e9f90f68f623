"""A traced function as a Graph, for code that lists its operations or wants its GraphDef."""

from collections.abc import Sequence
from typing import Any

from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.graph.encoding import Names
from headrace._src.graph.ir import Node, has_effect, is_stateful
from headrace._src.graph.tracing import refine
from headrace._src.session.graph import Graph

NAMES_ITS_NODES = True


def graph_of(concrete: ConcreteFunction) -> Graph:
    """Its `inputs` are a placeholder for each argument and handle; its `outputs`, identities."""
    function, names = concrete._function, Names()
    graph: Any = Graph()
    graph._building_function = True

    def add(op: Any, inputs: Sequence[Tensor], attrs: Any, wanted: str) -> list[Any]:
        outputs = graph.apply(op, inputs, attrs)
        graph._call.name = names.node(wanted)
        graph._settle()
        return list(outputs)

    with graph.as_default():
        declared = [
            add(
                raw.Placeholder, (), {"dtype": x.dtype, "shape": x._dims}, x.name.rpartition(":")[0]
            )[0]
            for x in concrete._inputs
        ]
        captured = list(map(graph._tensor_for, concrete._captures))
        known = dict(zip(function.parameters, declared + captured, strict=True))
        effect: list[Any] = []  # The last node with a side effect, and the reads since.
        reads: list[Any] = []
        for node in function.nodes:
            with (
                graph.control_dependencies(_waited(node, effect, reads)),
                graph.device(node.device),
            ):
                outputs = add(node.op, [known[x] for x in node.inputs], node.attrs, node.name)
            if has_effect(node):
                effect, reads = [graph.last_operation()], []
            elif is_stateful(node):
                reads.append(graph.last_operation())
            for value, tensor in zip(node.outputs, outputs, strict=True):
                known[value] = tensor
                refine(tensor, value.shape)
        with graph.control_dependencies(effect):
            results = [known[value] for value in function.results]
            graph.outputs = [add(raw.Identity, [x], {"T": x.dtype}, "Identity")[0] for x in results]
    graph.inputs = declared + [each for each in captured if each in graph._handles]
    return graph


def _waited(node: Node, effect: list[Any], reads: list[Any]) -> list[Any]:
    """Edges keep the stateful nodes in the order that the trace has them in."""
    if has_effect(node):
        return effect + reads
    return effect if is_stateful(node) else []
