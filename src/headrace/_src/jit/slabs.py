"""Finds runs of small steps that can work on a few rows of the batch at a time.

Each such step is too small to share between threads, and together they outgrow the first-level
cache. A slab of rows goes through all of them on one thread. A sum over the batch, such as a
weight's gradient, leaves one part for each slab, and the parts are added afterwards.
"""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from headrace._src.graph.ir import Function, Node, Value
from headrace._src.jit import support
from headrace._src.jit.kernels.arithmetic import REDUCTIONS
from headrace._src.opkit.core_ops import ELEMENTWISE

PART = -1  # In place of an axis: the value is one slab's term of a sum.

# For each axis, something that equals that of each axis which runs along with it, or None.
Labels: TypeAlias = Sequence[Hashable]

_FEWEST_ROWS, _FEWEST_NODES, _MOST_SEEDS = 16, 8, 3
_SLAB_ELEMENTS = 2048  # In the largest value, so that several fit the first-level cache.
_LARGEST_SLAB = 32 * 1024  # Past this, no cache gains, and each step is better shared by itself.
# In multiply-adds. A larger step is shared well by itself, and a smaller run is not worth a thread.
_LARGEST_STEP, _LEAST_WORK = 2_500_000, 1_000_000
_ELEMENT_WORK = 4  # What moving one element costs, in the same unit.
_PARTS_SHARE = 8  # Writing and adding the parts of sums may be one in so much of the work.


@dataclasses.dataclass
class Region:
    rows: int
    # Each node, with the axis along which it takes each input in slabs, or None for all of it.
    nodes: dict[Node, list[int | None]] = dataclasses.field(default_factory=dict)
    axes: dict[Value, int] = dataclasses.field(default_factory=dict)
    later: set[Node | None] = dataclasses.field(default_factory=set)  # They need all the rows.
    slabs: int = 0

    @property
    def work(self) -> int:
        return sum(map(_work, self.nodes))


def find_region(function: Function) -> Region | None:
    """The number of slabs follows from the shapes alone, so that sums do not depend on threads."""
    seeds = [each for each in function.parameters if (each.static or (0,))[0] >= 2 * _FEWEST_ROWS]
    regions = [grown(function, [seed]) for seed in seeds[:_MOST_SEEDS]]
    return max(filter(_is_worthwhile, regions), key=lambda each: each.work, default=None)


def _work(node: Node) -> int:
    if node.op.name in support.PRODUCTS:
        return support.multiply_adds(node)
    sizes = (value.size or 0 for value in (node.inputs[0], *node.outputs))
    return 0 if node.op.name in support.VIEWS else _ELEMENT_WORK * max(sizes)


def _is_worthwhile(region: Region) -> bool:
    if len(region.nodes) < _FEWEST_NODES or max(map(_work, region.nodes)) > _LARGEST_STEP:
        return False
    sizes = [(value.size or 0, axis) for value, axis in region.axes.items()]
    widest = max(size for size, axis in sizes if axis != PART)
    parts = sum(size for size, axis in sizes if axis == PART) * _ELEMENT_WORK
    for slabs in (2, 4, 8, 16):
        fits = region.rows % slabs == 0 and region.rows // slabs >= _FEWEST_ROWS
        is_needed = slabs == 2 or widest // (slabs // 2) > _SLAB_ELEMENTS
        if fits and is_needed and _PARTS_SHARE * parts * slabs <= region.work:
            region.slabs = slabs
    return widest <= _LARGEST_SLAB * region.slabs and region.work >= _LEAST_WORK


def grown(function: Function, seeds: Sequence[Value]) -> Region:
    """All that can follow these values, which are equally long, in slabs of their first axis."""
    region = Region(seeds[0].static[0], axes=dict.fromkeys(seeds, 0))
    for node in function.nodes:
        if any(value.node in region.later for value in node.inputs):
            region.later.add(node)
        elif any(value in region.axes for value in node.inputs):
            if (found := _split(node, region.axes)) is None:
                region.later.add(node)
            else:
                region.nodes[node], region.axes[node.outputs[0]] = found
    return region


def _split(node: Node, axes: dict[Value, int]) -> tuple[list[int | None], int] | None:
    """The axis of each input and of the result, if the node can work on one slab."""
    given = [axes.get(value) for value in node.inputs]
    if PART in given:
        is_sum = node.op.name == "AddV2" and given == [PART, PART]
        return (given, PART) if is_sum else None
    if (labelled := _labels(node)) is None:
        return None
    inputs, result = labelled
    inputs += [[None] * len(value.static) for value in node.inputs[len(inputs) :]]
    found = {own[axis] for own, axis in zip(inputs, given, strict=True) if axis is not None}
    if len(found) > 1 or (label := found.pop()) is None:
        return None
    taken = [own.index(label) if label in own else None for own in inputs]
    if label in result:
        return taken, result.index(label)
    sums = node.op.name in ("Sum", *support.PRODUCTS) and node.outputs[0].dtype.is_floating
    return (taken, PART) if sums else None


def _from_end(shape: Sequence[int]) -> list[Hashable]:
    """The labels of an operand that broadcasts."""
    return [axis if size > 1 else None for axis, size in enumerate(shape, -len(shape))]


def _by_position(shape: Sequence[int]) -> list[Hashable]:
    """The labels of the axes that a Reshape leaves whole."""
    return [(math.prod(shape[:axis]), size) for axis, size in enumerate(shape)]


def _labels(node: Node) -> tuple[list[Labels], Labels] | None:
    """Those of the first inputs, and of the result."""
    name, shape = node.op.name, node.outputs[0].static
    shapes = [value.static for value in node.inputs]
    first = list(range(len(shapes[0])))
    last = [axis % max(len(first), 1) for axis in _last_integers(node)]
    if name in ELEMENTWISE or name == "BroadcastTo":
        return list(map(_from_end, shapes if name in ELEMENTWISE else shapes[:1])), _from_end(shape)
    if name in REDUCTIONS:
        kept = [None if axis in last else axis for axis in first]
        return [first], kept if node.attrs["keep_dims"] else [x for x in kept if x is not None]
    match name:
        case "BatchMatMulV2":
            left, right, result = (_from_end(each[:-2]) for each in (*shapes, shape))
            return [[*left, *"mk"], [*right, *"kn"]], [*result, *"mn"]
        case "Einsum" if terms := support.einsum_terms(node):
            return [list(terms[0]), list(terms[1])], list(terms[2])
        case "Transpose":
            return [first], last
        case "Reshape":
            return [_by_position(shapes[0])], _by_position(shape)
        case "ConcatV2":
            others = [None if axis in last else axis for axis in first]
            return [others] * (len(shapes) - 1), others
        case "StridedSlice":
            whole = [axis if shape[axis] == shapes[0][axis] else None for axis in first]
            return [whole], whole
        case "GatherV2":
            (axis,) = last
            chosen = [("index", each) for each in range(len(shapes[1]))]
            table = [*first[:axis], None, *first[axis + 1 :]]
            return [table, chosen], [*first[:axis], *chosen, *first[axis + 1 :]]
    return None


def _last_integers(node: Node) -> Sequence[int]:
    takes_axes = node.op.name in (*REDUCTIONS, "Transpose", "ConcatV2", "GatherV2")
    return (node.inputs[-1].known_ints() or ()) if takes_axes else ()
