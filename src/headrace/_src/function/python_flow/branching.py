"""Python's `if`, on a Python value or a traced tensor."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.function.branches import UNUSED, Branches, as_predicate
from headrace._src.function.python_flow.expressions import is_traced
from headrace._src.function.python_flow.jumps import RESULT, is_flag
from headrace._src.function.python_flow.state import UNSET, Place, State
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.structures.nest import flatten


@contextlib.contextmanager
def located(state: State, subject: str = "") -> Iterator[None]:
    """Say in an error which of the user's statements it is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError) or str(error).startswith('File "'):
            raise
        named = type(error)(f"{state.location}: {subject}{error}")
        raise named.with_traceback(error.__traceback__) from None


def if_statement(
    body: Callable[[], None], orelse: Callable[[], None], state: State, condition: Any
) -> None:
    if not is_traced(condition):
        (body if condition else orelse)()
        return
    with located(state):
        predicate = as_predicate(condition, "the condition of an `if`")
    places = state.places()
    before = [place.get() for place in places]
    branches, sides = Branches(), []
    for function in (body, orelse):
        try:
            branches.add(function)
            sides.append(_outcome(places))
        finally:
            for place, value in zip(places, before, strict=True):
                place.set(value)
    merged = []
    for place, *values in zip(places, *sides, strict=True):
        if not place.is_kept:
            continue
        given = [value for value in values if value is not UNUSED]
        if all(value is given[0] for value in given) and not (
            given and _is_inner(given[0], values)
        ):
            place.set(given[0] if given else UNUSED if place.name == RESULT else UNSET)
            continue
        try:
            with located(state, f"{place.label} differs between the branches: "):
                if any(value is UNSET for value in given):
                    raise ValueError("it must be set in both, or before the `if`")
                branches.result(values)
            merged.append(place)
        except (TypeError, ValueError):
            if place.is_needed:
                raise
            place.set(UNSET)
    for place, value in zip(merged, branches.run(predicate), strict=True):
        place.set(value)


def _is_inner(value: Any, values: list[Any]) -> bool:
    """Whether a value that only one branch gives has to be brought out of that branch."""
    if not any(each is UNUSED for each in values):
        return False
    leaves = flatten(value, expand_composites=True)
    return any(isinstance(leaf, SymbolicTensor) for leaf in leaves)


def _outcome(places: list[Place]) -> list[Any]:
    """Each place's value at the end of a branch. After a jump, nothing reads what is unset."""
    values = [place.get() for place in places]
    has_jumped = any(
        is_flag(x.name) and x.is_kept and value is True
        for x, value in zip(places, values, strict=True)
    )
    return [UNUSED if has_jumped and value is UNSET else value for value in values]
