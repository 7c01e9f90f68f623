"""Rules on core ops with known shapes, which put them in the forms that fuse best."""

import math
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.handlers import current
from headrace._src.core.registry import raw
from headrace._src.graph.ir import Node, Value, is_weight
from headrace._src.passes.rewriter import Rewriter, Rule, rule

ANY_SHAPE: dict[str, list[Rule]] = {}  # These hold before shapes are known, too.
MERGING: dict[str, list[Rule]] = {}
# These wait until values are where they will stay, and it is known which are shared.
FOLDING: dict[str, list[Rule]] = {}

_FILTERED = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "BatchMatMulV2")
_LARGEST_SCALE = 1e6  # One that masks, such as -1e9 or infinity, would swamp the terms of a sum.


def is_sized(node: Node) -> bool:
    return all(value.size for value in (node.inputs[0], *node.outputs))


def ints(value: Value) -> tuple[int, ...]:
    return value.known_ints() or ()


def again(node: Node | None, *inputs: Any, **changes: Any) -> Any:
    """The node's op on other inputs, with the attributes that do not follow from them."""
    assert node
    kinds = node.op.signature.attributes
    implied = {name for each in node.op.signature.inputs for name in (each.type, each.count)}
    attrs = {name: node.attrs[name] for name in kinds if name not in implied}
    builder: Any = current.handler
    outer, builder.name = builder.name, node.name  # Profiles and errors name the node that moved.
    result = node.op(*inputs, **attrs | changes)
    builder.name = outer
    return result


