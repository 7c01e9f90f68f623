"""Turns each chain that `bands.py` finds into one node, and that node into a nest of steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Builder, Function, Node, Value, is_weight
from headrace._src.jit.bands import Chain, Rows, needed_rows
from headrace._src.jit.grid_steps import add_copy
from headrace._src.jit.loop_steps import Lower
from headrace._src.jit.steps import Steps
from headrace._src.jit.views import View


def with_chains(function: Function, chains: Sequence[Chain]) -> Function:
    """A copy of the function, with a _Compiled node for each chain. Its `f` computes one band."""
    outer, ends = Builder(), {chain.nodes[-1]: chain for chain in chains}
    inside = {node for chain in chains for node in chain.nodes}
    values = {value: value for value in function.parameters}
    for node in function.nodes:
        attrs, op = node.attrs, node.op
        if node in ends:
            outer.name = node.name
            band = _Band(ends[node], outer, values)
            inputs, op = band.inputs, raw._Compiled
            attrs = {"f": band.function, "rows": band.rows}
        elif node in inside:
            continue
        else:
            inputs = [values[value] for value in node.inputs]
        outer.nodes.append(Node(op, inputs, attrs, node.name, (), node.outputs))
        values.update(zip(node.outputs, outer.nodes[-1].outputs, strict=True))
    results = [values[value] for value in function.results]
    return Function(function.name, function.parameters, outer.nodes, results).pruned()


class _Band:
    """Rows beyond an image's edge are computed like any other, and then replaced by the padding."""

    def __init__(self, chain: Chain, outer: Builder, outside: dict[Value, Value]) -> None:
        self.inputs: list[Value] = []
        self.rows: list[Rows | None] = []  # For each input that is an image.
        self._chain, self._outer, self._outside = chain, outer, outside
        self._inner, self._height = Builder(), chain.nodes[-1].outputs[0].static[1]
        self._values: dict[Value, Value] = {}
        with handled_by(self._inner):
            for node in chain.nodes:
                self._inner.name = node.name
                self._values[node.outputs[0]] = self._copy(node)
        self.function = self._inner.finish(node.name, [self._values[node.outputs[0]]])

    def _copy(self, node: Node) -> Value:
        own = self._chain.rows[node.outputs[0]]
        needs = needed_rows(node, own) or {}
        inputs = [self._read(value, needs.get(value)) for value in node.inputs]
        if node.op.name != "PadV2":
            return self._inner.apply(node.op, inputs, node.attrs)[0]
        source, amounts, fill = inputs[0], np.array(inputs[1].constant), inputs[2]
        if amounts[1].any():
            rows = needs[node.inputs[0]]
            numbers = rows.first + np.arange(rows.height(self._height)).reshape(1, -1, 1, 1)
            is_inside = (numbers >= 0) & (numbers < node.inputs[0].static[1])
            mask = self._outer.constant(is_inside, dtypes.bool_)
            source = raw.SelectV2(self._image(mask, rows._replace(first=0)), source, fill)
        amounts[1] = 0
        return raw.PadV2(source, amounts, fill) if amounts.any() else source

    def _read(self, value: Value, wanted: Rows | None) -> Value:
        held = self._chain.rows.get(value)
        is_still = held is None or (not held.scale and value.static[0] == 1)
        if value not in self._values:
            if value.node and is_weight(value) and is_still:
                self._values[value] = self._inner.apply(value.node.op, [], value.attrs)[0]
            elif held:
                self._values[value] = self._image(self._outside[value], held)
            else:
                self._values[value] = self._parameter(self._outside[value], value.static, None)
        found = self._values[value]
        if held is None or wanted is None or wanted == held:
            return found
        start, (images, _, *rest) = wanted.first - held.first, found.static
        stop = start + wanted.height(self._chain.band)
        return raw.StridedSlice(found, [0, start, 0, 0], [images, stop, *rest], [1] * 4)

    def _image(self, image: Value, rows: Rows) -> Value:
        """A parameter for a band of an image outside, which gains the rows that it lacks."""
        last = rows.first + rows.height(self._height)
        amounts = np.zeros((4, 2), np.int32)
        amounts[1] = max(-rows.first, 0), max(last - image.static[1], 0)
        rows = rows._replace(first=max(rows.first, 0))
        if amounts.any():
            with handled_by(self._outer):
                fill: Any = np.zeros((), dtypes.numpy_dtype(image.dtype))
                if image.op == "PadV2":
                    image, before, fill = image.inputs
                    amounts += np.array(before.constant, np.int32)
                image = raw.PadV2(image, amounts, fill)
        return self._parameter(image, (1, rows.height(self._chain.band), *image.static[2:]), rows)

    def _parameter(self, outside: Value, shape: tuple[int, ...], rows: Rows | None) -> Value:
        self.inputs.append(outside)
        self.rows.append(rows)
        return self._inner.parameter(Spec(outside.dtype, shape))


def add_bands(steps: Steps, node: Node, inputs: Sequence[View], result: View, lower: Lower) -> None:
    function, (images, height, *_) = node.attrs["f"], result.shape
    band = function.results[0].static[1]
    # The last band moves back to fit, and computes some rows again, to the same bits.
    tops = np.minimum(np.arange(0, height, band), height - band)
    with steps.side_by_side(images * len(tops), [*inputs, result]) as nest:

        def moving(view: View, rows: Rows) -> View:
            image_step = view.strides[0] if view.shape[0] > 1 else 0
            places = np.add.outer(
                np.arange(images) * image_step, tops * rows.scale * view.strides[1]
            )
            own = range(rows.first, rows.first + rows.height(band))
            return view.sliced([range(1), own, *map(range, view.shape[2:])]).moving(nest, places)

        pairs = zip(inputs, node.attrs["rows"], strict=True)
        home = moving(result, Rows(1, 0, 1))
        views = [moving(view, rows) if rows else view for view, rows in pairs]
        # Those bits would depend on where a band starts, if sums were rearranged.
        may_reorder, steps.may_reorder = steps.may_reorder, False
        (made,) = lower(function, views, {function.results[0]: home})
        steps.may_reorder = may_reorder
        if not made.is_same(home):
            add_copy(steps, made, home)
