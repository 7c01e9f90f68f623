"""Convolutions and their transposes."""

from typing import Any

from headrace._src.api.idioms import cast, joined, vector
from headrace._src.api.nn.layouts import (
    channels_first,
    op_format,
    over_batches,
    padding_attrs,
    per_axis,
    with_height,
)
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of
from headrace._src.core.tensor import Tensor


def _attrs(
    count: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    return {
        "strides": per_axis(strides, count, data_format, "strides"),
        "dilations": per_axis(dilations, count, data_format, "dilations"),
        "data_format": op_format(count, data_format),
        **padding_attrs(padding, count, data_format),
    }


def _convolve(count: int, input: Any, filters: Any, attrs: dict[str, Any]) -> Tensor:
    x, kernel = convert_alike(input, filters)
    if count == 3:
        return over_batches(lambda batch: raw.Conv3D(batch, kernel, **attrs), x, 5)
    if count == 2:
        return over_batches(lambda batch: raw.Conv2D(batch, kernel, **attrs), x, 4)
    kernel = raw.ExpandDims(kernel, 0)
    return with_height(lambda tall: _convolve(2, tall, kernel, attrs), x, attrs["data_format"])


def _check_not_both(attrs: dict[str, Any]) -> None:
    if max(attrs["strides"]) > 1 and max(attrs["dilations"]) > 1:
        raise ValueError("strides and dilations must not both be above 1")


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate sequences with filters of shape [width, in, out]."""
    return _convolve(1, input, filters, _attrs(1, stride, padding, data_format, dilations))


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate images with filters of shape [height, width, in, out]."""
    return _convolve(2, input, filters, _attrs(2, strides, padding, data_format, dilations))


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate volumes with filters of shape [depth, height, width, in, out]."""
    return _convolve(3, input, filters, _attrs(3, strides, padding, data_format, dilations))


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """A convolution over as many spatial axes as the filters have."""
    x, kernel = convert_alike(input, filters)
    rank = kernel.ndim or x.ndim
    if rank is None:
        raise ValueError("the rank of the input or of the filters must be known")
    attrs = _attrs(rank - 2, strides, padding, data_format, dilations)
    _check_not_both(attrs)
    return _convolve(rank - 2, x, kernel, attrs)


def atrous_conv2d(
    value: Any, filters: Any, rate: Any, padding: str, name: str | None = None
) -> Tensor:
    """A convolution whose filters have `rate - 1` holes between their taps."""
    return convolution(value, filters, padding=padding, dilations=rate)


def _transposed(count: int, input: Any, filters: Any, shape: Any, attrs: dict[str, Any]) -> Tensor:
    x, kernel = convert_alike(input, filters)
    sizes = cast(vector(shape), dtypes.int32)
    if count > 1:
        operation = raw.Conv2DBackpropInput if count == 2 else raw.Conv3DBackpropInputV2
        return operation(sizes, kernel, x, **attrs)
    place = 1 + channels_first(attrs["data_format"])
    sizes, kernel = joined(sizes[:place], [1], sizes[place:]), raw.ExpandDims(kernel, 0)
    return with_height(
        lambda tall: _transposed(2, tall, kernel, sizes, attrs), x, attrs["data_format"]
    )


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of conv1d. Filters are [width, out, in]."""
    attrs = _attrs(1, strides, padding, data_format, dilations)
    return _transposed(1, input, filters, output_shape, attrs)


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of conv2d. Filters are [height, width, out, in]."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return _transposed(2, input, filters, output_shape, attrs)


def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of conv3d. Filters are [depth, height, width, out, in]."""
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return _transposed(3, input, filters, output_shape, attrs)


def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of a convolution over as many spatial axes as `output_shape` has."""
    dims = dims_of(vector(output_shape))
    if not dims or dims[0] is None:
        raise ValueError("output_shape must be a vector whose length is known")
    attrs = _attrs(dims[0] - 2, strides, padding, data_format, dilations)
    return _transposed(dims[0] - 2, input, filters, output_shape, attrs)


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """The transpose of atrous_conv2d."""
    if rate < 1:
        raise ValueError(f"rate must be at least 1, got {rate}")
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate each channel with its own filters, of shape [height, width, in, multiplier]."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    _check_not_both(attrs)
    return raw.DepthwiseConv2dNative(*convert_alike(input, filter), **attrs)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """A depthwise convolution, and then a 1 by 1 convolution that mixes the channels."""
    mixer = convert(pointwise_filter)
    if not mixer.shape.is_compatible_with([1, 1, None, None]):
        raise ValueError(f"pointwise_filter must be [1, 1, in, out], got {mixer.shape}")
    spread = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return conv2d(spread, mixer, 1, "VALID", data_format or "NHWC")


def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """The gradient of depthwise_conv2d for its input."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNativeBackpropInput(input_sizes, filter, out_backprop, **attrs)


def depthwise_conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """The gradient of depthwise_conv2d for its filter."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNativeBackpropFilter(input, filter_sizes, out_backprop, **attrs)


def dilation2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The greatest sum of a pixel and its filter tap, in each window."""
    if data_format != "NHWC":
        raise ValueError(f"data_format must be 'NHWC', got {data_format!r}")
    return raw.Dilation2D(input, filters, strides=strides, rates=dilations, padding=padding)


def erosion2d(
    value: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The least difference of a pixel and its mirrored filter tap, in each window."""
    x, kernel = convert_alike(value, filters)
    return -dilation2d(-x, raw.ReverseV2(kernel, [0, 1]), strides, padding, data_format, dilations)