@rule(ANY_SHAPE, "SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
def look_up_directly(rewriter: Rewriter, node: Node) -> Any:
    """An embedding lookup first gathers the distinct rows, which pays only across a network."""
    rows, numbers, segments = node.inputs
    if rows.op != "GatherV2" or numbers.op != "Unique" or not numbers.node or numbers.index != 1:
        return None
    table, distinct, axis = rows.inputs
    if distinct is not numbers.node.outputs[0] or ints(axis) != (0,) or rows.attrs["batch_dims"]:
        return None
    (ids,) = numbers.inputs
    is_plain = ids.rank == 1 and ids.dtype in (dtypes.int32, dtypes.int64)
    return node.op(table, ids, segments) if is_plain else None


@rule(MERGING, "Reshape", "BroadcastTo", "PadV2", "Cast")
def drop_unchanged(rewriter: Rewriter, node: Node) -> Any:
    source, result = node.inputs[0], node.outputs[0]
    is_same = result.is_static and source.shape == result.shape and source.dtype is result.dtype
    return source if is_same else None


@rule(MERGING, "Mul", "RealDiv")
def drop_one(rewriter: Rewriter, node: Node) -> Any:
    for source, factor in (node.inputs, node.inputs[::-1])[: 2 if node.op.name == "Mul" else 1]:
        if factor.rank == 0 and factor.constant is not None and factor.constant == 1:
            return source
    return None


@rule(MERGING, "BatchMatMulV2")
def multiply_outer(rewriter: Rewriter, node: Node) -> Any:
    """With one term in each sum, as behind a layer with one unit, a product is elementwise."""
    left, right = node.inputs
    if not is_sized(node) or not right.size or node.attrs["adj_x"] or node.attrs["adj_y"]:
        return None
    if left.static[-1] != 1 or left.dtype is not dtypes.float32:
        return None
    known = left.constant
    if known is not None and known.flat[0] != 0 and (known == known.flat[0]).all():
        return raw.BroadcastTo(right * known.flat[0] + 0.0, node.outputs[0].static)
    return left * right + 0.0  # A sum starts from zero, so it is never minus zero.


@rule(MERGING, "Reshape")
def merge_reshapes(rewriter: Rewriter, node: Node) -> Any:
    if node.inputs[0].op != "Reshape" or not (is_sized(node) and node.inputs[0].inputs[0].size):
        return None
    return raw.Reshape(node.inputs[0].inputs[0], node.outputs[0].static)


@rule(MERGING, "Transpose")
def merge_transposes(rewriter: Rewriter, node: Node) -> Any:
    source, order = node.inputs[0], node.inputs[1].known_ints()
    if order is None or not is_sized(node):
        return None
    if source.op == "Transpose" and (inner := source.inputs[1].known_ints()):
        return raw.Transpose(source.inputs[0], [inner[axis] for axis in order])
    moved = [axis % len(order) for axis in order if source.static[axis] > 1]
    return raw.Reshape(source, node.outputs[0].static) if moved == sorted(moved) else None


@rule(MERGING, "PadV2")
def merge_pads(rewriter: Rewriter, node: Node) -> Any:
    source, paddings, fill = node.inputs
    if source.op != "PadV2" or source.inputs[2] is not fill:
        return None
    inner, outer = source.inputs[1].constant, paddings.constant
    return (
        None if inner is None or outer is None else raw.PadV2(source.inputs[0], inner + outer, fill)
    )


@rule(MERGING, "ConcatV2")
def drop_empty_parts(rewriter: Rewriter, node: Node) -> Any:
    *parts, axis = node.inputs
    kept = [part for part in parts if part.size != 0]
    if len(kept) == len(parts) or not kept:
        return None
    return kept[0] if len(kept) == 1 else raw.ConcatV2(kept, axis)


@rule(FOLDING, "Sum", "Prod", "Max", "Min")
def reduce_rows(rewriter: Rewriter, node: Node) -> Any:
    """A reduction over the last axes becomes one over the last axis, which it keeps."""
    source, axes = node.inputs[0], node.inputs[1].known_ints()
    if axes is None or not is_sized(node):
        return None
    shape, result = source.static, node.outputs[0].static
    reduced = {axis % len(shape) for axis in axes if shape[axis] > 1}
    if not reduced:
        return raw.Reshape(source, result)
    first = min(reduced)
    if math.prod(shape[first:]) != math.prod(shape[axis] for axis in reduced):
        return None
    if first == len(shape) - 1 and node.attrs["keep_dims"]:
        return None
    rows = raw.Reshape(source, (*shape[:first], math.prod(shape[first:])))
    return raw.Reshape(node.op(rows, -1, keep_dims=True), result)


def _per_channel(value: Value, like: Value) -> bool:
    """Whether a weight varies along the last axis of `like` at most, and broadcasts nothing."""
    if not (
        is_weight(value) and like.size and value.size and len(value.static) <= len(like.static)
    ):
        return False
    return value.size == 1 or value.size == value.static[-1] == like.static[-1]


def _scaled(rewriter: Rewriter, source: Value, scale: Value) -> Any:
    """`source * scale` with the scale folded into weights, or None."""
    if rewriter.is_shared(source) or not source.size:
        return None
    if source.op == "AddV2" and _per_channel(source.inputs[1], source.inputs[0]):
        product = _scaled(rewriter, source.inputs[0], scale)
        return None if product is None else product + source.inputs[1] * scale
    if source.op not in _FILTERED or not is_weight(filters := source.inputs[1]):
        return None
    if source.attrs.get("data_format", "NHWC")[-1] != "C" or source.attrs.get("adj_y"):
        return None
    is_depthwise = source.op == "DepthwiseConv2dNative" and scale.size != 1
    scale = raw.Reshape(scale, filters.static[2:] if is_depthwise else [-1])
    return again(source.node, source.inputs[0], filters * scale)


@rule(FOLDING, "Mul")
def fold_scale(rewriter: Rewriter, node: Node) -> Any:
    """Batch normalisation scales each channel, which its filter can do once and for all."""
    for source, scale in (node.inputs, node.inputs[::-1]):
        if source.dtype.is_floating and _per_channel(scale, source):
            is_huge = scale.constant is not None and (abs(scale.constant) > _LARGEST_SCALE).any()
            return None if is_huge else _scaled(rewriter, source, scale)
    return None


def _zero_padding(rewriter: Rewriter, value: Value) -> Any:
    """The amounts, if the value is nothing but a padding with zeros."""
    if value.op != "PadV2" or rewriter.is_shared(value) or not value.inputs[0].size:
        return None
    filler = value.inputs[2].constant
    return None if filler is None or any(filler.tobytes()) else value.inputs[1].constant


def _plus_zero(part: Value, zero: Value) -> Value:
    """Another's padding turns minus zero into zero. What is joined already has had that done."""
    pending = [part]
    while pending:
        if (value := pending.pop()).op == "ConcatV2":
            pending += value.inputs[:-1]
        elif value.op != "AddV2" or value.inputs[1] is not zero:
            return part + zero
    return part


@rule(FOLDING, "AddV2")
def join_paddings(rewriter: Rewriter, node: Node) -> Any:
    """The gradients of a tensor's slices are each padded to its size, and then added."""
    if node.inputs[0].shape != node.inputs[1].shape:
        return None
    pads = [(_zero_padding(rewriter, value), value) for value in node.inputs]
    if any(amounts is None for amounts, _ in pads):
        return None
    (early, first), (late, second) = sorted(pads, key=lambda pad: pad[0][:, 0].sum())
    parts, zero = [first.inputs[0], second.inputs[0]], first.inputs[2]
    match (early != late).any(1).nonzero()[0].tolist():
        case []:
            return raw.PadV2(parts[0] + parts[1], early, zero)
        case [axis] if early[axis, 0] + parts[0].static[axis] == late[axis, 0]:
            amounts = early.copy()
            amounts[axis, 1] = late[axis, 1]
            parts = [_plus_zero(part, zero) for part in parts]
            return raw.PadV2(raw.ConcatV2(parts, axis), amounts, zero)
    return None


@rule(FOLDING, "AddV2")
def fold_shift(rewriter: Rewriter, node: Node) -> Any:
    """A convolution's bias and the shift of the normalisation after it are one sum."""
    source, shift = node.inputs
    if source.op != "AddV2" or source.inputs[0].op not in _FILTERED or rewriter.is_shared(source):
        return None
    product, bias = source.inputs
    if _per_channel(shift, source) and _per_channel(bias, product):
        return product + (bias + shift)
    return None
