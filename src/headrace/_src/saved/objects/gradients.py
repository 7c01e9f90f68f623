"""Traces the gradient that a user gave a node, so that it can be stored beside the function."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from headrace._src.autodiff.recording import dense
from headrace._src.base import dtypes
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.graph.tracing import Trace


class TracedGradient(NamedTuple):
    """It takes a gradient for each output of the node, and then `captures`."""

    function: Function
    captures: list[Tensor]
    specs: tuple[TensorSpec, ...]
    results: list[Any]  # A tensor or None for each input of the node.


def traced_gradient(node: Node, handles: Mapping[Value, Spec]) -> TracedGradient:
    held = [handles.get(value, value) for value in node.inputs]
    if any(each.dtype is dtypes.resource for each in held):
        raise ValueError("it is for a variable, inside a branch or a loop")
    trace = Trace("custom_gradient")
    seeds = [trace.parameter(each.dtype, each.shape) for each in held]
    with trace.active():
        found = [None if x is None else dense(x) for x in node.attrs[GRADIENT_ATTR].rule(seeds)]
        tensors = [each for each in found if each is not None]
        captures = trace.captures(tensors)
    specs = tuple(TensorSpec(x.shape, x.dtype, f"gradient_{n}") for n, x in enumerate(held))
    results = [None if x is None else TensorSpec(x.shape, x.dtype) for x in found]
    return TracedGradient(trace.finish(tensors, captures), captures, specs, results)
