"""The error function, its complement and their inverses."""

import functools
import math

import numpy as np

from headrace._src.opkit import Array, raw
from headrace._src.opkit.elementwise import unary
from headrace._src.opkit.gradients import add_gradients
from headrace._src.opkit.series import by_region, from_libm, in_double, polynomial
from headrace._src.opkit.types import FLOATS, WIDE_FLOATS

_exact_erf = in_double(functools.partial(from_libm, math.erf))
_exact_erfc = in_double(functools.partial(from_libm, math.erfc))

_FEW = 256  # Below this, libm on each element beats twenty passes of NumPy.
_ERF_IS_ONE = 4.0  # In float32, from here on.
_ERFC_IS_ZERO = 10.1
_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def _fit(x: Array, y: Array, degree: int, weights: Array | None = None) -> list[float]:
    return np.polyfit(x, y, degree, w=weights)[::-1].tolist()


def _nodes(low: float, high: float) -> Array:
    """Points that crowd toward the ends, so that a least-squares fit has an even error."""
    return low + (high - low) * np.sin(np.linspace(0.001, np.pi / 2, 200)) ** 2


@functools.cache
def _erf_coefficients() -> list[float]:
    """P such that erf(x) = tanh(x P(x²)), weighted by the effect on the result."""
    x = _nodes(0, _ERF_IS_ONE)
    erf = _exact_erf(x)
    return _fit(x * x, np.arctanh(erf) / x, 6, x * (1 - erf * erf) / erf + 1e-6)


@functools.cache
def _erfc_coefficients() -> list[float]:
    """P such that erfc(x) = t exp(P(t - 1/2) - x²) for positive x, with t = 2 / (2 + x)."""
    t = _nodes(2 / (2 + _ERFC_IS_ZERO), 1)
    x = 2 / t - 2
    return _fit(t - 0.5, np.log(_exact_erfc(x) / t) + x * x, 9)


def _erf(x: Array) -> Array:
    if x.size < _FEW or x.dtype != np.float32:
        return _exact_erf(x)
    x = x.clip(-_ERF_IS_ONE - 1, _ERF_IS_ONE + 1)
    result = polynomial(x * x, _erf_coefficients())
    result *= x
    return np.tanh(result, out=result)


def _erfc(x: Array) -> Array:
    if x.size < _FEW or x.dtype != np.float32:
        return _exact_erfc(x)
    t = 2 / (2 + np.abs(x))
    result = polynomial(t - 0.5, _erfc_coefficients())
    result -= x * x
    np.exp(result, out=result)
    result *= t
    np.copysign(result, x, out=result)
    result += np.signbit(x) * np.float32(2)  # erfc(-x) = 2 - erfc(x)
    return result


def _invert_centre(y: Array) -> Array:
    """The x with erf(x) = y, for y up to 1/2: a Taylor series, then Newton's method."""
    z = y * _HALF_ROOT_PI
    x = z * polynomial(z * z, [1, 1 / 3, 7 / 30, 127 / 630])
    for _ in range(2):
        x -= (_exact_erf(x) - y) * np.exp(x * x) * _HALF_ROOT_PI
    return x


def _invert_tail(q: Array) -> Array:
    """The x with erfc(x) = q, for q up to 1/2: Newton's method on the logarithm, from above."""
    x = np.sqrt(-np.log(q))
    for _ in range(5):
        tail = np.maximum(_exact_erfc(x), 5e-324)
        x += np.log(tail / q) * np.exp(x * x + np.log(tail)) * _HALF_ROOT_PI
    return x


def _inverse(y: Array, tail: Array) -> Array:
    """The x with erf(x) = y. `tail` is 1 - |y|, which callers may know more exactly."""
    magnitude = by_region(
        [np.abs(y), tail],
        (tail >= 0.5, lambda y, tail: _invert_centre(y)),
        (tail > 0, lambda y, tail: _invert_tail(tail)),
        (tail == 0, np.inf),
    )
    return np.copysign(magnitude, y)


def _normal_quantile(p: Array) -> Array:
    return math.sqrt(2) * _inverse(2 * p - 1, 2 * np.minimum(p, 1 - p))


unary("Erf", _erf, FLOATS)
unary("Erfc", _erfc, FLOATS)
unary("Erfinv", in_double(lambda y: _inverse(y, 1 - np.abs(y))), WIDE_FLOATS)
unary("Ndtri", in_double(_normal_quantile), WIDE_FLOATS)

add_gradients(
    "x",
    Erf=lambda grad, x: grad * (1 / _HALF_ROOT_PI) * raw.Exp(-(x * x)),
    Erfc=lambda grad, x: grad * (-1 / _HALF_ROOT_PI) * raw.Exp(-(x * x)),
    Erfinv=lambda grad, y: grad * _HALF_ROOT_PI * raw.Exp(y * y),
    Ndtri=lambda grad, y: grad * math.sqrt(2 * math.pi) * raw.Exp(y * y * 0.5),
)
