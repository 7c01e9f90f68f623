"""Reductions of the rows that share a segment id."""

from collections.abc import Callable
from typing import Any

from headrace._src.api.arrays.filling import ones
from headrace._src.api.integers import integers, joined, ones_for
from headrace._src.api.overrides import overridable
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, shape_of
from headrace._src.core.tensor import Tensor


def _sorted(reduction: str, result: str) -> Callable[..., Tensor]:
    def function(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
        return getattr(raw, f"Segment{reduction}")(data, segment_ids)

    function.__name__ = function.__qualname__ = f"segment_{reduction.lower()}"
    function.__doc__ = f"The {result} of each segment's rows. The ids must be sorted."
    return function


def _unsorted(reduction: str, result: str) -> Callable[..., Tensor]:
    def function(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
        op = getattr(raw, f"UnsortedSegment{reduction}")
        return op(data, segment_ids, integers(num_segments))

    function.__name__ = function.__qualname__ = f"unsorted_segment_{reduction.lower()}"
    function.__doc__ = f"The {result} of each segment's rows. A negative id drops its row."
    return overridable(function)


segment_max = _sorted("Max", "maximum")
segment_mean = _sorted("Mean", "mean")
segment_min = _sorted("Min", "minimum")
segment_prod = _sorted("Prod", "product")
segment_sum = _sorted("Sum", "sum")
unsorted_segment_max = _unsorted("Max", "maximum")
unsorted_segment_min = _unsorted("Min", "minimum")
unsorted_segment_prod = _unsorted("Prod", "product")
unsorted_segment_sum = _unsorted("Sum", "sum")


def _sums_and_counts(data: Any, segment_ids: Any, num_segments: Any) -> tuple[Tensor, Tensor]:
    """An empty segment counts as 1, so that its quotient is 0."""
    data, ids = convert(data), convert(segment_ids)
    sums = unsorted_segment_sum(data, ids, num_segments)
    counts = unsorted_segment_sum(ones(shape_of(ids), data.dtype), ids, num_segments)
    column = joined([-1], ones_for(rank_of(sums) - 1))
    return sums, raw.Reshape(raw.SelectV2(counts == 0, 1, counts), column)


@overridable
def unsorted_segment_mean(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The mean of each segment's rows, or 0 if it has none."""
    sums, counts = _sums_and_counts(data, segment_ids, num_segments)
    return sums / counts


@overridable
def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The sum of each segment's rows over the square root of their number."""
    sums, counts = _sums_and_counts(data, segment_ids, num_segments)
    return sums / raw.Sqrt(counts)
