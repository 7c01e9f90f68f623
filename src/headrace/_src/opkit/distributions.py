"""Random bits turned into samples, in the very way that TensorFlow's CPU kernels turn them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Shape, Spec
from headrace._src.opkit.philox import Philox
from headrace._src.opkit.shapes import shape_from
from headrace._src.opkit.types import INDICES

Sampler: TypeAlias = Callable[[Philox, Sequence[int], DType], Array]

WIDE_INTEGERS = INDICES | dtypes.uint32 | dtypes.uint64

# The unsigned type as wide as each float, its mantissa's mask, and the bits of 1.0.
_BIT_PATTERNS: dict[DType, tuple[Any, int, int]] = {
    dtypes.float32: (np.uint32, 0x7FFFFF, 0x3F800000),
    dtypes.float64: (np.uint64, 2**52 - 1, 0x3FF << 52),
    dtypes.float16: (np.uint16, 0x3FF, 0x3C00),
    dtypes.bfloat16: (np.uint16, 0x7F, 0x3F80),
}


def _words_each(dtype: DType) -> int:
    return 2 if dtype.size == 8 else 1


def as_uniform(words: Array, dtype: DType) -> Array:
    """Values in [0, 1), from consecutive words along the last axis."""
    unsigned, mantissa, one = _BIT_PATTERNS[dtype]
    if dtype is dtypes.float64:  # The first word is the high one.
        words = words[..., ::2].astype(np.uint64) << np.uint64(32) | words[..., 1::2]
    bits = words.astype(unsigned, copy=False) & unsigned(mantissa)
    bits |= unsigned(one)
    values = bits.view(numpy_dtype(dtype))
    values -= values.dtype.type(1)
    return values


def as_normal(words: Array, dtype: DType) -> Array:
    """Pairs of values by the Box-Muller transform, in float32 for the narrower types."""
    values = as_uniform(words, dtype if dtype is dtypes.float64 else dtypes.float32)
    radius = np.sqrt(-2 * np.log(np.maximum(values[..., ::2], 1e-7)))
    angle = np.multiply(values[..., 1::2], 2 * np.pi, dtype=np.float64).astype(values.dtype)
    np.multiply(np.sin(angle), radius, out=values[..., ::2])
    np.multiply(np.cos(angle), radius, out=values[..., 1::2])
    return values


def uniform(source: Philox, shape: Sequence[int], dtype: DType) -> Array:
    return as_uniform(source.words(math.prod(shape) * _words_each(dtype)), dtype).reshape(shape)


def normal(source: Philox, shape: Sequence[int], dtype: DType) -> Array:
    count = math.prod(shape)
    words = source.words((count + count % 2) * _words_each(dtype))
    return as_normal(words, dtype)[:count].reshape(shape)


def truncated_normal(source: Philox, shape: Sequence[int], dtype: DType) -> Array:
    """Within two deviations. Each block's worth of outputs has its own stretch of the stream."""
    count, width = math.prod(shape), 4 // _words_each(dtype)
    pending = np.arange(-(-count // width))
    result = np.empty((len(pending), width), np.float64 if width == 2 else np.float32)
    depth = 1
    while len(pending):
        offsets = pending[:, None] * (64 * width) + np.arange(depth)
        drawn = as_normal(source.blocks(offsets.ravel()), dtype).reshape(len(pending), -1)
        inside = np.abs(drawn) < 2
        ranks = inside.cumsum(1)
        done = ranks[:, -1] >= width
        result[pending[done]] = drawn[inside & (ranks <= width) & done[:, None]].reshape(-1, width)
        pending, depth = pending[~done], 2 * depth
    return result.ravel()[:count].reshape(shape)


def any_integer(source: Philox, shape: Sequence[int], dtype: DType) -> Array:
    words = source.words(math.prod(shape) * _words_each(dtype))
    return words.view(numpy_dtype(dtype)).reshape(shape)


def integer_between(source: Philox, shape: Sequence[int], low: Array, high: Array) -> Array:
    if 0 in shape:
        return np.empty(shape, low.dtype)
    if low >= high:
        raise invalid(f"minval must be less than maxval, got {low} and {high}")
    unsigned = dtypes.uint64 if low.itemsize == 8 else dtypes.uint32
    bits = any_integer(source, [math.prod(shape)], unsigned)
    return ((bits % bits.dtype.type(int(high) - int(low))).view(low.dtype) + low).reshape(shape)


def swaps_in_shuffle(value: Array) -> int:
    return len(value) - 1 if value.size > 1 else 0


def shuffled(source: Philox, value: Array) -> Array:
    """The rows in the order of a Fisher-Yates shuffle from the front."""
    if not (swaps := swaps_in_shuffle(value)):
        return value
    places = np.arange(swaps)
    order = list(range(len(value)))
    for place, other in enumerate((places + source.words(swaps) % (len(value) - places)).tolist()):
        order[place], order[other] = order[other], order[place]
    return value[order]


def categorical(source: Philox, logits: Array, count: int) -> Array:
    """`count` classes for each row. A class whose logit is not finite is never drawn.

    These are the numbers of TensorFlow on one thread: with more, its own depend on the machine.
    """
    finite = np.isfinite(logits)
    wide = np.where(finite, logits.astype(np.float64), -np.inf)
    totals = np.where(finite, np.exp(wide - wide.max(1, keepdims=True)), 0).cumsum(1)
    targets = uniform(source, (len(logits), count), dtypes.float64) * totals[:, -1:]
    if count * logits.shape[1] <= 1024:
        return (totals[:, None] <= targets[..., None]).sum(2)
    found = [row.searchsorted(wanted, "right") for row, wanted in zip(totals, targets, strict=True)]
    return np.array(found).reshape(targets.shape)


def categorical_shape(logits: Spec, num_samples: Spec) -> Shape:
    rows, classes = logits.dims(2, "logits")
    count = num_samples.scalar("num_samples")
    if classes == 0:
        raise invalid("logits must have at least one class, got none")
    if count is not None and count < 0:
        raise invalid(f"num_samples must not be negative, got {count}")
    return rows, count


def bounded_shape(shape: Spec, minval: Spec, maxval: Spec) -> Shape:
    minval.dims(0, "minval")
    maxval.dims(0, "maxval")
    return shape_from(shape)
