"""What convolutions and their gradients share: attribute checks, shapes and bounded products."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Dimensions, describe
from headrace._src.opkit import windows
from headrace._src.opkit.shapes import merge, product
from headrace._src.opkit.windows import Ints, Slide

CUDNN_HINT = {"use_cudnn_on_gpu": True}
# The ops that give each convolution's gradient for its input and for its filter.
BACKPROPS = {
    "Conv2D": ("Conv2DBackpropInput", "Conv2DBackpropFilter"),
    "Conv3D": ("Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    "DepthwiseConv2dNative": (
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    ),
}
_BLOCK_ELEMENTS = 1 << 20  # Patches are copied out this many elements at a time.


def format_of(attrs: Mapping[str, Any]) -> str:
    return attrs.get("data_format", "NHWC")


def slide_of(attrs: Mapping[str, Any]) -> Slide:
    return windows.spatial_slide(
        attrs["strides"],
        attrs.get("dilations", ()),
        attrs["padding"],
        attrs.get("explicit_paddings", ()),
        format_of(attrs),
    )


def check_attributes(rank: int, attrs: Mapping[str, Any]) -> None:
    data_format = format_of(attrs)
    windows.check_spatial_steps("strides", attrs["strides"], rank, data_format)
    if attrs.get("dilations"):
        windows.check_spatial_steps("dilations", attrs["dilations"], rank, data_format)
    windows.check_explicit(attrs["padding"], attrs.get("explicit_paddings", ()), rank, data_format)


def check_2d(**attrs: Any) -> None:
    check_attributes(4, attrs)


def check_3d(**attrs: Any) -> None:
    check_attributes(5, attrs)


def output_shape(
    x: Dimensions, weights: Dimensions, attrs: Mapping[str, Any], is_depthwise: bool = False
) -> Dimensions:
    batch, sizes, depth = windows.split(x, format_of(attrs))
    *taps, group_depth, outputs = weights
    if 0 in weights[:-1]:
        raise invalid(f"the filter must not be empty, got shape {describe(weights)}")
    if is_depthwise:
        outputs = product([merge(depth, group_depth, "input and filter depths"), outputs])
    elif depth is not None and group_depth is not None:
        if depth % group_depth or not depth:
            wish = "the input's depth must be a positive multiple of the filter's"
            raise invalid(f"{wish}, got {depth} and {group_depth}")
        if outputs is not None and outputs % (groups := depth // group_depth):
            raise invalid(f"the output's depth must be a multiple of {groups}, got {outputs}")
    sizes = slide_of(attrs).output_sizes(sizes, tuple(taps))
    return windows.join(batch, sizes, outputs, format_of(attrs))


def blocks(positions: Ints, width: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut `positions`, of `width` elements each, into contiguous bounded blocks."""
    if math.prod(positions) * width <= _BLOCK_ELEMENTS:
        yield ()
        return
    axis = len(positions) - 1
    while width * positions[axis] <= _BLOCK_ELEMENTS:
        width *= positions[axis]
        axis -= 1
    step = max(_BLOCK_ELEMENTS // width, 1)
    for outer in np.ndindex(*positions[:axis]):
        for start in range(0, positions[axis], step):
            yield (*outer, slice(start, start + step))


def by_group(x: Array, groups: int, width: int) -> Array:
    """[..., channels] as one matrix for each group, with rows of `width` elements."""
    if groups == 1:
        return x.reshape(1, -1, width)
    return np.moveaxis(x.reshape(*x.shape[:-1], groups, -1), -2, 0).reshape(groups, -1, width)
