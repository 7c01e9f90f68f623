"""While loops.

The body is lowered again until the forms of what it carries stop changing. The test runs before
the loop and at the end of each round. A loop whose shapes change from round to round is unrolled.
"""

import dataclasses
from collections.abc import Hashable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Function
from headrace._src.mlir import forms, hlo
from headrace._src.mlir.emitter import Block
from headrace._src.mlir.forms import Form, Listed, Refused
from headrace._src.mlir.lowering import FAILED, active, rule
from headrace._src.mlir.rules.control import attempt, changed, truth, value_in
from headrace._src.mlir.terms import FROM_DATA, FROM_LOOP, Mark, Refusal, Term, origins_of

_MOST_UNROLLED = 1024
_TEST = "test"  # Among the keys of what is carried, beside positions and the keys of state.
_UNBOUNDED = "a list grows in a loop whose rounds cannot be counted; give it maximum_iterations"


@rule("While StatelessWhile", is_structural=True)
def _while(values: list[Term], *, cond: Function, body: Function) -> list[Term]:
    lowering = active()
    test = truth(lowering.run(cond, values)[0])
    if test.constant is not None and not test.constant:
        return values
    loop = _Loop(values, test, cond, body)
    try:
        loop.settle()
    except Refusal as refusal:
        if not _may_unroll(refusal):
            raise
        return _unrolled(values, test, cond, body, refusal)
    for form in loop.forms.values():
        if isinstance(form, Refused) and _may_unroll(form.refusal):
            state, count = dict(lowering.state), len(lowering.block.lines)
            constants = dict(lowering.block.constants)
            try:
                return _unrolled(values, test, cond, body, form.refusal)
            except Refusal as refusal:  # Nothing may need that value.
                lowering.state, lowering.block.constants = state, constants
                del lowering.block.lines[count:]
                loop.blame(form, refusal)
                break
    return loop.emit()


def _may_unroll(refusal: Refusal) -> bool:
    return Mark.LOOP in refusal.origins and Mark.DATA not in refusal.origins


def _unrolled(
    values: list[Term], test: Term, cond: Function, body: Function, cause: Refusal
) -> list[Term]:
    for _ in range(_MOST_UNROLLED + 1):
        if test.constant is None:
            raise cause.needing(test.origins)
        if not test.constant:
            return values
        values = active().run(body, values)
        test = truth(active().run(cond, values)[0])
    raise cause.needing(FROM_DATA, f", and a loop is unrolled up to {_MOST_UNROLLED:,} rounds")


@dataclasses.dataclass(frozen=True)
class _Count:
    """How many rounds a loop has at most, or why that is not known."""

    most: int | None
    is_exact: bool = False
    origins: Any = FROM_DATA


