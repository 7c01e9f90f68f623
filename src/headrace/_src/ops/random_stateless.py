"""Random ops that are pure functions of a seed, or of a key and a counter."""

import math
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    DType,
    Shape,
    Spec,
    Types,
    describe,
    distributions,
    dtypes,
    invalid,
    op,
    philox,
    raw,
    rejection,
)
from headrace._src.opkit.adjoints import gamma_gradient
from headrace._src.opkit.binomial import binomial, binomial_shape
from headrace._src.opkit.gradients import convert, no_gradients, unbroadcast
from headrace._src.opkit.shapes import broadcast, merge, merge_shapes, shape_from
from headrace._src.opkit.types import ANY, FLOATS, INDEX_32, INDEX_64, INDICES

_FLOAT_32 = FLOATS.default(dtypes.float32)
_UINT_64 = distributions.WIDE_INTEGERS.default(dtypes.uint64)
_KEYED = "key: uint64, counter: uint64, alg: int32"


def _from_key(key: Array, counter: Array, alg: Array) -> philox.Philox:
    philox.check_algorithm(int(alg))
    if len(counter) < 2:
        raise invalid(f"the counter must have 2 elements or more, got {len(counter)}")
    return philox.from_parts(key.item(), *counter[:2].tolist())


def _check_seed(seed: Spec) -> None:
    merge(seed.dims(1, "the seed")[0], 2, "the seed's length and 2")


def _check_key(key: Spec, counter: Spec, alg: Spec) -> None:
    merge(key.dims(1, "the key")[0], 1, "the key's length and 1")
    counter.dims(1, "the counter")
    alg.dims(0, "alg")


def _seeded_shape(shape: Spec, seed: Spec) -> Shape:
    _check_seed(seed)
    return shape_from(shape)


def _keyed_shape(shape: Spec, key: Spec, counter: Spec, alg: Spec) -> Shape:
    _check_key(key, counter, alg)
    return shape_from(shape)


def _both_versions(name: str, sample: distributions.Sampler, results: Types) -> None:
    @op(
        "shape: T, seed: Tseed -> output: dtype",
        name=name,
        dtype=results,
        T=INDEX_32,
        Tseed=INDEX_64,
        reads=["shape"],
    )
    def seeded(shape: Array, seed: Array, *, dtype: DType) -> Array:
        return sample(philox.from_seed(seed), shape.tolist(), dtype)

    @op(
        f"shape: Tshape, {_KEYED} -> output: dtype",
        name=f"{name}V2",
        dtype=results,
        Tshape=INDEX_32,
        reads=["shape"],
    )
    def keyed(shape: Array, key: Array, counter: Array, alg: Array, *, dtype: DType) -> Array:
        return sample(_from_key(key, counter, alg), shape.tolist(), dtype)

    seeded.shape(_seeded_shape)
    keyed.shape(_keyed_shape)
    seeded.no_gradient()
    keyed.no_gradient()


_both_versions("StatelessRandomUniform", distributions.uniform, _FLOAT_32)
_both_versions("StatelessRandomNormal", distributions.normal, _FLOAT_32)
_both_versions("StatelessTruncatedNormal", distributions.truncated_normal, _FLOAT_32)
_both_versions("StatelessRandomUniformFullInt", distributions.any_integer, _UINT_64)


@op(
    "shape: T, seed: Tseed, minval: dtype, maxval: dtype -> output: dtype",
    dtype=INDICES,
    T=INDICES,
    Tseed=INDEX_64,
    reads=["shape"],
)
def StatelessRandomUniformInt(shape: Array, seed: Array, minval: Array, maxval: Array) -> Array:
    """Integers from minval up to, but not including, maxval."""
    return distributions.integer_between(philox.from_seed(seed), shape.tolist(), minval, maxval)


@StatelessRandomUniformInt.shape
def _bounded_shape(shape: Spec, seed: Spec, minval: Spec, maxval: Spec) -> Shape:
    _check_seed(seed)
    return distributions.bounded_shape(shape, minval, maxval)


