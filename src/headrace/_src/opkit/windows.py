"""Where a sliding window goes: output sizes, padding, and the views that follow from them.

A window is a tuple of `Axis`, for the axes of a tensor that come right after the batch.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from headrace._src.base import limits
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.registry import raw
from headrace._src.core.spec import Dimension, Dimensions

Entry = TypeVar("Entry")
Padding: TypeAlias = Literal["SAME", "VALID"]
AnyPadding: TypeAlias = Literal["SAME", "VALID", "EXPLICIT"]
Format2D: TypeAlias = Literal["NHWC", "NCHW"]
Format3D: TypeAlias = Literal["NDHWC", "NCDHW"]
Ints: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[slice, ...]


class Axis(NamedTuple):
    """Tap `t` of output `o` reads input `o * stride + t * dilation - before`."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int  # Only as much padding as some window reaches.
    outputs: int


Window: TypeAlias = tuple[Axis, ...]


def is_channels_first(data_format: str) -> bool:
    return data_format.startswith("NC") or data_format == "CHANNELS_FIRST"


def split(entries: Sequence[Entry], data_format: str) -> tuple[Entry, tuple[Entry, ...], Entry]:
    """The entries for the batch, for the spatial axes and for the channels."""
    if is_channels_first(data_format):
        return entries[0], tuple(entries[2:]), entries[1]
    return entries[0], tuple(entries[1:-1]), entries[-1]


def join(batch: Entry, spatial: Sequence[Entry], depth: Entry, data_format: str) -> Any:
    """The inverse of `split`."""
    return (batch, depth, *spatial) if is_channels_first(data_format) else (batch, *spatial, depth)


def channels_last(x: Any, data_format: str) -> Any:
    """A view of an array or a graph value with its channels at the end."""
    if not is_channels_first(data_format):
        return x
    return _transposed(x, (0, *range(2, len(x.shape)), 1))


def in_format(x: Any, data_format: str) -> Any:
    """The inverse of `channels_last`."""
    if not is_channels_first(data_format):
        return x
    return _transposed(x, (0, len(x.shape) - 1, *range(1, len(x.shape) - 1)))


def _transposed(x: Any, order: Ints) -> Any:
    return x.transpose(order) if isinstance(x, np.ndarray) else raw.Transpose(x, order)


def check_steps(name: str, steps: Sequence[int], rank: int) -> None:
    if len(steps) != rank:
        raise invalid(f"{name} must have {rank} entries, got {list(steps)}")
    if min(steps) < 1:
        raise invalid(f"{name} must be positive, got {list(steps)}")


def check_spatial_steps(name: str, steps: Ints, rank: int, data_format: str = "NHWC") -> None:
    check_steps(name, steps, rank)
    batch, _, depth = split(steps, data_format)
    if batch != 1 or depth != 1:
        raise unimplemented(f"{name} must be 1 for the batch and the channels, got {list(steps)}")


def check_explicit(padding: str, amounts: Ints, rank: int, data_format: str) -> None:
    if len(amounts) != (wanted := 2 * rank if padding == "EXPLICIT" else 0):
        raise invalid(f"{padding} padding takes {wanted} explicit_paddings, got {list(amounts)}")
    if amounts:
        batch, _, depth = split(pairs(amounts), data_format)
        if min(amounts) < 0 or any(batch + depth):
            wish = "must be 0 for the batch and the channels, and not negative"
            raise invalid(f"explicit_paddings {wish}, got {list(amounts)}")


def pairs(amounts: Ints) -> tuple[Ints, ...]:
    return tuple(zip(amounts[::2], amounts[1::2], strict=True))


