"""Means and variances, and normalising by them."""

from typing import Any

from headrace._src.api.idioms import all_axes, cast, vector
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor


def _precise(x: Tensor) -> Tensor:
    return cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x


def _axes(x: Tensor, axes: Any) -> Tensor:
    return all_axes(x) if axes is None else vector(axes)


def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over these axes. `shift` is only a hint."""
    x = convert(x)
    values, axes = _precise(x), _axes(x, axes)
    mean = raw.Mean(values, axes, keep_dims=True)
    # The variance's slope along the mean is zero, so that path need not be followed.
    squares = raw.SquaredDifference(values, raw.StopGradient(mean))
    variance = raw.Mean(squares, axes, keep_dims=bool(keepdims))
    if not keepdims:
        mean = raw.Reshape(mean, shape_of(variance))
    return cast(mean, x.dtype), cast(variance, x.dtype)


def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, where each element counts as often as its weight says."""
    x = convert(x)
    values, axes = _precise(x), _axes(x, axes)
    weights = cast(frequency_weights, values.dtype) + raw.ZerosLike(values)

    def average(terms: Tensor, keep: bool) -> Tensor:
        sums = [raw.Sum(each, axes, keep_dims=keep) for each in (weights * terms, weights)]
        return raw.DivNoNan(*sums)

    mean = average(values, True)
    variance = average(raw.SquaredDifference(values, mean), bool(keepdims))
    return cast(raw.Reshape(mean, shape_of(variance)), x.dtype), cast(variance, x.dtype)


def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift`, and the shift."""
    x, axes = convert(x), sorted(set(axes))
    sizes = shape_of(x)
    count = raw.Prod(cast(vector([sizes[axis] for axis in axes]), x.dtype), 0)
    if shift is not None:
        shift = convert(shift)
        x = x - shift
    total, squares = (raw.Sum(y, axes, keep_dims=bool(keepdims)) for y in (x, raw.Square(x)))
    return count, total, squares, shift


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance from sufficient statistics."""
    share = raw.Reciprocal(counts)
    centre = share * mean_ss
    return centre if shift is None else centre + shift, share * variance_ss - raw.Square(centre)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:
    """scale * (x - mean) / sqrt(variance + epsilon) + offset. Scale and offset may be None."""
    x = convert(x)
    factor = raw.Rsqrt(variance + variance_epsilon)
    if scale is not None:
        factor = factor * scale
    centre = mean * factor
    return x * cast(factor, x.dtype) + cast(-centre if offset is None else offset - centre, x.dtype)


def batch_norm_with_global_normalization(
    input: Any,
    mean: Any,
    variance: Any,
    beta: Any,
    gamma: Any,
    variance_epsilon: Any,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """An older form of batch_normalization."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(input, mean, variance, beta, scale, variance_epsilon)


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divide by (bias + alpha * the sum of squares of nearby channels) ** beta."""
    return raw.LRN(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements that are zero."""
    x = convert(value)
    zeros = raw.Sum(cast(raw.Equal(x, raw.ZerosLike(x)), dtypes.int64), all_axes(x))
    return cast(zeros, dtypes.float32) / cast(raw.Size(x, out_type=dtypes.int64), dtypes.float32)
