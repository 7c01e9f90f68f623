"""Builds a loop's body, while whatever can be done for all rounds at once moves before the loop."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Node, Value, is_weight
from headrace._src.opkit.core_ops import ELEMENTWISE
from headrace._src.opkit.slicing import Masks
from headrace._src.passes.algebra import again, ints
from headrace._src.passes.loops import DRAWS, is_unseeded_draw
from headrace._src.passes.rewriter import Rewriter, Rule, joined, rule
from headrace._src.passes.strides import ranges_of, sliced

_HOISTING: dict[str, list[Rule]] = {}
_EXACT = ("AddV2", "Sub", "Mul", "Neg", "Maximum", "Minimum", "Cast", "LogicalAnd", "LogicalOr")
_EXACT_TESTS = ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual", "LogicalNot")
_MOST_HOISTED = 1 << 26  # Elements of a value for all rounds.


def over_rounds(value: Value, known: Mapping[Value, Array], count: int) -> Array | None:
    """A scalar's value in each round, if it follows from constants and the `known` scalars."""
    found = dict(known)

    def find(value: Value, depth: int) -> Array | None:
        if value not in found and value.rank == 0:
            if value.constant is not None:
                found[value] = np.broadcast_to(value.constant, count)
            elif value.node and value.op in (*_EXACT, *_EXACT_TESTS) and depth < 32:
                operands: list[Any] = [find(each, depth + 1) for each in value.inputs]
                if all(each is not None for each in operands):
                    with np.errstate(all="ignore"):
                        found[value] = value.node.op.bind(value.attrs)(*operands)[0]
        return found.get(value)

    return find(value, 0)


def taken(tensor: Value, indices: Array) -> Value:
    """These slices of the tensor, as a view if they are neighbours."""
    steps = set(np.diff(indices).tolist()) or {1}
    if steps not in ({1}, {-1}):
        return raw.GatherV2(tensor, indices.astype(np.int32), 0)
    run = range(int(indices.min()), int(indices.max()) + 1)
    part = sliced(tensor, [run, *map(range, tensor.static[1:])])
    return part if steps == {1} else raw.ReverseV2(part, [0])


class Round(Rewriter):
    """Parameters stand for a slice of a value outside, or for all of it, or are carried."""

    def __init__(self, outer: Rewriter, count: int) -> None:
        super().__init__(joined(_HOISTING, outer.rules), outer.expands)
        self.outer, self.count = outer, count
        self.slices: dict[Value, Value] = {}
        self.constants: dict[Value, Value] = {}
        self.known: dict[Value, Array] = {}  # Scalars and slices' bounds, in each round.

    def slice_of(self, whole: Value) -> Value:
        value = self.parameter(Spec(whole.dtype, whole.static[1:]))
        self.slices[value] = whole
        if whole.constant is not None and not whole.dtype.is_floating and len(whole.static) <= 2:
            self.known[value] = whole.constant
        return value

    def fixed(self, outside: Value) -> Value:
        if outside.node and is_weight(outside):
            return self.apply(outside.node.op, [], outside.attrs)[0]
        value = self.parameter(Spec(outside.dtype, outside.shape))
        self.constants[value] = outside
        return value

    def counter(self, values: Array, dtype: DType) -> Value:
        value = self.slice_of(self.outer.constant(values, dtype))
        self.known[value] = values
        return value

    def is_fixed(self, value: Value) -> bool:
        return value in self.constants or is_weight(value)

    def is_from_outside(self, value: Value) -> bool:
        return value in self.slices or self.is_fixed(value)

    def is_early(self, value: Value) -> bool:
        return value.constant is not None or (bool(value.size) and self.is_from_outside(value))

    def outside(self, value: Value) -> Value:
        if value.node:
            return self.outer.apply(value.node.op, [], value.attrs)[0]
        return self.slices[value] if value in self.slices else self.constants[value]

    def may_stack(self, value: Value) -> bool:
        return 0 < (value.size or 0) * self.count <= _MOST_HOISTED

    def may_hoist(self, node: Node) -> bool:
        return self.may_stack(node.outputs[0]) and all(map(self.is_early, node.inputs))


@rule(_HOISTING, *ELEMENTWISE, "Reshape", "Transpose", "BatchMatMulV2", "Conv2D", "Sum")
def hoist_fixed(inner: Any, node: Node) -> Any:
    if not all(map(inner.is_fixed, node.inputs)) or not node.outputs[0].size:
        return None
    with handled_by(inner.outer):
        (result,) = inner.outer.apply(node.op, list(map(inner.outside, node.inputs)), node.attrs)
    return inner.fixed(result)


@rule(_HOISTING, *DRAWS)
def hoist_draw(inner: Any, node: Node) -> Any:
    if not (is_unseeded_draw(node) and inner.may_hoist(node)):
        return None
    with handled_by(inner.outer):
        inner.outer.name = inner.name
        return inner.slice_of(again(node, (inner.count, *node.outputs[0].static)))


@rule(_HOISTING, *ELEMENTWISE)
def hoist_elementwise(inner: Any, node: Node) -> Any:
    (result,) = node.outputs
    if not inner.may_hoist(node):
        return None
    if (values := over_rounds(result, inner.known, inner.count)) is not None:
        return inner.counter(values, result.dtype)
    with handled_by(inner.outer):
        operands = []
        for value in node.inputs:
            shape = inner.count, *[1] * (len(result.static) - len(value.static)), *value.static
            whole = inner.outside(value)
            operands.append(raw.Reshape(whole, shape) if value in inner.slices else whole)
        return inner.slice_of(again(node, *operands))


