"""Reductions, running sums, and sorting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.hlo import compare, each
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.rules.elementwise import conjugate
from headrace._src.mlir.rules.moving import axes_of
from headrace._src.mlir.terms import Term


def _reduction(combine: str, start: Callable[[DType], Any]) -> Callable[..., Term]:
    def lower(x: Term, axes: Term, *, result: Spec) -> Term:
        found = hlo.reduce(x, sorted(axes_of(axes, x)), combine, start(x.dtype))
        return hlo.reshape(found, result.static)

    return lower


rule("Sum")(_reduction("add", lambda dtype: 0))
rule("Prod")(_reduction("multiply", lambda dtype: 1))
rule("Max")(_reduction("maximum", hlo.least))
rule("Min")(_reduction("minimum", hlo.greatest))
rule("All")(_reduction("and", hlo.greatest))
rule("Any")(_reduction("or", hlo.least))


@rule("Mean", is_core=True)
def _mean(x: Term, axes: Term, *, keep_dims: bool) -> Term:
    count = math.prod(x.static[axis] for axis in axes_of(axes, x))
    if not x.dtype.is_integer:
        return raw.Sum(x, axes, keep_dims=keep_dims) / count
    wide = hlo.convert(x, dtypes.uint64 if x.dtype.is_unsigned else dtypes.int64)
    return hlo.convert(each("divide", raw.Sum(wide, axes, keep_dims=keep_dims), count), x.dtype)


@rule("EuclideanNorm", is_core=True)
def _norm(x: Term, axes: Term, *, keep_dims: bool) -> Term:
    total = raw.Sum(x * conjugate(x), axes, keep_dims=keep_dims)
    return raw.Cast(raw.Sqrt(raw.Cast(total, DstT=dtypes.float64)), DstT=x.dtype)


def _position(is_greatest: bool) -> Callable[..., Term]:
    """As in the kernel, the search starts from the worst finite number, so it passes over NaN."""

    def lower(x: Term, axis: Term, *, output_type: DType) -> Term:
        (position,) = axes_of(axis, x)
        if x.dtype.is_bool:
            x = hlo.convert(x, dtypes.int8)
        worst = x.dtype.min if is_greatest else x.dtype.max
        x = each("select", x > worst if is_greatest else x < worst, x, worst)
        best = (raw.Max if is_greatest else raw.Min)(x, [position], keep_dims=True)
        index = dtypes.int32 if x.static[position] < 2**31 else dtypes.int64
        places = each(
            "select", compare("EQ", x, best), hlo.iota(x.static, position, index), index.max
        )
        return hlo.convert(raw.Min(places, [position]), output_type)

    return lower


rule("ArgMax")(_position(True))
rule("ArgMin")(_position(False))


def _log_add_exp(x: Term, y: Term) -> Term:
    spread = raw.Maximum(x, y) + raw.Log1p(raw.Exp(-raw.Abs(x - y)))
    return each("select", compare("EQ", x, y), x + math.log(2), spread)


def _scan(combine: Any, start: float) -> Callable[..., Term]:
    def lower(x: Term, axis: Term, *, exclusive: bool, reverse: bool) -> Term:
        (position,) = axes_of(axis, x)
        size, ones = x.static[position], [1] * len(x.static)
        if exclusive:
            x = hlo.pad_along(x, position, *((-1, 1) if reverse else (1, -1)), start)
        taps, padding = list(ones), [(0, 0)] * len(ones)
        taps[position], padding[position] = size, (0, size - 1) if reverse else (size - 1, 0)
        return hlo.reduce_windows(x, taps, ones, padding, combine, start)

    return lower


rule("Cumsum")(_scan("add", 0))
rule("Cumprod")(_scan("multiply", 1))
rule("CumulativeLogsumexp")(_scan(_log_add_exp, -np.inf))


def _sorted(x: Term) -> list[Term]:
    """The last axis from greatest to least, and the positions. NaN is greatest; ties keep order."""

    def precedes(first: Term, second: Term, *positions: Term) -> Term:
        if not x.dtype.is_floating:
            return first > second
        return ~(first <= second) & compare("EQ", second, second)

    last = len(x.static) - 1
    operands = [x, hlo.iota(x.static, last)]
    order = active().region([Spec(term.dtype, ()) for term in operands for _ in range(2)], precedes)
    return active().emit(
        "sort", operands, operands, [order], dimension=f"{last} : i64", is_stable="true"
    )


@rule("TopK TopKV2")
def _top(x: Term, *k: Term, result: Spec, **attrs: Any) -> list[Term]:
    """Sorted, even where the op allows any order."""
    last, kept = len(x.static) - 1, range(result.static[-1])
    values, positions = (hlo.along(term, last, kept) for term in _sorted(x))
    return [values, hlo.convert(positions, attrs.get("index_type", dtypes.int32))]


@rule("NthElement")
def _nth(x: Term, n: Term, *, reverse: bool, result: Spec) -> Term:
    place = n.known().item() if reverse else x.static[-1] - 1 - n.known().item()
    found = hlo.along(_sorted(x)[0], len(x.static) - 1, range(place, place + 1))
    return hlo.reshape(found, result.static)


@rule("InTopK InTopKV2")
def _in_top(predictions: Term, targets: Term, *k: Term, **attrs: Any) -> Term:
    count, classes = predictions.static
    places = hlo.iota([count, classes], 1, targets.dtype)
    is_target = compare("EQ", places, hlo.reshape(targets, [count, 1]))
    scores = raw.Sum(each("select", is_target, predictions, 0), [1], keep_dims=True)
    better = raw.Sum(hlo.convert(predictions > scores, targets.dtype), [1])
    is_valid = raw.Any(is_target, [1]) & raw.All(raw.Abs(predictions) < np.inf, [1])
    return is_valid & (better < (k[0] if k else attrs["k"]))


def _bound(is_upper: bool) -> Callable[..., Term]:
    """The kernel's binary search, step for step, so that unsorted rows and NaN agree too."""

    def lower(rows: Term, values: Term, *, out_type: DType) -> Term:
        length = rows.static[1]
        first, count = (hlo.full(values.static, start, out_type) for start in (0, length))
        for _ in range(length.bit_length()):
            half = each("shift_right_arithmetic", count, 1)
            middle = raw.GatherV2(rows, raw.Minimum(first + half, length - 1), 1, batch_dims=1)
            onwards = (~(values < middle) if is_upper else middle < values) & (count > 0)
            first = each("select", onwards, first + half + 1, first)
            count = each("select", onwards, count - half - 1, half)
        return first

    return lower


rule("LowerBound")(_bound(False))
rule("UpperBound")(_bound(True))
