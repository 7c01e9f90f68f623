"""Rules that move a Transpose or Reshape down past the ops after it.

Transposes then meet and cancel, as in a channels-first graph, and a product meets its epilogue.
"""

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core.registry import raw
from headrace._src.graph.ir import Node, Value, is_weight
from headrace._src.opkit.core_ops import ELEMENTWISE
from headrace._src.passes.algebra import again, ints, is_sized
from headrace._src.passes.rewriter import Rewriter, Rule, rule
from headrace._src.passes.strides import ranges_of, sliced

RULES: dict[str, list[Rule]] = {}
JOINING: dict[str, list[Rule]] = {}  # These wait until it is known which values are shared.

_PRODUCTS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "BatchMatMulV2", "Einsum")
_LARGEST_SPREAD = 1 << 14  # Elements that a weight may be broadcast to.
_FURTHEST_PRODUCT, _DEEPEST_LIFT = 24, 6


def _order(value: Value) -> list[int] | None:
    """The permutation that made the value, if a Transpose did."""
    if value.op != "Transpose" or not value.size or not ints(value.inputs[1]):
        return None
    return [axis % len(value.static) for axis in ints(value.inputs[1])]


def _undone(order: Sequence[int], items: Sequence[Any]) -> list[Any]:
    """Something for each axis of a Transpose's result, put in the order of its source's axes."""
    return [items[order.index(axis)] for axis in range(len(order))]


def _before(value: Value, order: list[int]) -> Value:
    shape = (1,) * (len(order) - len(value.static)) + value.static
    if value.size == 1:
        return value
    return raw.Transpose(raw.Reshape(value, shape), _undone(order, range(len(order))))


def _common_order(values: Sequence[Value], result: Value) -> list[int] | None:
    """The order in which some of the values were transposed, if the others can follow for free."""
    orders = [order for value in values if len(order := _order(value) or []) == result.rank]
    if not orders or not orders[0] or not result.size or not all(v.size for v in values):
        return None

    def follows(value: Value) -> bool:
        is_line = sum(size > 1 for size in value.static) <= 1
        return _order(value) == orders[0] or is_weight(value) or is_line

    return orders[0] if all(map(follows, values)) else None


@rule(RULES, *ELEMENTWISE)
def sink_transpose(rewriter: Rewriter, node: Node) -> Any:
    if order := _common_order(node.inputs, node.outputs[0]):
        return raw.Transpose(again(node, *(_before(each, order) for each in node.inputs)), order)
    return None


@rule(RULES, "ConcatV2")
def sink_past_concatenation(rewriter: Rewriter, node: Node) -> Any:
    *parts, axis = node.inputs
    order = _common_order(parts, node.outputs[0])
    if not order or not ints(axis):
        return None
    joined = raw.ConcatV2([_before(part, order) for part in parts], order[ints(axis)[0]])
    return raw.Transpose(joined, order)


@rule(RULES, "PadV2")
def sink_past_padding(rewriter: Rewriter, node: Node) -> Any:
    source, paddings, fill = node.inputs
    if not (order := _order(source)) or paddings.constant is None:
        return None
    amounts = _undone(order, paddings.constant.tolist())
    return raw.Transpose(raw.PadV2(source.inputs[0], amounts, fill), order)


@rule(RULES, "StridedSlice")
def sink_past_slice(rewriter: Rewriter, node: Node) -> Any:
    order, ranges = _order(node.inputs[0]), ranges_of(node)
    if not order or not ranges:
        return None
    return raw.Transpose(sliced(node.inputs[0].inputs[0], _undone(order, ranges)), order)


@rule(RULES, "Sum", "Prod", "Max", "Min")
def sink_past_reduction(rewriter: Rewriter, node: Node) -> Any:
    source, axes = node.inputs[0], node.inputs[1].known_ints()
    if not (order := _order(source)) or axes is None or not is_sized(node):
        return None
    reduced = node.op(source.inputs[0], sorted({order[axis] for axis in axes}), keep_dims=True)
    return raw.Reshape(raw.Transpose(reduced, order), node.outputs[0].static)


