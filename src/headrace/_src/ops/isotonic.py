"""The nearest sequence that never rises."""

import math
from typing import Any

import numpy as np

from headrace._src.core.static import shape_of
from headrace._src.opkit import Array, Shape, Spec, dtypes, invalid, op, raw
from headrace._src.opkit.types import FLOATS, REALS


def _pooled(row: list[float]) -> tuple[list[float], list[int]]:
    """The sum and the length of each run, once all neighbours whose means rise are merged."""
    sums: list[float] = []
    lengths: list[int] = []
    for total in row:
        length = 1
        while sums and sums[-1] / lengths[-1] < total / length:
            total, length = total + sums.pop(), length + lengths.pop()
        sums.append(total)
        lengths.append(length)
    return sums, lengths


@op(
    "input: T -> output: output_dtype, segments: int32",
    T=REALS,
    output_dtype=FLOATS.default(dtypes.float32),
)
def IsotonicRegression(input: Array) -> tuple[Array, Array]:
    """Least squares along the last axis, and the run that each element belongs to."""
    rows = input.astype(np.float64).reshape(math.prod(input.shape[:-1]), input.shape[-1])
    means, segments = np.empty(rows.shape), np.empty(rows.shape, np.int32)
    for index, row in enumerate(rows.tolist()):
        sums, lengths = _pooled(row)
        segments[index] = np.arange(len(sums)).repeat(lengths)
        means[index] = np.divide(sums, lengths)[segments[index]]
    return means.reshape(input.shape), segments.reshape(input.shape)


@IsotonicRegression.shape
def _isotonic_shape(input: Spec) -> tuple[Shape, Shape]:
    if input.shape == ():
        raise invalid("the input must have an axis, got a scalar")
    return input.shape, input.shape


@IsotonicRegression.gradient("input")
def _isotonic_gradient(grad: Any, segments: Any) -> Any:
    """The mean of the gradient over each run."""
    shape, size = shape_of(segments), raw.Size(segments)
    places = raw.Reshape(raw.Range(0, size, 1), shape)
    runs = places - places % shape[-1] + segments
    sums, lengths = (raw.UnsortedSegmentSum(x, runs, size) for x in (grad, raw.OnesLike(grad)))
    return raw.GatherV2(raw.DivNoNan(sums, lengths), runs, 0)
