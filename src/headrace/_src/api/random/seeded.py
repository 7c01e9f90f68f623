"""Random numbers that follow the global seed, and differ from call to call."""

from typing import Any

import numpy as np

from headrace._src.api.idioms import vector
from headrace._src.api.random import scaling
from headrace._src.api.random.seeds import seed_attrs
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.opkit.philox import PHILOX


def _draw(operation: Any, keyed: Any, shape: Any, seed: Any, *bounds: Tensor, **attrs: Any) -> Any:
    seeds = seed_attrs(seed)
    if seed is not None or not seeds or current_trace() is not None:
        return operation(vector(shape), *bounds, **attrs, **seeds)
    # This call has a stream to itself. The stateless op reads the same one, and leaves no state.
    words = np.array([seeds["seed"], 0, seeds["seed2"]], np.uint64)
    return keyed(vector(shape), convert(words[:1]), convert(words[1:]), PHILOX, *bounds, **attrs)


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Samples from minval up to, but not including, maxval, which for floats defaults to 1."""
    dtype = scaling.uniform_dtype(dtype)
    if dtype.is_floating:
        unit = _draw(raw.RandomUniform, raw.StatelessRandomUniformV2, shape, seed, dtype=dtype)
        return scaling.stretched(unit, minval, maxval)
    if maxval is None:
        raise ValueError(f"maxval must be given for {dtype.name}")
    low, high = convert(minval, dtype), convert(maxval, dtype)
    return _draw(raw.RandomUniformInt, raw.StatelessRandomUniformIntV2, shape, seed, low, high)


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Samples of a normal distribution."""
    standard = _draw(
        raw.RandomStandardNormal, raw.StatelessRandomNormalV2, shape, seed, dtype=dtype
    )
    return scaling.shifted(standard, mean, stddev)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal samples that lie within two standard deviations of the mean."""
    standard = _draw(raw.TruncatedNormal, raw.StatelessTruncatedNormalV2, shape, seed, dtype=dtype)
    return scaling.shifted(standard, mean, stddev)


def shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows in a random order."""
    return raw.RandomShuffle(value, **seed_attrs(seed))


def categorical(
    logits: Any,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Classes drawn in proportion to the softmax of each row."""
    wanted = scaling.index_dtype(dtype)
    return raw.Multinomial(logits, num_samples, output_dtype=wanted, **seed_attrs(seed))


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` samples for each pair of concentration `alpha` and rate `beta`."""
    sizes, seeds = vector(shape), seed_attrs(seed)
    return scaling.gamma_from(lambda x: raw.RandomGamma(sizes, x, **seeds), alpha, beta, dtype)


def poisson(
    shape: Any,
    lam: Any,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` samples for each rate."""
    return raw.RandomPoissonV2(vector(shape), lam, dtype=dtype, **seed_attrs(seed))
