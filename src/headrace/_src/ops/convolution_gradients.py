"""The gradients of convolutions. That for the input is also the transposed convolution."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.opkit import Array, Dimensions, Op, Shape, Spec, Types, dtypes, op, raw, windows
from headrace._src.opkit import convolutions as shared
from headrace._src.opkit.adjoints import call_with
from headrace._src.opkit.channels import channel_sums
from headrace._src.opkit.gradients import shape_of
from headrace._src.opkit.shapes import merge_shapes, shape_from
from headrace._src.opkit.types import FLOATS, INDEX_32
from headrace._src.opkit.windows import (
    AnyPadding,
    Axis,
    Format2D,
    Format3D,
    Ints,
    Padding,
    Slide,
    Window,
)

_MOST_PHASES = 64  # Each is a convolution of its own in the expansion.
_DEFINED: dict[str, Op] = {}


def _input_gradient(shape: Ints, weights: Array, grad: Array, slide: Slide) -> Array:
    """All channels-last, with a filter shaped as for a grouped convolution."""
    result = np.zeros(shape, grad.dtype)
    if not (result.size and grad.size):
        return result
    window = slide.over(shape[1:-1], weights.shape[:-2])
    groups = shape[-1] // weights.shape[-2]
    width = grad.shape[-1] // groups
    if groups == shape[-1] and width == 1:
        for tap, outputs, inputs in windows.overlaps(window):
            result[inputs] += grad[outputs] * weights[tap][0]
        return result
    rows = shared.by_group(grad, groups, width)
    for tap, outputs, inputs in windows.overlaps(window):
        matrices = weights[tap].reshape(-1, groups, width).transpose(1, 2, 0)
        part = (rows @ matrices).swapaxes(0, 1).reshape(*grad.shape[:-1], -1)
        result[inputs] += part[outputs]
    return result


def _filter_gradient(x: Array, shape: Ints, grad: Array, slide: Slide) -> Array:
    """All channels-last, for a filter shaped as for a grouped convolution."""
    if not (x.size and grad.size):
        return np.zeros(shape, grad.dtype)
    view = windows.patches(x, slide.over(x.shape[1:-1], shape[:-2]))
    if shape[-2] == 1 < x.shape[-1] == shape[-1]:  # Depthwise: no product of matrices helps.
        taps = (view[..., *tap, :] for tap in np.ndindex(*shape[:-2]))
        sums = [channel_sums(np.einsum("b...,b...->...", each, grad)) for each in taps]
        return np.reshape(sums, shape)
    groups, width = x.shape[-1] // shape[-2], math.prod(shape[:-1])
    result = np.zeros((groups, width, shape[-1] // groups), grad.dtype)
    for block in shared.blocks(grad.shape[:-1], width * groups):
        rows = np.ascontiguousarray(shared.by_group(view[block], groups, width))
        result += rows.swapaxes(1, 2) @ shared.by_group(grad[block], groups, result.shape[2])
    return result.swapaxes(0, 1).reshape(shape)


class _Phase(NamedTuple):
    """The outputs of a transposed convolution that share a remainder modulo the stride.

    They are a plain convolution of the input, from `start` on, with some taps in reverse order.
    """

    taps: range
    dilation: int
    start: int
    stop: int


def _phases(axis: Axis) -> list[_Phase | None]:
    """None stands for a phase that no tap reaches."""
    common = math.gcd(axis.stride, axis.dilation)
    step, dilation = axis.stride // common, axis.dilation // common
    phases: list[_Phase | None] = [None] * axis.stride
    for first in range(min(step, axis.taps)):
        taps = range(first, axis.taps, step)
        shift, remainder = divmod(taps[-1] * axis.dilation - axis.before, axis.stride)
        length = -(-axis.size // axis.stride) + (len(taps) - 1) * dilation
        phases[remainder] = _Phase(taps, dilation, -shift, length - shift)
    return phases


def _convolved(x: Any, weights: Any, dilations: Ints) -> Any:
    core = raw.Conv2D if x.rank == 4 else raw.Conv3D
    return core(x, weights, strides=(1,) * x.rank, padding="VALID", dilations=(1, *dilations, 1))


def _by_phases(shape: Ints, weights: Any, grad: Any, window: Window) -> Any:
    """One small convolution for each phase, then all of them interleaved."""
    rank, groups = len(window), shape[-1] // weights.static[-2]
    *kernel, group_depth, depth = weights.static
    weights = raw.Reshape(weights, [*kernel, group_depth, groups, depth // groups])
    weights = raw.Transpose(weights, [*range(rank), rank + 2, rank + 1, rank])
    weights = raw.Reshape(weights, [*kernel, depth // groups, shape[-1]])
    phases = [_phases(axis) for axis in window]
    reach = [
        range(min(each.start for each in found), max(each.stop for each in found))
        for found in (list(filter(None, each)) for each in phases)
    ]
    grad = windows.traced_region(grad, reach)
    sizes = [shape[0], *(-(-axis.size // axis.stride) for axis in window), shape[-1]]
    parts = []
    for choice in itertools.product(*phases):
        if len(chosen := list(filter(None, choice))) < rank:
            parts.append(raw.BroadcastTo(np.zeros((), grad.dtype.as_numpy_dtype), sizes))
            continue
        taps = raw.ReverseV2(
            windows.traced_slice(weights, 0, [each.taps for each in chosen]), [*range(rank)]
        )
        ranges = [
            range(each.start - whole.start, each.stop - whole.start)
            for each, whole in zip(chosen, reach, strict=True)
        ]
        dilations = tuple(each.dilation for each in chosen)
        parts.append(_convolved(windows.traced_slice(grad, 1, ranges), taps, dilations))
    for position in range(rank, 0, -1):  # Joining along the next axis interleaves along this one.
        if (stride := window[position - 1].stride) > 1:
            sizes[position] *= stride
            runs = [parts[start : start + stride] for start in range(0, len(parts), stride)]
            parts = [raw.Reshape(raw.ConcatV2(run, position + 1), sizes) for run in runs]
    return windows.traced_slice(parts[0], 1, [range(axis.size) for axis in window])


def _by_depth_to_space(shape: Ints, weights: Any, grad: Any, window: Window) -> Any:
    """Where every phase has as many taps, one convolution gives them all as channels."""
    rank, strides = len(window), [axis.stride for axis in window]
    taps = [axis.taps // axis.stride for axis in window]
    *_, depth, grad_depth = weights.static
    paired = itertools.chain(*zip(taps, strides, strict=True))
    weights = raw.Reshape(weights, [*paired, depth, grad_depth])
    order = [*range(0, 2 * rank, 2), 2 * rank + 1, *range(1, 2 * rank, 2), 2 * rank]
    weights = raw.Reshape(raw.Transpose(weights, order), [*taps, grad_depth, -1])
    reach = [
        range(axis.before // axis.stride - count + 1, -(-(axis.before + axis.size) // axis.stride))
        for axis, count in zip(window, taps, strict=True)
    ]
    packed = _convolved(
        windows.traced_region(grad, reach), raw.ReverseV2(weights, [*range(rank)]), (1,) * rank
    )
    sizes = packed.static[1:-1]
    order = [position + offset for position in range(1, rank + 1) for offset in (0, rank)]
    spread = raw.Reshape(packed, [shape[0], *sizes, *strides, depth])
    spread = raw.Transpose(spread, [0, *order, 2 * rank + 1])
    spread = raw.Reshape(spread, [shape[0], *np.multiply(sizes, strides).tolist(), depth])
    starts = [axis.before % axis.stride for axis in window]
    kept = [range(start, start + axis.size) for start, axis in zip(starts, window, strict=True)]
    return windows.traced_slice(spread, 1, kept)


def _traced_input_gradient(shape: Ints, weights: Any, grad: Any, slide: Slide) -> Any:
    window = slide.over(shape[1:-1], weights.static[:-2])
    phases = math.prod(slide.strides)
    is_even = all(axis.dilation == 1 and axis.taps % axis.stride == 0 for axis in window)
    if phases > 1 and is_even and shape[-1] == weights.static[-2]:
        return _by_depth_to_space(shape, weights, grad, window)
    return _by_phases(shape, weights, grad, window) if phases <= _MOST_PHASES else None


def _traced_filter_gradient(x: Any, shape: Ints, grad: Any, slide: Slide) -> Any:
    window, rank = slide.over(x.static[1:-1], shape[:-2]), x.rank - 2
    spatial, depth = range(1, rank + 1), x.static[-1]
    if shape[-2] == depth:
        # The batch and the channels change places, and so do the strides and the dilations.
        x = raw.Transpose(windows.traced_reach(x, window), [rank + 1, *spatial, 0])
        steps = {"strides": (1, *slide.dilations, 1), "dilations": (1, *slide.strides, 1)}
        core = raw.Conv2D if rank == 2 else raw.Conv3D
        sums = core(x, raw.Transpose(grad, [*spatial, 0, rank + 1]), padding="VALID", **steps)
        return raw.Transpose(sums, [*spatial, 0, rank + 1])
    if shape[-2] > 1 or math.prod(shape[:-2]) > _MOST_PHASES:
        return None
    x, positions = windows.traced_reach(x, window), grad.static[:-1]
    grad = raw.Reshape(grad, [*positions, depth, -1])
    sums = [
        raw.Sum(
            raw.Reshape(windows.traced_tap(x, window, tap), [*positions, depth, 1]) * grad,
            [0, *spatial],
        )
        for tap in np.ndindex(*shape[:-2])
    ]
    return raw.ConcatV2(sums, 0) if len(sums) > 1 else sums[0]


def _kernel_2d(compute: Callable[..., Array]) -> Callable[..., Array]:
    def kernel(
        x: Array,
        weights: Array,
        grad: Array,
        *,
        strides: Ints,
        padding: AnyPadding,
        explicit_paddings: Ints = (),
        data_format: Format2D = "NHWC",
        dilations: Ints = (1, 1, 1, 1),
    ) -> Array:
        slide = windows.spatial_slide(strides, dilations, padding, explicit_paddings, data_format)
        return compute(x, weights, grad, slide, data_format)

    return kernel


def _kernel_3d(compute: Callable[..., Array]) -> Callable[..., Array]:
    def kernel(
        x: Array,
        weights: Array,
        grad: Array,
        *,
        strides: Ints,
        padding: Padding,
        data_format: Format3D = "NDHWC",
        dilations: Ints = (1, 1, 1, 1, 1),
    ) -> Array:
        slide = windows.spatial_slide(strides, dilations, padding, (), data_format)
        return compute(x, weights, grad, slide, data_format)

    return kernel


def _kernel_without_format(compute: Callable[..., Array]) -> Callable[..., Array]:
    def kernel(
        x: Array,
        weights: Array,
        grad: Array,
        *,
        strides: Ints,
        padding: Padding,
        dilations: Ints = (1, 1, 1, 1, 1),
    ) -> Array:
        return compute(x, weights, grad, windows.spatial_slide(strides, dilations, padding), "NHWC")

    return kernel


def _define(
    name: str, inputs: str, make_kernel: Callable[..., Any], allowed: Types, **more: Any
) -> None:
    """Define one gradient op. It takes either the tensor that it is for, or just its sizes."""
    rank = 5 if "3D" in name else 4
    is_depthwise, is_for_input = name.startswith("Depthwise"), "BackpropInput" in name
    reads = [each for each in ("input_sizes", "filter_sizes") if each in inputs]

    def grouped(shape: Ints) -> Ints:
        return (*shape[:2], 1, shape[2] * shape[3]) if is_depthwise else shape

    def input_shape(sizes: Any, weights: Any, grad: Any, data_format: str) -> Any:
        """Conv2DBackpropInput may be given the height and width alone."""
        if name == "Conv2DBackpropInput" and len(sizes) == 2:
            return windows.join(grad[0], sizes, weights[2], data_format)
        return tuple(sizes)

    def compute(x: Array, weights: Array, grad: Array, slide: Slide, data_format: str) -> Array:
        grad = windows.channels_last(grad, data_format)
        if not is_for_input:
            shape = tuple(weights.tolist()) if reads else weights.shape
            x = windows.channels_last(x, data_format)
            return _filter_gradient(x, grouped(shape), grad, slide).reshape(shape)
        sizes = x.tolist() if reads else x.shape
        shape = input_shape(sizes, weights.shape, grad.shape, data_format)
        batch, spatial, depth = windows.split(shape, data_format)
        weights = weights.reshape(grouped(weights.shape))
        result = _input_gradient((batch, *spatial, depth), weights, grad, slide)
        return windows.in_format(result, data_format)

    signature = f"{inputs}, out_backprop: T -> output: T"
    define = op(signature, name=name, T=allowed, reads=reads, widen=True, **more)
    defined = _DEFINED[name] = define(make_kernel(compute))
    defined.check(shared.check_2d if rank == 4 else shared.check_3d)

    @defined.shape
    def shape_rule(x: Spec, weights: Spec, grad: Spec, **attrs: Any) -> Shape:
        taps = shape_from(weights, "filter_sizes") if "filter_sizes" in reads else weights.shape
        taps = Spec(weights.dtype, taps).dims(rank, "the filter")
        given = grad.dims(rank, "out_backprop")
        sizes = shape_from(x, "input_sizes") if "input_sizes" in reads else x.shape
        sizes = sizes and input_shape(sizes, taps, given, shared.format_of(attrs))
        shape: Dimensions = Spec(x.dtype, sizes).dims(rank)
        expected = shared.output_shape(shape, taps, attrs, is_depthwise)
        what = "the shapes of out_backprop and of the convolution's output"
        merged = merge_shapes(given, expected, what=what) or expected
        return (merged[0], *shape[1:]) if is_for_input else taps

    def expansion(x: Any, weights: Any, grad: Any, **attrs: Any) -> Any:
        data_format, sizes = shared.format_of(attrs), x.known_ints() if reads else x.static
        shape = input_shape(sizes, weights.static, grad.static, data_format)
        batch, spatial, depth = windows.split(shape, data_format)
        result = _traced_input_gradient(
            (batch, *spatial, depth),
            raw.Reshape(weights, grouped(weights.static)),
            windows.channels_last(grad, data_format),
            shared.slide_of(attrs),
        )
        return None if result is None else windows.in_format(result, data_format)

    def filter_expansion(x: Any, weights: Any, grad: Any, **attrs: Any) -> Any:
        shape = weights.known_ints() if reads else weights.static
        x, grad = (windows.channels_last(each, shared.format_of(attrs)) for each in (x, grad))
        result = _traced_filter_gradient(x, grouped(shape), grad, shared.slide_of(attrs))
        return None if result is None else raw.Reshape(result, shape)

    defined.expand(expansion if is_for_input else filter_expansion)


_TENSORS = "input: T, filter: T"
_INPUT_SIZES = "input_sizes: int32, filter: T"
_FILTER_SIZES = "input: T, filter_sizes: int32"
_WITH_INT32 = FLOATS | dtypes.int32
_OLD_FLOATS = FLOATS - dtypes.bfloat16

_define("Conv2DBackpropInput", _INPUT_SIZES, _kernel_2d, _WITH_INT32, hints=shared.CUDNN_HINT)
_define("Conv2DBackpropInputV2", _TENSORS, _kernel_2d, _WITH_INT32, hints=shared.CUDNN_HINT)
_define("Conv2DBackpropFilter", _FILTER_SIZES, _kernel_2d, FLOATS, hints=shared.CUDNN_HINT)
_define("Conv2DBackpropFilterV2", _TENSORS, _kernel_2d, FLOATS, hints=shared.CUDNN_HINT)
_define("DepthwiseConv2dNativeBackpropInput", _INPUT_SIZES, _kernel_2d, FLOATS)
_define("DepthwiseConv2dNativeBackpropFilter", _FILTER_SIZES, _kernel_2d, FLOATS)
_define("Conv3DBackpropInput", _TENSORS, _kernel_without_format, _OLD_FLOATS)
_define("Conv3DBackpropFilter", _TENSORS, _kernel_without_format, _OLD_FLOATS)
_define("Conv3DBackpropFilterV2", _FILTER_SIZES, _kernel_3d, FLOATS)
_define(
    "Conv3DBackpropInputV2", "input_sizes: Tshape, filter: T", _kernel_3d, FLOATS, Tshape=INDEX_32
)


def _add_gradients(forward: str, for_input: Op, for_filter: Op) -> None:
    """The three ops are the partial derivatives of one trilinear form, so they need no others."""

    @for_input.gradient("filter")
    def filter_of_input(grad: Any, like_filter: Any, out_backprop: Any, **attrs: Any) -> Any:
        return call_with(for_filter, attrs, grad, shape_of(like_filter), out_backprop)

    @for_input.gradient("out_backprop")
    def output_of_input(grad: Any, filter: Any, **attrs: Any) -> Any:
        return call_with(getattr(raw, forward), attrs, grad, filter)

    @for_filter.gradient("input")
    def input_of_filter(grad: Any, like_input: Any, out_backprop: Any, **attrs: Any) -> Any:
        return call_with(for_input, attrs, shape_of(like_input), grad, out_backprop)

    @for_filter.gradient("out_backprop")
    def output_of_filter(grad: Any, input: Any, **attrs: Any) -> Any:
        return call_with(getattr(raw, forward), attrs, input, grad)


for _forward, _names in shared.BACKPROPS.items():
    _add_gradients(_forward, *map(_DEFINED.__getitem__, _names))
