"""Running sums and products along an axis."""

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, Types, op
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
