"""Sums, products, quotients, remainders and powers of pairs of elements."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base.errors import failed_precondition
from headrace._src.opkit import Array, Shape, Spec, describe, dtypes, invalid, op, raw, variants
from headrace._src.opkit.elementwise import binary, for_floats
from headrace._src.opkit.gradients import conjugate, unbroadcast
from headrace._src.opkit.reducing import divide_toward_zero
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.types import (
    FLOATS,
    INEXACT,
    NUMBERS,
    REALS,
    SIGNED,
    WIDE_FLOATS,
)

AddV2 = binary("AddV2", np.add, NUMBERS)
Add = binary(
    "Add",
    np.add,
    NUMBERS | dtypes.string,
    expand=lambda x, y: None if x.dtype is dtypes.string else x + y,
)
Sub = binary("Sub", np.subtract, NUMBERS)
Mul = binary("Mul", np.multiply, NUMBERS)
for _op in (AddV2, Add, Sub):
    _op.gradient("x")(lambda grad, like_x: unbroadcast(grad, like_x))
for _op in (AddV2, Add):
    _op.gradient("y")(lambda grad, like_y: unbroadcast(grad, like_y))
Sub.gradient("y")(lambda grad, like_y: -unbroadcast(grad, like_y))
Mul.gradient("x")(lambda grad, y, like_x: unbroadcast(grad * conjugate(y), like_x))
Mul.gradient("y")(lambda grad, x, like_y: unbroadcast(conjugate(x) * grad, like_y))

binary("Maximum", np.maximum, REALS)
binary("Minimum", np.minimum, REALS)
binary("Atan2", np.arctan2, FLOATS, signature="y: T, x: T -> z: T")
binary(
    "NextAfter",
    np.nextafter,
    WIDE_FLOATS.default(dtypes.float32),
    signature="x1: T, x2: T -> output: T",
)


def _squared_difference(x: Array, y: Array) -> Array:
    difference = x - y
    difference *= difference.conj() if x.dtype.kind == "c" else difference
    return difference


def _squared_difference_expand(x: Any, y: Any) -> Any:
    return None if x.dtype.is_complex else (difference := x - y) * difference


binary("SquaredDifference", _squared_difference, NUMBERS, expand=_squared_difference_expand)


def _division(integers: Callable[..., Any], others: Callable[..., Any]) -> Callable[..., Any]:
    def divide(x: Array, y: Array) -> Array:
        if x.dtype.kind not in "iu":
            return others(x, y)
        if x.size and not y.all():
            raise invalid("an integer divisor must not be zero")
        return integers(x, y)

    return divide


def _floor_remainder(x: Array, y: Array) -> Array:
    remainder = np.fmod(x, y)  # NumPy's `remainder` gives zeros the sign of y, not of x.
    return np.where((remainder != 0) & ((remainder < 0) != (y < 0)), remainder + y, remainder)


def _truncate_divide_expand(x: Any, y: Any) -> Any:
    quotient = x / y
    return raw.SelectV2(quotient < 0, raw.Ceil(quotient), raw.Floor(quotient))


binary("RealDiv", np.divide, INEXACT)
binary(
    "Div", _division(divide_toward_zero, np.divide), NUMBERS, expand=for_floats(operator.truediv)
)
binary(
    "FloorDiv",
    # The quotient is rounded first: 1 // 0.1 is 10, where NumPy's `floor_divide` gives 9.
    _division(np.floor_divide, lambda x, y: np.floor(x / y)),
    REALS,
    expand=for_floats(lambda x, y: raw.Floor(x / y)),
)
binary(
    "TruncateDiv",
    _division(divide_toward_zero, lambda x, y: np.trunc(x / y)),
    REALS,
    expand=for_floats(_truncate_divide_expand),
)
binary("FloorMod", _division(np.remainder, _floor_remainder), REALS)
binary("Mod", _division(np.fmod, np.fmod), REALS)
binary("TruncateMod", _division(np.fmod, np.fmod), REALS)


def _zero_where_zero(
    name: str, position: int, formula: Callable[..., Any], traced: Callable[..., Any] | None = None
) -> None:
    """Define an op that gives 0 wherever one of its inputs is 0, whatever the other holds."""

    def compute(*pair: Array) -> Array:
        return np.where(pair[position] == 0, 0, formula(*pair))

    def expand(*pair: Any) -> Any:
        return raw.SelectV2(raw.Equal(pair[position], 0), 0, (traced or formula)(*pair))

    binary(name, compute, INEXACT, expand=for_floats(expand))


_zero_where_zero("DivNoNan", 1, operator.truediv)
_zero_where_zero("MulNoNan", 1, operator.mul)
_zero_where_zero("Xdivy", 0, operator.truediv)
_zero_where_zero("Xlogy", 0, lambda x, y: x * np.log(y), lambda x, y: x * raw.Log(y))
_zero_where_zero("Xlog1py", 0, lambda x, y: x * np.log1p(y), lambda x, y: x * raw.Log1p(y))


def _by_multiplying(x: Any, exponent: Array | None) -> Any:
    """A square or a cube, which costs far less than a general power; else None."""
    if exponent is None or exponent.ndim or exponent.item() not in (2, 3):
        return None
    return x * x if exponent.item() == 2 else x * x * x


def _power(x: Array, y: Array) -> Array:
    if (product := _by_multiplying(x, y)) is not None:
        return product
    if x.dtype.kind == "i" and x.size and (y < 0).any():
        raise invalid(f"the exponent of an integer must not be negative, got {y.min()}")
    if y.size == 1 and y.item() == 0.5 and x.dtype.kind == "f":
        # NumPy takes a square root here, which differs from C's power at -inf and at -0.
        x = np.where(np.isinf(x) | (x == 0), np.abs(x), x)
    return np.power(x, y)


binary("Pow", _power, INEXACT | SIGNED, expand=lambda x, y: _by_multiplying(x, y.constant))


@op("inputs: N * T -> sum: T", T=NUMBERS | dtypes.variant, widen=True)
def AddN(inputs: list[Array]) -> Array:
    """The sum of tensors of one shape."""
    if inputs[0].dtype.hasobject:
        return functools.reduce(functools.partial(variants.each_variant, variants.added), inputs)
    if len(inputs) == 1:
        return inputs[0]
    total = inputs[0] + inputs[1]
    for term in inputs[2:]:
        total += term
    return total


@op("inputs: N * T -> sum: T", T=NUMBERS, widen=True)
def AccumulateNV2(inputs: list[Array], *, shape: Shape) -> Array:
    return AddN.kernel(inputs)


@AddN.shape
@AccumulateNV2.shape
def _add_n_shape(inputs: list[Spec], **attrs: Any) -> Shape:
    if not inputs:
        raise invalid("there must be at least one input, got none")
    return merge_shapes(*(each.shape for each in inputs), attrs.get("shape"))


@AddN.expand
@AccumulateNV2.expand
def _add_n_expand(inputs: list[Any]) -> Any:
    return None if inputs[0].dtype is dtypes.variant else functools.reduce(operator.add, inputs)


@AddN.gradient("inputs", takes_slices=True)
@AccumulateNV2.gradient("inputs", takes_slices=True)
def _add_n_gradient(grad: Any, *, N: int) -> Any:
    return [grad] * N


@op("t: T, clip_value_min: T, clip_value_max: T -> output: T", T=NUMBERS, widen=True)
def ClipByValue(x: Array, low: Array, high: Array) -> Array:
    """Where the bounds cross, the lower wins. A bound that is NaN bounds nothing."""
    if x.dtype.kind == "c":
        clipped = np.empty(x.shape, x.dtype)
        clipped.real = ClipByValue.kernel(x.real, low.real, high.real)
        clipped.imag = ClipByValue.kernel(x.imag, low.imag, high.imag)
        return clipped
    if x.dtype.kind == "f":
        low, high = np.fmax(low, -np.inf), np.fmin(high, np.inf)
    return np.maximum(np.minimum(x, high), low)


@ClipByValue.shape
def _clip_shape(x: Spec, low: Spec, high: Spec) -> Shape:
    shapes = [bound.shape for bound in (low, high) if bound.rank]
    return merge_shapes(x.shape, *shapes, what="the shapes of the input and a non-scalar bound")


@ClipByValue.expand
def _clip_expand(x: Any, low: Any, high: Any) -> Any:
    if x.dtype.is_complex:
        return None
    if x.dtype.is_floating:
        low = raw.SelectV2(raw.Equal(low, low), low, -np.inf)
        high = raw.SelectV2(raw.Equal(high, high), high, np.inf)
    return raw.Maximum(raw.Minimum(x, high), low)


@op("a: T, b: T -> product: T", T=REALS, widen=True)
def Cross(a: Array, b: Array) -> Array:
    """Cross products of the 3-vectors on the last axis."""
    following, preceding = [1, 2, 0], [2, 0, 1]
    return a[..., following] * b[..., preceding] - a[..., preceding] * b[..., following]


@Cross.shape
def _cross_shape(a: Spec, b: Spec) -> Shape:
    shape = merge_shapes(a.at_least(1, "a"), b.at_least(1, "b"))
    if shape is not None and shape[-1] not in (None, 3):
        raise failed_precondition(f"the last dimension must be 3, got shape {describe(shape)}")
    return shape and (*shape[:-1], 3)
