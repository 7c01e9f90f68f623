"""Records ops on watched tensors, eager or traced, and walks the record backwards."""

import functools
from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff import functional
from headrace._src.autodiff.recording import Backward, backward_of, dense, unchanged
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
        self._entries: list[tuple[Sequence[int], Sequence[int], Backward]] = []

    def watch(self, tensor: Tensor) -> None:
        if is_differentiable(tensor._dtype):
            self._known.add(tensor._identity)

    def watch_variable(self, variable: Any) -> None:
        self.variables[id(variable)] = variable
        self._known.add(variable.handle._identity)

    def knows(self, tensor: Tensor) -> bool:
        return tensor._identity in self._known

    def accessed(self, variable: Any) -> None:
        if self._watches_variables and variable._trainable and not self.is_paused:
            self.variables[id(variable)] = variable
            self._known.add(variable._handle._identity)
        self.parent.accessed(variable)

    def _value_of(self, variable: Any) -> Tensor | None:
        if (value := self.parent._value_of(variable)) is None or self.is_paused:
            return value
        known, handle = self._known, variable._handle._identity
        if self._watches_variables and variable._trainable:
            self.variables[id(variable)] = variable
            known.add(handle)
        if handle in known and value._dtype._kind in DIFFERENTIABLE:
            known.add(value._identity)
            self._entries.append(((handle,), (value._identity,), unchanged))
        return value

    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        known = self._known
        identities: tuple[int, ...]
        watched: tuple[bool, ...]
        if len(inputs) == 2:  # Spelled out, as in `eager.run`.
            first, second = identities = inputs[0]._identity, inputs[1]._identity
            watched = first in known, second in known
        elif len(inputs) == 1:
            (first,) = identities = (inputs[0]._identity,)
            watched = (first in known,)
        else:
            identities = tuple([tensor._identity for tensor in inputs])
            watched = tuple(map(known.__contains__, identities))
        if self.is_paused or True not in watched or op.gradient_rules == []:
            return self.parent.apply(op, inputs, attrs)
        if op.takes_functions and op.gradient_rules is None:
            return functional.apply(self, op, inputs, attrs, list(watched))
        outputs = self.parent.apply(op, inputs, attrs)
        if op.has_one_output:
            if (output := outputs[0])._dtype._kind in DIFFERENTIABLE:
                known.add(output._identity)
                backward = backward_of(op, inputs, outputs, attrs, watched)
                self._entries.append((identities, (output._identity,), backward))
        elif any(tensor._dtype._kind in DIFFERENTIABLE for tensor in outputs):
            self.record(inputs, outputs, backward_of(op, inputs, outputs, attrs, watched))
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
        is_reached = reached.__contains__
        for inputs, outputs, backward in reversed(entries):
            if len(outputs) == 1 and outputs[0] not in kept:
                if (gradients := pending.pop(outputs[0], None)) is None:
                    continue
                if len(gradients) > 1:
                    gradients = [total_of(gradients)]
                if backward is unchanged and len(inputs) == 1 and inputs[0] in reached:
                    pending.setdefault(inputs[0], []).append(gradients[0])
                    continue
            elif pending.keys().isdisjoint(outputs):
                continue
            else:
                gradients = [_taken(pending, identity, identity in kept) for identity in outputs]
            found = backward(gradients, list(map(is_reached, inputs)))
            if len(found) != len(inputs):
                raise ValueError(f"there must be {len(inputs)} gradients, got {len(found)}")
            for position, identity in enumerate(inputs):
                if (gradient := found[position]) is not None and identity in reached:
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
