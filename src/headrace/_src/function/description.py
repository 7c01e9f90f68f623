"""A traced function as an engine sees it. Nothing here leads to the IR or can change it."""

import functools
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from headrace._src.autodiff.splitting import call
from headrace._src.core.attribute_values import public_value
from headrace._src.core.conversion import convert
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.engine.eager import runner_of
from headrace._src.graph.ir import Function, Node, Value


class TracedNode(NamedTuple):
    """One use of an op. Each of its inputs is the name of a spec that came before."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[TensorSpec, ...]
    attrs: Mapping[str, Any]


class TracedFunction:
    """Nodes in the order in which they run, between inputs and outputs. Names join them."""

    def __init__(self, function: Function) -> None:
        # A copy, which has the built-in engine whatever the original has.
        self._function = Function(
            function.name, function.parameters, function.nodes, function.results
        )

    @functools.cached_property
    def _names(self) -> dict[Value, str]:
        names = {x: f"input_{index}" for index, x in enumerate(self._function.parameters)}
        for node in self._function.nodes:
            names |= {value: f"{node.name}:{value.index}" for value in node.outputs}
        return names

    def _specs(self, values: list[Value]) -> tuple[TensorSpec, ...]:
        return tuple(TensorSpec(value.shape, value.dtype, self._names[value]) for value in values)

    @property
    def name(self) -> str:
        """The name of the Python function."""
        return self._function.name

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        """The tensors among its arguments, flat, and then those that it captured."""
        return self._specs(self._function.parameters)

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """Its results, flat, each named as the input or the node's output that it is."""
        return self._specs(self._function.results)

    @property
    def nodes(self) -> tuple[TracedNode, ...]:
        """Its ops. An attribute that holds a function holds a TracedFunction."""
        return tuple(map(self._described, self._function.nodes))

    def _described(self, node: Node) -> TracedNode:
        values = node.map_functions(TracedFunction)
        attrs = {
            name: public_value(attribute.kind, values[name])
            for name, attribute in node.op.signature.attributes.items()
            if attribute.kind not in ("object", "weight") and name in values
        }
        inputs = tuple(self._names[value] for value in node.inputs)
        outputs = self._specs(node.outputs)
        return TracedNode(node.name, node.op.name, inputs, outputs, types.MappingProxyType(attrs))

    def __call__(self, *inputs: Any) -> list[Tensor]:
        """Run it on the built-in engine."""
        parameters = self._function.parameters
        if len(inputs) != len(parameters):
            raise TypeError(f"{self.name} takes {len(parameters)} tensors, got {len(inputs)}")
        pairs = zip(inputs, parameters, strict=True)
        return call(self._function, [convert(each, value.dtype) for each, value in pairs])

    def as_text(self) -> str:
        """The function in the built-in engine's text form."""
        return runner_of(self._function).as_text()

    def __repr__(self) -> str:
        return f"<TracedFunction {self.name}>"
