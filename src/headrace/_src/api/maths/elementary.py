"""Elementary functions of each element."""

import math
from typing import Any

from headrace._src.api.casts import cast_dense
from headrace._src.api.maths.factories import unary
from headrace._src.api.overrides import elementwise
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor

acos = unary("acos", "Acos", "The inverse cosine.")
acosh = unary("acosh", "Acosh", "The inverse hyperbolic cosine.")
asin = unary("asin", "Asin", "The inverse sine.")
asinh = unary("asinh", "Asinh", "The inverse hyperbolic sine.")
atan = unary("atan", "Atan", "The inverse tangent.")
atanh = unary("atanh", "Atanh", "The inverse hyperbolic tangent.")
ceil = unary("ceil", "Ceil", "The least whole number that is not less than x.")
cos = unary("cos", "Cos", "The cosine of an angle in radians.")
cosh = unary("cosh", "Cosh", "The hyperbolic cosine.")
exp = unary("exp", "Exp", "e to the power of x.")
expm1 = unary("expm1", "Expm1", "exp(x) - 1, accurate near 0.")
floor = unary("floor", "Floor", "The greatest whole number that is not greater than x.")
log = unary("log", "Log", "The natural logarithm.")
log1p = unary("log1p", "Log1p", "log(1 + x), accurate near 0.")
negative = unary("negative", "Neg", "-x.")
reciprocal = unary("reciprocal", "Reciprocal", "1 / x.")
rint = unary("rint", "Rint", "The nearest whole number; a half goes to the even one.")
rsqrt = unary("rsqrt", "Rsqrt", "1 / sqrt(x).")
sin = unary("sin", "Sin", "The sine of an angle in radians.")
sinh = unary("sinh", "Sinh", "The hyperbolic sine.")
sqrt = unary("sqrt", "Sqrt", "The square root.")
square = unary("square", "Square", "x * x.")
tan = unary("tan", "Tan", "The tangent of an angle in radians.")
tanh = unary("tanh", "Tanh", "The hyperbolic tangent.")


@elementwise
def abs(x: Any, name: str | None = None) -> Tensor:
    """The magnitude, which is real for a complex number too."""
    return convert(x).__abs__()


@elementwise
def sign(x: Any, name: str | None = None) -> Tensor:
    """-1, 0 or 1; for a complex number, x / |x|, or 0."""
    x = convert(x)
    if x.dtype.is_complex:
        return raw.DivNoNan(x, cast_dense(abs(x), x.dtype))
    return raw.Sign(x)


@elementwise
def round(x: Any, name: str | None = None) -> Tensor:
    """The nearest whole number; a half goes to the even one."""
    x = convert(x)
    return x if x.dtype.is_integer else raw.Round(x)


@elementwise
def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of the point (x, y), from -pi to pi."""
    return raw.Atan2.pair(y, x)


@elementwise
def real(input: Any, name: str | None = None) -> Tensor:
    """The real part."""
    input = convert(input)
    return raw.Real(input, Tout=input.dtype.real_dtype) if input.dtype.is_complex else input


@elementwise
def imag(input: Any, name: str | None = None) -> Tensor:
    """The imaginary part, which is 0 for a real number."""
    input = convert(input)
    if input.dtype.is_complex:
        return raw.Imag(input, Tout=input.dtype.real_dtype)
    return raw.ZerosLike(input)


@elementwise
def angle(input: Any, name: str | None = None) -> Tensor:
    """The argument of a complex number. For a real one it is pi if negative, else 0."""
    input = convert(input)
    if input.dtype.is_complex:
        return raw.Angle(input, Tout=input.dtype.real_dtype)
    return raw.SelectV2(input < 0, math.pi, filled_like(input, 0))


@elementwise
def conj(x: Any, name: str | None = None) -> Tensor:
    """The complex conjugate. A real number is its own."""
    x = convert(x)
    if not x.dtype.is_numeric:
        raise TypeError(f"x must hold numbers, got {x.dtype.name}")
    return raw.Conj(x) if x.dtype.is_complex else x
