"""Converting between floats and quantized integers, which stand for points in a range."""

from typing import Any, Literal, TypeAlias

import numpy as np

from headrace._src.opkit import (
    Array,
    DType,
    Shape,
    Spec,
    Types,
    dtypes,
    invalid,
    numpy_dtype,
    op,
    unimplemented,
)
from headrace._src.opkit.sampling import range_against, round_half_away
from headrace._src.opkit.shapes import merge, normal_axis
from headrace._src.opkit.types import QUANTIZED

Mode: TypeAlias = Literal["MIN_COMBINED", "MIN_FIRST", "SCALED"]

_GREATEST_INT32 = np.nextafter(np.float32(2**31), np.float32(0))  # That a float32 can hold.
_ACCUMULATOR = Types(dtypes.qint32)
_FRACTION_BITS = 16


def _integers(x: Array) -> Array:
    return x.view(x.dtype[0])


def _quantized(values: Array, dtype: DType) -> Array:
    held = numpy_dtype(dtype)
    return np.asarray(values).astype(held[0]).view(held)


def _ends(dtype: DType) -> tuple[np.float32, np.float32]:
    bounds = np.iinfo(numpy_dtype(dtype)[0])
    return np.float32(bounds.min), np.float32(bounds.max)


def _levels_per_unit(low: Array, high: Array, dtype: DType) -> Array:
    return ((256.0**dtype.size - 1) / (high - low).astype(np.float64)).astype(np.float32)


def _to_levels_min_first(x: Array, low: Array, high: Array, dtype: DType) -> Array:
    first, last = _ends(dtype)
    density = np.where(high == low, 0, _levels_per_unit(low, high, dtype))
    levels = round_half_away(x * density) - (round_half_away(low * density) - first)
    return levels.clip(first, min(last, _GREATEST_INT32))


def _from_levels_min_first(levels: Array, low: Array, high: Array, dtype: DType) -> Array:
    step = ((high - low).astype(np.float64) / (256.0**dtype.size - 1)).astype(np.float32)
    start = np.where(high == low, low, round_half_away(low / step) * step)
    return (start - _ends(dtype)[0] * step) + levels * step


@op(
    "input: float32, min_range: float32, max_range: float32"
    " -> output: T, output_min: float32, output_max: float32",
    T=QUANTIZED,
)
def QuantizeV2(
    input: Array,
    min_range: Array,
    max_range: Array,
    *,
    T: DType,
    mode: Mode = "MIN_COMBINED",
    round_mode: Literal["HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"] = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    axis: int = -1,
    ensure_minimum_range: float = 0.01,
) -> tuple[Array, Array, Array]:
    """The input as integers, and the range that they span, which always includes zero."""
    low, high = (range_against(end, input, axis) for end in (min_range, max_range))
    if (high < low).any():
        raise invalid(f"min_range must not pass max_range, got {min_range} and {max_range}")
    least_width = np.maximum(np.maximum(abs(low), abs(high)), 1) * ensure_minimum_range
    low = np.minimum(low, 0)
    high = np.maximum(np.maximum(high, low + least_width), 0)
    first, last = _ends(T)
    if mode == "MIN_FIRST":
        levels = _to_levels_min_first(input, low, high, T)
    elif mode == "MIN_COMBINED":
        levels = (input.clip(low, high) - low) * _levels_per_unit(low, high, T)
        levels = round_half_away(levels + first) if first else levels + 0.5
    else:
        first, huge = first + np.float32(narrow_range), np.finfo(np.float32).max
        density = np.minimum(
            np.where(first * low > 0, first / low, huge), np.where(high > 0, last / high, huge)
        )
        low, high = first / density, last / density
        rounded: Any = np.rint if round_mode == "HALF_TO_EVEN" else round_half_away
        levels = rounded(input.clip(low, high) * density)
    ends = () if axis == -1 else (-1,)
    return _quantized(levels, T).reshape(input.shape), low.reshape(ends), high.reshape(ends)


def _check_axis(mode: str, axis: int) -> None:
    if axis < -1:
        raise invalid(f"axis must be -1 or more, got {axis}")
    if mode == "MIN_FIRST" and axis != -1:
        raise unimplemented(f"the mode MIN_FIRST takes no axis, got {axis}")


@QuantizeV2.check
def _check_quantize(*, mode: str, round_mode: str, axis: int) -> None:
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise invalid(f"rounding to even needs the mode SCALED, got {mode}")
    _check_axis(mode, axis)


def _range_shape(input: Spec, ends: tuple[Spec, ...], axis: int = -1) -> Shape:
    if axis == -1:
        for end in ends:
            merge(end.size, 1, "the size of each end of a range and a scalar's")
        return ()
    channels = None if input.shape is None else input.shape[normal_axis(axis, len(input.shape))]
    for end in ends:
        channels = merge(end.size, channels, "the numbers of ranges and of channels")
    return (channels,)


@QuantizeV2.shape
def _quantize_shape(input: Spec, *ends: Spec, axis: int) -> tuple[Shape, Shape, Shape]:
    shape = _range_shape(input, ends, axis)
    return input.shape, shape, shape


