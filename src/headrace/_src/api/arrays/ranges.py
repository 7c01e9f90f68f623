"""Evenly spaced numbers, and grids of them."""

from typing import Any

from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import integers, joined, known, ones_for, positive_axis, shape_parts
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, shape_of
from headrace._src.core.tensor import Tensor

_NARROW_TO_WIDE = (
    *(dtypes.int32, dtypes.int64),
    *(dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64),
)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str = "range"
) -> Tensor:
    """Numbers from start in steps of delta, up to but without limit. One argument is the limit."""
    if limit is None:
        start, limit = 0, start
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype)
        bounds = [x if isinstance(x, Tensor) else convert(x, dtype) for x in (start, limit, delta)]
    else:
        bounds = [convert(integers(each)) for each in (start, limit, delta)]
        if unfit := [each.dtype.name for each in bounds if each.dtype not in _NARROW_TO_WIDE]:
            raise TypeError(f"a range needs int32, int64 or floats, got {unfit[0]}")
        dtype = max((each.dtype for each in bounds), key=_NARROW_TO_WIDE.index)
    return raw.Range(*[cast_dense(each, dtype) for each in bounds])


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: Any = 0) -> Tensor:
    """`num` numbers from start to stop, both included, along a new axis."""
    start = convert(start)
    stop, count = convert(stop, start.dtype), known(raw.Reshape(num, integers([])))
    if type(count) is int and count < 0:
        raise invalid(f"num must not be negative, got {count}")
    shape = raw.BroadcastArgs(shape_of(start), shape_of(stop))
    start, stop = (
        raw.ExpandDims(raw.BroadcastTo(each, shape), integers(axis)) for each in (start, stop)
    )
    rank, gaps = rank_of(start), raw.Maximum(count - 1, 1)
    axis = positive_axis(axis, rank)
    step = (stop - start) / cast_dense(gaps, start.dtype)
    start, stop = cast_dense(start, step.dtype), cast_dense(stop, step.dtype)
    along_axis = joined(ones_for(axis), [count], ones_for(rank - axis - 1))
    positions = raw.Reshape(raw.Range(0, count, 1), along_axis)
    between = start + step * cast_dense(positions, step.dtype)
    # The ends are taken as given, so that rounding cannot move them.
    return raw.SelectV2(positions == 0, start, raw.SelectV2(positions == gaps, stop, between))


def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """Each vector repeated over the grid of them all. `indexing="xy"` swaps the first two axes."""
    indexing = kwargs.pop("indexing", "xy")
    kwargs.pop("name", None)
    if kwargs:
        raise TypeError(f"meshgrid has no argument {next(iter(kwargs))!r}")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}")
    vectors = [raw.Reshape(convert(each), integers([-1])) for each in args]
    if len(names := {each.dtype.name for each in vectors}) > 1:
        raise invalid(f"the vectors must have one dtype, got {', '.join(sorted(names))}")
    axes = [axis for axis, _ in enumerate(vectors)]
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = joined([shape_parts(vectors[axis])[0] for axis in axes])
    return [
        raw.BroadcastTo(raw.Reshape(vector, joined([-1], [1] * (len(axes) - axis - 1))), shape)
        for axis, vector in zip(axes, vectors, strict=True)
    ]
