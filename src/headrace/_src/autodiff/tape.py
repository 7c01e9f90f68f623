"""Records ops on watched tensors, eager or traced."""

from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff import functional
from headrace._src.autodiff.recording import Backward, Entry, recorder_of, refusing, unchanged
from headrace._src.autodiff.repeats import repeated_gradients
from headrace._src.autodiff.walk import walk
from headrace._src.core.eager import HOST, active_handler
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.handlers import Handler, current
from headrace._src.core.tensor import Tensor
from headrace._src.graph.tracing import DIFFERENTIABLE, is_differentiable

_NO_SEEDS = {type(None)}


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
        self._entries: list[Entry] = []
        self._may_repeat = True  # Whether every entry says all that it depends on.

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
            self._entries.append(((handle,), (value._identity,), unchanged, (), ()))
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
        if self.is_paused or True not in watched or (rules := op.gradient_rules) == []:
            return self.parent.apply(op, inputs, attrs)
        if rules is None and op.takes_functions:
            return functional.apply(self, op, inputs, attrs, list(watched))
        outputs = self.parent.apply(op, inputs, attrs)
        try:
            recorded_for, recorder = attrs.recorders[watched]  # type: ignore[attr-defined]
        except (AttributeError, KeyError):
            recorded_for = False
        if recorded_for is not rules or not op.has_one_output:
            if not DIFFERENTIABLE.isdisjoint([tensor._dtype._kind for tensor in outputs]):
                self.record_op(op, inputs, outputs, attrs, watched)
        elif (output := outputs[0])._dtype._kind in DIFFERENTIABLE:
            known.add(output._identity)
            self._entries.append(recorder(identities, (output._identity,), inputs, outputs))
        return outputs

    def record_op(
        self,
        op: Any,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        attrs: Any,
        watched: Sequence[bool],
    ) -> None:
        """Note an op that has run, with its own rules."""
        if GRADIENT_ATTR in attrs:
            own = attrs[GRADIENT_ATTR].rule
            return self.record(inputs, outputs, lambda gradients, needed: own(gradients))
        if (rules := op.gradient_rules) is None:
            lack = (
                f"no gradient is defined for the op {op.name}. To cut the gradient there, use "
                "stop_gradient, or register the op as not differentiable."
            )
            return self.record(inputs, outputs, refusing(lack))
        recorders, key = getattr(attrs, "recorders", {}), tuple(watched)
        if (found := recorders.get(key)) is None or found[0] is not rules:
            found = recorders[key] = rules, recorder_of(op, attrs, key)
        return self._entries.append(found[1](*self._noted(inputs, outputs), inputs, outputs))

    def record(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: Backward
    ) -> None:
        def ignoring(gradients: list[Any], needed: list[bool], *kept: Any) -> Sequence[Any]:
            return backward(gradients, needed)

        self._entries.append((*self._noted(inputs, outputs), ignoring, (), ()))
        self._may_repeat = False

    def _noted(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> tuple[list[int], list[int]]:
        made = []
        for tensor in outputs:
            made.append(tensor._identity)
            if tensor._dtype._kind in DIFFERENTIABLE:
                self._known.add(tensor._identity)
        return [tensor._identity for tensor in inputs], made

    def clear(self) -> None:
        self._entries, self._known, self._may_repeat = [], set(), True

    def gradients(
        self, targets: Sequence[Tensor], seeds: Sequence[Any], sources: Sequence[Tensor]
    ) -> list[Any]:
        """Each source's gradient, or None. A seed of None stands for ones."""
        if self._may_repeat and current.handler is None and _NO_SEEDS.issuperset(map(type, seeds)):
            found = repeated_gradients(self._entries, self._known, targets, sources)
            if found is not None:
                return found
        return walk(self._entries, self._known, targets, seeds, sources)
