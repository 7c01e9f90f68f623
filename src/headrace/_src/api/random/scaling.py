"""From standard samples to the ones that were asked for, whatever their source."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor


def _is(value: Any, number: int) -> bool:
    return type(value) in (int, float) and value == number


def shifted(standard: Tensor, mean: Any, stddev: Any) -> Tensor:
    if not _is(stddev, 1):
        standard = standard * convert(stddev, standard.dtype)
    return standard if _is(mean, 0) else standard + convert(mean, standard.dtype)


def stretched(unit: Tensor, minval: Any, maxval: Any) -> Tensor:
    if _is(minval, 0):
        return shifted(unit, 0, 1 if maxval is None else maxval)
    low = convert(minval, unit.dtype)
    return unit * (convert(1 if maxval is None else maxval, unit.dtype) - low) + low


def uniform_dtype(dtype: Any, *more: DType) -> DType:
    found = dtypes.as_dtype(dtype)
    if not found.is_floating and found not in (dtypes.int32, dtypes.int64, *more):
        raise ValueError(f"dtype must be floating point, int32 or int64, got {found.name}")
    return found


def index_dtype(dtype: Any) -> DType:
    found = dtypes.int64 if dtype is None else dtypes.as_dtype(dtype)
    if found not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"dtype must be int32 or int64, got {found.name}")
    return found


def is_full_range(minval: Any, maxval: Any) -> bool:
    if (minval is None) != (maxval is None):
        raise ValueError("for integers, give both minval and maxval, or None for both")
    return minval is None


def gamma_from(sample: Callable[[Tensor], Tensor], alpha: Any, beta: Any, dtype: Any) -> Tensor:
    """`sample` draws with a rate of one. The result is never zero."""
    shapes, rates = convert(alpha, dtype), convert(1 if beta is None else beta, dtype)
    shapes = raw.BroadcastTo(shapes, raw.BroadcastArgs(shape_of(shapes), shape_of(rates)))
    held = dtypes.numpy_dtype(dtypes.float32 if rates.dtype is dtypes.bfloat16 else rates.dtype)
    return raw.Maximum(float(np.finfo(held).tiny), sample(shapes) / rates)
