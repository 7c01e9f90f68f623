"""Pools and their gradients."""

import math
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.emitter import Block
from headrace._src.mlir.hlo import each
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.rules.indexing import put, take
from headrace._src.mlir.terms import Term
from headrace._src.mlir.text import integers, pairs
from headrace._src.opkit import pools, windows
from headrace._src.opkit.windows import Window


def _pool_window(shape: tuple[int, ...], attrs: Any) -> Window:
    explicit = attrs.get("explicit_paddings", ())
    return pools.window_of(shape, attrs["ksize"], attrs["strides"], attrs["padding"], explicit)


def _pooled(x: Term, window: Window, attrs: Any, combine: str, start: Any) -> Term:
    padding = [(0, 0), *((axis.before, axis.after) for axis in window)]
    return hlo.reduce_windows(x, attrs["ksize"], attrs["strides"], padding, combine, start)


@rule("MaxPool MaxPool3D")
def _max_pool(x: Term, **attrs: Any) -> Term:
    """As in the kernel, a spatial window skips NaN and gives at least the lowest finite value."""
    if x.dtype.is_floating and windows.split(attrs["ksize"], attrs["data_format"])[2] == 1:
        x = each("select", x > x.dtype.min, x, x.dtype.min)
    return _pooled(x, _pool_window(x.static, attrs), attrs, "maximum", hlo.least(x.dtype))


@rule("AvgPool AvgPool3D")
def _average_pool(x: Term, **attrs: Any) -> Term:
    window = _pool_window(x.static, attrs)
    return _pooled(x, window, attrs, "add", 0) / hlo.constant(pools.coverage(window), x.dtype)


@rule("AvgPoolGrad AvgPool3DGrad")
def _spread_averages(shape: Term, grad: Term, *, result: Spec, **attrs: Any) -> Term:
    if not grad.size:
        return hlo.full(result.static, 0, grad.dtype)
    window = _pool_window(result.static, attrs)
    shares = grad / hlo.constant(pools.coverage(window), grad.dtype)
    amounts = [(a.taps - 1 - a.before, a.taps - 1 - hlo.after(a), a.stride - 1) for a in window]
    spread, rank = hlo.pad(shares, 0, [(0, 0), *amounts]), len(result.static)
    return hlo.reduce_windows(spread, attrs["ksize"], [1] * rank, [(0, 0)] * rank, "add", 0)


def _winners(x: Term, attrs: Any) -> Term:
    """The flat position of each window's first maximum. A NaN wins only if it comes first.

    XLA's own select_and_scatter settles ties in no set order.
    """
    window, none = _pool_window(x.static, attrs), dtypes.int64.max
    places = hlo.reshape(hlo.iota([x.size or 0], 0, dtypes.int64), x.static)
    flat, least = hlo.reshape(x, [x.size or 0]), hlo.least(x.dtype)
    lowering, shape = active(), (x.static[0], *windows.output_sizes(window))
    with lowering.inside(Block()) as better:
        best, at, rival, other = (lowering.argument(Spec(t.dtype, ())) for t in (x, places) * 2)
        stays = (best > rival) | (hlo.compare("EQ", best, rival) & (at < other))
        lowering.emit(
            "return", [each("select", stays, best, rival), each("select", stays, at, other)], []
        )
    keys = each("select", hlo.compare("EQ", x, x), x, least)
    _, found = lowering.emit(
        "reduce_window",
        [keys, places, hlo.constant(least, x.dtype), hlo.constant(none, dtypes.int64)],
        [Spec(x.dtype, shape), Spec(dtypes.int64, shape)],
        [better],
        window_dimensions=integers(attrs["ksize"]),
        window_strides=integers(attrs["strides"]),
        padding=pairs([(0, 0), *((axis.before, axis.after) for axis in window)]),
    )
    if not x.dtype.is_floating:
        return found
    first = _pooled(places, window, attrs, "minimum", none)
    return each("select", raw.IsNan(take(flat, first)), first, found)


@rule("MaxPoolWithArgmax")
def _maxima_and_places(x: Term, *, include_batch_in_index: bool, **attrs: Any) -> list[Term]:
    places = _winners(x, attrs)
    best = take(hlo.reshape(x, [x.size or 0]), places)
    if not include_batch_in_index:
        places = each("remainder", places, math.prod(x.static[1:]))
    return [best, hlo.convert(places, attrs["Targmax"])]


@rule("MaxPoolGrad", is_core=True)
def _spread_maxima(x: Term, y: Term, grad: Term, **attrs: Any) -> Term:
    """Each gradient goes to the first maximum of its window."""
    zeros = hlo.full([x.size or 0], 0, x.dtype)
    return hlo.reshape(
        put(zeros, _winners(x, attrs), grad, "add") if grad.size else zeros, x.static
    )


def _taps(shape: tuple[int, ...], attrs: Any) -> list[tuple[list[range], list[range]]]:
    """For each tap of a pool, the outputs for which it meets the input, and the inputs it meets."""
    window = _pool_window(shape, attrs)
    sizes = (shape[0], *windows.output_sizes(window))

    def ranges(whole: tuple[int, ...], index: windows.Index) -> list[range]:
        return [range(size)[cut] for size, cut in zip(whole, index, strict=True)]

    overlaps = windows.overlaps(window)
    return [(ranges(sizes, outputs), ranges(shape, inputs)) for _, outputs, inputs in overlaps]


def _placed(part: Term, ranges: list[range], shape: tuple[int, ...]) -> Term:
    """Zeros, with `part` in these ranges."""
    sized = zip(ranges, shape, strict=True)
    return hlo.pad(part, 0, [(r[0], n - 1 - r[-1], r.step - 1) for r, n in sized])


@rule("MaxPool3DGrad")
def _spread_to_ties(x: Term, y: Term, grad: Term, **attrs: Any) -> Term:
    """In three dimensions, every input at or very near the maximum gets the whole gradient."""
    total = hlo.full(x.static, 0, grad.dtype)
    for outputs, inputs in _taps(x.static, attrs):
        is_near = raw.Abs(hlo.sliced(x, inputs) - hlo.sliced(y, outputs)) < pools.TIE_DISTANCE
        share = hlo.sliced(grad, outputs) * hlo.convert(is_near, grad.dtype)
        total += _placed(share, inputs, x.static)
    return total


@rule("MaxPoolGradGrad MaxPool3DGradGrad")
def _at_first_match(x: Term, y: Term, grad: Term, **attrs: Any) -> Term:
    found = hlo.full(y.static, 0, grad.dtype)
    for outputs, inputs in reversed(_taps(x.static, attrs)):
        matches = hlo.compare("EQ", hlo.sliced(x, inputs), hlo.sliced(y, outputs))
        parts = (_placed(part, outputs, y.static) for part in (matches, hlo.sliced(grad, inputs)))
        found = each("select", *parts, found)
    return found
