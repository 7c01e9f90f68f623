"""The gamma function's relatives: its logarithm and derivatives, zeta, and incomplete integrals."""

import math
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, op, raw
from headrace._src.opkit.elementwise import binary, unary
from headrace._src.opkit.gradients import add_gradients, unbroadcast
from headrace._src.opkit.series import (
    BERNOULLI,
    by_region,
    continued_fraction,
    from_libm,
    in_double,
    polynomial,
)
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.types import FLOATS, WIDE_FLOATS

_SHIFT = 12  # From here on, the asymptotic series with Bernoulli numbers are exact in float64.
_LARGE_SHAPE = 1e5  # Beyond this, an incomplete gamma series would need thousands of terms.


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.floor(x))


def _log_gamma(x: Array) -> Array:
    # Python raises where the result is infinite.
    is_infinite = _is_pole(x) | (x > 2.5e305)
    return np.where(is_infinite, np.inf, from_libm(math.lgamma, np.where(is_infinite, 1, x)))


def _positive_digamma(x: Array) -> Array:
    far = x + _SHIFT
    coefficients = [0, *(number / (2 * k) for k, number in enumerate(BERNOULLI, 1))]
    asymptotic = np.log(far) - 0.5 / far - polynomial(1 / (far * far), coefficients)
    return asymptotic - sum(1 / (x + k) for k in range(_SHIFT))


def _digamma(x: Array) -> Array:
    return by_region(
        [x],
        (x >= 0, lambda x: _positive_digamma(np.abs(x))),
        (
            ~_is_pole(x),
            lambda x: _positive_digamma(1 - x) - np.pi / np.tan(np.pi * (x - x.round())),
        ),
    )


def _positive_zeta(s: Array, q: Array) -> Array:
    """The first terms one by one, and the rest by the Euler-Maclaurin formula."""
    far = q + _SHIFT
    last = far**-s
    total = sum((q + k) ** -s for k in range(_SHIFT)) + far ** (1 - s) / (s - 1) + last / 2
    term = last * s / far
    for k, number in enumerate(BERNOULLI, 1):
        total += term * (number / math.factorial(2 * k))
        term = term * ((s + 2 * k - 1) / far) * ((s + 2 * k) / far)
    return total


def _negative_zeta(s: Array, q: Array) -> Array:
    fraction = q - np.floor(q)
    below_zero = _positive_zeta(s, 1 - fraction) - _positive_zeta(s, 1 - q)
    return _positive_zeta(s, fraction) + (-1.0) ** s * below_zero


def _zeta(s: Array, q: Array) -> Array:
    s = np.minimum(s, 1e300)  # As good as infinite, but zero times it is zero.
    return by_region(
        [s, q],
        (s == 1, np.inf),
        (s < 1, np.nan),
        (_is_pole(q), lambda s, q: np.where(s % 2 == 0, np.inf, np.nan)),
        (q > 0, _positive_zeta),
        (s == np.floor(s), _negative_zeta),
    )


def _polygamma(n: Array, x: Array) -> Array:
    def by_zeta(n: Array, x: Array) -> Array:
        return (-1.0) ** (n + 1) * np.exp(_log_gamma(n + 1)) * _zeta(n + 1, x)

    return by_region(
        [n, x],
        (n == 0, lambda n, x: np.where(x == 0, np.nan, _digamma(x))),  # Digamma alone gives -inf.
        (n == np.floor(n), by_zeta),
    )


def _density(a: Array, x: Array) -> Array:
    """x^a exp(-x) / gamma(a), a factor of both incomplete gamma functions."""
    return np.exp(a * np.log(x) - x - _log_gamma(a))


def _lower_by_series(a: Array, x: Array) -> Array:
    term, total, k = np.ones_like(x), np.ones_like(x), 0
    while (term > 1e-17 * total).any():  # With x below a + 1, every term is less than the last.
        k += 1
        term *= x / (a + k)
        total += term
    return _density(a, x) * total / a


def _upper_by_fraction(a: Array, x: Array) -> Array:
    first = x + 1 - a
    return _density(a, x) / continued_fraction(first, lambda n: (n * (a - n), first + 2 * n))


def _tail_for_large_shape(a: Array, x: Array) -> Array:
    """The tail away from the peak, by the first term of Temme's uniform expansion."""
    excess = (x - a) / a
    eta = np.copysign(np.sqrt(2 * np.maximum(excess - np.log1p(excess), 0)), excess)
    skew = np.where(np.abs(eta) < 1e-4, eta / 12 - 1 / 3, 1 / excess - 1 / eta)
    side = np.where(x < a + 1, -1, 1)
    normal = from_libm(math.erfc, side * eta * np.sqrt(a / 2)) / 2
    return normal + side * skew * np.exp(-a * eta * eta / 2) / np.sqrt(2 * np.pi * a)


def _incomplete_gamma(a: Array, x: Array, is_lower: Array | bool) -> Array:
    """The regularised integral from 0 to x, or else from x on. The small side is computed."""
    is_below = x < a + 1
    tail = by_region(
        [a, x],
        (~((a > 0) & (x >= 0)), np.nan),
        ((x == 0) | np.isinf(x) | np.isinf(a), 0),
        (a > _LARGE_SHAPE, _tail_for_large_shape),
        (is_below, _lower_by_series),
        (~is_below, _upper_by_fraction),
    )
    return np.where(is_below == is_lower, tail, 1 - tail)


def _lower_gamma(a: Array, x: Array) -> Array:
    is_zero = (x == 0) | ((a == np.inf) & (x > 0))
    return np.where(is_zero, 0, _incomplete_gamma(a, x, True))