@op(
    f"shape: Tshape, {_KEYED}, minval: dtype, maxval: dtype -> output: dtype",
    dtype=INDICES,
    Tshape=INDEX_32,
    reads=["shape"],
)
def StatelessRandomUniformIntV2(
    shape: Array, key: Array, counter: Array, alg: Array, minval: Array, maxval: Array
) -> Array:
    """Integers from minval up to, but not including, maxval."""
    return distributions.integer_between(
        _from_key(key, counter, alg), shape.tolist(), minval, maxval
    )


@StatelessRandomUniformIntV2.shape
def _keyed_bounded_shape(
    shape: Spec, key: Spec, counter: Spec, alg: Spec, minval: Spec, maxval: Spec
) -> Shape:
    _check_key(key, counter, alg)
    return distributions.bounded_shape(shape, minval, maxval)


@op("seed: Tseed -> key: uint64, counter: uint64", Tseed=INDEX_64)
def StatelessRandomGetKeyCounter(seed: Array) -> tuple[Array, Array]:
    """What makes a V2 op give the numbers that its first version gives for this seed."""
    source = philox.from_seed(seed)
    return np.array([source.key], np.uint64), philox.counter_array(source.counter)


@StatelessRandomGetKeyCounter.shape
def _key_counter_shape(seed: Spec) -> tuple[Shape, Shape]:
    _check_seed(seed)
    return (1,), (2,)


@op("-> alg: int32")
def StatelessRandomGetAlg() -> int:
    """The algorithm that a CPU uses."""
    return philox.PHILOX


StatelessRandomGetAlg.shape(lambda: ())


@op(f"seed: Tseed -> {_KEYED}", Tseed=INDEX_64)
def StatelessRandomGetKeyCounterAlg(seed: Array) -> tuple[Any, ...]:
    """The two ops above in one."""
    return *StatelessRandomGetKeyCounter.kernel(seed), philox.PHILOX


StatelessRandomGetKeyCounterAlg.shape(lambda seed: (*_key_counter_shape(seed), ()))


@op(f"value: T, {_KEYED} -> output: T", T=ANY)
def StatelessShuffle(value: Array, key: Array, counter: Array, alg: Array) -> Array:
    """The rows in a random order."""
    return distributions.shuffled(_from_key(key, counter, alg), value)


@StatelessShuffle.shape
def _shuffle_shape(value: Spec, key: Spec, counter: Spec, alg: Spec) -> Shape:
    _check_key(key, counter, alg)
    return value.shape


@op(
    "logits: T, num_samples: int32, seed: Tseed -> output: output_dtype",
    T=FLOATS,
    Tseed=INDEX_64,
    output_dtype=INDEX_64,
    reads=["num_samples"],
)
def StatelessMultinomial(logits: Array, num_samples: Array, seed: Array) -> Array:
    """Classes drawn in proportion to the softmax of each row."""
    return distributions.categorical(philox.from_seed(seed), logits, int(num_samples))


@StatelessMultinomial.shape
def _multinomial_shape(logits: Spec, num_samples: Spec, seed: Spec) -> Shape:
    _check_seed(seed)
    return distributions.categorical_shape(logits, num_samples)


@op(
    "shape: T, seed: Tseed, alpha: dtype -> output: dtype",
    dtype=FLOATS,
    T=INDICES,
    Tseed=INDEX_64,
    reads=["shape"],
)
def StatelessRandomGammaV2(shape: Array, seed: Array, alpha: Array) -> Array:
    """Gamma samples with a scale of 1."""
    return rejection.gamma(philox.from_seed(seed), shape.tolist(), alpha)


@op(
    f"shape: shape_dtype, {_KEYED}, alpha: dtype -> output: dtype",
    dtype=FLOATS,
    shape_dtype=INDEX_32,
    reads=["shape"],
)
def StatelessRandomGammaV3(
    shape: Array, key: Array, counter: Array, alg: Array, alpha: Array
) -> Array:
    """Gamma samples with a scale of 1."""
    return rejection.gamma(_from_key(key, counter, alg), shape.tolist(), alpha)


@op(
    "shape: T, seed: Tseed, lam: Rtype -> output: dtype",
    Rtype=rejection.COUNTS,
    dtype=rejection.COUNTS,
    T=INDICES,
    Tseed=INDEX_64,
    reads=["shape"],
)
def StatelessRandomPoisson(shape: Array, seed: Array, lam: Array, *, dtype: DType) -> Array:
    """Poisson samples at the rates `lam`."""
    return rejection.poisson(philox.from_seed(seed), shape.tolist(), lam, dtype)


