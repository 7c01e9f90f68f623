"""Gradients that a program gives itself, in place of those of the ops that it runs."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.recording import dense
from headrace._src.autodiff.tape import Link
from headrace._src.core.dispatch import resolved
from headrace._src.core.eager import HOST, active_handler
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.registry import raw
from headrace._src.core.static import Like, filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.graph.replay import Closure
from headrace._src.graph.tracing import is_differentiable


def with_gradient(
    results: Sequence[Tensor],
    sources: Sequence[Tensor],
    rule: Callable[[list[Any]], Sequence[Any]],
) -> list[Tensor]:
    """The same results. Their gradients now go, through `rule`, to the sources and nowhere else."""
    likes = list(map(Like, results))

    def backward(gradients: list[Any]) -> list[Any]:
        filled = [
            filled_like(like, 0) if x is None and is_differentiable(like.dtype) else dense(x)
            for x, like in zip(gradients, likes, strict=False)
        ]
        return [*[None] * len(likes), *rule(filled)]

    inputs = [*results, *sources]
    attrs = resolved(raw.IdentityN, inputs, {"T": tuple(tensor.dtype for tensor in inputs)})
    marked = dict(attrs) | {GRADIENT_ATTR: Closure(backward)}
    return list(active_handler().apply(raw.IdentityN, inputs, marked)[: len(results)])


class VariableWatcher(Link):
    """Notes the trainable variables that are read. With `hides`, tapes miss the ops meanwhile."""

    def __init__(self, hides: bool = False) -> None:
        self.variables: dict[int, Any] = {}
        self._hides = hides

    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        return ((self.trace or HOST) if self._hides else self.parent).apply(op, inputs, attrs)

    def accessed(self, variable: Any) -> None:
        if variable.trainable:
            self.variables[id(variable)] = variable
        self.parent.accessed(variable)
