"""Calls and branches."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import OpError
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function
from headrace._src.mlir import forms, hlo
from headrace._src.mlir.emitter import Block
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.terms import FROM_DATA, FROM_LOOP, Refusal, Term, origins_of, refused
from headrace._src.opkit.branching import chosen_branch

State = dict[Hashable, Term]


@rule("PartitionedCall StatefulPartitionedCall", is_structural=True)
def _call(arguments: list[Term], *, f: Function) -> list[Term]:
    return active().run(f, arguments, f"{active().node_name}/")


rule("FakeParam", is_structural=True)(lambda *, dtype: forms.unset(dtype))


@rule("_Callback", is_structural=True)
def _callback(inputs: list[Term]) -> None:
    raise Refusal("it calls Python, as py_function does, and a model that is not trainable")


@rule("ToBool")
def truth(x: Term) -> Term:
    """A scalar is true unless it is zero; anything else, unless it is empty."""
    if x.usable().static:
        return hlo.constant(bool(x.size), dtypes.bool_)
    return x if x.dtype.is_bool else raw.NotEqual(x, b"" if x.dtype is dtypes.string else 0)


def attempt(work: Callable[[], list[Term]], state: State) -> tuple[list[Term] | None, State]:
    """The results of work that may never run, from this state, and the state that it leaves.

    Shapes that cannot agree there are no error yet: it fails if it is run, and has no results.
    """
    lowering = active()
    outer, lowering.state = lowering.state, dict(state)
    try:
        try:
            return work(), lowering.state
        except OpError:
            lowering.state = dict(state)
            lowering.fail_if(True)
            return None, lowering.state
    finally:
        lowering.state = outer


def changed(before: State, after: State) -> list[Hashable]:
    """The keys of the state that was there before, and has changed."""
    lowering, keys = active(), []
    for key, term in after.items():
        if key in before:
            keys += [key] * (term is not before[key])
        elif lowering.initial_value(key) is not None:
            keys.append(key)
        elif isinstance(key, VariableState):
            raise Refusal(f"the variable {key.name!r} gets its first value in a branch or a loop")
    return keys


def value_in(state: State, key: Hashable) -> Term:
    found = state[key] if key in state else active().initial_value(key)
    assert found is not None
    return found


def _branch(
    selector: Term, functions: Sequence[Function], arguments: list[Term], kinds: Sequence[DType]
) -> list[Term]:
    """A Boolean selector chooses the first function if it is true, and else the second."""
    lowering, before = active(), active().state
    blocks, outcomes = [Block() for _ in functions], []
    for block, function in zip(blocks, functions, strict=True):
        with lowering.inside(block):
            outcomes.append(attempt(lambda f=function: lowering.run(f, arguments), before))  # type: ignore[misc]
    keys = list(dict.fromkeys(key for _, state in outcomes for key in changed(before, state)))
    blank = list(map(forms.unset, kinds))
    rows = [[*(found or blank), *(value_in(state, k) for k in keys)] for found, state in outcomes]
    shared: list[forms.Form] = [None] * len(rows[0])
    for row in rows:
        shared = list(map(forms.joined, shared, map(forms.form_of, row)))
    origins = selector.origins
    for block, row in zip(blocks, rows, strict=True):
        with lowering.inside(block):
            parts = [
                part
                for x, form in zip(row, shared, strict=True)
                for part in forms.parts_as(x, form)
            ]
            lowering.emit("return", parts, [])
            origins |= origins_of(parts)
    specs = [spec for form in shared for spec in forms.layout(form)]
    name = "if" if selector.dtype.is_bool else "case"
    made = lowering.emit(name, [selector], specs, blocks) if specs else []
    for term in made:
        term.origins = FROM_DATA if origins >= FROM_DATA else origins
    found = iter(made)
    results = [_chosen(selector, form, found, x) for form, x in zip(shared, rows[0], strict=True)]
    lowering.state.update(zip(keys, results[len(kinds) :], strict=True))
    return results[: len(kinds)]


def _chosen(selector: Term, form: forms.Form, parts: Any, like: Spec) -> Term:
    if isinstance(form, forms.Refused) and form.refusal.origins == FROM_LOOP:
        # The shapes differ, which would not matter if the choice were known.
        refusal = form.refusal.at("If" if selector.dtype.is_bool else "Case", active().node_name)
        return refused(Spec(like.dtype, None), refusal.needing(selector.origins))
    return forms.term_of(form, parts, like.dtype)


@rule("If StatelessIf", is_structural=True)
def _if(condition: Term, arguments: list[Term], **attrs: Any) -> list[Term]:
    functions, chosen = (attrs["then_branch"], attrs["else_branch"]), truth(condition)
    if chosen.constant is not None:
        return active().run(functions[not chosen.constant], arguments)
    return _branch(chosen, functions, arguments, attrs["Tout"])


@rule("Case StatelessCase", is_structural=True)
def _case(index: Term, arguments: list[Term], *, branches: Any, Tout: Any) -> list[Term]:
    if index.usable().constant is not None:
        return active().run(branches[chosen_branch(index.known(), len(branches))], arguments)
    return _branch(index, branches, arguments, Tout)
