"""Retraces functions with the gradients that their authors gave some nodes.

Such a gradient is used if the file holds it. If not, asking for it is an error: the ordinary one
would be another number.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.autodiff.custom import with_gradient
from headrace._src.autodiff.recording import refusing
from headrace._src.autodiff.splitting import call
from headrace._src.base.errors import OpError
from headrace._src.core.eager import active_handler
from headrace._src.core.spec import Shape
from headrace._src.core.static import Like, filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.graph.importer import source_name, tensor_key
from headrace._src.graph.ir import Function, Node
from headrace._src.graph.overridden import gradient_label
from headrace._src.graph.tracing import Trace
from headrace._src.saved.reviving.array_lists import can_use_lists
from headrace._src.saved.reviving.owner import Owner
from headrace._src.saved.reviving.retracing import Retracer
from headrace._src.structures.layout import join, split


class Captured(NamedTuple):
    """A tensor of a function's body, which the gradient of a node in that function uses."""

    function: str
    name: str


class StoredGradient(NamedTuple):
    """In a trace, `run(*gradients, *bound)` gives a gradient or None for each input of the node."""

    bound: Sequence[Tensor | Captured]
    run: Callable[..., Any]


class Overrides:
    """Which nodes of a model have a gradient of their own. `find` gives it by its function."""

    def __init__(self, owner: Owner, find: Callable[[str], StoredGradient | None]) -> None:
        library = owner.stored.meta.graph_def.library
        self.owner = owner
        self._find = find
        self._functions = {
            x.registered_op_type: x.gradient_func for x in library.registered_gradients
        }
        self._replaced = {each.function_name for each in library.gradient}
        self._labels = _labels(owner.graph.nodes.values(), "")
        self._seen: set[str] = set()

    def keep(self, captured: Captured) -> None:
        """Have a tensor computed that perhaps only a gradient needs."""
        definition = self.owner.graph.library.definitions.get(captured.function)
        name = source_name(captured.name)
        if definition is not None and any(each.name == name for each in definition.node_def):
            definition.control_ret[name] = name

    def label(self, node: Node, frames: Sequence[Any]) -> str | None:
        """The name of the node's own gradient."""
        if (name := frames[-1][0].name) not in self._seen:
            self._seen.add(name)
            if (definition := self.owner.graph.library.definitions.get(name)) is not None:
                self._labels |= _labels(definition.node_def, f"{name}/")
        if "f" in node.attrs and node.attrs["f"].name in self._replaced:
            return f"of the function {node.attrs['f'].name}"
        return self._labels.get(node.name)

    def stored(self, label: str) -> StoredGradient | None:
        return self._find(self._functions[label]) if label in self._functions else None


def _labels(node_defs: Any, prefix: str) -> dict[str, str]:
    return {
        prefix + each.name: label
        for each in node_defs
        if (label := gradient_label(each.op, each.attr))
    }


class FaithfulRetracer(Retracer):
    def __init__(self, overrides: Overrides, held: Mapping[int, Shape] | None = None) -> None:
        super().__init__(overrides.owner, held)
        self._overrides = overrides

    def run(self, function: Function, *arguments: Tensor) -> list[Tensor]:
        if not self.frames:  # A function that cannot be differentiated must still run.
            self.uses_lists = can_use_lists(function)
        return super().run(function, *arguments)

    def finish(self, node: Node, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        label = self._overrides.label(node, self.frames)
        if label is None or not inputs or not outputs:
            return outputs
        if label == "Identity" and len(inputs) == len(outputs) == 1:
            return with_gradient(outputs, inputs, lambda gradients: gradients)
        try:
            stored = self._overrides.stored(label) if len(inputs) == len(outputs) else None
        except OpError as error:  # The gradient may need what the function itself does not.
            return _refused(node, inputs, outputs, error.message)
        if stored is None:
            return _refused(node, inputs, outputs, f"the model does not hold its code ({label})")
        bound: Any = [self._tensor(x) if isinstance(x, Captured) else x for x in stored.bound]
        if any(tensor is None for tensor in bound):
            return _refused(node, inputs, outputs, "it uses a tensor of another function")
        rule = functools.partial(_gradients, stored, list(map(Like, outputs)), bound)
        # As sources too, the bound tensors are at hand wherever the node is, in a branch say.
        return with_gradient(outputs, [*inputs, *bound], rule)

    def _tensor(self, captured: Captured) -> Tensor | None:
        name, index = tensor_key(captured.name)
        for function, known in reversed(self.frames):
            if function.name == captured.function:
                return known.get(self._value(function, name, index))
        return None

    def _value(self, function: Function, name: str, index: int) -> Any:
        library = self._overrides.owner.graph.library
        arguments = library.definitions[function.name].signature.input_arg
        found = {x.name: [value] for x, value in zip(arguments, function.parameters, strict=False)}
        found |= {x.name.removeprefix(f"{function.name}/"): x.outputs for x in function.nodes}
        return next(iter(found.get(name, [])[index:]), None)


def _gradients(
    stored: StoredGradient, likes: list[Like], bound: list[Tensor], gradients: list[Any]
) -> list[Any]:
    seeds = [filled_like(y, 0) if x is None else x for x, y in zip(gradients, likes, strict=True)]
    # The tensors may be eager, as they are on a persistent tape, so the rule gets its own trace.
    inputs = [*seeds, *bound]
    trace = Trace("custom_gradient", active_handler())
    parameters = [trace.parameter(tensor.dtype, tensor._dims) for tensor in inputs]
    with trace.active():
        found = stored.run(*parameters)
    found = list(found) if isinstance(found, list | tuple) else [found]
    results, layout = split(found, expand=True)
    tensors = [each for each in results if each is not None]
    captures = trace.captures(tensors)
    computed = iter(call(trace.finish(tensors, captures), [*inputs, *captures]))
    found = join(layout, [None if each is None else next(computed) for each in results])
    return [*found, *[None] * len(bound)]


def _refused(node: Node, inputs: list[Tensor], outputs: list[Tensor], why: str) -> list[Tensor]:
    backward = refusing(f'the node "{node.name}" has a custom gradient that cannot be used: {why}')
    return with_gradient(outputs, inputs, lambda gradients: backward(gradients, []))
