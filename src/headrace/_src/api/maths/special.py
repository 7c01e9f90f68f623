"""Special functions."""

import math
from typing import Any

from headrace._src.api.integers import integers
from headrace._src.api.maths.factories import unary
from headrace._src.api.overrides import elementwise
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

bessel_i0 = unary("bessel_i0", "BesselI0", "The modified Bessel function I of order 0.")
bessel_i0e = unary("bessel_i0e", "BesselI0e", "bessel_i0(x) * exp(-|x|).")
bessel_i1 = unary("bessel_i1", "BesselI1", "The modified Bessel function I of order 1.")
bessel_i1e = unary("bessel_i1e", "BesselI1e", "bessel_i1(x) * exp(-|x|).")
bessel_j0 = unary("bessel_j0", "BesselJ0", "The Bessel function J of order 0.")
bessel_j1 = unary("bessel_j1", "BesselJ1", "The Bessel function J of order 1.")
bessel_k0 = unary("bessel_k0", "BesselK0", "The modified Bessel function K of order 0.")
bessel_k0e = unary("bessel_k0e", "BesselK0e", "bessel_k0(x) * exp(x).")
bessel_k1 = unary("bessel_k1", "BesselK1", "The modified Bessel function K of order 1.")
bessel_k1e = unary("bessel_k1e", "BesselK1e", "bessel_k1(x) * exp(x).")
bessel_y0 = unary("bessel_y0", "BesselY0", "The Bessel function Y of order 0.")
bessel_y1 = unary("bessel_y1", "BesselY1", "The Bessel function Y of order 1.")
dawsn = unary("dawsn", "Dawsn", "Dawson's integral.")
digamma = unary("digamma", "Digamma", "The derivative of `lgamma`.")
erf = unary("erf", "Erf", "The error function.")
erfc = unary("erfc", "Erfc", "1 - erf(x), accurate for large x.")
erfinv = unary("erfinv", "Erfinv", "The inverse of `erf`.")
expint = unary("expint", "Expint", "The exponential integral Ei.")
fresnel_cos = unary("fresnel_cos", "FresnelCos", "Fresnel's integral C.")
fresnel_sin = unary("fresnel_sin", "FresnelSin", "Fresnel's integral S.")
lgamma = unary("lgamma", "Lgamma", "The logarithm of the gamma function's magnitude.")
ndtri = unary("ndtri", "Ndtri", "The quantile of the standard normal distribution.")
spence = unary("spence", "Spence", "Spence's integral: the dilogarithm of 1 - x.")


@elementwise
def erfcinv(x: Any, name: str | None = None) -> Tensor:
    """The inverse of `erfc`."""
    return raw.Ndtri(convert(x) * 0.5) * -math.sqrt(0.5)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function."""
    return raw.Betainc(a, b, x)


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function."""
    return raw.Igamma(a, x)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised upper incomplete gamma function."""
    return raw.Igammac(a, x)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The derivative of order `a` of `digamma`."""
    return raw.Polygamma(a, x)


@elementwise
def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """Hurwitz's zeta function."""
    return raw.Zeta(x, q)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate beta function of the last axis."""
    x, last = convert(x), integers(-1)
    return raw.Sum(raw.Lgamma(x), last) - raw.Lgamma(raw.Sum(x, last))
