"""Turns the region that `slabs.py` finds into one node, and that node into a nest of steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Builder, Function, Node, Value, is_weight
from headrace._src.jit.fusion import consumers_of
from headrace._src.jit.grid_steps import add_copy, dense_copy
from headrace._src.jit.loop_steps import Lower
from headrace._src.jit.slabs import PART, Region
from headrace._src.jit.steps import Steps
from headrace._src.jit.views import View


def with_slabs(function: Function, region: Region) -> Function:
    """A copy of the function, with a _Compiled node for the region. Its `f` computes one slab."""
    outer, users = Builder(), consumers_of(function)
    values = {value: value for value in function.parameters}

    def copy(node: Node) -> None:
        inputs = [values[value] for value in node.inputs]
        outer.nodes.append(Node(node.op, inputs, node.attrs, node.name, (), node.outputs))
        values.update(zip(node.outputs, outer.nodes[-1].outputs, strict=True))

    for node in function.nodes:
        if node not in region.nodes and node not in region.later:
            copy(node)
    made = [node.outputs[0] for node in region.nodes]
    leaving = [value for value in made if not all(user in region.nodes for user in users[value])]
    slab = Slab(region, leaving)
    axes = [region.axes[value] for value in leaving]
    attrs = {"f": slab.function, "slabs": region.slabs, "axes": (slab.axes, axes)}
    specs = [
        Spec(value.dtype, (region.slabs, *value.static) if axis == PART else value.static)
        for value, axis in zip(leaving, axes, strict=True)
    ]
    inputs = [values[value] for value in slab.inputs]
    outer.nodes.append(call := Node(raw._Compiled, inputs, attrs, slab.function.name, (), specs))
    with handled_by(outer):
        for value, axis, output in zip(leaving, axes, call.outputs, strict=True):
            outer.name = value.node.name if value.node else ""
            values[value] = raw.Sum(output, [0]) if axis == PART else output
    for node in function.nodes:
        if node in region.later:
            copy(node)
    results = [values[value] for value in function.results]
    return Function(function.name, function.parameters, outer.nodes, results).pruned()


class Slab:
    def __init__(self, region: Region, results: Sequence[Value]) -> None:
        self.inputs: list[Value] = []
        self.axes: list[int | None] = []
        self._region, self._inner = region, Builder()
        self._values: dict[tuple[Value, int | None], Value] = {}
        with handled_by(self._inner):
            for node, axes in region.nodes.items():
                self._inner.name, (value,) = node.name, node.outputs
                inputs = list(map(self._read, node.inputs, axes))
                self._values[value, region.axes[value]] = self._copy(node, inputs)
        found = [self._read(value, region.axes[value]) for value in results]
        self.function = self._inner.finish(node.name, found).pruned()

    def _cut(self, sizes: Sequence[int], axis: int | None) -> tuple[int, ...]:
        rows = self._region.rows // self._region.slabs
        return tuple(rows if each == axis else size for each, size in enumerate(sizes))

    def _copy(self, node: Node, inputs: list[Value]) -> Value:
        axis = self._region.axes[node.outputs[0]]
        if node.op.name in ("Reshape", "BroadcastTo"):
            return node.op(inputs[0], self._cut(node.outputs[0].static, axis))
        if node.op.name == "StridedSlice":
            begin, end, step = (list(value.known_ints() or ()) for value in inputs[1:])
            return node.op(inputs[0], begin, self._cut(end, axis), step)
        return self._inner.apply(node.op, inputs, node.attrs)[0]

    def _read(self, value: Value, axis: int | None) -> Value:
        if (value, axis) not in self._values:
            if axis is None and value.node and is_weight(value):
                (found,) = self._inner.apply(value.node.op, [], value.attrs)
            else:
                self.inputs.append(value)
                self.axes.append(axis)
                known = value.constant if axis is None else None
                found = self._inner.parameter(
                    Spec(value.dtype, self._cut(value.static, axis), known)
                )
            self._values[value, axis] = found
        return self._values[value, axis]


def add_slabs(
    steps: Steps, node: Node, inputs: Sequence[View], results: Sequence[View], lower: Lower
) -> None:
    function, count, (taken, given) = (node.attrs[name] for name in ("f", "slabs", "axes"))
    # Or each slab would transpose the same weights again.
    inputs = [
        dense_copy(steps, view) if axis is None and view.is_transposed else view
        for view, axis in zip(inputs, taken, strict=True)
    ]
    with steps.side_by_side(count, [*inputs, *results]) as nest:

        def moving(view: View, axis: Any) -> View:
            if axis is None:
                return view
            axes, (size, stride) = view.axes, view.axes[max(axis, 0)]
            axes[max(axis, 0)] = size // count, stride
            part = view.with_axes(axes[1:] if axis == PART else axes)
            return part.moving(nest, np.arange(count) * (size // count * stride))

        homes = list(map(moving, results, given))
        wanted = dict(zip(function.results, homes, strict=True))
        made = lower(function, list(map(moving, inputs, taken)), wanted)
        for view, home in zip(made, homes, strict=True):
            if not view.is_same(home):
                add_copy(steps, view, home)
