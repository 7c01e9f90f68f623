"""Comparisons, and functions of truth values and of bits."""

from typing import Any

from headrace._src.api.integers import integers
from headrace._src.api.maths.factories import binary, unary
from headrace._src.api.overrides import elementwise
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

equal = binary("equal", "Equal", "x == y.")
not_equal = binary("not_equal", "NotEqual", "x != y.")
greater = binary("greater", "Greater", "x > y.")
greater_equal = binary("greater_equal", "GreaterEqual", "x >= y.")
less = binary("less", "Less", "x < y.")
less_equal = binary("less_equal", "LessEqual", "x <= y.")
is_finite = unary("is_finite", "IsFinite", "Whether x is neither infinite nor NaN.")
is_inf = unary("is_inf", "IsInf", "Whether x is infinite.")
is_nan = unary("is_nan", "IsNan", "Whether x is NaN.")
logical_and = binary("logical_and", "LogicalAnd", "Whether both are true.")
logical_or = binary("logical_or", "LogicalOr", "Whether either is true.")
bitwise_and = binary("bitwise_and", "BitwiseAnd", "The bits that are set in both.")
bitwise_or = binary("bitwise_or", "BitwiseOr", "The bits that are set in either.")
bitwise_xor = binary("bitwise_xor", "BitwiseXor", "The bits that are set in just one.")
invert = unary("invert", "Invert", "Every bit flipped.")
left_shift = binary("left_shift", "LeftShift", "The bits of x moved up by y.")
right_shift = binary("right_shift", "RightShift", "The bits of x moved down by y; a sign stays.")


@elementwise
def logical_not(x: Any, name: str | None = None) -> Tensor:
    """Whether x is false."""
    return raw.LogicalNot(x)


@elementwise
def logical_xor(x: Any, y: Any, name: str = "LogicalXor") -> Tensor:
    """Whether just one is true."""
    return raw.LogicalAnd(raw.LogicalOr(x, y), raw.LogicalNot(raw.LogicalAnd(x, y)))


def _neighbours(x: Any) -> tuple[Tensor, Tensor]:
    flat = raw.Reshape(convert(x), integers([-1]))
    if not flat.dtype.is_numeric:
        raise TypeError(f"x must hold numbers, got {flat.dtype.name}")
    return flat[:-1], flat[1:]


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is less than the one before."""
    return raw.All(raw.LessEqual(*_neighbours(x)), integers(0))


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is greater than the one before."""
    return raw.All(raw.Less(*_neighbours(x)), integers(0))