class Slide(NamedTuple):
    """How a window moves, with one entry for each axis that it moves along."""

    strides: Ints
    dilations: Ints
    padding: str
    explicit: tuple[Ints, ...] = ()

    def output_sizes(self, sizes: Dimensions, taps: Dimensions) -> Dimensions:
        return tuple(self._outputs(*each) for each in zip(itertools.count(), sizes, taps))

    def _outputs(self, axis: int, size: Dimension, taps: Dimension) -> Dimension:
        stride = self.strides[axis]
        if self.padding == "SAME":
            return None if size is None else -(-size // stride)
        if size is None or taps is None:
            return None
        size += sum(self.explicit[axis]) if self.explicit else 0
        span = (taps - 1) * self.dilations[axis] + 1
        # TensorFlow's division truncates, so a window that is a little too wide gives no outputs.
        if size - span + stride <= -stride:
            raise invalid(f"the window must fit the input, got a span of {span} for size {size}")
        return max((size - span) // stride + 1, 0)

    def over(self, sizes: Ints, taps: Ints) -> Window:
        return _window(self, sizes, taps)


@functools.lru_cache(maxsize=1024)
def _window(slide: Slide, sizes: Ints, kernel: Ints) -> Window:
    axes = []
    for axis, (size, taps) in enumerate(zip(sizes, kernel, strict=True)):
        stride, dilation = slide.strides[axis], slide.dilations[axis]
        outputs = slide._outputs(axis, size, taps) or 0
        excess = (outputs - 1) * stride + (taps - 1) * dilation + 1 - size
        before = slide.explicit[axis][0] if slide.explicit else 0
        if slide.padding == "SAME":
            before = max(excess, 0) // 2
        axes.append(Axis(size, taps, stride, dilation, before, max(excess - before, 0), outputs))
    return tuple(axes)


@functools.lru_cache(maxsize=1024)
def spatial_slide(
    strides: Ints, dilations: Ints, padding: str, explicit: Ints = (), data_format: str = "NHWC"
) -> Slide:
    """From attributes that also have entries for the batch and the channels."""
    steps = split(strides, data_format)[1]
    gaps = split(dilations, data_format)[1] if dilations else (1,) * len(steps)
    return Slide(steps, gaps, padding, split(pairs(explicit), data_format)[1] if explicit else ())


def output_sizes(window: Window) -> Ints:
    return tuple([axis.outputs for axis in window])


def is_padded(window: Window) -> bool:
    return any(axis.before or axis.after for axis in window)


def padded(x: Array, window: Window, fill: Any = 0) -> Array:
    if not is_padded(window):
        return x
    sizes = [axis.before + axis.size + axis.after for axis in window]
    shape = (len(x), *sizes, *x.shape[1 + len(window) :])
    limits.check_tensor_size(shape, x.itemsize)
    result = np.full(shape, fill, x.dtype) if fill else np.zeros(shape, x.dtype)
    result[:, *[slice(axis.before, axis.before + axis.size) for axis in window]] = x
    return result


def traced_padding(x: Any, amounts: Sequence[Sequence[int]], fill: float = 0) -> Any:
    """A channels-last graph value, with these amounts around its spatial axes."""
    if not any(map(any, amounts)):
        return x
    return raw.PadV2(x, [(0, 0), *amounts, (0, 0)], fill)


def traced_slice(x: Any, first_axis: int, ranges: list[range]) -> Any:
    """These ranges of a graph value, on the axes from `first_axis` on."""
    whole = [range(size) for size in x.static]
    wanted = [*whole[:first_axis], *ranges, *whole[first_axis + len(ranges) :]]
    if wanted == whole:
        return x
    begin, end = [each[0] for each in wanted], [each[-1] + 1 for each in wanted]
    return raw.StridedSlice(x, begin, end, [each.step for each in wanted])


def traced_region(x: Any, ranges: list[range]) -> Any:
    """These spatial ranges of `x`, with zeros where they lie outside it."""
    sized = list(zip(ranges, x.static[1:], strict=False))
    amounts = [(max(-each.start, 0), max(each.stop - size, 0)) for each, size in sized]
    shifted = [range(max(each.start, 0), max(each.start, 0) + len(each)) for each in ranges]
    return traced_slice(traced_padding(x, amounts), 1, shifted)


def traced_reach(x: Any, window: Window) -> Any:
    """A channels-last graph value, padded with zeros and cut to just what the windows read."""
    spans = [
        (axis.outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 for axis in window
    ]
    pairs = zip(window, spans, strict=True)
    return traced_region(x, [range(-axis.before, span - axis.before) for axis, span in pairs])


def traced_tap(padded: Any, window: Window, tap: Ints) -> Any:
    """What one tap reads from a padded graph value, for every output."""
    starts = [(index * axis.dilation, axis) for index, axis in zip(tap, window, strict=True)]
    ranges = [
        range(start, start + axis.outputs * axis.stride, axis.stride) for start, axis in starts
    ]
    return traced_slice(padded, 1, ranges)


def patches(x: Array, window: Window) -> Array:
    """A view of the zero-padded input, shaped [batch, *outputs, *taps, channels]."""
    x = np.ascontiguousarray(padded(x, window))
    steps = list(zip(window, x.strides[1:], strict=False))
    shape = (len(x), *output_sizes(window), *[axis.taps for axis in window], x.shape[-1])
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    moves = [axis.stride * step for axis, step in steps]
    gaps = [axis.dilation * step for axis, step in steps]
    return np.ndarray(shape, x.dtype, x, 0, (x.strides[0], *moves, *gaps, x.strides[-1]))


def axis_overlaps(axis: Axis) -> Iterator[tuple[int, slice, slice]]:
    """Each tap that meets the input, the outputs for which it does, and the inputs it meets."""
    least = max(0, -(((axis.outputs - 1) * axis.stride - axis.before) // axis.dilation))
    for tap in range(least, min(axis.taps, (axis.size - 1 + axis.before) // axis.dilation + 1)):
        offset = tap * axis.dilation - axis.before
        first = max(0, -(offset // axis.stride))
        last = min(axis.outputs - 1, (axis.size - 1 - offset) // axis.stride)
        if first <= last:
            start, stop = first * axis.stride + offset, last * axis.stride + offset + 1
            yield tap, slice(first, last + 1), slice(start, stop, axis.stride)


def overlaps(window: Window) -> Iterator[tuple[Ints, Index, Index]]:
    """`axis_overlaps` for a whole window, in row-major order. The indices include the batch."""
    for parts in itertools.product(*map(axis_overlaps, window)):
        tap, outputs, inputs = zip(*parts, strict=True)
        yield tap, (slice(None), *outputs), (slice(None), *inputs)


def lowest(dtype: np.dtype[Any]) -> Any:
    """The least finite value, from which TensorFlow starts its search for a maximum."""
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min)
    return np.nextafter(dtype.type(-np.inf), dtype.type(0))
