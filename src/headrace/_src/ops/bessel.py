"""Bessel functions of orders 0 and 1: power series near zero, Hankel's forms further out."""

import functools
import math
from typing import Any

import numpy as np

from headrace._src.opkit import Array, raw
from headrace._src.opkit.elementwise import unary
from headrace._src.opkit.gradients import add_gradients
from headrace._src.opkit.series import by_region, in_double, polynomial
from headrace._src.opkit.types import FLOATS


def _weights(order: int, count: int) -> list[float]:
    return [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(count)]


def _regular(order: int, x: Array, sign: int, count: int = 18) -> Array:
    """The power series of I (sign 1) or of J (sign -1)."""
    return (x / 2) ** order * polynomial(sign * x * x / 4, _weights(order, count))


def _singular(order: int, x: Array, sign: int) -> Array:
    """The part with a logarithm, which K (sign 1) and Y (sign -1) share."""
    weights = _weights(order, 18)
    digammas = np.cumsum([-np.euler_gamma, *(1 / k for k in range(1, len(weights) + 1))])
    weighted = [each * (digammas[k] + digammas[k + order]) / 2 for k, each in enumerate(weights)]
    series = (x / 2) ** order * polynomial(sign * x * x / 4, weighted)
    return np.log(x / 2) * _regular(order, x, sign) - series


def _hankel(order: int, z: Array) -> Array:
    """K(z) over its limiting form, by the trapezoid rule on Hankel's integral.

    The integrand is a Gaussian times a smooth factor, so the rule is exact in float64 for real z
    from 2 and imaginary z from 4.
    """
    step, total = 1 / 3, np.zeros_like(z)
    for k in range(20):
        square = (k * step) ** 2
        root = np.sqrt(1 + square / 2 / z)
        total += (2 if k else 1) * math.exp(-square) * (square * root if order else 1 / root)
    return total * (step / math.gamma(order + 0.5))


def _wave(order: int, x: Array) -> Array:
    """J + iY, for x from 4."""
    phase = np.exp(1j * x) * np.exp(-1j * np.pi * (order / 2 + 0.25))
    return np.sqrt(2 / np.pi / x) * phase * _hankel(order, -1j * x)


def _with_parity(order: int, value: Array, x: Array) -> Array:
    return np.where(x < 0, -value, value) if order else value


def _j(order: int, x: Array) -> Array:
    size = np.abs(x)
    near, far = (lambda x: _regular(order, x, -1)), (lambda x: _wave(order, x).real)
    return _with_parity(order, by_region([size], (size <= 4, near), (size > 4, far)), x)


def _y(order: int, x: Array) -> Array:
    return by_region(
        [x],
        (x <= 0, -np.inf),
        (x <= 4, lambda x: 2 / np.pi * (_singular(order, x, -1) - order / x)),
        (x > 4, lambda x: _wave(order, x).imag),
    )


def _scaled_i(order: int, x: Array) -> Array:
    ratios = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 25)]
    asymptotic = np.cumprod([1, *ratios]).tolist()
    size = np.abs(x)
    value = by_region(
        [size],
        (size <= 20, lambda x: np.exp(-x) * _regular(order, x, 1, 40)),
        (size > 20, lambda x: polynomial(1 / x, asymptotic) / np.sqrt(2 * np.pi * x)),
    )
    return _with_parity(order, value, x)


def _scaled_k(order: int, x: Array) -> Array:
    return by_region(
        [x],
        (x <= 0, np.inf),
        (x <= 2, lambda x: np.exp(x) * (order / x - (-1) ** order * _singular(order, x, 1))),
        (x > 2, lambda x: np.sqrt(np.pi / 2 / x) * _hankel(order, x)),
    )


_KINDS = {
    "BesselJ{}": _j,
    "BesselY{}": _y,
    "BesselI{}e": _scaled_i,
    "BesselK{}e": _scaled_k,
    "BesselI{}": lambda order, x: _scaled_i(order, x) * np.exp(np.abs(x)),
    "BesselK{}": lambda order, x: _scaled_k(order, x) * np.exp(-np.maximum(x, 0)),
}
for _name, _function in _KINDS.items():
    for _order in (0, 1):
        unary(_name.format(_order), in_double(functools.partial(_function, _order)), FLOATS)


def _over(y: Any, x: Any) -> Any:
    """y / x for a function of order 1 that is regular at zero, where this tends to 1/2."""
    is_zero = raw.Equal(x, 0)
    return raw.SelectV2(is_zero, 0.5, y / raw.SelectV2(is_zero, 1, x))


add_gradients(
    "x",
    BesselJ0=lambda grad, x: -grad * raw.BesselJ1(x),
    BesselY0=lambda grad, x: -grad * raw.BesselY1(x),
    BesselI0=lambda grad, x: grad * raw.BesselI1(x),
    BesselK0=lambda grad, x: -grad * raw.BesselK1(x),
    BesselI0e=lambda grad, x, y: grad * (raw.BesselI1e(x) - raw.Sign(x) * y),
    BesselK0e=lambda grad, x, y: grad * (y - raw.BesselK1e(x)),
    BesselJ1=lambda grad, x, y: grad * (raw.BesselJ0(x) - _over(y, x)),
    BesselY1=lambda grad, x, y: grad * (raw.BesselY0(x) - y / x),
    BesselI1=lambda grad, x, y: grad * (raw.BesselI0(x) - _over(y, x)),
    BesselK1=lambda grad, x, y: -grad * (raw.BesselK0(x) + y / x),
    BesselI1e=lambda grad, x, y: grad * (raw.BesselI0e(x) - raw.Sign(x) * y - _over(y, x)),
    BesselK1e=lambda grad, x, y: grad * (y * (1 - 1 / x) - raw.BesselK0e(x)),
)