@rule(_HOISTING, "Reshape", "StridedSlice")
def hoist_view(inner: Any, node: Node) -> Any:
    if node.inputs[0] not in inner.slices or not inner.may_hoist(node):
        return None
    with handled_by(inner.outer):
        whole = inner.outside(node.inputs[0])
        if node.op.name == "Reshape":
            return inner.slice_of(raw.Reshape(whole, (inner.count, *node.outputs[0].static)))
        ranges = ranges_of(node)
        return (
            None if ranges is None else inner.slice_of(sliced(whole, [range(inner.count), *ranges]))
        )


@rule(_HOISTING, "Pack")
def pack_counters(inner: Any, node: Node) -> Any:
    parts: list[Any] = [over_rounds(value, inner.known, inner.count) for value in node.inputs]
    if node.outputs[0].rank != 1 or any(part is None for part in parts):
        return None
    return inner.counter(np.stack(parts, 1), node.outputs[0].dtype)


def _picked(inner: Round, source: Value, axis: int, indices: Array) -> Value | None:
    """What each round takes from a fixed tensor, as a slice of all that the rounds take."""
    size = source.static[axis]
    is_small = (source.size or 0) // size * inner.count <= _MOST_HOISTED
    if not (is_small and 0 <= indices.min() <= indices.max() < size):
        return None
    with handled_by(inner.outer):
        order = [axis, *(each for each in range(len(source.static)) if each != axis)]
        return inner.slice_of(taken(raw.Transpose(inner.outside(source), order), indices))


@rule(_HOISTING, "GatherV2")
def hoist_gather(inner: Any, node: Node) -> Any:
    source, index, axis = node.inputs
    if not (source.size and inner.is_fixed(source) and ints(axis)) or node.attrs["batch_dims"]:
        return None
    if index.rank or (indices := over_rounds(index, inner.known, inner.count)) is None:
        return None
    return _picked(inner, source, ints(axis)[0] % len(source.static), indices)


def moving_index(
    inner: Round, shape: Sequence[int], bounds: Sequence[Value], masks: Masks
) -> tuple[int, Array] | None:
    """For `x[i]` or `x[:, i]`, where `i` counts the rounds: the axis, and each round's index."""
    if (found := _bounds(inner, bounds, masks)) is None:
        return None
    begins, _, moving = found
    if len(moving) != 1 or not masks.shrink_axis_mask >> (axis := moving[0]) & 1:
        return None
    if (masks.begin_mask | masks.end_mask) >> axis & 1:
        return None
    indices = begins[:, axis].astype(np.int64)
    indices[indices < 0] += shape[axis]
    return axis, indices


def _bounds(
    inner: Round, bounds: Sequence[Value], masks: Masks
) -> tuple[Array, Array, list[int]] | None:
    """Where a plain slice begins and ends in each round, and the axes on which that changes."""
    begin, end, step = bounds
    begins, ends = inner.known.get(begin), inner.known.get(end, end.constant)
    if begins is None or ends is None:
        return None
    if masks.ellipsis_mask or masks.new_axis_mask or set(ints(step)) != {1}:
        return None
    ends = np.broadcast_to(ends, begins.shape)
    return begins, ends, np.flatnonzero(((begins != begins[0]) | (ends != ends[0])).any(0)).tolist()


@rule(_HOISTING, "StridedSlice")
def hoist_index(inner: Any, node: Node) -> Any:
    (source, *bounds), masks, step = node.inputs, Masks.of(node.attrs), node.inputs[-1]
    found = _bounds(inner, bounds, masks) if source.size and inner.is_fixed(source) else None
    if found is None:
        return None
    begins, ends, moving = found
    if not moving:
        return again(node, source, begins[0], ends[0], step)
    if (index := moving_index(inner, source.static, bounds, masks)) is None:
        return None
    axis, indices = index
    if (row := _picked(inner, source, axis, indices)) is None:
        return None
    # The row goes back to its place, for the rest of the slice to apply.
    shape = [1 if at == axis else size for at, size in enumerate(source.static)]
    first, last = begins[0].copy(), ends[0].copy()
    first[axis], last[axis] = 0, 1
    return again(node, raw.Reshape(row, shape), first, last, step)


@rule(_HOISTING, "BatchMatMulV2")
def hoist_product(inner: Any, node: Node) -> Any:
    left, right = node.inputs
    is_plain = not (node.attrs["adj_x"] or node.attrs["adj_y"]) and right.rank == 2
    if not (is_plain and left.size and right.size and inner.is_fixed(right)):
        return None
    if left in inner.slices and inner.may_hoist(node):
        with handled_by(inner.outer):
            return inner.slice_of(raw.BatchMatMulV2(inner.outside(left), inner.outside(right)))
    # A TF1 cell joins its input and its state, and multiplies them by one matrix.
    if left.op != "ConcatV2" or ints(left.inputs[-1]) not in ((-1,), (len(left.static) - 1,)):
        return None
    parts = [part for part in left.inputs[:-1] if part.size]
    if not any(part in inner.slices for part in parts):
        return None
    products, start = [], 0
    for part in parts:
        rows = range(start, start := start + part.static[-1])
        products.append(raw.BatchMatMulV2(part, sliced(right, [rows, range(right.static[1])])))
    return sum(products[1:], products[0])
