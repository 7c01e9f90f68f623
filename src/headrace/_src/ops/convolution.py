"""Convolutions: plain, grouped and depthwise."""

import math
from typing import Any, Literal

import numpy as np

from headrace._src.opkit import Array, Op, Shape, Spec, dtypes, invalid, op, raw, windows
from headrace._src.opkit import convolutions as shared
from headrace._src.opkit.adjoints import call_with
from headrace._src.opkit.gradients import shape_of
from headrace._src.opkit.shapes import merge, product
from headrace._src.opkit.types import FLOATS
from headrace._src.opkit.windows import AnyPadding, Format2D, Format3D, Ints, Padding, Slide, Window

_SIGNATURE = "input: T, filter: T -> output: T"


def _depthwise(x: Array, weights: Array, window: Window) -> Array:
    """`weights` is [*taps, channels * multiplier]."""
    if (multiplier := weights.shape[-1] // x.shape[-1]) > 1:
        x = x.repeat(multiplier, -1)
    view = windows.patches(x, window)
    rank, last = len(window), window[-1]
    result = np.empty((*view.shape[: rank + 1], x.shape[-1]), x.dtype)
    target = result
    if last.stride == 1:  # A whole row is contiguous, which makes for a far longer inner loop.
        view = np.moveaxis(view, rank, -2)
        view = view.reshape(*view.shape[:-2], -1)
        weights = np.tile(weights, last.outputs)
        target = result.reshape(*result.shape[:-2], -1)
    taps = "ijk"[:rank]
    np.einsum(f"...{taps}c,{taps}c->...c", view, weights, out=target)
    return result


def _convolve(x: Array, weights: Array, slide: Slide, data_format: str) -> Array:
    x = windows.channels_last(x, data_format)
    window = slide.over(x.shape[1:-1], weights.shape[:-2])
    positions, depth = (len(x), *windows.output_sizes(window)), weights.shape[-1]
    groups = x.shape[-1] // weights.shape[-2]
    if not (x.size and depth and all(positions)):
        return windows.in_format(np.zeros((*positions, depth), x.dtype), data_format)
    if groups > 1 and weights.shape[-2] == 1:
        return windows.in_format(_depthwise(x, weights[..., 0, :], window), data_format)
    view, width = windows.patches(x, window), weights.size // depth
    matrices = weights.reshape(width, groups, -1).swapaxes(0, 1)
    result = np.empty((*positions, depth), x.dtype)
    for block in shared.blocks(positions, width * groups):
        target = result[block].reshape(-1, groups, depth // groups).swapaxes(0, 1)
        # BLAS cannot take rows that overlap, which a reshape alone may leave.
        rows = np.ascontiguousarray(shared.by_group(view[block], groups, width))
        np.matmul(rows, matrices, out=target)
    return windows.in_format(result, data_format)


@op(_SIGNATURE, T=FLOATS | dtypes.int32, hints=shared.CUDNN_HINT, widen=True)
def Conv2D(
    x: Array,
    weights: Array,
    *,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Array:
    """Correlate images with a filter. One that is shallower than the input works in groups."""
    slide = windows.spatial_slide(strides, dilations, padding, explicit_paddings, data_format)
    return _convolve(x, weights, slide, data_format)


@op(_SIGNATURE, T=FLOATS, widen=True)
def Conv3D(
    x: Array,
    weights: Array,
    *,
    strides: Ints,
    padding: Padding,
    data_format: Format3D = "NDHWC",
    dilations: Ints = (1, 1, 1, 1, 1),
) -> Array:
    """As Conv2D, on volumes."""
    slide = windows.spatial_slide(strides, dilations, padding, (), data_format)
    return _convolve(x, weights, slide, data_format)


@op(_SIGNATURE, T=FLOATS, widen=True)
def DepthwiseConv2dNative(
    x: Array,
    weights: Array,
    *,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Array:
    """Correlate each channel with filters of its own."""
    slide = windows.spatial_slide(strides, dilations, padding, explicit_paddings, data_format)
    height, width, depth, multiplier = weights.shape
    return _convolve(x, weights.reshape(height, width, 1, depth * multiplier), slide, data_format)


Conv2D.check(shared.check_2d)
Conv3D.check(shared.check_3d)
DepthwiseConv2dNative.check(shared.check_2d)


@Conv2D.shape
@Conv3D.shape
def _convolution_shape(x: Spec, weights: Spec, **attrs: Any) -> Shape:
    rank = len(attrs["strides"])
    return shared.output_shape(x.dims(rank), weights.dims(rank, "the filter"), attrs)


@DepthwiseConv2dNative.shape
def _depthwise_shape(x: Spec, weights: Spec, **attrs: Any) -> Shape:
    return shared.output_shape(x.dims(4), weights.dims(4, "the filter"), attrs, is_depthwise=True)


def _add_gradients(forward: Op, for_input: str, for_filter: str) -> None:
    @forward.gradient("input")
    def input_gradient(grad: Any, like_input: Any, filter: Any, **attrs: Any) -> Any:
        return call_with(getattr(raw, for_input), attrs, shape_of(like_input), filter, grad)

    @forward.gradient("filter")
    def filter_gradient(grad: Any, input: Any, like_filter: Any, **attrs: Any) -> Any:
        return call_with(getattr(raw, for_filter), attrs, input, shape_of(like_filter), grad)


for _forward in (Conv2D, Conv3D, DepthwiseConv2dNative):
    _add_gradients(_forward, *shared.BACKPROPS[_forward.name])


def _is_core_form(attrs: dict[str, Any]) -> bool:
    return attrs["padding"] == "VALID" and not windows.is_channels_first(attrs["data_format"])


def _in_core_form(core: Any, x: Any, weights: Any, attrs: dict[str, Any]) -> Any:
    slide, data_format = shared.slide_of(attrs), attrs["data_format"]
    x = windows.channels_last(x, data_format)
    if core is DepthwiseConv2dNative:
        height, width, *depths = weights.static
        depth = math.prod(depths)
        if (multiplier := depth // x.static[-1]) > 1:
            repeated = raw.BroadcastTo(raw.Reshape(x, [*x.static, 1]), [*x.static, multiplier])
            x = raw.Reshape(repeated, [*x.static[:-1], depth])
        if depths != [depth, 1]:
            weights = raw.Reshape(weights, [height, width, depth, 1])
    window = slide.over(x.static[1:-1], weights.static[:-2])
    x = windows.traced_padding(x, [(axis.before, axis.after) for axis in window])
    steps = {"strides": (1, *slide.strides, 1), "dilations": (1, *slide.dilations, 1)}
    return windows.in_format(core(x, weights, padding="VALID", **steps), data_format)


@Conv2D.expand
def _conv2d_expand(x: Any, weights: Any, **attrs: Any) -> Any:
    depth = windows.split(x.static, attrs["data_format"])[2]
    if weights.static[2] == 1 < depth and x.dtype.is_floating:
        return _in_core_form(DepthwiseConv2dNative, x, weights, attrs)
    return None if _is_core_form(attrs) else _in_core_form(Conv2D, x, weights, attrs)


@Conv3D.expand
def _conv3d_expand(x: Any, weights: Any, **attrs: Any) -> Any:
    return None if _is_core_form(attrs) else _in_core_form(Conv3D, x, weights, attrs)


@DepthwiseConv2dNative.expand
def _depthwise_expand(x: Any, weights: Any, **attrs: Any) -> Any:
    if _is_core_form(attrs) and weights.static[3] == 1:
        return None
    return _in_core_form(DepthwiseConv2dNative, x, weights, attrs)


@op(_SIGNATURE, T=FLOATS | dtypes.int32, widen=True)
def Conv(
    x: Array,
    weights: Array,
    *,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Literal["CHANNELS_FIRST", "CHANNELS_LAST"] = "CHANNELS_LAST",
    dilations: Ints = (),
    batch_dims: int = 1,
    groups: int = 1,
) -> Array:
    """A convolution over two or three axes, with any number of batch axes."""
    slide = windows.spatial_slide(strides, dilations, padding, explicit_paddings, data_format)
    batch, rest = x.shape[:batch_dims], x.shape[batch_dims:]
    result = _convolve(x.reshape(math.prod(batch), *rest), weights, slide, data_format)
    return result.reshape(*batch, *result.shape[1:])


@Conv.check
def _conv_check(**attrs: Any) -> None:
    if len(attrs["strides"]) not in (4, 5):
        raise invalid(f"strides must have 4 or 5 entries, got {list(attrs['strides'])}")
    if attrs["batch_dims"] < 0:
        raise invalid(f"batch_dims must not be negative, got {attrs['batch_dims']}")
    shared.check_attributes(len(attrs["strides"]), attrs)


@Conv.shape
def _conv_shape(x: Spec, weights: Spec, **attrs: Any) -> Shape:
    rank, batch_dims = len(attrs["strides"]), attrs["batch_dims"]
    shape, taps = x.dims(batch_dims + rank - 1), weights.dims(rank, "the filter")
    image = (None, *shape[batch_dims:])
    depth = windows.split(image, attrs["data_format"])[2]
    merge(depth, product([attrs["groups"], taps[-2]]), "the depths of the input and of all groups")
    result = shared.output_shape(image, taps, attrs)
    return shape[:batch_dims] + result[1:]


@Conv.expand
def _conv_expand(x: Any, weights: Any, **attrs: Any) -> Any:
    if weights.rank == 5 and not x.dtype.is_floating:
        return None
    batch, rest = x.static[: attrs["batch_dims"]], x.static[attrs["batch_dims"] :]
    core = Conv2D if weights.rank == 4 else Conv3D
    result = _in_core_form(core, raw.Reshape(x, [math.prod(batch), *rest]), weights, attrs)
    return raw.Reshape(result, [*batch, *result.static[1:]])
