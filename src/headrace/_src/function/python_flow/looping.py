"""Python's `while` and `for`, on Python values or traced tensors."""

import threading
from collections.abc import Callable, Sized
from typing import Any

from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.function.branches import UNUSED, as_predicate, stand_in
from headrace._src.function.loops import looped
from headrace._src.function.python_flow.branching import if_statement, located
from headrace._src.function.python_flow.expressions import choice, is_traced
from headrace._src.function.python_flow.jumps import RESULT, is_flag
from headrace._src.function.python_flow.state import UNSET, Place, State
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.structures import nest

Deferred = Callable[[], Any]


class _Innermost(threading.local):
    loop: "_TracedLoop | None" = None  # None while the innermost loop is Python's own.


_innermost = _Innermost()


class _TraceAgainError(Exception):
    """The step has shown something that has to be settled before it starts."""


def _in_python(body: Callable[..., None], *item: Any) -> None:
    outer, _innermost.loop = _innermost.loop, None
    try:
        body(*item)
    finally:
        _innermost.loop = outer


def while_statement(test: Deferred, body: Callable[[], None], state: State, stop: Deferred) -> None:
    def goes_on(_: Any = None) -> Any:
        return choice(stop(), lambda: False, test)

    while not is_traced(condition := goes_on()):
        if not condition:
            return
        _in_python(body)
    _TracedLoop(state, lambda index: body(), goes_on).run(condition)


def for_statement(body: Callable[[Any], None], state: State, stop: Deferred, items: Any) -> None:
    is_ragged = isinstance(items, Composite) and hasattr(items, "nrows")
    if current_trace() is not None and (is_ragged or isinstance(items, TensorOperators)):
        rows: Any = items if is_ragged else convert(items)
        with located(state):
            if rows.shape.rank == 0:
                raise TypeError("a `for` cannot go through a scalar")
        count = rows.nrows(out_type="int32") if is_ragged else shape_of(rows)[0]

        def goes_on(index: Any) -> Any:
            return index < count if stop() is False else (index < count) & ~convert(stop())

        _TracedLoop(state, lambda index: body(rows[index]), goes_on).run(count > 0)
        return
    for item in items:
        if not is_traced(stop()):
            _in_python(body, item)
        elif isinstance(items, Sized):
            if_statement(lambda: None, lambda item=item: _in_python(body, item), state, stop())  # type: ignore[misc]
        else:
            message = "a tensor may end a `for` only over a tensor or a sequence of known length"
            raise NotImplementedError(f"{state.location}: {message}")
        if stop() is True:
            return


class _TracedLoop:
    """The condition is part of the state, so that it is computed once for each step."""

    def __init__(
        self, state: State, body: Callable[[Any], None], goes_on: Callable[[Any], Any]
    ) -> None:
        self._state, self._body, self._goes_on = state, body, goes_on
        self._places = state.places()
        self._before = {place: place.get() for place in self._places}
        self._start = {p: value for p, value in self._before.items() if _is_carried(p, value)}
        self._invariants: dict[Place, Any] = {}
        self._most_steps: Any = None
        self._has_options = False
        self._needs_a_step: list[str] = []

    def run(self, condition: Any) -> None:
        with located(self._state):
            first = as_predicate(condition, "the condition of a loop")
            while (final := self._attempt(first)) is None:
                self._give_values()
        for place, value in zip(self._start, final, strict=True):
            place.set(value)
        if self._needs_a_step:
            names = ", ".join(self._needs_a_step)
            message = f"{self._state.location}: the loop never ran, so {names} got no value"
            raw.Assert(first, [message])

    def _attempt(self, first: Any) -> list[Any] | None:
        self._found: dict[Place, Any] = {}
        outer, _innermost.loop = _innermost.loop, self
        limit = self._most_steps
        try:
            return looped(
                lambda index, is_due, *_: is_due if limit is None else is_due & (index < limit),
                self._step,
                [0, first, *self._start.values()],
                ["the count", "the condition", *(place.label for place in self._start)],
                [None, None, *map(self._invariants.get, self._start)],
            )[2:]
        except _TraceAgainError:
            return None
        finally:
            _innermost.loop = outer
            for place, value in self._before.items():
                place.set(value)

    def _step(self, index: Any, _: Any, *values: Any) -> list[Any]:
        for place, value in zip(self._start, values, strict=True):
            place.set(value)
        self._body(index)
        following = index + 1
        is_due = as_predicate(self._goes_on(following), "the condition of a loop")
        for place, before in self._before.items():
            if place not in self._start and place.is_needed and place.get() is not before:
                if not (place.is_fresh or place.name == RESULT):
                    raise ValueError(
                        f"{place.label} must hold a tensor before the loop that changes it"
                    )
                self._found[place] = nest.map_structure(
                    _as_tensor, place.get(), expand_composites=True
                )
        if self._found:
            raise _TraceAgainError
        return [following, is_due, *(place.get() for place in self._start)]

    def _give_values(self) -> None:
        """Give what only the step sets a value to start from, which nothing reads."""
        for place, like in self._found.items():
            self._start[place] = nest.map_structure(stand_in, like, expand_composites=True)
            if place.name != RESULT:
                self._needs_a_step.append(place.label)

    def set_options(self, most_steps: Any, invariants: Any) -> None:
        if self._has_options:
            return
        for target, shape in invariants:
            for place in self._start:
                leaves = nest.flatten(place.get())
                if any(leaf is target for leaf in leaves):
                    bounds = self._invariants.setdefault(place, [None] * len(leaves))
                    is_spec = hasattr(shape, "_component_specs")
                    position = next(i for i, leaf in enumerate(leaves) if leaf is target)
                    bounds[position] = shape if is_spec else TensorShape(shape)
        self._most_steps, self._has_options = most_steps, True
        raise _TraceAgainError


def _as_tensor(value: Any) -> Any:
    if value is None:
        raise ValueError("a value that a traced loop gives cannot be None")
    return value if isinstance(value, SymbolicTensor) else convert(value)


def _is_carried(place: Place, value: Any) -> bool:
    if not place.is_kept or value is UNSET or value is None or value is UNUSED:
        return False
    if place.is_needed or is_flag(place.name):
        return place.is_needed
    leaves = nest.flatten(value, expand_composites=True)
    return all(isinstance(leaf, TensorOperators | int | float) for leaf in leaves)


def set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """As the first statement of a traced loop: bound its steps, or let shapes vary.

    shape_invariants: pairs of a loop variable and the shape that it keeps to.
    """
    if _innermost.loop is not None and (maximum_iterations is not None or shape_invariants):
        _innermost.loop.set_options(maximum_iterations, shape_invariants or ())
