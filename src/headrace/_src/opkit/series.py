"""Tools for computing special functions on whole arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import unimplemented

# B2, B4 and so on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)

_MOST_TERMS = 20_000


def in_double(function: Callable[..., Array]) -> Callable[..., Array]:
    """Adapt a function of float64 vectors of one length to any inputs that broadcast."""

    def compute(*inputs: Array) -> Array:
        spread = np.broadcast_arrays(*inputs) if len(inputs) > 1 else inputs
        return function(*(x.astype(np.float64).ravel() for x in spread)).reshape(spread[0].shape)

    return compute


def by_region(inputs: Sequence[Array], *regions: tuple[Array, Any]) -> Array:
    """For each element, the formula or constant of the first region that holds it; else NaN.

    A formula sees only its own elements, so it never meets values on which it would not converge.
    """
    result = np.full(inputs[0].shape, np.nan)
    remaining = np.ones(result.shape, bool)
    for condition, formula in regions:
        chosen = condition & remaining
        if chosen.any():
            is_constant = not callable(formula)
            result[chosen] = formula if is_constant else formula(*(x[chosen] for x in inputs))
            remaining ^= chosen
    return result


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """The polynomial with these coefficients, lowest power first, in the dtype of `x`."""
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result += coefficient
        result *= x
    result += coefficients[0]
    return result


def from_libm(function: Callable[[float], float], x: Array) -> Array:
    """A function of the `math` module, applied to a float64 vector."""
    return np.fromiter(map(function, x.tolist()), np.float64, x.size)


def continued_fraction(first: Array, term: Callable[[int], tuple[Any, Any]]) -> Array:
    """first + a(1) / (b(1) + a(2) / (b(2) + ...)), where `term(n)` gives a(n) and b(n)."""
    # Lentz's method: each term multiplies the result by a factor that tends to 1.
    result, upper, lower = first, first, np.zeros_like(first)
    is_open = np.ones(first.shape, bool)
    for n in range(1, _MOST_TERMS):
        numerator, denominator = term(n)
        upper = denominator + numerator / upper
        lower = denominator + numerator * lower
        upper[upper == 0] = lower[lower == 0] = 1e-150
        lower = 1 / lower
        factor = upper * lower
        result = np.where(is_open, result * factor, result)
        is_open &= np.abs(factor - 1) > 4e-16
        if not is_open.any():
            return result
    raise unimplemented(f"the arguments are too large: {_MOST_TERMS} terms did not converge")
