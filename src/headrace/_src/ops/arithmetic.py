"""Sums, products, quotients, remainders and powers of pairs of elements."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base.errors import failed_precondition
from headrace._src.opkit import Array, Shape, Spec, describe, dtypes, invalid, op, raw, variants
from headrace._src.opkit.elementwise import binary, for_floats
from headrace._src.opkit.gradients import add_gradients, conjugate, no_gradients, unbroadcast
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


def _share_between(name: str, first_wins: Callable[[Any, Any], Any]) -> None:
    """The first input takes all of the gradient at a tie, and the second at a NaN."""
    defined = getattr(raw, name)
    defined.gradient("x")(
        lambda grad, x, y: unbroadcast(raw.SelectV2(first_wins(x, y), grad, 0), x)
    )
    defined.gradient("y")(
        lambda grad, x, y: unbroadcast(raw.SelectV2(first_wins(x, y), 0, grad), y)
    )


_share_between("Maximum", operator.ge)
_share_between("Minimum", operator.le)
add_gradients("y", Atan2=lambda grad, y, x: unbroadcast(grad / (x * x + y * y) * x, y))
add_gradients("x", Atan2=lambda grad, y, x: -unbroadcast(grad / (x * x + y * y) * y, x))
add_gradients("x1", NextAfter=lambda grad, like_x1: unbroadcast(grad, like_x1))
add_gradients("x2", NextAfter=lambda grad, like_x2: unbroadcast(grad * 0, like_x2))


def _squared_difference(x: Array, y: Array) -> Array:
    difference = x - y
    difference *= difference.conj() if x.dtype.kind == "c" else difference
    return difference


def _squared_difference_expand(x: Any, y: Any) -> Any:
    return None if x.dtype.is_complex else (difference := x - y) * difference


binary("SquaredDifference", _squared_difference, NUMBERS, expand=_squared_difference_expand)
add_gradients("x", SquaredDifference=lambda grad, x, y: unbroadcast(grad * 2 * (x - y), x))
add_gradients("y", SquaredDifference=lambda grad, x, y: unbroadcast(grad * 2 * (y - x), y))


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

no_gradients("FloorDiv TruncateDiv")
for _op in (raw.RealDiv, raw.Div):
    _op.gradient("x")(lambda grad, y, like_x: unbroadcast(grad / conjugate(y), like_x))
    _op.gradient("y")(lambda grad, y, result: -unbroadcast(grad * conjugate(result / y), y))
add_gradients("x", FloorMod=lambda grad, like_x: unbroadcast(grad, like_x))
add_gradients("y", FloorMod=lambda grad, x, y: -unbroadcast(grad * (x // y), y))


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


def _numerator_gradient(grad: Any, x: Any, y: Any) -> Any:
    """Zero where x is, as in TensorFlow, though the slope there is 1 / y."""
    return unbroadcast(grad * raw.Xdivy(raw.Cast(raw.NotEqual(x, 0), DstT=x.dtype), y), x)


# As in TensorFlow, only the first of these conjugates complex numbers.
add_gradients(
    "x",
    DivNoNan=lambda grad, y, like_x: unbroadcast(raw.DivNoNan(grad, conjugate(y)), like_x),
    MulNoNan=lambda grad, y, like_x: unbroadcast(raw.MulNoNan(grad, y), like_x),
    Xdivy=_numerator_gradient,
    Xlogy=lambda grad, y, like_x: unbroadcast(grad * raw.Log(y), like_x),
    Xlog1py=lambda grad, y, like_x: unbroadcast(grad * raw.Log1p(y), like_x),
)
add_gradients(
    "y",
    DivNoNan=lambda grad, y, result: -unbroadcast(grad * conjugate(raw.DivNoNan(result, y)), y),
    MulNoNan=lambda grad, x, like_y: unbroadcast(raw.MulNoNan(x, grad), like_y),
    Xdivy=lambda grad, x, y: -unbroadcast(grad * raw.Xdivy(x, y * y), y),
    Xlogy=lambda grad, x, y: unbroadcast(grad * raw.Xdivy(x, y), y),
    Xlog1py=lambda grad, x, y: unbroadcast(grad * raw.Xdivy(x, y + 1), y),
)


def _by_multiplying(x: Any, exponent: Array | None) -> Any:
    """A power up to a cube, which costs far less than a general one; else None."""
    if exponent is None or exponent.ndim or exponent.item() not in (1, 2, 3):
        return None
    return x if exponent.item() == 1 else x * x if exponent.item() == 2 else x * x * x


def _power(x: Array, y: Array) -> Array:
    if (product := _by_multiplying(x, y)) is not None:
        return product
    if x.dtype.kind == "i" and x.size and (y < 0).any():
        raise invalid(f"the exponent of an integer must not be negative, got {y.min()}")
    if y.size == 1 and y.item() == 0.5 and x.dtype.kind == "f":
        # NumPy takes a square root here, which differs from C's power at -inf and at -0.
        x = np.where(np.isinf(x) | (x == 0), np.abs(x), x)
    return np.power(x, y)


Pow = binary("Pow", _power, INEXACT | SIGNED, expand=lambda x, y: _by_multiplying(x, y.constant))


@Pow.gradient("x")
def _base_gradient(grad: Any, x: Any, y: Any) -> Any:
    return unbroadcast(grad * conjugate(y * x ** (y - 1)), x)


@Pow.gradient("y")
def _exponent_gradient(grad: Any, x: Any, result: Any, like_y: Any) -> Any:
    """Zero where the base has no logarithm."""
    has_logarithm = raw.NotEqual(x, 0) if x.dtype.is_complex else x > 0
    logarithm = raw.Log(raw.SelectV2(has_logarithm, x, 1))
    return unbroadcast(grad * conjugate(result * logarithm), like_y)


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


@ClipByValue.gradient("t")
def _clip_gradient(grad: Any, t: Any, clip_value_min: Any, clip_value_max: Any) -> Any:
    return raw.SelectV2((t < clip_value_min) | (t > clip_value_max), 0, grad)


@ClipByValue.gradient("clip_value_min")
def _lower_bound_gradient(grad: Any, t: Any, clip_value_min: Any) -> Any:
    return unbroadcast(raw.SelectV2(t < clip_value_min, grad, 0), clip_value_min)


@ClipByValue.gradient("clip_value_max")
def _upper_bound_gradient(grad: Any, t: Any, clip_value_max: Any) -> Any:
    return unbroadcast(raw.SelectV2(t > clip_value_max, grad, 0), clip_value_max)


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


Cross.gradient("a")(lambda grad, b: Cross(b, grad))
Cross.gradient("b")(lambda grad, a: Cross(grad, a))
