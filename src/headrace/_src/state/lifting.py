"""Computes a traced tensor at once, for a variable that is made while a function is traced."""

from headrace._src.core.handlers import handled_by
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function, Node
from headrace._src.graph.order import reachable
from headrace._src.graph.replay import replay
from headrace._src.graph.tracing import SymbolicTensor


def evaluated(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, SymbolicTensor):
        return tensor
    trace, value = tensor.trace, tensor.value
    if value.constant is not None:
        return Tensor(value.constant, value.dtype)
    needed = reachable([value.node] if value.node else [], Node.sources)
    nodes = [node for node in trace.nodes if node in needed]
    used = [value, *(each for node in nodes for each in node.inputs)]
    parameters = list(dict.fromkeys(each for each in used if each.node is None))
    outside = trace.examples | {inner: outer for outer, inner in trace.captured.values()}
    if not outside.keys() >= set(parameters):
        raise ValueError(
            "a variable's initial value depends on an argument that has no value yet; "
            "make the variable before the function is traced"
        )
    arguments = [evaluated(outside[each]) for each in parameters]
    with handled_by(None):
        return replay(Function(trace.name, parameters, nodes, [value]), arguments)[0]
