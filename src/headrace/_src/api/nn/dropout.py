"""Zeroing elements at random, and scaling up the rest so that the mean is kept."""

import numbers
from collections.abc import Callable
from typing import Any

from headrace._src.api.idioms import size_at, vector
from headrace._src.api.overrides import elementwise
from headrace._src.api.random.seeded import uniform
from headrace._src.api.random.seeds import get_seed
from headrace._src.api.random.stateless import stateless_uniform
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.tracing import refine


def _noise_shape(x: Tensor, wanted: Any) -> Tensor:
    if wanted is None:
        return shape_of(x)
    if isinstance(wanted, list | tuple | TensorShape):
        wanted = [size_at(x, axis) if size is None else size for axis, size in enumerate(wanted)]
    return vector(wanted)


def _is_off(rate: Any) -> bool:
    return isinstance(rate, numbers.Real) and rate == 0


def general_dropout(
    x: Any,
    rate: Any,
    uniform_sampler: Callable[..., Tensor],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """Dropout whose noise in [0, 1) comes from `uniform_sampler(shape, dtype)`."""
    x = convert(x)
    if not x.dtype.is_floating:
        raise ValueError(f"x must be floating point, got {x.dtype.name}")
    if dtype_within(rate):
        rate = convert(rate, x.dtype)
        if rate.ndim:
            raise ValueError(f"rate must be a scalar, got the shape {rate.shape}")
        scaled = x / (1 - rate)
    elif not isinstance(rate, numbers.Real) or not 0 <= float(rate) < 1:
        raise ValueError(f"rate must be a number in [0, 1), got {rate!r}")
    elif _is_off(rate):
        return x
    else:
        rate = float(rate)
        scaled = x * (1 / (1 - rate))
    noise = uniform_sampler(shape=_noise_shape(x, noise_shape), dtype=x.dtype)
    result = raw.SelectV2(noise >= rate, scaled, convert(0, x.dtype))
    refine(result, x._dims)  # A rate of unknown rank would hide it.
    return result


@elementwise
def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Zero each element with the chance `rate`. Axes of size 1 in `noise_shape` share one draw."""
    if _is_off(rate):
        get_seed(seed)  # Later ops get the same seeds whatever the rate.
    return general_dropout(x, rate, lambda **asked: uniform(**asked, seed=seed), noise_shape)


@elementwise
def stateless_dropout(
    x: Any,
    rate: Any,
    seed: Any,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """Dropout that depends on nothing but a seed of two integers."""
    return general_dropout(
        x, rate, lambda **asked: stateless_uniform(**asked, seed=seed, alg=rng_alg), noise_shape
    )
