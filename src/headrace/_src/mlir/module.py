"""From a function and the shapes of its arguments to a whole module."""

import dataclasses
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.core.context import Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function
from headrace._src.mlir import forms, hlo, text
from headrace._src.mlir.emitter import require_types
from headrace._src.mlir.lowering import FAILED, Lowering
from headrace._src.mlir.rules import draws
from headrace._src.mlir.terms import Mark, Refusal, Term


@dataclasses.dataclass(frozen=True)
class Module:
    """A module's text, and how to call its `main`.

    inputs:  for each argument, a parameter's position, a variable, `Stream`, `Weight` or array.
    results: for each of the function's, its place among main's arguments followed by its results.
             One that is known already is its array.
    written: the same for the state that changes: variables, streams and `FAILED`.
    fixed:   the positions of the parameters whose values it holds for.
    seen:    the shape that each variable must have, and the value too, unless that is None.
    """

    text: str
    inputs: Sequence[Any]
    results: Sequence[int | Array]
    written: dict[Hashable, int | Array]
    computes: bool  # Whether main has any results.
    fixed: Sequence[int]
    seen: dict[VariableState, Any]


def lowered(
    function: Function,
    specs: Sequence[Spec],
    value_at: Callable[[int], Array] | None,
    resources: Resources,
    *,
    is_portable: bool = False,
    fixed: frozenset[Hashable] = frozenset(),
    notes: str = "",
) -> Module:
    """The module for arguments of these Specs. It is specialised for the values that it needs.

    A portable module holds its weights, and has no flag for failed checks: they spoil its results.
    `notes` are attributes for it.
    """
    while True:
        lowering = Lowering(resources, fixed, is_portable)
        try:
            with handled_by(lowering), np.errstate(all="ignore"):
                arguments = [_argument(lowering, at, x, value_at) for at, x in enumerate(specs)]
                results = lowering.run(function, arguments)
                return _finished(lowering, function, results, is_portable, notes)
        except Refusal as refusal:
            wanted = refusal.origins - {Mark.LOOP}
            if Mark.DATA in wanted or wanted <= fixed:
                raise refusal.as_error() from None
            fixed |= wanted


def _argument(lowering: Lowering, position: int, spec: Spec, value_at: Any) -> Term:
    if spec.constant is not None:
        return lowering.constant(spec.constant, spec.dtype)
    if position in lowering.fixed:
        return lowering.constant(np.array(value_at(position)), spec.dtype)
    return lowering.given(position, spec, may_fix=value_at is not None)


def _finished(
    lowering: Lowering, function: Function, results: list[Term], is_portable: bool, notes: str
) -> Module:
    # As FakeParam's kernel does, what is never set counts as a zero.
    results = [hlo.constant(0, x.dtype) if forms.is_unset(x) else x for x in results]
    kept = VariableState | draws.Stream
    state = {key: x for key, x in lowering.state.items() if isinstance(key, kept) or key == FAILED}
    for term, value in zip(results, function.results, strict=True):
        try:
            if term.usable().constant is None or is_portable:
                require_types([term])
        except Refusal as refusal:
            node = value.node
            raise (refusal.at(node.op.name, node.name) if node else refusal) from None
    failed = state.pop(FAILED, None) if is_portable else None
    wanted = [*results, *map(Term.usable, state.values())]
    if failed is not None:
        wanted = [hlo.each("select", failed, _spoiled(term), term) for term in wanted]
    given = [term for _, term in lowering.inputs]
    computed = (x for x in wanted if x.constant is None and not x.name.startswith("%arg"))
    returned = wanted if is_portable else list(dict.fromkeys(computed))
    positions = {term: place for place, term in enumerate([*given, *returned])}
    places: list[Any] = [positions.get(term, term.constant) for term in wanted]
    names = ", ".join(map(lowering.name_of, returned))
    kinds = text.types_of(returned)
    declared = ", ".join(f"{x.name}: {text.type_of(x)}{_label(at)}" for at, x in lowering.inputs)
    title = re.sub(r"\W", "_", function.name, flags=re.ASCII)
    lines = [
        f"module @{text.quoted(title or 'function')}{f' attributes {{{notes}}}' * bool(notes)} {{",
        f"  func.func public @main({declared}) -> ({kinds}) {{",
        *(f"    {line}" for line in lowering.block.lines),
        f"    return {names} : {kinds}" if returned else "    return",
        "  }",
        "}\n",
    ]
    inputs = [source for source, _ in lowering.inputs]
    fixed = sorted(source for source in lowering.fixed if isinstance(source, int))
    count = len(results)
    written: dict[Any, Any] = dict(zip(state, places[count:], strict=True))
    return Module(
        "\n".join(lines), inputs, places[:count], written, bool(returned), fixed, lowering.seen
    )


def _spoiled(term: Term) -> Any:
    return np.nan if term.dtype.is_floating or term.dtype.is_complex else hlo.least(term.dtype)


def _label(source: Any) -> str:
    if isinstance(source, VariableState):
        return f" {{headrace.variable = {text.quoted(source.name)}}}"
    if isinstance(source, draws.Stream):
        return f" {{headrace.random_state = {text.quoted(source.node)}}}"
    return ""
