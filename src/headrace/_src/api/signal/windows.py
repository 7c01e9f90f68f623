"""Tapers for frames of a signal."""

import math
from typing import Any

from headrace._src.api.idioms import cast, greatest, known
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def _places(window_length: Any, dtype: Any) -> tuple[Any, Tensor]:
    """The length, and the index of each element as a float."""
    dtype, length = dtypes.as_dtype(dtype), convert(window_length, dtypes.int32)
    if not dtype.is_floating:
        raise ValueError(f"dtype must be floating point, got {dtype.name}")
    if length.ndim:
        raise ValueError(f"window_length must be a scalar, got the shape {length.shape}")
    return known(length), cast(raw.Range(0, length, 1), dtype)


def _one_if_alone(window: Tensor, length: Any) -> Tensor:
    return raw.SelectV2(length == 1, convert(1, window.dtype), window)


def _raised_cosine(window_length: Any, periodic: Any, dtype: Any, mean: float) -> Tensor:
    length, places = _places(window_length, dtype)
    # As in TensorFlow, a window of odd length is symmetric even if it is asked to be periodic.
    period = length - 1 + known(cast(periodic, dtypes.int32)) * (1 - length % 2)
    angles = 2 * math.pi * places / cast(greatest(period, 1), places.dtype)
    return _one_if_alone(mean - (1 - mean) * raw.Cos(angles), length)


def hann_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0."""
    return _raised_cosine(window_length, periodic, dtype, 0.5)


def hamming_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0.08."""
    return _raised_cosine(window_length, periodic, dtype, 0.54)


def kaiser_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A Bessel taper, which a greater `beta` makes narrower."""
    length, places = _places(window_length, dtype)
    half, beta = cast(greatest(length - 1, 1), places.dtype) / 2, abs(cast(beta, places.dtype))
    inner = beta * raw.Sqrt(raw.Relu(1 - raw.Square((places - half) / half)))
    return _one_if_alone(raw.Exp(inner - beta) * raw.BesselI0e(inner) / raw.BesselI0e(beta), length)


def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A taper from the running sum of a Kaiser window, which lets an mdct be undone exactly."""
    sums = raw.Cumsum(kaiser_window(window_length // 2 + 1, beta, dtype), 0)
    rising = raw.Sqrt(sums[:-1] / sums[-1])
    return raw.ConcatV2([rising, rising[::-1]], 0)


def vorbis_window(
    window_length: Any, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The Vorbis codec's taper, which lets an mdct be undone exactly."""
    length, places = _places(window_length, dtype)
    sines = raw.Sin(math.pi / cast(length, places.dtype) * (places + 0.5))
    return raw.Sin(math.pi / 2 * raw.Square(sines))
