"""Evenly spaced numbers."""

import math
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, describe, dtypes, invalid, op
from headrace._src.opkit.types import FLOATS, INDEX_32, INDICES, WIDE_FLOATS


def _length(start: Array, limit: Array, delta: Array) -> int:
    first, last, step = start.item(), limit.item(), delta.item()
    if step == 0:
        raise invalid("delta must not be 0")
    if not (first <= last if step > 0 else first >= last):
        raise invalid(f"delta must lead from start to limit, got {step} from {first} to {last}")
    if start.dtype.kind == "i":
        return -((first - last) // step)
    with np.errstate(all="ignore"):  # The quotient is rounded in the op's own precision.
        steps = float(((limit.ravel() - start.ravel()) / delta.ravel())[0])
    if not steps < 2**63:
        raise invalid(f"the count of steps must fit in int64, got {steps}")
    return math.ceil(steps)


@op(
    "start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx",
    reads=["start", "limit", "delta"],
    Tidx=(INDICES | FLOATS).default(dtypes.int32),
)
def Range(start: Array, limit: Array, delta: Array) -> Array:
    """Numbers from start in steps of delta, up to but without limit."""
    steps = np.arange(_length(start, limit, delta)).astype(start.dtype, copy=False)
    steps *= delta
    steps += start
    return steps


@Range.shape
def _range_shape(start: Spec, limit: Spec, delta: Spec) -> Shape:
    for name, each in (("start", start), ("limit", limit), ("delta", delta)):
        if each.shape not in (None, (), (1,), (None,)):  # Old graphs pass vectors of one.
            raise invalid(f"{name} must be a scalar, got shape {describe(each.shape)}")
    if start.constant is None or limit.constant is None or delta.constant is None:
        return (None,)
    return (_length(start.constant, limit.constant, delta.constant),)


@op("start: T, stop: T, num: Tidx -> output: T", reads=["num"], T=WIDE_FLOATS, Tidx=INDEX_32)
def LinSpace(start: Array, stop: Array, count: Array) -> Array:
    """A given count of numbers from start to stop, with both ends exact."""
    kind: Any = start.dtype.type
    result = np.arange(count.item()).astype(kind) * ((stop - start) / kind(count - 1)) + start
    result[-1], result[0] = stop, start
    return result


@LinSpace.shape
def _linspace_shape(start: Spec, stop: Spec, count: Spec) -> Shape:
    start.dims(0, "start")
    stop.dims(0, "stop")
    if (size := count.scalar("num")) is not None and size <= 0:
        raise invalid(f"num must be positive, got {size}")
    return (size,)


Range.no_gradient()
LinSpace.no_gradient()
