"""Ranges. One whose length depends on the data is no tensor, but a loop can still walk over it."""

from typing import Any

from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.emitter import UNSIZED
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.terms import Refusal, Term, origins_of, refused


@rule("Range", is_structural=True)
def _range(*bounds: Term, result: Spec) -> Term | None:
    if result.is_static or not result.dtype.is_integer:
        return None
    start, limit, delta = (hlo.reshape(term.usable(), ()) for term in bounds)
    active().fail_if(raw.Equal(delta, 0) | raw.SelectV2(delta > 0, start > limit, start < limit))
    term = refused(result, Refusal(UNSIZED, origins_of(bounds), ("Range", active().node_name)))
    term.step = "Range", (start, delta, -raw.FloorDiv(start - limit, delta))
    return term


def length_of(x: Term) -> Any:
    """The length of such a range, or None for any other term."""
    return x.step[1][2] if x.step[0] == "Range" else None


@rule("StridedSlice", is_structural=True)
def _item(x: Term, begin: Term, end: Term, strides: Term, *, result: Spec) -> Term | None:
    if length_of(x) is None or result.shape != ():
        return None
    if begin.shape != (1,):
        raise Refusal(UNSIZED, origins_of(x.step[1]))
    start, delta, length = x.step[1]
    index = raw.Cast(hlo.reshape(begin, ()), DstT=x.dtype)
    index = raw.SelectV2(index < 0, index + length, index)
    active().fail_if(hlo.is_outside(index, length))
    return start + index * delta


@rule("LinSpace")
def _spaced(start: Term, stop: Term, count: Term, *, result: Spec) -> Term:
    (size,), places = result.static, hlo.iota(result.static, 0)
    with active().rounding_each_step():
        inner = hlo.convert(places, start.dtype) * ((stop - start) / (size - 1)) + start
    return raw.SelectV2(places < 1, start, raw.SelectV2(places < size - 1, inner, stop))
