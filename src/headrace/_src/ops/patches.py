"""Sliding windows without a product: patch extraction and morphological dilation."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Op, Shape, Spec, dtypes, op, pools, raw, windows
from headrace._src.opkit.adjoints import call_with, size_of
from headrace._src.opkit.gradients import reshaped_like, sizes_of
from headrace._src.opkit.shapes import merge, merge_shapes, product
from headrace._src.opkit.types import NUMBERS, REALS
from headrace._src.opkit.windows import Index, Ints, Padding, Slide, Window

_MOST_SLICES = 64  # An expansion joins one slice for each tap.


def _slide(attrs: dict[str, Any]) -> Slide:
    return windows.spatial_slide(attrs["strides"], attrs.get("rates", ()), attrs["padding"])


def _check(rank: int, attrs: dict[str, Any]) -> None:
    for name in ("ksizes", "strides", "rates"):
        if name in attrs:
            windows.check_spatial_steps(name, attrs[name], rank)


def _extracted(x: Array, ksizes: Ints, slide: Slide) -> Array:
    view = windows.patches(x, slide.over(x.shape[1:-1], ksizes[1:-1]))
    return view.reshape(*view.shape[: x.ndim - 1], math.prod(ksizes) * x.shape[-1])


@op("images: T -> patches: T", T=NUMBERS | dtypes.bool_)
def ExtractImagePatches(
    x: Array, *, ksizes: Ints, strides: Ints, rates: Ints, padding: Padding
) -> Array:
    """Each window, flattened into the channels."""
    return _extracted(x, ksizes, windows.spatial_slide(strides, rates, padding))


@op("input: T -> patches: T", T=REALS)
def ExtractVolumePatches(x: Array, *, ksizes: Ints, strides: Ints, padding: Padding) -> Array:
    return _extracted(x, ksizes, windows.spatial_slide(strides, (), padding))


ExtractImagePatches.check(lambda **attrs: _check(4, attrs))
ExtractVolumePatches.check(lambda **attrs: _check(5, attrs))


@ExtractImagePatches.shape
@ExtractVolumePatches.shape
def _patches_shape(x: Spec, **attrs: Any) -> Shape:
    shape, taps = x.dims(len(attrs["ksizes"])), attrs["ksizes"][1:-1]
    return (shape[0], *_slide(attrs).output_sizes(shape[1:-1], taps), product([*taps, shape[-1]]))


@ExtractImagePatches.expand
@ExtractVolumePatches.expand
def _patches_expand(x: Any, **attrs: Any) -> Any:
    taps = attrs["ksizes"][1:-1]
    window = _slide(attrs).over(x.static[1:-1], taps)
    batch, depth, sizes = x.static[0], x.static[-1], windows.output_sizes(window)
    x = windows.traced_padding(x, [(axis.before, axis.after) for axis in window])
    tiled = [size for axis in window for size in (axis.outputs, axis.taps)]
    if all(
        (axis.stride, axis.dilation, axis.outputs * axis.taps) == (axis.taps, 1, size)
        for axis, size in zip(window, x.static[1:], strict=False)
    ):  # The windows tile the input, as in a vision transformer.
        last = len(tiled) + 1
        order = [0, *range(1, last, 2), *range(2, last, 2), last]
        moved = raw.Transpose(raw.Reshape(x, [batch, *tiled, depth]), order)
        return raw.Reshape(moved, [batch, *sizes, -1])
    if math.prod(taps) > _MOST_SLICES:
        return None
    parts = []
    for tap in np.ndindex(*taps):
        begin = [index * axis.dilation for index, axis in zip(tap, window, strict=True)]
        end = [
            start + (axis.outputs - 1) * axis.stride + 1
            for start, axis in zip(begin, window, strict=True)
        ]
        parts.append(raw.StridedSlice(x, [0, *begin, 0], [batch, *end, depth], attrs["strides"]))
    return raw.ConcatV2(parts, x.rank - 1) if len(parts) > 1 else parts[0]


def _dilation_window(x: Array, weights: Array, strides: Ints, rates: Ints, padding: str) -> Window:
    return windows.spatial_slide(strides, rates, padding).over(x.shape[1:3], weights.shape[:2])


def _raise_to_maxima(
    best: Array, x: Array, weights: Array, window: Window
) -> Iterator[tuple[Ints, Index, Index, Array]]:
    """Fill `best` tap by tap, and tell for each tap which outputs it improved."""
    best[...] = windows.lowest(x.dtype)
    for tap, outputs, inputs in windows.overlaps(window):
        sums = x[inputs] + weights[tap]
        is_better = sums > best[outputs]
        np.copyto(best[outputs], sums, where=is_better)
        yield tap, outputs, inputs, is_better


@op("input: T, filter: T -> output: T", T=REALS)
def Dilation2D(x: Array, weights: Array, *, strides: Ints, rates: Ints, padding: Padding) -> Array:
    """The greatest sum of an input and its tap in each window, channel by channel."""
    window = _dilation_window(x, weights, strides, rates, padding)
    shape = (len(x), *windows.output_sizes(window), x.shape[-1])
    best = np.full(shape, windows.lowest(x.dtype), x.dtype)
    for tap, outputs, inputs in windows.overlaps(window):
        np.fmax(best[outputs], x[inputs] + weights[tap], out=best[outputs])
    return best


@op("input: T, filter: T, out_backprop: T -> in_backprop: T", T=REALS)
def Dilation2DBackpropInput(
    x: Array, weights: Array, grad: Array, *, strides: Ints, rates: Ints, padding: Padding
) -> Array:
    """Each gradient goes to the input that won its window."""
    window = _dilation_window(x, weights, strides, rates, padding)
    if not x.size:
        return x
    positions = pools.flat_positions(x.shape)
    rows, columns = (
        np.maximum(np.arange(axis.outputs) * axis.stride - axis.before, 0) for axis in window
    )
    where = positions[:, rows[:, None], columns]  # A window with no winner credits its corner.
    for _, outputs, inputs, won in _raise_to_maxima(np.empty_like(grad), x, weights, window):
        np.copyto(where[outputs], positions[inputs], where=won)
    return pools.scattered(x.shape, where, grad)


@op("input: T, filter: T, out_backprop: T -> filter_backprop: T", T=REALS)
def Dilation2DBackpropFilter(
    x: Array, weights: Array, grad: Array, *, strides: Ints, rates: Ints, padding: Padding
) -> Array:
    """Each gradient goes to the tap that won its window."""
    window = _dilation_window(x, weights, strides, rates, padding)
    if not weights.size:
        return weights
    positions = pools.flat_positions(weights.shape)
    where = np.broadcast_to(positions[0, 0], grad.shape).copy()
    for tap, outputs, _, won in _raise_to_maxima(np.empty_like(grad), x, weights, window):
        np.copyto(where[outputs], positions[tap], where=won)
    return pools.scattered(weights.shape, where, grad)


for _each in (Dilation2D, Dilation2DBackpropInput, Dilation2DBackpropFilter):
    _each.check(lambda **attrs: _check(4, attrs))


@Dilation2D.shape
def _dilation_shape(x: Spec, weights: Spec, **attrs: Any) -> Shape:
    shape, taps = x.dims(4), weights.dims(3, "the filter")
    depth = merge(shape[3], taps[2], "input and filter depths")
    return (shape[0], *_slide(attrs).output_sizes(shape[1:3], taps[:2]), depth)


@Dilation2DBackpropInput.shape
def _input_gradient_shape(x: Spec, weights: Spec, grad: Spec, **attrs: Any) -> Shape:
    what = "the shapes of out_backprop and of the dilation's output"
    merge_shapes(grad.shape, _dilation_shape(x, weights, **attrs), what=what)
    return x.dims(4)


@Dilation2DBackpropFilter.shape
def _filter_gradient_shape(x: Spec, weights: Spec, grad: Spec, **attrs: Any) -> Shape:
    _input_gradient_shape(x, weights, grad, **attrs)
    return weights.dims(3)


def _patches_gradient(extract: Op, grad: Any, like: Any, attrs: dict[str, Any]) -> Any:
    batch, *sizes, depth = sizes_of(like, len(attrs["ksizes"]))
    count = math.prod(sizes)
    numbers = raw.Reshape(raw.Range(1, count + 1, 1), [1, *sizes, 1])
    pixels = raw.Reshape(call_with(extract, attrs, numbers), [-1]) - 1  # Padding becomes -1.
    slices = raw.Transpose(raw.Reshape(grad, [batch, size_of(pixels, 0), depth]), [1, 0, 2])
    return reshaped_like(
        raw.Transpose(raw.UnsortedSegmentSum(slices, pixels, count), [1, 0, 2]), like
    )


@ExtractImagePatches.gradient("images")
def _image_patches_gradient(grad: Any, like_images: Any, **attrs: Any) -> Any:
    return _patches_gradient(ExtractImagePatches, grad, like_images, attrs)


@ExtractVolumePatches.gradient("input")
def _volume_patches_gradient(grad: Any, like_input: Any, **attrs: Any) -> Any:
    return _patches_gradient(ExtractVolumePatches, grad, like_input, attrs)


@Dilation2D.gradient("input")
def _dilation_input_gradient(grad: Any, input: Any, filter: Any, **attrs: Any) -> Any:
    return call_with(Dilation2DBackpropInput, attrs, input, filter, grad)


@Dilation2D.gradient("filter")
def _dilation_filter_gradient(grad: Any, input: Any, filter: Any, **attrs: Any) -> Any:
    return call_with(Dilation2DBackpropFilter, attrs, input, filter, grad)
