"""Rules that move a slice up into what computes its source, so that nothing is thrown away."""

import math
from typing import Any

from headrace._src.core.registry import raw
from headrace._src.graph.ir import Node, Value
from headrace._src.opkit.core_ops import ELEMENTWISE
from headrace._src.passes.algebra import again, ints, is_sized
from headrace._src.passes.rewriter import Rewriter, Rule, rule

# The first rules make slices, and equal ones become one, which the others can then move.
EXPOSING: dict[str, list[Rule]] = {}
RULES: dict[str, list[Rule]] = {}

_WINDOWS = ("Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool")


def sliced(x: Value, ranges: list[range]) -> Value:
    if tuple(map(len, ranges)) == x.static:
        return x
    bounds = [each.start for each in ranges], [each[-1] + 1 for each in ranges]
    return raw.StridedSlice(x, *bounds, [each.step if len(each) > 1 else 1 for each in ranges])


def ranges_of(node: Node) -> list[range] | None:
    """A StridedSlice's range on each axis, if it does nothing else."""
    if not is_sized(node) or any(v for name, v in node.attrs.items() if name.endswith("_mask")):
        return None
    shape, bounds = node.inputs[0].static, list(map(ints, node.inputs[1:]))
    if any(len(each) != len(shape) for each in bounds) or min(bounds[2], default=0) < 1:
        return None
    return [range(size)[slice(*part)] for size, *part in zip(shape, *bounds, strict=True)]


def _spans(node: Node) -> list[int] | None:
    """How many rows and columns of its input one output of a window op covers."""
    attrs = node.attrs
    is_plain = node.op.name in _WINDOWS and all(value.size for value in node.inputs)
    if not is_plain or attrs["padding"] != "VALID" or attrs["data_format"] != "NHWC":
        return None
    if "ksize" in attrs:
        return list(attrs["ksize"][1:3]) if attrs["ksize"][3] == 1 else None
    pairs = zip(node.inputs[1].static, attrs["dilations"][1:3], strict=False)
    return [(taps - 1) * gap + 1 for taps, gap in pairs]


@rule(EXPOSING, *_WINDOWS)
def expose_stride(rewriter: Rewriter, node: Node) -> Any:
    """A window of one element reads only every so many."""
    source, *others = node.inputs
    if _spans(node) != [1, 1] or math.prod(steps := node.attrs["strides"]) == 1:
        return None
    ranges = [range(0, size, step) for size, step in zip(source.static, steps, strict=True)]
    return again(node, sliced(source, ranges), *others, strides=(1, 1, 1, 1))


@rule(RULES, "StridedSlice")
def lift_slice(rewriter: Rewriter, node: Node) -> Any:
    source, ranges = node.inputs[0], ranges_of(node)
    if ranges is None or source.node is None or rewriter.is_shared(source):
        return None
    if source.op in ELEMENTWISE and all(value.size for value in source.inputs):
        operands = []
        for value in source.inputs:
            own = zip(value.static, ranges[len(ranges) - len(value.static) :], strict=True)
            operands.append(sliced(value, [range(1) if n == 1 else part for n, part in own]))
        return again(source.node, *operands)
    spans = _spans(source.node)
    if spans is None or len(ranges[3]) < source.static[3]:
        return None
    image, *others = source.inputs
    wanted, steps = [], []
    for part, span, step in zip(ranges[1:3], spans, source.attrs["strides"][1:3], strict=True):
        # Where a window is one element, the slice can go on up with its stride.
        stride = step * part.step if len(part) > 1 else 1
        wanted.append(range(part.start * step, part[-1] * step + span, stride if span == 1 else 1))
        steps.append(1 if span == 1 else stride)
    image = sliced(image, [ranges[0], *wanted, range(image.static[3])])
    return again(source.node, image, *others, strides=(1, *steps, 1))
