"""Cutting a signal into frames, and adding frames up again."""

from typing import Any

from headrace._src.api.idioms import greatest, joined, known, require, size_at, vector
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, shape_of
from headrace._src.core.tensor import Tensor


def count_of(value: Any, what: str) -> Any:
    count = known(value)
    if isinstance(count, float) or (isinstance(count, Tensor) and count.ndim):
        raise ValueError(f"{what} must be one integer, got {value!r:.60}")
    return count


def _positions(frames: Any, length: Any, step: Any) -> Tensor:
    """Where each element of each frame lies in the signal."""
    return raw.ExpandDims(raw.Range(0, frames, 1) * step, 1) + raw.Range(0, length, 1)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Windows that slide along `axis`, which becomes two axes. `pad_end` keeps partial ones."""
    x, axis = convert(signal), known(axis)
    length, step = count_of(frame_length, "frame_length"), count_of(frame_step, "frame_step")
    require(step > 0, "frame_step must be positive")
    size, rank = size_at(x, axis), rank_of(x)
    if pad_end:
        frames = -(-size // step)
        missing = greatest(length + step * (frames - 1) - size, 0)
        widths = raw.ScatterNd([[axis % rank, 1]], [missing], [rank, 2])
        x = raw.PadV2(x, widths, convert(pad_value, x.dtype))
    else:
        frames = greatest(1 + (size - length) // step, 0)
    # With an axis in front, the gradient of the gather is dense.
    return raw.GatherV2(x[None], _positions(frames, length, step), axis % rank + 1)[0]


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """The sum of the frames on the last two axes, each placed `frame_step` after the last."""
    x, step = convert(signal), count_of(frame_step, "frame_step")
    frames, length = size_at(x, -2), size_at(x, -1)
    size, batch = length + step * (frames - 1), raw.Prod(shape_of(x)[:-2], 0)
    stacked = raw.Transpose(raw.Reshape(x, vector([batch, frames, length])), [1, 2, 0])
    sums = raw.UnsortedSegmentSum(stacked, _positions(frames, length, step), size)
    return raw.Reshape(raw.Transpose(sums, [1, 0]), joined(shape_of(x)[:-2], [size]))
