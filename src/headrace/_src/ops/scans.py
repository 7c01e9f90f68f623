"""Running sums and products along an axis."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, Types, dtypes, op, raw
from headrace._src.opkit.gradients import differentiates, filled_like
from headrace._src.opkit.shapes import normal_axis
from headrace._src.opkit.types import FLOATS, INDEX_32, NUMBERS


def _scan_shape(x: Spec, axis: Spec) -> Shape:
    given = axis.scalar("the axis")
    if x.at_least(1) is not None and given is not None:
        normal_axis(given, x.rank or 0)
    return x.shape


def _scan(name: str, combine: np.ufunc, identity: float, types: Types) -> None:
    def kernel(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
        result = np.empty(x.shape, x.dtype)
        source, target = x.swapaxes(0, axis.item()), result.swapaxes(0, axis.item())
        if reverse:
            source, target = source[::-1], target[::-1]
        if exclusive:
            target[:1] = identity
            source, target = source[:-1], target[1:]
        combine.accumulate(source, 0, x.dtype, target)
        return result

    signature = "x: T, axis: Tidx -> out: T"
    defined = op(signature, name=name, reads=["axis"], widen=True, T=types, Tidx=INDEX_32)(kernel)
    defined.shape(_scan_shape)


_scan("Cumsum", np.add, 0, NUMBERS)
_scan("Cumprod", np.multiply, 1, NUMBERS)
_scan("CumulativeLogsumexp", np.logaddexp, -np.inf, FLOATS)


@differentiates("Cumsum", "x")
def _sum_gradient(grad: Any, axis: Any, *, exclusive: bool, reverse: bool) -> Any:
    return raw.Cumsum(grad, axis, exclusive=exclusive, reverse=not reverse)


@differentiates("Cumprod", "x")
def _product_gradient(
    grad: Any, x: Any, axis: Any, result: Any, *, exclusive: bool, reverse: bool
) -> Any:
    """Each later product over the element. For the first zero, the products are made without it."""
    way = {"exclusive": exclusive, "reverse": reverse}
    is_zero = raw.Equal(x, 0)
    zeros = raw.Cumsum(raw.Cast(is_zero, DstT=dtypes.int32), axis, reverse=reverse)
    is_first = is_zero & raw.Equal(zeros, 1)
    without = raw.Cumprod(raw.SelectV2(is_first, 1, x), axis, **way)
    quotients = raw.DivNoNan(_sum_gradient(grad * result, axis, **way), x)
    return raw.SelectV2(is_first, _sum_gradient(grad * without, axis, **way), quotients)


@differentiates("CumulativeLogsumexp", "x")
def _logsumexp_gradient(
    grad: Any, x: Any, axis: Any, result: Any, *, exclusive: bool, reverse: bool
) -> Any:
    """The sum of `grad[j] * exp(x[i] - result[j])`, in logarithms lest it overflow."""

    if exclusive:  # The first result is minus infinity, and depends on nothing.
        earlier = raw.Cumsum(filled_like(x, 1), axis, exclusive=True, reverse=reverse)
        grad = raw.SelectV2(earlier > 0, grad, 0)

    def positive_part(weights: Any) -> Any:
        counts = ~(weights <= 0)  # NaN counts, so that it shows.
        logarithms = raw.SelectV2(
            counts, raw.Log(raw.SelectV2(counts, weights, 1)) - result, -np.inf
        )
        sums = raw.CumulativeLogsumexp(logarithms, axis, exclusive=exclusive, reverse=not reverse)
        return raw.Exp(x + sums)

    return positive_part(grad) - positive_part(-grad)
