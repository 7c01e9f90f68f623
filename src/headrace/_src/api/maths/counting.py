"""Counting values into bins."""

from typing import Any

from headrace._src.api.arrays.filling import ones_like, zeros
from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import integers
from headrace._src.api.maths.reductions import reduce_all, reduce_max
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import static_value
from headrace._src.core.tensor import Tensor


@overridable
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each integer from 0 up appears, or the sum of its weights; by row if axis is -1."""
    if weights is not None and binary_output:
        raise ValueError("weights and binary_output exclude each other")
    if axis not in (None, 0, -1):
        raise ValueError(f"axis must be None, 0 or -1, got {axis}")
    values = convert(arr)
    if values.dtype is not dtypes.int64:
        values = cast_dense(values, dtypes.int32)
    size = raw.Maximum(reduce_max(values), -1) + 1
    if minlength is not None:
        size = raw.Maximum(size, cast_dense(minlength, size.dtype))
    if maxlength is not None:
        size = raw.Minimum(size, cast_dense(maxlength, size.dtype))
    weights = zeros([0], dtype) if weights is None else convert(weights)
    if axis != -1:
        values, weights = (raw.Reshape(each, integers([-1])) for each in (values, weights))
    return raw.DenseBincount(values, size, weights, binary_output=binary_output)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each label, a row, got each prediction, a column."""
    labels, predictions = cast_dense(labels, dtypes.int64), cast_dense(predictions, dtypes.int64)
    labels, predictions = _level_with(labels, predictions), _level_with(predictions, labels)
    pairs = raw.Pack([labels, predictions], axis=1)
    size = reduce_max(pairs) + 1 if num_classes is None else cast_dense(num_classes, dtypes.int64)
    message = "labels and predictions must be at least 0 and less than num_classes"
    raw.Assert(reduce_all((pairs >= 0) & (pairs < size)), [message])
    if weights is None:
        weights = ones_like(predictions, dtype)
    weights = cast_dense(weights, dtypes.as_dtype(dtype))
    predictions.shape.assert_is_compatible_with(weights.shape)
    return raw.ScatterNd(pairs, weights, [size, size])


def _level_with(x: Tensor, other: Tensor) -> Tensor:
    """x without a last axis of size 1 that the other lacks."""
    is_deeper = other.ndim is not None and x.ndim == other.ndim + 1
    return raw.Squeeze(x, squeeze_dims=(-1,)) if is_deeper and x.shape[-1] in (1, None) else x


def histogram_fixed_width(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many values fall in each of equal bins. The end bins take what is out of range."""
    return raw.HistogramFixedWidth(values, value_range, nbins, dtype=dtype)


def histogram_fixed_width_bins(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The bin that `histogram_fixed_width` counts each value in. It is int32, as in TensorFlow."""
    values, count = convert(values), convert(nbins, dtypes.int32)
    bounds = convert(value_range)
    if (number := static_value(count)) is not None and number <= 0:
        raise invalid(f"nbins must be positive, got {number}")
    shares = (values - bounds[0]) / (bounds[1] - bounds[0])
    bins = cast_dense(count, shares.dtype)
    return cast_dense(raw.ClipByValue(raw.Floor(bins * shares), 0, bins - 1), dtypes.int32)
