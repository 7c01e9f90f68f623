"""Putting values into bins, and counting them there."""

import itertools
import math
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, describe, invalid, op
from headrace._src.opkit.shapes import merge, merge_shapes, same_as_first
from headrace._src.opkit.sparse import count_in
from headrace._src.opkit.types import INDEX_32, INDICES, NUMBERS, WIDE_FLOATS


def _tally(
    values: Array, size: int, weights: Array, is_binary: bool, row_shape: tuple[int, ...]
) -> Array:
    """`size` bins for each row of values. Values past the last bin are not counted."""
    if values.size and values.min() < 0:
        raise invalid(f"the values must not be negative, got {values.min()}")
    row_count = math.prod(row_shape)
    kept = (values < size).ravel()
    offsets: Any = np.arange(row_count)[:, None] * size if row_shape else 0
    bins = (values + offsets).ravel()[kept]
    if weights.size and not is_binary:
        totals = np.zeros(row_count * size, weights.dtype)
        np.add.at(totals, bins, weights.ravel()[kept])
    else:
        totals = np.bincount(bins, minlength=row_count * size)
    return (totals > 0 if is_binary else totals).reshape(*row_shape, size)


@op("arr: int32, size: int32, weights: T -> bins: T", reads=["size"], widen=True, T=NUMBERS)
def Bincount(values: Array, size: Array, weights: Array) -> Array:
    """How often each number occurs, or the sum of its weights if there are any."""
    return _tally(values, size.item(), weights, False, ())


@Bincount.shape
def _bincount_shape(values: Spec, size: Spec, weights: Spec) -> Shape:
    merge(values.size, weights.size or None, "the counts of values and of weights")
    return (count_in(size, "the size"),)


@op(
    "input: Tidx, size: Tidx, weights: T -> output: T",
    reads=["size"],
    widen=True,
    T=NUMBERS,
    Tidx=INDICES,
)
def DenseBincount(
    values: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    """As Bincount, for each row of a matrix."""
    return _tally(values, size.item(), weights, binary_output, values.shape[:-1])


@DenseBincount.shape
def _dense_bincount_shape(values: Spec, size: Spec, weights: Spec) -> Shape:
    count = count_in(size, "the size")
    if weights.size:
        merge_shapes(values.shape, weights.shape, what="the shapes of the values and the weights")
    if values.shape is None:
        return None
    if len(values.shape) > 2:
        raise invalid(f"the input must have rank 2 or less, got shape {describe(values.shape)}")
    return (*values.shape[:-1], count)


@op(
    "values: T, value_range: T, nbins: int32 -> out: dtype",
    reads=["nbins"],
    T=WIDE_FLOATS | INDICES,
    dtype=INDEX_32,
)
def HistogramFixedWidth(values: Array, value_range: Array, nbins: Array) -> Array:
    """Counts in bins of one width. The two at the ends also take what lies beyond them."""
    (low, high), count = value_range.tolist(), nbins.item()
    if not low < high:
        raise invalid(f"the range must rise, got {low} to {high}")
    if count == 1:
        return np.array([values.size])
    step = high / count - low / count
    if not 0 < step < math.inf:
        raise invalid(f"the width of a bin must be finite and positive, got {step}")
    if np.isnan(values).any():
        raise invalid("the values must not hold NaN")
    positions = (values.ravel().astype(np.float64).clip(low, high) - low) / step
    return np.bincount(np.minimum(positions, count - 1).astype(np.intp), minlength=count)


@HistogramFixedWidth.shape
def _histogram_shape(values: Spec, value_range: Spec, nbins: Spec) -> Shape:
    merge_shapes(value_range.shape, (2,), what="the shape of the range and that of a pair")
    if (count := nbins.scalar("nbins")) is not None and count <= 0:
        raise invalid(f"nbins must be positive, got {count}")
    return (count,)


@op("input: T -> output: int32", T=WIDE_FLOATS | INDICES)
def Bucketize(x: Array, *, boundaries: tuple[float, ...]) -> Array:
    """How many boundaries each value has reached. NaN is past them all."""
    # C++ compares an integer with a float32 boundary as a float32.
    compared = x if x.dtype.kind == "f" else x.astype(np.float32)
    return np.array(boundaries, compared.dtype).searchsorted(compared, "right")


@Bucketize.check
def _bucketize_check(*, boundaries: tuple[float, ...]) -> None:
    for earlier, later in itertools.pairwise(boundaries):
        if later < earlier:
            raise invalid(f"the boundaries must be sorted, got {earlier} before {later}")


Bucketize.shape(same_as_first)
