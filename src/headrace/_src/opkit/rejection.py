"""Samplers that draw until a value is accepted, using the stream as TensorFlow's kernels do."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.opkit.distributions import as_normal, as_uniform
from headrace._src.opkit.philox import BLOCKS_PER_OUTPUT, Philox
from headrace._src.opkit.types import INDICES, WIDE_FLOATS

COUNTS = WIDE_FLOATS | dtypes.float16 | INDICES

_MOST_TRIES = 1000
_log_gamma = np.vectorize(math.lgamma, otypes=[np.float64])


class _Lanes:
    """A stretch of the stream for each output. A block gives two values, used last first."""

    def __init__(self, source: Philox, count: int) -> None:
        self._source = source
        self._offsets = np.arange(count) * BLOCKS_PER_OUTPUT

    def supply(self, convert: Callable[[Array, DType], Array]) -> Callable[[Array], Array]:
        """A function that gives the next value of one distribution in each of the given lanes."""
        pairs = np.empty((len(self._offsets), 2))
        left = np.zeros(len(self._offsets), np.intp)

        def draw(lanes: Array) -> Array:
            empty = lanes[left[lanes] == 0]
            pairs[empty] = convert(self._source.blocks(self._offsets[empty]), dtypes.float64)
            self._offsets[empty] += 1
            left[empty] = 2
            left[lanes] -= 1
            return pairs[lanes, left[lanes]]

        return draw


def _repeated(parameter: Array, shape: Sequence[int]) -> Array:
    """The parameter of each lane. One parameter's samples come from neighbouring lanes."""
    return parameter.astype(np.float64).repeat(math.prod(shape) // max(parameter.size, 1))


def _arranged(samples: Array, parameters: int, shape: Sequence[int]) -> Array:
    return samples.reshape(max(parameters, 1), -1).T.reshape(shape)


def gamma(source: Philox, shape: Sequence[int], alpha: Array) -> Array:
    """Marsaglia and Tsang's method. `shape` ends with alpha's."""
    alphas = _repeated(alpha, shape)
    lanes = _Lanes(source, len(alphas))
    uniform, normal = lanes.supply(as_uniform), lanes.supply(as_normal)
    result = np.empty(len(alphas))
    result[alphas == 1] = -np.log(1 - uniform(np.flatnonzero(alphas == 1)))
    scales = alphas + np.where(alphas < 1, 2 / 3, -1 / 3)
    pending = alphas != 1
    while len(active := np.flatnonzero(pending)):
        x = normal(active)
        cube = (1 + x / 3 / np.sqrt(scales[active])) ** 3
        usable = ~(cube <= 0)
        active, x, cube = active[usable], x[usable], cube[usable]
        u, scale = uniform(active), scales[active]
        bound = x * x / 2 + scale * (1 - cube + np.log(cube))
        result[active] = scale * cube
        pending[active] = ~((u < 1 - 0.0331 * x**4) | (np.log(u) < bound))
    boosted = np.flatnonzero(alphas < 1)
    result[boosted] *= uniform(boosted) ** (1 / alphas[boosted])
    return _arranged(result, alpha.size, shape)


def poisson(source: Philox, shape: Sequence[int], rate: Array, dtype: DType) -> Array:
    """Knuth's method for rates under 10, and Hormann's for the rest. `shape` ends with rate's."""
    rates = _repeated(rate, shape)
    held = numpy_dtype(dtype)
    largest = float(np.finfo(held).max if dtype.is_floating else np.iinfo(held).max)
    endless = (rates == np.inf) & dtype.is_floating
    if (hopeless := ~(rates <= largest) & ~endless).any():  # No draw would ever be accepted.
        raise invalid(
            f"each rate must be a number that {dtype.name} holds, got {rates[hopeless][0]}"
        )
    uniform = _Lanes(source, len(rates)).supply(as_uniform)
    result = np.where(endless, np.inf, 0)
    active, products = np.flatnonzero(rates < 10), np.ones(len(rates))
    while len(active):
        products[active] *= uniform(active)
        active = active[products[active] > np.exp(-rates[active])]
        result[active] += 1
    active = np.flatnonzero((rates >= 10) & ~endless)
    while len(active):
        u = uniform(active) - 0.5
        result[active], accepted = _hormann(rates[active], u, uniform(active))
        active = active[~accepted | (result[active] > largest)]
    return _arranged(result, rate.size, shape)


def _hormann(rate: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """One round of transformed rejection, in the paper's notation: candidates and verdicts."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a = -0.059 + 0.02483 * b
    margin = 0.5 - np.abs(u)
    k = np.floor((2 * a / margin + b) * u + rate + 0.43)
    surely = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    never = (k < 0) | ((margin < 0.013) & (v > margin))
    height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
    density = -rate + k * np.log(rate) - _log_gamma(np.clip(k + 1, 1, 1e300))
    return k, surely | (~never & (height <= density))


def _proposals(words: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Candidates for a standard normal between the bounds, and verdicts: a row for each draw."""
    dtype, blocks = dtypes.as_dtype(low.dtype), words.reshape(-1, 4)
    if (low < -1.3 and high >= 0) or (high > 1.3 and low <= 0):
        z = as_normal(blocks, dtype).astype(low.dtype)
        return z, (z >= low) & (z <= high)
    values, root = as_uniform(blocks, dtype), np.sqrt(low * low + 4)
    if high - low < 2 * np.exp(0.5 + low * (low - root) / 4) / (low + root):
        z = values[::2] * (high - low) + low
        return z, values[1::2] <= np.exp((np.maximum(low, 0) ** 2 - z * z) / 2)
    decay = (low + root) / 2
    z = -np.log(values[:, ::2]) / decay + low
    gap = decay - z if low < decay else low - decay
    return z, (values[:, 1::2] <= np.exp(-gap * gap / 2)) & (z < high)


def _bounded_batches(
    source: Philox, batches: int, size: int, parameters: Array
) -> tuple[Array, int]:
    """Batches with the same parameters, and the blocks used. Each starts on a new draw."""
    mean, deviation, low, high = parameters[:, None]
    if not (deviation > 0 and low < high and (np.isfinite(low) or np.isfinite(high))):
        raise invalid(
            "the deviation must be positive, and minval below maxval with one of them finite; "
            f"got {deviation[0]}, {low[0]} and {high[0]}"
        )
    if low == -np.inf or high < mean:
        low, high, deviation = high, low, -deviation
    low, high = (low - mean) / deviation, (high - mean) / deviation
    blocks = 2 * batches * (size + 4)
    while blocks <= 2 * _MOST_TRIES * batches * (size + 4):
        candidates, verdicts = _proposals(source.words(4 * blocks), low, high)
        draws = verdicts.nonzero()[0]
        starts = [0]
        while starts[-1] + size <= len(draws):
            last = int(draws[starts[-1] + size - 1])
            if len(starts) == batches:
                chosen = candidates[verdicts][np.add.outer(starts, np.arange(size))]
                return chosen * deviation + mean, (last + 1) * (blocks // len(verdicts))
            starts.append(int(draws.searchsorted(last, "right")))
        blocks *= 2
    raise invalid(f"the bounds must leave room to sample, got {low[0]} to {high[0]} deviations")


def bounded_normal(source: Philox, batches: int, size: int, parameters: Sequence[Array]) -> Array:
    """`size` samples for each batch, from its mean, deviation, minimum and maximum.

    These are the numbers of TensorFlow on one thread: with more, its own depend on the machine.
    """
    table = np.stack([each.ravel() for each in np.broadcast_arrays(*parameters)], 1)
    parts = []
    for row in table:
        part, used = _bounded_batches(source, batches // len(table), size, row)
        parts.append(part)
        source = type(source)(source.key, source.counter + used)
    return np.concatenate(parts)
