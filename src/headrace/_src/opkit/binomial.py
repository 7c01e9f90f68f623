"""Binomial samples, using the stream as TensorFlow's kernel does."""

import math
from collections.abc import Sequence

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Shape, Spec, describe
from headrace._src.opkit.distributions import as_uniform
from headrace._src.opkit.philox import BLOCKS_PER_OUTPUT, Philox
from headrace._src.opkit.shapes import broadcast, merge_shapes, shape_from

_BLOCKS_PER_RARE_OUTPUT = 42
_log_gamma = np.vectorize(math.lgamma, otypes=[np.float64])


def _by_waiting(source: Philox, lanes: Array, counts: Array, chances: Array) -> Array:
    """How many geometric waits fit into the count. It suits rare successes."""
    offsets = lanes * _BLOCKS_PER_RARE_OUTPUT
    successes, waited = np.zeros(len(lanes)), np.zeros(len(lanes))
    while len(active := np.flatnonzero(waited <= counts)):
        for values in as_uniform(source.blocks(offsets[active]), dtypes.float64).T[::-1]:
            waited[active] += np.ceil(np.log(values) / np.log1p(-chances[active]))
            successes[active] += waited[active] <= counts[active]
        offsets += 1
    return successes


def _by_rejection(source: Philox, lanes: Array, counts: Array, chances: Array) -> Array:
    """Hormann's transformed rejection with a squeeze, in the paper's notation."""
    offsets = lanes * BLOCKS_PER_OUTPUT
    result, active = np.empty(len(lanes)), np.arange(len(lanes))
    while len(active):
        n, p = counts[active], chances[active]
        v, u = as_uniform(source.blocks(offsets[active]), dtypes.float64).T
        spread, mode, margin = np.sqrt(n * p * (1 - p)), np.floor((n + 1) * p), 0.5 - abs(u - 0.5)
        b = 1.15 + 2.53 * spread
        a = -0.0873 + 0.0248 * b + 0.01 * p
        result[active] = candidate = np.floor((2 * a / margin + b) * (u - 0.5) + n * p + 0.5)
        k = np.clip(candidate, 0, n)
        ways = _log_gamma(mode + 1) + _log_gamma(n - mode + 1)
        ways -= _log_gamma(k + 1) + _log_gamma(n - k + 1)
        height = np.log(v * (2.83 + 5.1 / b) * spread / (a / margin**2 + b))
        is_under = (k == candidate) & (height <= ways + (k - mode) * np.log(p / (1 - p)))
        active = active[~(is_under | ((margin >= 0.07) & (v <= 0.92 - 4.2 / b)))]
        offsets += 1
    return result


def binomial(source: Philox, shape: Sequence[int], counts: Array, probs: Array) -> Array:
    """`shape` ends with the parameters' shape. One pair's samples come from neighbouring lanes."""
    pairs = np.broadcast(counts, probs).size
    if not (size := math.prod(shape)):
        return np.empty(shape)
    n, p = (x.astype(np.float64).repeat(size // pairs) for x in np.broadcast_arrays(counts, probs))
    if np.isinf(n).any():
        raise invalid("each count must be finite, got an infinity")
    rarer = np.minimum(p, 1 - p)
    result = np.where(np.isnan(n * p) & ~(n <= 0), np.nan, 0)
    is_random = (n > 0) & (rarer > 0)
    # The method is chosen in the inputs' precision, in which 1000 * 0.01 reaches 10.
    mean = (n * rarer).astype(np.float32) if probs.dtype == np.float32 else n * rarer
    for method, is_suited in (_by_waiting, mean < 10), (_by_rejection, mean >= 10):
        lanes = np.flatnonzero(is_random & is_suited)
        result[lanes] = method(source, lanes, n[lanes], rarer[lanes])
    return np.where((p > 0.5) & (n > 0), n - result, result).reshape(pairs, -1).T.reshape(shape)


def binomial_shape(shape: Spec, counts: Spec, probs: Spec) -> Shape:
    sizes, end = shape_from(shape), broadcast(counts.shape, probs.shape)
    if sizes is not None and end:
        what = f"the end of the shape {describe(sizes)} and the parameters' shape"
        merge_shapes(sizes[-len(end) :], end, what=what)
    return sizes
