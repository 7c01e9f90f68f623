"""Changing a tensor's dtype."""

from typing import Any

import numpy as np

from headrace._src.api.overrides import elementwise
from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

QUANTIZED_DTYPES = frozenset(dtype for dtype in dtypes.ALL_DTYPES if dtype.is_quantized)


def cast_dense(x: Any, dtype: DType) -> Tensor:
    """`cast` for the API's own use: the result is always a tensor."""
    x = convert(x)
    return x if x._dtype is dtype else raw.Cast(x, DstT=dtype)


@elementwise
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """The values in another dtype. Floats are truncated, and an imaginary part is dropped."""
    dtype = dtypes.as_dtype(dtype)
    if isinstance(x, IndexedSlices):
        return IndexedSlices(cast_dense(x.values, dtype), x.indices, x.dense_shape)
    return cast_dense(x, dtype)


@elementwise
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """Like `cast`, but a value beyond the new dtype's range becomes the nearest within it."""
    value, dtype = convert(value), dtypes.as_dtype(dtype)
    if value.dtype.is_complex:
        source, target = value.dtype.real_dtype, dtype.real_dtype
        real = saturate_cast(raw.Real(value, Tout=source), target)
        if not dtype.is_complex:
            return real
        return complex(real, saturate_cast(raw.Imag(value, Tout=source), target))
    low, high = _bounds(value.dtype, dtype.real_dtype)
    return cast_dense(raw.ClipByValue(value, low, high), dtype)


def _bounds(source: DType, target: DType) -> list[Any]:
    """The least and greatest values of `source` that `target` can hold."""

    def exact(number: Any) -> Any:
        return number if isinstance(number, int) else float(number)

    held, bounds = dtypes.numpy_dtype(source).type, []
    for limit in (
        max(exact(source.min), exact(target.min)),
        min(exact(source.max), exact(target.max)),
    ):
        bound = held(float(limit) if source.is_floating else int(limit))
        if source.is_floating and abs(float(bound)) > abs(limit):  # It was rounded outwards.
            bound = np.nextafter(bound, held(0))
        bounds.append(np.array(bound, held))
    return bounds


@elementwise
def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The same bytes read as another dtype."""
    return raw.Bitcast(convert(input), type=type)


@elementwise
def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """Complex numbers from their two parts."""
    real, imag = convert(real), convert(imag)
    if real.dtype is not imag.dtype or real.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(
            "real and imag must both be float32 or both float64, "
            f"got {real.dtype.name} and {imag.dtype.name}"
        )
    is_wide = real.dtype is dtypes.float64
    return raw.Complex(real, imag, Tout=dtypes.complex128 if is_wide else dtypes.complex64)