@op(
    "input: T, min_range: float32, max_range: float32 -> output: dtype",
    T=QUANTIZED,
    dtype=Types(dtypes.float32, dtypes.bfloat16).default(dtypes.float32),
)
def Dequantize(
    input: Array,
    min_range: Array,
    max_range: Array,
    *,
    T: DType,
    mode: Mode = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    """The floats that quantized integers stand for."""
    low, high = (range_against(end, input, axis) for end in (min_range, max_range))
    first, last = _ends(T)
    levels = _integers(input).astype(np.float32)
    if mode == "MIN_FIRST":
        return _from_levels_min_first(levels, low, high, T).reshape(input.shape)
    if mode == "MIN_COMBINED":
        result = (levels - first) * ((high - low) / (last - first)) + low
    elif first:
        result = levels * np.maximum(low / (first + np.float32(narrow_range)), high / last)
    else:
        result = levels * (high / last)
    return result.reshape(input.shape)


@Dequantize.check
def _check_dequantize(*, mode: str, axis: int) -> None:
    _check_axis(mode, axis)


@Dequantize.shape
def _dequantize_shape(input: Spec, *ends: Spec, axis: int) -> Shape:
    _range_shape(input, ends, axis)
    return input.shape


def _used_range(input: Array, low: Array, high: Array) -> tuple[np.float32, np.float32]:
    """The least and greatest floats that 32-bit levels stand for, widened down to zero."""
    if low == high:
        return np.float32(min(low.item(), 0)), np.float32(high.item())
    levels, step = _integers(input), (high - low).item() / (2**32 - 1)
    start = float(round_half_away(low / np.float32(step)) * np.float32(step))
    least, greatest = (start + (int(end) + 2**31) * step for end in (levels.min(), levels.max()))
    return np.float32(min(least, 0)), np.float32(greatest)


def _narrowed(
    input: Array, low: Any, high: Any, new_low: Any, new_high: Any, dtype: DType
) -> Array:
    """32-bit levels as 8-bit ones over another range. For quint8, TensorFlow uses fixed point."""
    levels = _integers(input)
    if dtype is not dtypes.quint8:
        low, high, new_low, new_high = np.atleast_1d(low, high, new_low, new_high)
        floats = _from_levels_min_first(levels.astype(np.float32), low, high, dtypes.qint32)
        return _quantized(_to_levels_min_first(floats, new_low, new_high, dtype), dtype)
    if not (width := float(new_high - new_low)):
        return np.zeros(input.shape, numpy_dtype(dtype))
    one = 1 << _FRACTION_BITS
    gain = int(255 * one * float(high - low) / width)
    middle = int((low + high) * np.float32(0.5) * np.float32(255 / width) * np.float32(one))
    offset = middle - int(round_half_away(one * 255 * float(new_low) / width)) + one // 2
    fixed = (levels.astype(np.int64) * np.int64(gain) >> 32) + np.int64(offset)
    return _quantized((fixed >> _FRACTION_BITS).clip(0, 255), dtype)


_WIDE_INPUT = "input: Tinput, input_min: float32, input_max: float32"
_NEW_RANGE = "output_min: float32, output_max: float32"


@op(f"{_WIDE_INPUT} -> {_NEW_RANGE}", Tinput=_ACCUMULATOR)
def RequantizationRange(input: Array, input_min: Array, input_max: Array) -> tuple[Any, Any]:
    """The part of the range that the input uses."""
    return _used_range(input, input_min, input_max)


@op(
    f"{_WIDE_INPUT}, requested_output_min: float32, requested_output_max: float32"
    f" -> output: out_type, {_NEW_RANGE}",
    Tinput=_ACCUMULATOR,
    out_type=Types(dtypes.quint8, dtypes.qint8),
)
def Requantize(
    input: Array, input_min: Array, input_max: Array, low: Array, high: Array, *, out_type: DType
) -> tuple[Array, Array, Array]:
    """The same values in 8 bits, over a given range."""
    if not low <= min(high.item(), 0):
        raise invalid(f"the requested minimum must not pass 0 or the maximum, got {low} and {high}")
    return (
        _narrowed(input, input_min, input_max, low, high, out_type).reshape(input.shape),
        low,
        high,
    )


@op(
    f"{_WIDE_INPUT} -> output: out_type, {_NEW_RANGE}",
    Tinput=_ACCUMULATOR,
    out_type=Types(dtypes.quint8),
)
def QuantizeDownAndShrinkRange(input: Array, input_min: Array, input_max: Array) -> tuple[Any, ...]:
    """The same values in 8 bits, over the part of the range that they use."""
    used = _used_range(input, input_min, input_max)
    return _narrowed(input, input_min, input_max, *used, dtypes.quint8), *used


@RequantizationRange.shape
def _used_range_shape(input: Spec, *ends: Spec) -> tuple[Shape, Shape]:
    for end in ends:
        end.dims(0, "each end of a range")
    return (), ()


@Requantize.shape
@QuantizeDownAndShrinkRange.shape
def _narrowed_shape(input: Spec, *ends: Spec) -> tuple[Shape, Shape, Shape]:
    return input.shape, *_used_range_shape(input, *ends)