class _Loop:
    """`forms` has what changes in the loop. All else is used from outside it."""

    def __init__(self, values: list[Term], test: Term, cond: Function, body: Function) -> None:
        self._cond, self._body, self._count = cond, body, len(values)
        self._state = dict(active().state)
        self._first: dict[Hashable, Term] = {**dict(enumerate(values)), _TEST: test}
        self.forms: dict[Hashable, Form] = {}
        self._growth: dict[Hashable, int] = {}  # How many elements a round may add to a list.

    def settle(self) -> None:
        while True:
            self._lower_round()
            wider = {key: self._widened(key, term) for key, term in self._after.items()}
            if wider == self.forms:
                return
            self.forms = wider

    def _lower_round(self) -> None:
        lowering = active()
        with lowering.inside(Block()) as self._block:
            self._given = {key: self._argument(key, form) for key, form in self.forms.items()}
            given = self._first | self._given
            values = [given[position] for position in range(self._count)]
            before = self._state | {k: x for k, x in self._given.items() if self._is_state(k)}

            def work() -> list[Term]:
                results = lowering.run(self._body, values)
                return [*results, truth(lowering.run(self._cond, results)[0])]

            results, state = attempt(work, before)
        *results, test = results or [*values, hlo.constant(False, dtypes.bool_)]
        after = given | dict(enumerate(results)) | {_TEST: test}
        for key in changed(before, state):
            self._first.setdefault(key, value_in(self._state, key))
            after[key] = state[key]
        first, carried = self._first, self.forms
        self._after = {k: x for k, x in after.items() if k in carried or x is not first[k]}
        self._rounds = self._counted(test)

    def _is_state(self, key: Hashable) -> bool:
        return not isinstance(key, int) and key != _TEST

    def _argument(self, key: Hashable, form: Form) -> Term:
        first = self._first[key]
        origins = origins_of([*forms.parts_of(first), Term(first, origins=FROM_LOOP)])
        parts = [active().argument(spec, origins) for spec in forms.layout(form)]
        return forms.term_of(form, iter(parts), first.dtype)

    def _widened(self, key: Hashable, after: Term) -> Form:
        start, end = forms.form_of(self._first[key]), forms.form_of(after)
        given = self.forms.get(key, start)
        form = forms.joined(given, end)
        if isinstance(form, Refused):
            return Refused(form.refusal.at("While", active().node_name))
        if not (isinstance(form, Listed) and isinstance(given, Listed) and isinstance(end, Listed)):
            return form
        growth = self._growth[key] = max(self._growth.get(key, 0), end.most - given.most)
        if not growth:
            return form
        if key not in self.forms:  # The first round's counter is a constant, so it counts nothing.
            return dataclasses.replace(form, most=given.most)
        if (rounds := self._rounds.most) is None:
            return Refused(
                Refusal(_UNBOUNDED, self._rounds.origins).at("While", active().node_name)
            )
        most = (start.most if isinstance(start, Listed) else 0) + growth * rounds
        return dataclasses.replace(form, most=most - growth, room=max(form.room, most))

    def _counters(self) -> dict[Term, tuple[Term, int]]:
        """For each integer that a round changes by a constant: its first value, and that step."""
        found = {}
        for key, given in self._given.items():
            first, after = self._first[key], self._after[key]
            if all(isinstance(each.form, Listed) for each in (given, first, after)):
                given, first, after = map(forms.length_of, (given, first, after))
            base, step = _offset(after)
            if (
                base is given
                and given.name
                and given.shape == ()
                and given.dtype in (dtypes.int32, dtypes.int64)
            ):
                found[given] = first, step
        return found

    def _counted(self, test: Term) -> _Count:
        """From the test at the end of a round."""
        name, inputs = test.step
        if name == "LogicalAnd":
            counts = [self._counted(x) for x in inputs if x.constant is None or not x.constant]
            known = [count.most for count in counts if count.most is not None]
            if known:
                return _Count(min(known), all(count.is_exact for count in counts))
            return min(counts, key=lambda count: Mark.DATA in count.origins)
        if test.constant is not None and not test.constant:
            return _Count(1, self._first[_TEST].constant is not None)
        if name not in ("Less", "LessEqual", "Greater", "GreaterEqual"):
            return _Count(None)
        counters, (low, high) = self._counters(), inputs[:: 1 if "Less" in name else -1]
        for moving, bound, sign in ((low, high, 1), (high, low, -1)):
            base, offset = _offset(moving)
            if base not in counters or (step := sign * counters[base][1]) <= 0:
                continue
            first = counters[base][0]
            if first.constant is None or bound.constant is None:
                return _Count(None, origins=origins_of([first, bound]))
            gap = sign * (int(bound.constant) - int(first.constant) - offset) + ("Equal" in name)
            return _Count(1 + max(-(-gap // step), 0), self._first[_TEST].constant is not None)
        return _Count(None)

    def blame(self, form: Refused, refusal: Refusal) -> None:
        for key, each in self.forms.items():
            if isinstance(each, Refused) and each.refusal.origins == form.refusal.origins:
                self.forms[key] = Refused(refusal)

    def emit(self) -> list[Term]:
        lowering, carried = active(), self.forms
        for key in (_TEST, FAILED):
            if key in self._after:
                self._after[key].usable()
        starts = [x for key in carried for x in forms.parts_as(self._first[key], carried[key])]
        with lowering.inside(self._block):
            ends = [x for key in carried for x in forms.parts_as(self._after[key], carried[key])]
            if self._rounds.is_exact:  # XLA does best with a plain count.
                starts.append(hlo.constant(0, dtypes.int64))
                ends.append(lowering.argument(Spec(dtypes.int64, ())) + 1)
            lowering.emit("return", ends, [])
        finals = iter(lowering.emit("while", starts, starts, [self._test(starts), self._block]))
        results = self._first | {key: self._final(key, finals) for key in carried}
        lowering.state.update({key: results[key] for key in carried if self._is_state(key)})
        return [results[position] for position in range(self._count)]

    def _test(self, starts: list[Term]) -> Block:
        def test(*parts: Term) -> Term:
            if self._rounds.is_exact:
                return parts[-1] < self._rounds.most
            found = iter(parts)
            now = {k: forms.term_of(f, found, self._first[k].dtype) for k, f in self.forms.items()}
            goes_on = now.get(_TEST, self._first[_TEST])
            failed = now.get(FAILED, self._state.get(FAILED))
            return goes_on if failed is None else goes_on & ~failed

        return active().region(starts, test)

    def _final(self, key: Hashable, finals: Any) -> Term:
        form, given = self.forms[key], self._given[key]
        if isinstance(form, Listed):
            form = dataclasses.replace(form, most=form.most + self._growth.get(key, 0))
            given = forms.length_of(given)
        final = forms.term_of(form, finals, self._first[key].dtype)
        for part in forms.parts_of(final):
            part.origins = FROM_DATA if self._rounds.most is not None else self._rounds.origins
        if self._rounds.most is None or not self._rounds.is_exact:
            return final
        first, step = self._counters().get(given, (given, 0))
        if first.constant is None or given.constant is not None:
            return final
        last = int(first.constant) + step * self._rounds.most
        if not first.dtype.min <= last <= first.dtype.max:
            return final
        known = hlo.constant(last, first.dtype)
        return forms.with_length(final, known) if isinstance(form, Listed) else known


def _offset(term: Term) -> tuple[Term, int]:
    """An integer scalar as another one and a constant that was added to it."""
    name, inputs = term.step
    if name in ("AddV2", "Sub") and term.dtype.is_integer and term.shape == ():
        for moving, fixed in (inputs, inputs[::-1])[: 1 if name == "Sub" else 2]:
            if fixed.constant is not None:
                base, offset = _offset(moving)
                return base, offset + int(fixed.constant) * (-1 if name == "Sub" else 1)
    return term, 0