def _follows_product(value: Value) -> bool:
    """Whether the value could be the end of a product's epilogue, but for its layout."""
    for _ in range(_FURTHEST_PRODUCT):
        if value.op in _PRODUCTS:
            return True
        if value.op not in ELEMENTWISE and value.op not in ("Reshape", "Transpose"):
            return False
        value = max(value.inputs[: None if value.op in ELEMENTWISE else 1], key=_computed_size)
    return False


def _computed_size(value: Value) -> int:
    return 0 if is_weight(value) else value.size or 0


def _spread(value: Value, result: Sequence[int], source: Sequence[int]) -> Any:
    """A weight that broadcasts to `result`, as one that does the same to `source`; or None."""
    varying = next((at for at, size in enumerate(value.static) if size > 1), len(value.static))
    for count in range(len(value.static) - varying, len(result) + 1):
        tail = result[len(result) - count :]
        for start in range(len(source), -1, -1):
            if (
                math.prod(source[start:])
                == math.prod(tail)
                <= max(_LARGEST_SPREAD, value.size or 0)
            ):
                trimmed = raw.Reshape(value, value.static[varying:])
                return raw.Reshape(raw.BroadcastTo(trimmed, tail), source[start:])
    return None


@rule(RULES, *ELEMENTWISE)
def sink_reshape(rewriter: Rewriter, node: Node) -> Any:
    (result,) = node.outputs
    if not result.size or not all(value.size for value in node.inputs):
        return None
    whole = [value for value in node.inputs if value.size == result.size and not is_weight(value)]
    sources = [value.inputs[0] for value in whole if value.op == "Reshape"]
    source = next((each for each in sources if each.size and _follows_product(each)), None)
    if source is None:
        return None
    operands = []
    for value in node.inputs:
        if value in whole and value.op != "Transpose":
            operands.append(raw.Reshape(value, source.static))
        elif is_weight(value) or value.size == 1:
            operands.append(_spread(value, result.static, source.static))
        else:
            return None
    if any(operand is None for operand in operands):
        return None
    return raw.Reshape(again(node, *operands), result.static)


def _reshaped_within(rewriter: Rewriter, value: Value, shape: Sequence[int], depth: int) -> Value:
    """The value in another shape, with the Reshape above any elementwise ops that make it."""
    if value.size == 1:
        return raw.Reshape(value, ())
    is_own = value.op in ELEMENTWISE and depth > 0 and not rewriter.is_shared(value)
    if not is_own or any(each.size not in (1, value.size) for each in value.inputs):
        return raw.Reshape(value, shape)
    operands = (_reshaped_within(rewriter, each, shape, depth - 1) for each in value.inputs)
    return again(value.node, *operands)


@rule(JOINING, *ELEMENTWISE)
def join_spreading(rewriter: Rewriter, node: Node) -> Any:
    """A pool's gradient spreads a small image over a large one, and what follows can do that."""
    (result,) = node.outputs
    if not result.size or any(value.size not in (1, result.size) for value in node.inputs):
        return None
    for value in node.inputs:
        source = value.inputs[0] if value.op == "Reshape" and value.size == result.size else None
        if (
            source is None
            or source.op not in ELEMENTWISE
            or len(source.static) <= len(value.static)
        ):
            continue
        is_spread = all((each.size or 0) < result.size for each in source.inputs[1:])
        is_spread = is_spread and any(1 < (each.size or 0) < result.size for each in source.inputs)
        if is_spread and not rewriter.is_shared(source) and not rewriter.is_shared(value):
            operands = (
                _reshaped_within(rewriter, each, source.static, _DEEPEST_LIFT)
                for each in node.inputs
            )
            return raw.Reshape(again(node, *operands), result.static)
    return None
