"""Functions that are defined by integrals: Dawson's, Fresnel's, Spence's and the exponential."""

import math
from typing import Any

import numpy as np

from headrace._src.opkit import Array, raw
from headrace._src.opkit.elementwise import unary
from headrace._src.opkit.gradients import add_gradients
from headrace._src.opkit.series import (
    BERNOULLI,
    by_region,
    continued_fraction,
    in_double,
    polynomial,
)
from headrace._src.opkit.types import WIDE_FLOATS


def _gaussian_integral(x: Array, exponent: Array, count: int) -> Array:
    """The integral of exp(c t²) from 0 to x, given the exponent c x²."""
    return x * polynomial(exponent, [1 / (math.factorial(k) * (2 * k + 1)) for k in range(count)])


def _dawson(x: Array) -> Array:
    odd_factorials = [float(math.prod(range(1, 2 * k, 2))) for k in range(30)]
    return by_region(
        [x],
        (np.abs(x) <= 6.5, lambda x: np.exp(-x * x) * _gaussian_integral(x, x * x, 115)),
        (np.abs(x) > 6.5, lambda x: polynomial(0.5 / (x * x), odd_factorials) * 0.5 / x),
    )


def _exponential_integral(x: Array) -> Array:
    series = [np.euler_gamma, *(1 / (k * math.factorial(k)) for k in range(1, 115))]
    factorials = [float(math.factorial(k)) for k in range(36)]
    return by_region(
        [x],
        (x <= 40, lambda x: np.log(x) + polynomial(x, series)),
        (x > 40, lambda x: np.exp(x) / x * polynomial(1 / x, factorials)),
    )


def _fresnel_far(x: Array) -> Array:
    """C + iS for x from 2, by the continued fraction of erfc on the diagonal."""
    z = (1 - 1j) * math.sqrt(math.pi) / 2 * x
    fraction = continued_fraction(z, lambda n: (n / 2, z))
    return (1 + 1j) / 2 * (1 - np.exp(0.5j * np.pi * x * x) / (math.sqrt(math.pi) * fraction))


def _fresnel(name: str, part: str) -> None:
    def compute(x: Array) -> Array:
        size = np.abs(x)
        value = by_region(
            [size],
            (size <= 2, lambda x: getattr(_gaussian_integral(x, 0.5j * np.pi * x * x, 40), part)),
            (size <= 1e16, lambda x: getattr(_fresnel_far(x), part)),
            (size > 1e16, 0.5),
        )
        return np.copysign(value, x)

    unary(name, in_double(compute), WIDE_FLOATS)


def _dilogarithm(u: Array) -> Array:
    """The dilogarithm of 1 - exp(-u), for u within log 2 of zero."""
    terms = [number / math.factorial(2 * k + 1) for k, number in enumerate(BERNOULLI, 1)]
    return u * (polynomial(u * u, [1, *terms]) - u / 4)


def _spence(x: Array) -> Array:
    return by_region(
        [x],
        (x == 0, np.pi**2 / 6),
        (x < 0.5, lambda x: np.pi**2 / 6 - np.log(x) * np.log1p(-x) - _dilogarithm(-np.log1p(-x))),
        (x <= 2, lambda x: _dilogarithm(-np.log(x))),
        (x < np.inf, lambda x: -_spence(1 / x) - np.log(x) ** 2 / 2),
    )


unary("Dawsn", in_double(_dawson), WIDE_FLOATS)
unary("Expint", in_double(_exponential_integral), WIDE_FLOATS)
unary("Spence", in_double(_spence), WIDE_FLOATS)
_fresnel("FresnelCos", "real")
_fresnel("FresnelSin", "imag")


def _spence_gradient(grad: Any, x: Any) -> Any:
    is_one = raw.Equal(x, 1)  # The quotient is 0 / 0 there, so its tangent stands in.
    return grad * raw.SelectV2(is_one, (x - 3) / 2, raw.Log(x) / raw.SelectV2(is_one, 1, 1 - x))


add_gradients(
    "x",
    Dawsn=lambda grad, x, y: grad * (1 - 2 * x * y),
    Expint=lambda grad, x: grad * raw.Exp(x) / x,
    Spence=_spence_gradient,
    FresnelCos=lambda grad, x: grad * raw.Cos(x * x * (math.pi / 2)),
    FresnelSin=lambda grad, x: grad * raw.Sin(x * x * (math.pi / 2)),
)