@op(
    "shape: S, seed: Tseed, means: dtype, stddevs: dtype, minvals: dtype, maxvals: dtype "
    "-> output: dtype",
    S=INDICES,
    Tseed=INDEX_64,
    dtype=FLOATS - dtypes.bfloat16,
    reads=["shape"],
)
def StatelessParameterizedTruncatedNormal(shape: Array, seed: Array, *parameters: Array) -> Array:
    """The parameters broadcast with one another, to the last axes of the result."""
    sizes, batches = shape.tolist(), np.broadcast(*parameters).size
    if not (count := math.prod(sizes)):
        return np.empty(sizes)
    samples = rejection.bounded_normal(
        philox.from_seed(seed), batches, count // batches, parameters
    )
    return samples.T.reshape(sizes)


def _ending_with(sizes: Shape, end: Shape) -> Shape:
    if sizes is None or not end:
        return sizes
    what = f"the end of the shape {describe(sizes)} and the parameters' shape"
    return sizes[: -len(end)] + (merge_shapes(sizes[-len(end) :], end, what=what) or ())


@StatelessRandomGammaV2.shape
@StatelessRandomPoisson.shape
@StatelessParameterizedTruncatedNormal.shape
def _parameterized_shape(shape: Spec, seed: Spec, *parameters: Spec) -> Shape:
    return _ending_with(_seeded_shape(shape, seed), broadcast(*(each.shape for each in parameters)))


@StatelessRandomGammaV3.shape
def _keyed_gamma_shape(shape: Spec, key: Spec, counter: Spec, alg: Spec, alpha: Spec) -> Shape:
    return _ending_with(_keyed_shape(shape, key, counter, alg), alpha.shape)


@op(
    "shape: S, seed: Tseed, counts: T, probs: T -> output: dtype",
    S=INDICES,
    Tseed=INDEX_64,
    T=rejection.COUNTS.default(dtypes.float64),
    dtype=rejection.COUNTS.default(dtypes.int64),
    reads=["shape"],
)
def StatelessRandomBinomial(shape: Array, seed: Array, counts: Array, probs: Array) -> Array:
    """How many of so many trials succeed."""
    return binomial(philox.from_seed(seed), shape.tolist(), counts, probs)


@StatelessRandomBinomial.shape
def _binomial_shape(shape: Spec, seed: Spec, counts: Spec, probs: Spec) -> Shape:
    _check_seed(seed)
    return binomial_shape(shape, counts, probs)


StatelessRandomGammaV2.gradient("alpha")(gamma_gradient)
StatelessRandomGammaV3.gradient("alpha")(gamma_gradient)
no_gradients("StatelessMultinomial StatelessRandomBinomial StatelessRandomPoisson")
no_gradients("StatelessRandomUniformInt StatelessRandomUniformIntV2")


@StatelessParameterizedTruncatedNormal.gradient("means", "stddevs", "minvals", "maxvals")
def _truncated_gradient(
    grad: Any, means: Any, stddevs: Any, minvals: Any, maxvals: Any, output: Any
) -> Any:
    """A sample moves with a bound so as to keep its place in the cumulative distribution.

    As in TensorFlow, it moves with the mean and the deviation as if the bounds moved too.
    """
    sample, low, high = ((each - means) / stddevs for each in (output, minvals, maxvals))
    # Measured in the nearer tail, where the differences keep their precision.
    side = raw.SelectV2(sample > 0, convert(0.5**0.5, grad.dtype), -(0.5**0.5))
    at_sample, at_low, at_high = (raw.Erfc(each * side) for each in (sample, low, high))
    share = (at_sample - at_low) / (at_high - at_low)
    of_low = raw.MulNoNan(raw.Exp((sample * sample - low * low) * 0.5), 1 - share)
    of_high = raw.MulNoNan(raw.Exp((sample * sample - high * high) * 0.5), share)
    slopes, parameters = (1, sample, of_low, of_high), (means, stddevs, minvals, maxvals)
    return [unbroadcast(grad * slope, like) for slope, like in zip(slopes, parameters, strict=True)]