def _slope_by_differences(a: Array, x: Array) -> Array:
    """The derivative by a, from fourth-order differences of whichever tail is the smaller."""
    is_lower = x < a
    step = 2e-4 * np.minimum(a, np.sqrt(a))

    def rise(span: Array) -> Array:
        return _incomplete_gamma(a + span, x, is_lower) - _incomplete_gamma(a - span, x, is_lower)

    slope = (8 * rise(step) - rise(2 * step)) / (12 * step)
    return np.where(is_lower, slope, -slope)


def _slope_by_series(a: Array, x: Array) -> Array:
    """The series differentiated term by term. With a small, differences of it would cancel."""
    term, harmonic, k = np.ones_like(x), np.zeros_like(x), 0
    total, change = np.ones_like(x), np.zeros_like(x)
    while (term > 1e-17 * total).any():
        k += 1
        term *= x / (a + k)
        harmonic += 1 / (a + k)
        total += term
        change -= term * harmonic
    scale = np.exp(a * np.log(x) - x - _log_gamma(a + 1))
    return scale * (total * (np.log(x) - _digamma(a + 1)) + change)


def _lower_gamma_slope(a: Array, x: Array) -> Array:
    is_small = (a > 0) & (a < 1) & (x > 0) & (x < a + 1)
    return by_region(
        [a, x],
        ((x == 0) | ((a == np.inf) & (x > 0)), 0),
        (is_small, _slope_by_series),
        (~is_small, _slope_by_differences),
    )


def _log_beta(a: Array, b: Array) -> Array:
    small, large = np.minimum(a, b), np.maximum(a, b)
    # Two large logarithms would cancel, so their Stirling series are subtracted term by term.
    series = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(BERNOULLI, 1)]
    before, after = (polynomial(1 / (x * x), series) / x for x in (large, a + b))
    leading = small * (1 - np.log(a + b)) - (large - 0.5) * np.log1p(small / large)
    direct = _log_gamma(large) - _log_gamma(a + b)
    return _log_gamma(small) + np.where(large < _SHIFT, direct, leading + before - after)


def _beta_by_fraction(a: Array, b: Array, x: Array) -> Array:
    """The regularised incomplete beta function, for x on the near side of the peak."""

    def term(n: int) -> tuple[Array, int]:
        m = n // 2
        numerator = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return numerator * x / ((a + (n - 1)) * (a + n)), 1

    density = np.exp(a * np.log(x) + b * np.log1p(-x) - _log_beta(a, b))
    return density / (a * continued_fraction(np.ones_like(x), term))


@in_double
def _incomplete_beta(a: Array, b: Array, x: Array) -> Array:
    return by_region(
        [a, b, x],
        ((a < 0) | (b < 0) | ((a == 0) & (b == 0)) | (x < 0) | (x > 1), np.nan),
        (a == 0, 1),
        (b == 0, 0),
        ((x == 0) | (x == 1), lambda a, b, x: x),
        (x <= (a + 1) / (a + b + 2), _beta_by_fraction),
        (x > 0, lambda a, b, x: 1 - _beta_by_fraction(b, a, 1 - x)),
    )


_SHAPE_AND_POINT = "a: T, x: T -> z: T"
unary("Lgamma", in_double(_log_gamma), FLOATS)
unary("Digamma", in_double(_digamma), FLOATS)
binary("Zeta", in_double(_zeta), WIDE_FLOATS, signature="x: T, q: T -> z: T")
binary("Polygamma", in_double(_polygamma), WIDE_FLOATS, signature=_SHAPE_AND_POINT)
binary("Igamma", in_double(_lower_gamma), WIDE_FLOATS, signature=_SHAPE_AND_POINT)
binary("IgammaGradA", in_double(_lower_gamma_slope), WIDE_FLOATS, signature=_SHAPE_AND_POINT)
binary(
    "Igammac",
    in_double(lambda a, x: _incomplete_gamma(a, x, False)),
    WIDE_FLOATS,
    signature=_SHAPE_AND_POINT,
)


@op("a: T, b: T, x: T -> z: T", T=WIDE_FLOATS)
def Betainc(a: Array, b: Array, x: Array) -> Array:
    """The regularised incomplete beta function. Inputs are scalars, or share one shape."""
    return _incomplete_beta(a, b, x)


@Betainc.shape
def _betainc_shape(*inputs: Spec) -> Shape:
    shapes = [each.shape for each in inputs if each.shape != ()]
    return merge_shapes(*shapes, what="shapes that are not scalar") if shapes else ()


@Betainc.gradient("x")
def _beta_gradient(grad: Any, a: Any, b: Any, x: Any) -> Any:
    log_beta = raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b)
    return unbroadcast(grad * raw.Exp(raw.Xlogy(a - 1, x) + raw.Xlog1py(b - 1, -x) - log_beta), x)


def _gamma_density(a: Any, x: Any) -> Any:
    return raw.Exp(raw.Xlogy(a - 1, x) - x - raw.Lgamma(a))


add_gradients(
    "x",
    Lgamma=lambda grad, x: grad * raw.Digamma(x),
    Digamma=lambda grad, x: grad * raw.Polygamma(1, x),
    Polygamma=lambda grad, a, x: unbroadcast(grad * raw.Polygamma(a + 1, x), x),
    Igamma=lambda grad, a, x: unbroadcast(grad * _gamma_density(a, x), x),
    Igammac=lambda grad, a, x: -unbroadcast(grad * _gamma_density(a, x), x),
)
add_gradients(
    "a",
    Igamma=lambda grad, a, x: unbroadcast(grad * raw.IgammaGradA(a, x), a),
    Igammac=lambda grad, a, x: -unbroadcast(grad * raw.IgammaGradA(a, x), a),
)
add_gradients("q", Zeta=lambda grad, x, q: -unbroadcast(grad * x * raw.Zeta(x + 1, q), q))
