"""Calls a function's ops again, through the current handlers, so that tapes and traces see them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.core.eager import active_handler
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.handlers import Handler, current_trace, handled_by
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function, Value
from headrace._src.graph.tracing import SymbolicTensor, Trace, refine


@contextlib.contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Ask for a device, for the nodes that are traced and for the ops that run at once."""
    from headrace._src.core import placement  # Most programs never need it.

    trace = current_trace()
    with placement.asking_for(placement.within(placement.scope.request, name)):
        if trace is None:
            yield
            return
        outer = trace._asked_device
        trace._asked_device = placement.within(outer, name)
        try:
            yield
        finally:
            trace._asked_device = outer


def replay(function: Function, arguments: Sequence[Tensor]) -> list[Tensor]:
    handler = active_handler()
    known = dict(zip(function.parameters, arguments, strict=True))
    for node in function.nodes:
        attrs = node.attrs
        if GRADIENT_ATTR in attrs:
            attrs = attrs | {GRADIENT_ATTR: attrs[GRADIENT_ATTR].moved(known)}
        if node.op.name == "Const":
            outputs = [handler.constant(attrs["value"], attrs["dtype"])]
        elif node.device:
            with on_device(node.device):
                inputs = [known[value] for value in node.inputs]
                outputs = list(active_handler().apply(node.op, inputs, attrs))
        else:
            outputs = list(handler.apply(node.op, [known[value] for value in node.inputs], attrs))
        for value, tensor in zip(node.outputs, outputs, strict=True):
            known[value] = tensor
            refine(tensor, value.shape)
    return [known[value] for value in function.results]


class Closure:
    """A gradient that a user wrote. It refers to tensors of the trace that it was made in."""

    def __init__(self, rule: Callable[[list[Any]], list[Any]]) -> None:
        self.rule = rule
        self._home: Trace | None = active_handler().trace

    def moved(self, known: dict[Value, Tensor]) -> "Closure":
        """The rule for a replay, which has a new tensor for each value of that trace."""

        def counterpart(tensor: Any) -> Any:
            if isinstance(tensor, SymbolicTensor) and tensor.value in known:
                return known[tensor.value]
            captured = self._home.captured if self._home and isinstance(tensor, Tensor) else {}
            entry = captured.get(tensor._identity) if captured else None
            return tensor if entry is None else known.get(entry[1], tensor)

        def rule(gradients: list[Any]) -> list[Any]:
            with handled_by(_Substituting(counterpart)):
                return list(map(counterpart, self.rule(gradients)))

        return Closure(rule)


class _Substituting(Handler):
    def __init__(self, counterpart: Callable[[Any], Any]) -> None:
        self.parent = active_handler()
        self.trace = self.parent.trace
        self._counterpart = counterpart

    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        return self.parent.apply(op, list(map(self._counterpart, inputs)), attrs)
