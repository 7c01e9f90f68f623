"""Rounding floats to a few bits, in pretence or in earnest."""

from typing import Any

from headrace._src.api.idioms import named
from headrace._src.api.integers import positive_axis
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def fake_quant_with_min_max_args(
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Floats rounded to evenly spaced levels between two fixed bounds."""
    attrs = {"min": min, "max": max, "num_bits": num_bits, "narrow_range": narrow_range}
    return raw.FakeQuantWithMinMaxArgs(inputs, **attrs)


def fake_quant_with_min_max_vars(
    inputs: Any,
    min: Any,
    max: Any,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Floats rounded to evenly spaced levels between two bounds that get gradients."""
    attrs = {"num_bits": num_bits, "narrow_range": narrow_range}
    return raw.FakeQuantWithMinMaxVars(inputs, min, max, **attrs)


def fake_quant_with_min_max_vars_per_channel(
    inputs: Any,
    min: Any,
    max: Any,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """The same, with two bounds for each index of the last axis."""
    attrs = {"num_bits": num_bits, "narrow_range": narrow_range}
    return raw.FakeQuantWithMinMaxVarsPerChannel(inputs, min, max, **attrs)


def _axis(axis: int | None, x: Tensor) -> int:
    """To the ops, -1 means one range for the whole tensor."""
    if axis is None or axis >= 0:
        return -1 if axis is None else axis
    if x.ndim is None:
        raise ValueError("a negative axis needs an input of known rank")
    return positive_axis(axis, x.ndim)


def quantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    T: Any,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    name: str | None = None,
    narrow_range: bool = False,
    axis: int | None = None,
    ensure_minimum_range: float = 0.01,
) -> Any:
    """Floats as the quantized dtype T, and the two bounds that were used."""
    x = convert(input, hint=dtypes.float32)
    attrs = {"T": T, "mode": mode, "round_mode": round_mode, "narrow_range": narrow_range}
    attrs |= {"axis": _axis(axis, x), "ensure_minimum_range": ensure_minimum_range}
    return named(raw.QuantizeV2, raw.QuantizeV2(x, min_range, max_range, **attrs))


def dequantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    axis: int | None = None,
    narrow_range: bool = False,
    dtype: Any = dtypes.float32,
) -> Tensor:
    """The floats that a quantized tensor stands for."""
    x = convert(input)
    attrs = {"mode": mode, "narrow_range": narrow_range, "axis": _axis(axis, x), "dtype": dtype}
    return raw.Dequantize(x, min_range, max_range, **attrs)


def quantize_and_dequantize_v2(
    input: Any,
    input_min: Any,
    input_max: Any,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    name: str | None = None,
    narrow_range: bool = False,
    axis: int | None = None,
) -> Tensor:
    """Floats rounded to levels around zero. The bounds count only if `range_given`."""
    x = convert(input)
    attrs = {"signed_input": signed_input, "num_bits": num_bits, "range_given": range_given}
    others = {"round_mode": round_mode, "narrow_range": narrow_range, "axis": _axis(axis, x)}
    return raw.QuantizeAndDequantizeV4(x, input_min, input_max, **attrs, **others)
