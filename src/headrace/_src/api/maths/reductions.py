"""Reductions, and their running forms."""

from collections.abc import Callable
from typing import Any

from headrace._src.api.arrays.filling import element
from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import integers, reduced_axes
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor


def _reduction(public_name: str, op_name: str, summary: str) -> Callable[..., Any]:
    hint = dtypes.bool_ if op_name in ("All", "Any") else None

    def function(
        input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor:
        x = convert(input_tensor, hint=hint)
        result = getattr(raw, op_name)(x, reduced_axes(x, axis), keep_dims=bool(keepdims))
        if x._dims is None and axis is None and not keepdims:
            result.set_shape(())
        return result

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"{summary} along these axes, or by default along all."
    return overridable(function)


reduce_all = _reduction("reduce_all", "All", "Whether every element is true")
reduce_any = _reduction("reduce_any", "Any", "Whether some element is true")
reduce_euclidean_norm = _reduction("reduce_euclidean_norm", "EuclideanNorm", "The length")
reduce_max = _reduction("reduce_max", "Max", "The greatest element")
reduce_mean = _reduction("reduce_mean", "Mean", "The mean, in the input's dtype,")
reduce_min = _reduction("reduce_min", "Min", "The least element")
reduce_prod = _reduction("reduce_prod", "Prod", "The product")
reduce_sum = _reduction("reduce_sum", "Sum", "The sum")


def root_of_sum(squares: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """A length. Its gradient is 0 at 0, where the root's own would be infinite."""
    total = raw.Sum(squares, axes, keep_dims=keepdims)
    if current.handler is None:  # No gradient can be asked for.
        return raw.Sqrt(total)
    zero = element(0, total.dtype)
    is_zero = raw.Equal.pair(total, zero)
    root = raw.Sqrt(raw.SelectV2(is_zero, element(1, total.dtype), total))
    return raw.SelectV2(is_zero, zero, root)


@overridable
def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """log(sum(exp(x))) along these axes, without overflow."""
    x = convert(input_tensor)
    axes = reduced_axes(x, axis)
    peak = raw.Max(raw.StopGradient(x), axes, keep_dims=True)
    shift = raw.SelectV2(raw.IsFinite(peak), peak, 0)
    result = raw.Log(raw.Sum(raw.Exp(x - shift), axes, keep_dims=bool(keepdims)))
    return result + (shift if keepdims else raw.Reshape(shift, shape_of(result)))


@overridable
def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean squared distance from the mean along these axes."""
    x = convert(input_tensor)
    if x.dtype.is_integer:
        raise TypeError(f"the input must be floating or complex, got {x.dtype.name}")
    axes = reduced_axes(x, axis)
    offsets = x - raw.Mean(x, axes, keep_dims=True)
    if x.dtype.is_complex:
        squares = raw.Real(raw.Conj(offsets) * offsets, Tout=x.dtype.real_dtype)
    else:
        squares = raw.Square(offsets)
    return raw.Mean(squares, axes, keep_dims=bool(keepdims))


@overridable
def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `reduce_variance`."""
    return raw.Sqrt(reduce_variance(input_tensor, axis, keepdims))


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """How many elements along these axes are not 0, false or the empty string."""
    x = convert(input)
    marks = cast_dense(raw.NotEqual(x, element(0, x.dtype)), dtypes.int64)
    return cast_dense(reduce_sum(marks, axis, keepdims), dtypes.as_dtype(dtype))


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements that are 0, as float32. It is NaN if there are none at all."""
    value = convert(value)
    total = raw.Size(value, out_type=dtypes.int64)
    zeros = total - count_nonzero(value)
    return cast_dense(zeros, dtypes.float32) / cast_dense(total, dtypes.float32)


def argmax(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first greatest element along an axis, by default the first axis."""
    return raw.ArgMax(input, integers(0 if axis is None else axis), output_type=output_type)


def argmin(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first least element along an axis, by default the first axis."""
    return raw.ArgMin(input, integers(0 if axis is None else axis), output_type=output_type)


@overridable
def cumsum(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running sum along an axis. An exclusive one leaves out the element itself."""
    return raw.Cumsum(convert(x), integers(axis), exclusive=exclusive, reverse=reverse)


def cumprod(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running product along an axis. An exclusive one leaves out the element itself."""
    return raw.Cumprod(convert(x), integers(axis), exclusive=exclusive, reverse=reverse)


def cumulative_logsumexp(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running log(sum(exp(x))) along an axis, without overflow."""
    return raw.CumulativeLogsumexp(convert(x), integers(axis), exclusive=exclusive, reverse=reverse)
