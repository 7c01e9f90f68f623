"""Rounding floats to the levels of a narrow integer type, while they stay floats.

A value at the edge between two levels moves by a whole level if one step is rounded otherwise,
so each op keeps TensorFlow's order of operations, which differs among them.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, invalid, op, raw
from headrace._src.opkit.adjoints import call_with
from headrace._src.opkit.sampling import ALMOST_HALF, range_against
from headrace._src.opkit.shapes import merge, merge_shapes, normal_axis, same_as_first
from headrace._src.opkit.types import WIDE_FLOATS

_HALF = np.float32(0.5)


class _Maths(NamedTuple):
    """What operators cannot say, so that kernels and expansions share their formulas."""

    minimum: Callable[..., Any]
    maximum: Callable[..., Any]
    floor: Callable[..., Any]


_ARRAYS = _Maths(np.minimum, np.maximum, np.floor)


def _traced() -> _Maths:
    return _Maths(raw.Minimum, raw.Maximum, raw.Floor)


class _Levels:
    """Evenly spaced levels, moved from the range asked for so that zero is one of them."""

    def __init__(
        self, low: Any, high: Any, num_bits: int, narrow_range: bool, maths: _Maths = _ARRAYS
    ) -> None:
        first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
        self.maths = maths
        self.step = (high - low) / (last - first)
        self.density = (last - first) / (high - low)
        zero = maths.maximum(maths.minimum(first - low / self.step, last), first)
        zero = maths.floor(zero + ALMOST_HALF)
        self.low, self.high = (first - zero) * self.step, (last - zero) * self.step

    def nearest(self, inputs: Any, divides: bool = False) -> Any:
        maths = self.maths
        result = maths.maximum(maths.minimum(inputs, self.high), self.low)
        result -= self.low
        if divides:
            result /= self.step
        else:
            result *= self.density
        result -= maths.floor(_HALF - self.low * self.density)
        result += _HALF
        result = maths.floor(result)
        result *= self.step
        return result


@op("inputs: float32 -> outputs: float32")
def FakeQuantWithMinMaxArgs(
    inputs: Array,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Array:
    """Each input rounded to one of the levels that span a fixed range."""
    return _Levels(np.float32(min), np.float32(max), num_bits, narrow_range).nearest(inputs)


@FakeQuantWithMinMaxArgs.expand
def _fixed_expand(inputs: Any, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Any:
    low, high = np.float32(min), np.float32(max)
    return _Levels(low, high, num_bits, narrow_range, _traced()).nearest(inputs)


@op("gradients: float32, inputs: float32 -> backprops: float32")
def FakeQuantWithMinMaxArgsGradient(
    gradients: Array,
    inputs: Array,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Array:
    """The gradients of the inputs that lie within the range, and zero for the others."""
    levels = _Levels(np.float32(min), np.float32(max), num_bits, narrow_range)
    return gradients * ((inputs >= levels.low) & (inputs <= levels.high))


def _check_bits(*, num_bits: int) -> None:
    if not 2 <= num_bits <= 16:
        raise invalid(f"num_bits must be from 2 to 16, got {num_bits}")


@FakeQuantWithMinMaxArgs.check
@FakeQuantWithMinMaxArgsGradient.check
def _check_fixed_range(*, min: float, max: float, num_bits: int) -> None:
    if not min < max:
        raise invalid(f"min must be less than max, got {min} and {max}")
    _check_bits(num_bits=num_bits)


FakeQuantWithMinMaxArgs.shape(same_as_first)


@FakeQuantWithMinMaxArgsGradient.shape
def _gradient_shape(gradients: Spec, inputs: Spec) -> Shape:
    return merge_shapes(gradients.shape, inputs.shape, what="the shapes of gradients and inputs")


def _variable_range_ops(name: str, per_channel: bool) -> None:
    @op("inputs: float32, min: float32, max: float32 -> outputs: float32", name=name)
    def forward(
        inputs: Array, min: Array, max: Array, *, num_bits: int = 8, narrow_range: bool = False
    ) -> Array:
        """Each input rounded to one of the levels that span a range. From 0 to 0, it is zero."""
        result = _Levels(min, max, num_bits, narrow_range).nearest(inputs, not per_channel)
        is_unset = (min == 0) & (max == 0)
        return np.where(is_unset, np.float32(0), result) if is_unset.any() else result

    @forward.expand
    def expand(inputs: Any, min: Any, max: Any, *, num_bits: int, narrow_range: bool) -> Any:
        levels = _Levels(min, max, num_bits, narrow_range, _traced())
        is_unset = raw.Equal(min, 0) & raw.Equal(max, 0)
        return raw.SelectV2(is_unset, 0, levels.nearest(inputs, not per_channel))

    @op(
        "gradients: float32, inputs: float32, min: float32, max: float32 ->"
        " backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32",
        name=f"{name}Gradient",
    )
    def backward(
        gradients: Array,
        inputs: Array,
        min: Array,
        max: Array,
        *,
        num_bits: int = 8,
        narrow_range: bool = False,
    ) -> tuple[Array, Array, Array]:
        """Each gradient goes to its input, or to the end of the range that the input passed."""
        levels = _Levels(min, max, num_bits, narrow_range)
        is_unset = (min == 0) & (max == 0)  # Its ends are NaN, which no input passes.
        is_within = (inputs >= levels.low) & (inputs <= levels.high) | is_unset
        axes = tuple(range(inputs.ndim - min.ndim))
        below, above = gradients * (inputs < levels.low), gradients * (inputs > levels.high)
        return gradients * is_within, below.sum(axes), above.sum(axes)

    def range_shape(inputs: Spec, min: Spec, max: Spec) -> Shape:
        ends = [end.dims(int(per_channel), "min and max") for end in (min, max)]
        shape = inputs.at_least(int(per_channel), "inputs")
        channels = shape and shape[-1:] if per_channel else ()
        return merge_shapes(*ends, channels, what="the numbers of channels and of ranges")

    @forward.shape
    def forward_shape(inputs: Spec, min: Spec, max: Spec) -> Shape:
        range_shape(inputs, min, max)
        return inputs.shape

    @backward.shape
    def backward_shape(gradients: Spec, inputs: Spec, min: Spec, max: Spec) -> tuple[Shape, ...]:
        ends = range_shape(inputs, min, max)
        return _gradient_shape(gradients, inputs), ends, ends

    @forward.gradient("inputs", "min", "max")
    def gradient(grad: Any, inputs: Any, min: Any, max: Any, **attrs: Any) -> Any:
        return call_with(backward, attrs, grad, inputs, min, max)

    backward.no_gradient()
    forward.check(_check_bits)
    backward.check(_check_bits)


_variable_range_ops("FakeQuantWithMinMaxVars", per_channel=False)
_variable_range_ops("FakeQuantWithMinMaxVarsPerChannel", per_channel=True)


def _check_scaled_bits(*, num_bits: int, signed_input: bool) -> None:
    if not 0 < num_bits < 63 - signed_input:
        raise invalid(f"num_bits must be from 1 to {62 - signed_input}, got {num_bits}")


def _quantize_and_dequantize(
    input: Array,
    input_min: Array,
    input_max: Array,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: Literal["HALF_TO_EVEN", "HALF_UP"] = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    """The input rounded to an integer type with no offset, over its own or a given range."""
    if range_given:
        if axis == -1 and not input_min <= input_max:
            raise invalid(f"input_min must not pass input_max, got {input_min} and {input_max}")
        low, high = (range_against(end, input, axis) for end in (input_min, input_max))
    else:
        others = tuple(each for each in range(input.ndim) if each != axis)
        low = input.min(others, keepdims=True, initial=np.inf)
        high = input.max(others, keepdims=True, initial=-np.inf)
    held, bits = input.dtype.type, num_bits - signed_input
    first = held(narrow_range - 2**bits if signed_input else 0)
    last, huge = held(2**bits - 1), np.finfo(input.dtype).max
    by_low = np.where(first * low > 0, first / low, huge)
    by_high = np.where(last * high > 0, last / high, huge)
    low_decides = by_low < by_high
    step = np.where(low_decides, low / first, high / last)
    shape = input.shape
    if range_given:
        input = np.minimum(input, np.where(low_decides, last * step, high))
        input = np.maximum(input, np.where(low_decides, low, first * step))
    scaled = input * np.minimum(by_low, by_high)
    levels = np.floor(scaled + held(0.5)) if round_mode == "HALF_UP" else np.rint(scaled)
    return (levels * step).reshape(shape)


_RANGED = "input: T, input_min: T, input_max: T"
QuantizeAndDequantizeV2, QuantizeAndDequantizeV4 = (
    op(f"{_RANGED} -> output: T", name=name, T=WIDE_FLOATS)(_quantize_and_dequantize)
    for name in ("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
)


@op(f"{_RANGED}, num_bits: int32 -> output: T", T=WIDE_FLOATS)
def QuantizeAndDequantizeV3(
    input: Array,
    input_min: Array,
    input_max: Array,
    num_bits: Array,
    *,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    """As V2, with the number of bits as an input."""
    _check_scaled_bits(num_bits=num_bits.item(), signed_input=signed_input)
    return _quantize_and_dequantize(
        input,
        input_min,
        input_max,
        signed_input=signed_input,
        num_bits=num_bits.item(),
        range_given=range_given,
        narrow_range=narrow_range,
        axis=axis,
    )


@op("input: T -> output: T", T=WIDE_FLOATS)
def QuantizeAndDequantize(
    input: Array,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    input_min: float = 0.0,
    input_max: float = 0.0,
) -> Array:
    """As V2, with the range as attributes."""
    low, high = np.array(input_min, input.dtype), np.array(input_max, input.dtype)
    return _quantize_and_dequantize(
        input, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given
    )


QuantizeAndDequantize.shape(same_as_first)
for _each in (QuantizeAndDequantize, QuantizeAndDequantizeV2, QuantizeAndDequantizeV4):
    _each.check(_check_scaled_bits)


def _ranged_shape(input: Spec, ends: tuple[Spec, Spec], axis: int) -> Shape:
    if axis < -1:
        raise invalid(f"axis must be -1 or more, got {axis}")
    channels = None
    if axis != -1 and input.shape is not None:
        channels = input.shape[normal_axis(axis, len(input.shape))]
    for end in ends:
        for count in end.dims(int(axis != -1), "input_min and input_max"):
            merge(count, channels, "the numbers of ranges and of channels")
    return input.shape


@QuantizeAndDequantizeV2.shape
@QuantizeAndDequantizeV3.shape
@QuantizeAndDequantizeV4.shape
def _scaled_shape(
    input: Spec, low: Spec, high: Spec, *num_bits: Spec, axis: int, range_given: bool
) -> Shape:
    for count in num_bits:
        count.dims(0, "num_bits")
    unused = Spec(input.dtype, None)
    return _ranged_shape(input, (low, high) if range_given else (unused, unused), axis)


@op(
    f"gradients: T, {_RANGED} -> input_backprop: T, input_min_backprop: T, input_max_backprop: T",
    T=WIDE_FLOATS,
)
def QuantizeAndDequantizeV4Grad(
    gradients: Array, input: Array, input_min: Array, input_max: Array, *, axis: int = -1
) -> tuple[Array, Array, Array]:
    """The gradients of the inputs that lie within the range. The range itself gets none."""
    low, high = (range_against(end, input, axis) for end in (input_min, input_max))
    zeros = np.zeros_like(input_min)
    return gradients * ((input >= low) & (input <= high)).reshape(input.shape), zeros, zeros


@QuantizeAndDequantizeV4Grad.shape
def _scaled_gradient_shape(
    gradients: Spec, input: Spec, low: Spec, high: Spec, *, axis: int
) -> tuple[Shape, Shape, Shape]:
    _ranged_shape(input, (low, high), axis)
    return _gradient_shape(gradients, input), low.shape, high.shape


@FakeQuantWithMinMaxArgs.gradient("inputs")
def _fixed_gradient(grad: Any, inputs: Any, **attrs: Any) -> Any:
    return call_with(FakeQuantWithMinMaxArgsGradient, attrs, grad, inputs)


FakeQuantWithMinMaxArgsGradient.no_gradient()
for _each in (QuantizeAndDequantize, QuantizeAndDequantizeV2, QuantizeAndDequantizeV3):
    _each.gradient("input")(lambda grad: grad)


@QuantizeAndDequantizeV4.gradient("input", "input_min", "input_max")
def _scaled_gradient(grad: Any, input: Any, input_min: Any, input_max: Any, *, axis: int) -> Any:
    return QuantizeAndDequantizeV4Grad(grad, input, input_min, input_max, axis=axis)


@QuantizeAndDequantizeV4Grad.gradient("gradients")
def _masked_gradient(grad: Any, input: Any, input_min: Any, input_max: Any, *, axis: int) -> Any:
    return QuantizeAndDequantizeV4Grad(grad, input, input_min, input_max, axis=axis)[0]
