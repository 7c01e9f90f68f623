"""Discrete cosine transforms, each by way of a real Fourier transform."""

import math
from typing import Any

from headrace._src.api.idioms import cast, complex_dtype, greatest, padded_last, real_part, size_at
from headrace._src.api.signal.fourier import irfft, real_signal, rfft
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def _quarter_turns(x: Tensor, direction: int) -> Tensor:
    """exp(i pi k / 2N) for each k below the length N, or its conjugate."""
    size = size_at(x, -1)
    angles = cast(raw.Range(0, size, 1), x.dtype) * (direction * math.pi / 2) / cast(size, x.dtype)
    return raw.Complex(raw.Cos(angles), raw.Sin(angles), Tout=complex_dtype(x.dtype))


def _first_times(x: Tensor, factor: float) -> Tensor:
    return raw.ConcatV2([x[..., :1] * factor, x[..., 1:]], -1)


def _second_type(x: Tensor) -> Tensor:
    size = size_at(x, -1)
    return 2.0 * real_part(rfft(x, [2 * size])[..., :size] * _quarter_turns(x, -1))


def _third_type(x: Tensor) -> Tensor:
    size = size_at(x, -1)
    turned = cast(x, complex_dtype(x.dtype)) * _quarter_turns(x, 1)
    return irfft(turned, [2 * size])[..., :size] * cast(2 * size, x.dtype)


def dct(
    input: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The transform of type 1 to 4 over the last axis, cut or padded to `n`."""
    if axis != -1:
        raise NotImplementedError(f"axis must be -1, got {axis}")
    if n is not None and n < 1:
        raise ValueError(f"n must be positive, got {n}")
    if type not in (1, 2, 3, 4):
        raise ValueError(f"type must be 1, 2, 3 or 4, got {type}")
    if norm not in (None, "ortho") or (norm and type == 1):
        raise ValueError(f"norm must be None, or 'ortho' for types 2 to 4, got {norm!r}")
    x = real_signal(convert(input))
    if n is not None:
        x = padded_last(x[..., :n], [[0, greatest(n - size_at(x, -1), 0)]])
    size = size_at(x, -1)
    if type == 1:
        if isinstance(size, int) and size < 2:
            raise ValueError(f"type 1 needs at least 2 elements, got {size}")
        return real_part(rfft(raw.ConcatV2([x, x[..., -2:0:-1]], -1)))
    if type == 2:
        result = _first_times(_second_type(x), math.sqrt(0.5)) if norm else _second_type(x)
    elif type == 3:
        result = _third_type(_first_times(x, math.sqrt(2)) if norm else x)
    else:
        result = _second_type(padded_last(x, [[0, size]]))[..., 1::2]
    return result * raw.Rsqrt(cast(2 * size, x.dtype)) if norm else result


def idct(
    input: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of dct. Unless `norm` is "ortho", it is too large by about twice the length."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)
