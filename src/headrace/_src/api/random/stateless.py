"""Random numbers that depend on nothing but a seed of two integers."""

from typing import Any

from headrace._src.api.idioms import vector
from headrace._src.api.random import scaling
from headrace._src.api.random.algorithms import algorithm_number
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def _seed(seed: Any, alg: Any = None) -> Tensor:
    if alg is not None:
        algorithm_number(alg)
    return convert(seed)


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Samples in [minval, maxval). Integers with None for both take any value of their dtype."""
    dtype = scaling.uniform_dtype(dtype, dtypes.uint32, dtypes.uint64)
    sizes, pair = vector(shape), _seed(seed, alg)
    if dtype.is_floating:
        unit = raw.StatelessRandomUniform(sizes, pair, dtype=dtype)
        return scaling.stretched(unit, minval, maxval)
    if scaling.is_full_range(minval, maxval):
        return raw.StatelessRandomUniformFullInt(sizes, pair, dtype=dtype)
    if dtype.is_unsigned:
        raise ValueError(f"for {dtype.name}, minval and maxval must be None")
    low, high = convert(minval, dtype), convert(maxval, dtype)
    return raw.StatelessRandomUniformInt(sizes, pair, low, high)


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Samples of a normal distribution."""
    standard = raw.StatelessRandomNormal(vector(shape), _seed(seed, alg), dtype=dtype)
    return scaling.shifted(standard, mean, stddev)


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Normal samples that lie within two standard deviations of the mean."""
    standard = raw.StatelessTruncatedNormal(vector(shape), _seed(seed, alg), dtype=dtype)
    return scaling.shifted(standard, mean, stddev)


def stateless_parameterized_truncated_normal(
    shape: Any,
    seed: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normal samples between bounds. The parameters broadcast to the end of `shape`."""
    parameters = convert_alike(means, stddevs, minvals, maxvals)
    return raw.StatelessParameterizedTruncatedNormal(vector(shape), _seed(seed), *parameters)


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """Classes drawn in proportion to the softmax of each row."""
    wanted = scaling.index_dtype(dtype)
    return raw.StatelessMultinomial(logits, num_samples, _seed(seed), output_dtype=wanted)


def stateless_gamma(
    shape: Any,
    seed: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Samples with concentration `alpha` and rate `beta`, whose shape must end `shape`."""
    sizes, pair = vector(shape), _seed(seed)
    return scaling.gamma_from(
        lambda x: raw.StatelessRandomGammaV2(sizes, pair, x), alpha, beta, dtype
    )


def stateless_poisson(
    shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Samples with the rates `lam`, whose shape must end `shape`."""
    return raw.StatelessRandomPoisson(vector(shape), _seed(seed), lam, dtype=dtype)


def stateless_binomial(
    shape: Any,
    seed: Any,
    counts: Any,
    probs: Any,
    output_dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many of `counts` trials succeed. The parameters' shape must end `shape`."""
    chances = convert(probs, hint=dtypes.float32)
    trials = convert(counts, hint=chances.dtype)
    return raw.StatelessRandomBinomial(
        vector(shape), _seed(seed), trials, chances, dtype=output_dtype
    )


def stateless_shuffle(
    value: Any, seed: Any, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """The rows in a random order."""
    key, counter = raw.StatelessRandomGetKeyCounter(_seed(seed))
    return raw.StatelessShuffle(value, key, counter, algorithm_number(alg))


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """`num` new seeds, one in each row."""
    pair = _seed(seed)
    return stateless_uniform([num, 2], pair, None, None, pair.dtype, alg=alg)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """A new seed that depends on the old one and on an integer."""
    extra = convert(data)
    return raw.Pack([stateless_uniform((), seed, None, None, extra.dtype, alg=alg), extra])
