"""Vector float32 functions, good to a few units in the last place, with NaN and infinity kept.

The polynomials are least-squares fits at Chebyshev points, on the ranges given beside them.
"""

import math
from collections.abc import Sequence

from headrace._src.jit.assembly import Code, Register, literal

# (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2.
_EXP = (0.500000001, 0.16666577, 0.0416664649, 0.00836318012, 0.00139336504)
# erf(x) / x in x**2, for |x| <= 1.
_ERF = (1.12837917, -0.376126269, 0.112835975, -0.0268543288, 0.00518931194, -0.000801885499,
        7.88249712e-05)  # fmt: skip
# log(erfc(x) * exp(x**2) / t) in t = 2 / (2 + x), for 0 <= x <= 10.2.
_ERFC = (-1.26519885, 0.993085327, 0.438523599, -0.233379291, 0.846228277, -1.77320469,
         1.46770513, -0.551688944, 0.0779292726)  # fmt: skip

_LN2_HIGH = 0.693359375  # Has few bits, so its product with an exponent is exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in the low bits.


def _polynomial(code: Code, x: Register, coefficients: Sequence[float]) -> Register:
    result = code.like(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        result = code.fma(result, x, coefficient)
    return result


def _clamped(code: Code, x: Register, low: float, high: float) -> Register:
    x = code.select(code.compare("olt", x, low), low, x)
    return code.select(code.compare("ogt", x, high), high, x)


def _reduced(code: Code, x: Register) -> tuple[Register, Register, Register]:
    """An integer n, as a float and as itself, and p, with exp(x) = 2**n * (1 + p)."""
    shifted = code.fma(x, 1 / math.log(2), _ROUNDER)
    count = code.sub(shifted, _ROUNDER)
    rest = code.fma(count, -_LN2_LOW, code.fma(count, -_LN2_HIGH, x))
    excess = code.fma(code.mul(rest, rest), _polynomial(code, rest, _EXP), rest)
    return count, code.sub(code.convert("bitcast", shifted, "i32"), 0x4B400000), excess


def _power_of_two(code: Code, exponent: Register) -> Register:
    return code.convert("bitcast", code.binary("shl", code.add(exponent, 127), 23), "float")


def exp(code: Code, x: Register) -> Register:
    count, exponent, excess = _reduced(code, _clamped(code, x, -104.0, 89.0))
    if code.target.has("avx512f"):
        near_one, every_lane, as_set = code.add(excess, 1.0), literal(-1, "i16"), literal(4, "i32")
        return code.call("x86.avx512.mask.scalef.ps.512", x, near_one, count, x, every_lane, as_set)
    # In two halves, so that overflow and underflow happen in the last product.
    half = code.binary("ashr", exponent, 1)
    scale = _power_of_two(code, half)
    return code.mul(code.fma(excess, scale, scale), _power_of_two(code, code.sub(exponent, half)))


def _small_expm1(code: Code, x: Register) -> Register:
    """Right up to 20, and constant beyond."""
    _, exponent, excess = _reduced(code, _clamped(code, x, -20.0, 20.0))
    scale = _power_of_two(code, exponent)
    return code.fma(excess, scale, code.sub(scale, 1.0))


def expm1(code: Code, x: Register) -> Register:
    return code.select(code.compare("ogt", x, 20.0), exp(code, x), _small_expm1(code, x))


def tanh(code: Code, x: Register) -> Register:
    grown = _small_expm1(code, code.add(x, x))
    return code.binary("fdiv", grown, code.add(grown, 2.0))


def sigmoid(code: Code, x: Register) -> Register:
    return code.binary("fdiv", 1.0, code.add(exp(code, code.sub(0.0, x)), 1.0))


def log(code: Code, x: Register) -> Register:
    # x = 2**n * m, with m between the square roots of a half and of two.
    is_tiny = code.compare("olt", x, 2.0**-126)
    bits = code.convert("bitcast", code.select(is_tiny, code.mul(x, 2.0**23), x), "i32")
    exponent = code.binary("ashr", code.sub(bits, 0x3F3504F3), 23)
    m = code.convert("bitcast", code.sub(bits, code.binary("shl", exponent, 23)), "float")
    count = code.convert("sitofp", code.select(is_tiny, code.sub(exponent, 23), exponent), "float")
    s = code.binary("fdiv", code.sub(m, 1.0), code.add(m, 1.0))
    series = code.mul(s, _polynomial(code, code.mul(s, s), [2 / k for k in (1, 3, 5, 7, 9)]))
    result = code.fma(count, _LN2_HIGH, code.fma(count, _LN2_LOW, series))
    result = code.select(code.compare("oeq", x, math.inf), x, result)
    result = code.select(code.compare("oeq", x, 0.0), -math.inf, result)
    return code.select(code.compare("ult", x, 0.0), math.nan, result)


def log1p(code: Code, x: Register) -> Register:
    rounded = code.add(x, 1.0)
    # The quotient makes up for what rounding 1 + x lost.
    result = code.mul(log(code, rounded), code.binary("fdiv", x, code.sub(rounded, 1.0)))
    is_itself = code.binary(
        "or", code.compare("oeq", rounded, 1.0), code.compare("oeq", x, math.inf)
    )
    return code.select(is_itself, x, result)


def _upper_tail(code: Code, x: Register) -> Register:
    """erfc(|x|)."""
    size = code.intrinsic("fabs", x)
    t = code.binary("fdiv", 2.0, code.add(size, 2.0))
    return code.mul(t, exp(code, code.fma(size, code.sub(0.0, size), _polynomial(code, t, _ERFC))))


def erfc(code: Code, x: Register) -> Register:
    tail = _upper_tail(code, x)
    return code.select(code.compare("olt", x, 0.0), code.sub(2.0, tail), tail)


def erf(code: Code, x: Register) -> Register:
    square = code.mul(x, x)
    near = code.mul(x, _polynomial(code, square, _ERF))
    far = code.intrinsic("copysign", code.sub(1.0, _upper_tail(code, x)), x)
    return code.select(code.compare("olt", square, 1.0), near, far)
