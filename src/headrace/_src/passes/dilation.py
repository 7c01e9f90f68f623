"""Turns the three ops in which TensorFlow writes a dilated convolution back into one."""

from typing import Any

import numpy as np

from headrace._src.core.registry import raw
from headrace._src.graph.ir import Node
from headrace._src.passes.algebra import again, ints
from headrace._src.passes.rewriter import Rewriter, Rule, rule

RULES: dict[str, list[Rule]] = {}

_WIDE = 32  # Channels with which a 3x3 filter gains more by Winograd's method, which takes no gaps.


@rule(RULES, "BatchToSpaceND")
def dilate(rewriter: Rewriter, node: Node) -> Any:
    convolved, blocks, crops = node.inputs
    gaps = ints(blocks)
    # A convolution along one axis is one over an image of one row.
    is_line = convolved.op == "Squeeze" and convolved.attrs["squeeze_dims"] in ((1,), (-3,))
    result = convolved.inputs[0] if is_line else convolved
    if result.op not in ("Conv2D", "DepthwiseConv2dNative") or len(gaps) != 2 - is_line:
        return None
    (spread, filters), attrs = result.inputs, result.attrs
    if is_line:
        if spread.op != "ExpandDims" or ints(spread.inputs[1]) not in ((1,), (-3,)):
            return None
        spread = spread.inputs[0]
    if spread.op != "SpaceToBatchND" or ints(spread.inputs[1]) != gaps or not filters.size:
        return None
    if any(value.node and value.node.fault for value in (spread, result)):
        return None
    source, _, paddings = spread.inputs
    is_plain = attrs["padding"] == "VALID" and attrs["data_format"] == "NHWC"
    if not is_plain or {*attrs["strides"], *attrs["dilations"]} != {1} or source.shape is None:
        return None
    if paddings.constant is None or crops.constant is None or None in source.shape[1:]:
        return None
    is_wide = filters.static[:2] == (3, 3) and min(filters.static[2:]) >= _WIDE
    amounts = np.pad(paddings.constant - crops.constant, [(1, 1), (0, 0)])
    is_empty = 0 in (node.outputs[0].shape or ())
    if is_wide or is_empty or amounts.min() < 0 or rewriter.is_shared(result):
        return None
    padded = raw.Pad(source, amounts) if amounts.any() else source
    if not is_line:
        return again(result.node, padded, filters, dilations=(1, *gaps, 1))
    image = again(result.node, raw.ExpandDims(padded, 1), filters, dilations=(1, 1, *gaps, 1))
    return raw.Squeeze(image, squeeze_dims=(1,))
