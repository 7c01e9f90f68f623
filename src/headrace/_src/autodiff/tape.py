"""Records ops on watched tensors, eager or traced, and walks the record backwards."""

import functools
from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff import functional
from headrace._src.autodiff.recording import Backward, backward_of, dense
from headrace._src.base import dtypes
from headrace._src.core.eager import HOST, active_handler
from headrace._src.core.handlers import Handler, current
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.graph.tracing import DIFFERENTIABLE, is_differentiable


class Link(Handler):
    """A handler that joins the thread's chain for a while."""

    def attach(self) -> None:
        self.parent = active_handler()
        self.trace = self.parent.trace
        current.handler = self

    def detach(self) -> None:
        if current.handler is self:
            current.handler = current.idle if self.parent is HOST else self.parent
            return
        later: Any = current.handler  # Links may leave in any order.
        while isinstance(later, Link) and later.parent is not self:
            later = later.parent
        if isinstance(later, Link):
            later.parent = self.parent


class Tape(Link):
    def __init__(self, is_persistent: bool = False, watches_variables: bool = False) -> None:
        self.is_persistent = is_persistent
        self.is_paused = False
        self.variables: dict[int, Any] = {}
        self._watches_variables = watches_variables
        self._known: set[int] = set()
        self._entries: list[tuple[list[int], list[int], Backward]] = []

    def watch(self, tensor: Tensor) -> None:
        if is_differentiable(tensor._dtype):
            self._known.add(tensor._identity)

    def watch_variable(self, variable: Any) -> None:
        self.variables[id(variable)] = variable
        self._known.add(variable.handle._identity)

    def knows(self, tensor: Tensor) -> bool:
        return tensor._identity in self._known

    def accessed(self, variable: Any) -> None:
        if self._watches_variables and variable.trainable and not self.is_paused:
            self.watch_variable(variable)
        self.parent.accessed(variable)

    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        known = self._known
        watched = [tensor._identity in known for tensor in inputs]
        if self.is_paused or True not in watched or op.gradient_rules == []:
            return self.parent.apply(op, inputs, attrs)
        if op.takes_functions and op.gradient_rules is None:
            return functional.apply(self, op, inputs, attrs, watched)
        outputs = self.parent.apply(op, inputs, attrs)
        for tensor in outputs:
            if is_differentiable(tensor._dtype):
                self.record(inputs, outputs, backward_of(op, inputs, outputs, attrs, watched))
                break
        return outputs

    def record(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: Backward
    ) -> None:
        self._known.update([x._identity for x in outputs if x._dtype._kind in DIFFERENTIABLE])
        sides = [x._identity for x in inputs], [x._identity for x in outputs]
        self._entries.append((*sides, backward))

    def clear(self) -> None:
        self._entries = []
        self._known = set()

    def gradients(
        self, targets: Sequence[Tensor], seeds: Sequence[Any], sources: Sequence[Tensor]
    ) -> list[Any]:
        """Each source's gradient, or None. A seed of None stands for ones."""
        kept = {source._identity for source in sources} & self._known
        reached, entries = set(kept), []
        for entry in self._entries:
            if not reached.isdisjoint(entry[0]):
                reached.update(entry[1])
                entries.append(entry)
        reached &= self._known
        pending: dict[int, list[Any]] = {}
        for target, seed in zip(targets, seeds, strict=True):
            if target._identity in reached:
                seed = filled_like(target, 1) if seed is None else seed
                pending.setdefault(target._identity, []).append(seed)
        for inputs, outputs, backward in reversed(entries):
            if pending.keys().isdisjoint(outputs):
                continue
            gradients = [_taken(pending, identity, identity in kept) for identity in outputs]
            needed = [identity in reached for identity in inputs]
            found = backward(gradients, needed)
            for identity, is_needed, gradient in zip(inputs, needed, found, strict=True):
                if is_needed and gradient is not None:
                    pending.setdefault(identity, []).append(gradient)
        return [_taken(pending, source._identity, True) for source in sources]


def _taken(pending: dict[int, list[Any]], identity: int, is_kept: bool) -> Any:
    if (terms := pending.pop(identity, None)) is None:
        return None
    total = terms[0] if len(terms) == 1 else total_of(terms)
    if is_kept:
        pending[identity] = [total]
    return total


def total_of(terms: Sequence[Any]) -> Any:
    """The sum of gradients, which stays sparse if all of them are."""
    if not all(type(term) is IndexedSlices for term in terms):
        tensors = list(map(dense, terms))
        if tensors[0].dtype is dtypes.variant:
            return raw.AddN(tensors)
        return functools.reduce(raw.AddV2.pair, tensors)
    indices = [term.indices for term in terms]
    if len({each.dtype for each in indices}) > 1:
        indices = [raw.Cast(each, DstT=dtypes.int64) for each in indices]
    values = raw.ConcatV2([term.values for term in terms], 0)
    return IndexedSlices(values, raw.ConcatV2(indices, 0), terms[0].dense_shape)
