"""The error function, its complement and their inverses."""

import functools
import math
from collections.abc import Callable

import numpy as np

from headrace._src.opkit import Array
from headrace._src.opkit.elementwise import unary
from headrace._src.opkit.series import by_region, from_libm, in_double, polynomial
from headrace._src.opkit.types import FLOATS, WIDE_FLOATS

_exact_erf = in_double(functools.partial(from_libm, math.erf))
_exact_erfc = in_double(functools.partial(from_libm, math.erfc))

_FEW = 256  # Below this, libm on each element beats twenty passes of NumPy.
_ERF_IS_ONE = 4.0  # In float32, from here on.
_ERFC_IS_ZERO = 10.1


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


def _refined(guess: Array, residual: Callable[[Array], Array]) -> Array:
    """Halley's method on erf or erfc; each step triples the count of correct digits."""
    for _ in range(2):
        half = np.exp(guess * guess / 2)  # The whole would overflow in the far tail.
        step = residual(guess) * half * half * (math.sqrt(math.pi) / 2)
        guess = guess - step / (1 + guess * step)
    return guess


def _invert_centre(y: Array) -> Array:
    """The x with erf(x) = y, for y within [-1/2, 1/2]."""
    z = y * (math.sqrt(math.pi) / 2)
    guess = z * polynomial(z * z, [1, 1 / 3, 7 / 30, 127 / 630])
    return _refined(guess, lambda x: _exact_erf(x) - y)


def _invert_tail(q: Array) -> Array:
    """The x with erfc(x) = q, for q within (0, 1/2]."""
    guess = np.sqrt(-np.log(q))
    for _ in range(5):  # Solves a bound on erfc that is within a few per cent of it.
        guess = np.sqrt(-np.log(q) - np.log((guess + np.sqrt(guess * guess + 1.45)) * 0.8862))
    return _refined(_refined(guess, lambda x: q - _exact_erfc(x)), lambda x: q - _exact_erfc(x))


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
