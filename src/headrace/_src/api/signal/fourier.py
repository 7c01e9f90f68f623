"""Discrete Fourier transforms."""

from typing import Any

from headrace._src.api.idioms import (
    all_axes,
    by_default,
    cast,
    complex_dtype,
    greatest,
    known,
    padded_last,
    real_dtype,
    size_at,
    vector,
)
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, shape_of, static_value
from headrace._src.core.tensor import Tensor


def real_signal(value: Any) -> Tensor:
    x = convert(value, hint=dtypes.float32)
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"the signal must be float32 or float64, got {x.dtype.name}")
    return x


def _spectrum(value: Any) -> Tensor:
    x = convert(value, hint=dtypes.complex64)
    if not x.dtype.is_complex:
        raise ValueError(f"the spectrum must be complex, got {x.dtype.name}")
    return x


def _lengths(fft_length: Any, count: int) -> list[Any]:
    given = vector(fft_length)
    if not given.shape.is_compatible_with([count]):
        raise invalid(f"fft_length must have the shape [{count}], got {given.shape}")
    array = static_value(given)
    return [known(given[index]) for index in range(count)] if array is None else array.tolist()


def _at_least(x: Tensor, sizes: list[Any]) -> Tensor:
    """Padded with zeros, where its last axes are shorter than this."""
    axes = range(-len(sizes), 0)
    missing = [greatest(size - size_at(x, axis), 0) for axis, size in zip(axes, sizes, strict=True)]
    if all(isinstance(width, int) and not width for width in missing):
        return x
    return padded_last(x, [[0, width] for width in missing])


def _from_real(operation: Any, count: int, value: Any, fft_length: Any) -> Tensor:
    x = real_signal(value)
    if fft_length is None:
        lengths = [size_at(x, axis) for axis in range(-count, 0)]
    else:
        lengths = _lengths(fft_length, count)
        x = _at_least(x, lengths)
    return operation(x, vector(lengths), Tcomplex=complex_dtype(x.dtype))


def _to_real(operation: Any, count: int, value: Any, fft_length: Any) -> Tensor:
    x = _spectrum(value)
    if fft_length is None:
        lengths = [size_at(x, axis) for axis in range(-count, 0)]
        lengths[-1] = greatest(2 * (lengths[-1] - 1), 0)
    else:
        lengths = _lengths(fft_length, count)
        x = _at_least(x, [*lengths[:-1], lengths[-1] // 2 + 1])
    return operation(x, vector(lengths), Treal=real_dtype(x.dtype))


def fft(input: Any, name: str | None = None) -> Tensor:
    """The transform over the last axis."""
    return raw.FFT(by_default(input, dtypes.complex64))


def ifft(input: Any, name: str | None = None) -> Tensor:
    """The inverse transform over the last axis."""
    return raw.IFFT(by_default(input, dtypes.complex64))


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Half of a real signal's transform over the last axis, cut or padded to `fft_length`."""
    return _from_real(raw.RFFT, 1, input_tensor, fft_length)


def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of rfft. An odd length must be given."""
    return _to_real(raw.IRFFT, 1, input_tensor, fft_length)


def fft2d(input: Any, name: str | None = None) -> Tensor:
    """The transform over the last two axes."""
    return raw.FFT2D(by_default(input, dtypes.complex64))


def ifft2d(input: Any, name: str | None = None) -> Tensor:
    """The inverse transform over the last two axes."""
    return raw.IFFT2D(by_default(input, dtypes.complex64))


def rfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Half of a real signal's transform over the last two axes, cut or padded to `fft_length`."""
    return _from_real(raw.RFFT2D, 2, input_tensor, fft_length)


def irfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of rfft2d. An odd length must be given."""
    return _to_real(raw.IRFFT2D, 2, input_tensor, fft_length)


def fft3d(input: Any, name: str | None = None) -> Tensor:
    """The transform over the last three axes."""
    return raw.FFT3D(by_default(input, dtypes.complex64))


def ifft3d(input: Any, name: str | None = None) -> Tensor:
    """The inverse transform over the last three axes."""
    return raw.IFFT3D(by_default(input, dtypes.complex64))


def rfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Half of a real signal's transform over the last three axes, cut or padded to `fft_length`."""
    return _from_real(raw.RFFT3D, 3, input_tensor, fft_length)


def irfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of rfft3d. An odd length must be given."""
    return _to_real(raw.IRFFT3D, 3, input_tensor, fft_length)


def _over_axes(name: str, x: Tensor, fft_length: Any, axes: Any, norm: str | None) -> Tensor:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    rank = x.ndim
    if axes is None and rank is not None:
        axes = list(range(0 if fft_length is None else rank - len(fft_length), rank))
    if rank is None or (listed := static_value(vector(axes))) is None:
        raise unimplemented(f"{name.lower()} needs the rank and the axes while it is traced")
    axes = [axis % rank for axis in listed.tolist()]
    if axes != list(range(rank - len(axes), rank)):
        raise unimplemented(f"{name.lower()} takes only the last axes, in order, got {axes}")
    if fft_length is None:
        lengths = [size_at(x, axis) for axis in axes]
        if name == "IRFFTND":
            lengths[-1] = 2 * (lengths[-1] - 1)
    else:
        lengths = _lengths(fft_length, len(axes))
    x = _at_least(x, [*lengths[:-1], lengths[-1] // 2 + 1] if name == "IRFFTND" else lengths)
    types = {
        "RFFTND": {"Tcomplex": complex_dtype(x.dtype)},
        "IRFFTND": {"Treal": real_dtype(x.dtype)},
    }
    result = getattr(raw, name)(x, vector(lengths), axes, **types.get(name, {}))
    if norm in (None, "backward"):
        return result
    count = cast(raw.Prod(vector(lengths), 0), real_dtype(x.dtype))
    factor = cast(raw.Sqrt(count) if norm == "ortho" else count, result.dtype)
    return result * factor if name.startswith("I") else result / factor


def fftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The transform over any number of last axes."""
    return _over_axes("FFTND", _spectrum(input_tensor), fft_length, axes, norm)


def ifftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of fftnd."""
    return _over_axes("IFFTND", _spectrum(input_tensor), fft_length, axes, norm)


def rfftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Half of a real signal's transform over any number of last axes."""
    return _over_axes("RFFTND", real_signal(input_tensor), fft_length, axes, norm)


def irfftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of rfftnd."""
    return _over_axes("IRFFTND", _spectrum(input_tensor), fft_length, axes, norm)


def _rolled_by_half(value: Any, axes: Any, direction: int) -> Tensor:
    x = convert(value)
    axes = all_axes(x) if axes is None else raw.Reshape(vector(axes), [-1])
    halves = raw.GatherV2(shape_of(x), axes % rank_of(x), 0) // 2
    return raw.Roll(x, direction * halves, axes)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Move the zero frequency to the middle of these axes, or of all."""
    return _rolled_by_half(x, axes, 1)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of fftshift."""
    return _rolled_by_half(x, axes, -1)
