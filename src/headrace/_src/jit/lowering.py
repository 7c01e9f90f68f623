"""From a function of core ops with known shapes to steps over views."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.core.weights import Weight
from headrace._src.graph.ir import Function, Node, Value, is_weight, weight_of
from headrace._src.jit.anchors import add_anchored
from headrace._src.jit.attention_steps import add_attention, with_attention
from headrace._src.jit.band_steps import add_bands, with_chains
from headrace._src.jit.bands import find_chains
from headrace._src.jit.fusion import Group, grouped
from headrace._src.jit.grid_steps import add_copy, add_rows, dense_copy
from headrace._src.jit.memory import aligned_copy
from headrace._src.jit.slab_steps import add_slabs, with_slabs
from headrace._src.jit.slabs import find_region
from headrace._src.jit.split_loop_steps import add_loop
from headrace._src.jit.steps import Step, Steps, fused
from headrace._src.jit.support import slice_ranges
from headrace._src.jit.views import View, merged

_NESTS = ("_Scan", "_Compiled")


class Lowered(NamedTuple):
    inputs: list[View]
    steps: list[Step]
    outputs: list[View]


def lower(function: Function, steps: Steps) -> Lowered:
    groups = grouped(function := with_attention(function, steps.threads))
    if chains := find_chains(function, groups, steps):
        groups = grouped(function := with_chains(function, chains))
    elif region := find_region(function):
        groups = grouped(function := with_slabs(function, region))
    lowering = _Lowering(function, groups, steps, {}, {})
    inputs = [lowering.define(value) for value in function.parameters]
    # NumPy copies a result out, and is slow where it has to transpose.
    outputs = [
        view if merged(view.axes)[-1][1] in (0, 1) else dense_copy(steps, view)
        for view in lowering.results()
    ]
    return Lowered(inputs, steps.steps, outputs)


def _lower_within(
    steps: Steps, function: Function, inputs: Sequence[View], homes: Mapping[Value, View]
) -> list[View]:
    views = dict(zip(function.parameters, inputs, strict=True))
    return _Lowering(function, grouped(function), steps, views, homes).results()


def _ints(value: Value) -> Sequence[int]:
    return value.known_ints() or ()


def _parts(node: Node, whole: View) -> list[tuple[Value, View]]:
    """Where the inputs of a ConcatV2 or PadV2 lie in its result."""
    ranges = [range(size) for size in whole.shape]
    if node.op.name == "PadV2":
        pairs = zip(_ints(node.inputs[1])[::2], node.inputs[0].static, strict=True)
        return [(node.inputs[0], whole.sliced([range(start, start + n) for start, n in pairs]))]
    parts, start, axis = [], 0, _ints(node.inputs[-1])[0]
    for value in node.inputs[:-1]:
        ranges[axis] = range(start, start := start + value.static[axis])
        parts.append((value, whole.sliced(ranges)))
    return parts


class _Lowering:
    def __init__(
        self,
        function: Function,
        groups: Mapping[Node, Group],
        steps: Steps,
        views: dict[Value, View],
        homes: Mapping[Value, View],
    ) -> None:
        self.function, self.groups, self.steps, self.views = function, groups, steps, views
        self._lower_within = functools.partial(_lower_within, steps)
        # Where a value should be written, so that padding or joining it copies nothing.
        self.homes: dict[Value, View] = {}
        self._copy_homes: dict[Value, View] = {}  # The same, should a Reshape have to copy.
        for value, home in homes.items():
            self._offer(value, home)
        for node in reversed(function.nodes):
            if node.op.name in ("ConcatV2", "PadV2"):
                for value, part in _parts(node, self._home(node.outputs[0])):
                    self._offer(value, part)

    def _offer(self, value: Value, home: View | None) -> None:
        while home and value.op == "Reshape" and value.node not in self.groups:
            self._copy_homes.setdefault(value, home)
            value = value.inputs[0]
            home = home.reshaped(value.static)
        is_written = value.node in self.groups or value.op in (None, "ConcatV2", *_NESTS)
        # A producer stores whole vectors best, and its other readers load them best.
        if home and is_written and (home.strides[-1:] in ((), (1,)) or home.shape[-1] == 1):
            self.homes.setdefault(value, home)

    def _home(self, value: Value) -> View:
        if value not in self.homes:
            border = None
            if value.op == "PadV2":
                fill = np.asarray(value.inputs[2].constant)
                border = fill.tobytes(), value.dtype, value.static, tuple(_ints(value.inputs[1]))
            self.homes[value] = View.fresh(value.dtype, value.static, border=border)
        return self.homes[value]

    def define(self, value: Value) -> View:
        self.views[value] = self._home(value)
        return self.views[value]

    def view_of(self, value: Value, in_place: bool = False) -> View:
        """With `in_place`, a weight gains no spare bytes, so nothing may load past it."""
        if not is_weight(value):
            return self.views[value]
        prepare = _contiguous if in_place else aligned_copy
        weight = Weight.derived(prepare, prepare, weight_of(value))
        return View.fresh(value.dtype, value.static, weight=weight)

    def results(self) -> list[View]:
        for node in self.function.nodes:
            self._add(node)
        return list(map(self.view_of, self.function.results))

    def _add(self, node: Node) -> None:
        value, self.steps.name = node.outputs[0], node.name
        if node.op.name == "_Scan":
            stacks = list(map(self.define, node.outputs[node.attrs["carried"] :]))
            states = add_loop(self.steps, node, self.view_of, stacks, self._lower_within)
            self.views.update(zip(node.outputs, states, strict=False))
        elif node.op.name == "_Compiled" and "slabs" in node.attrs:
            inputs, results = list(map(self.view_of, node.inputs)), map(self.define, node.outputs)
            add_slabs(self.steps, node, inputs, list(results), self._lower_within)
        elif node.op.name == "_Compiled":
            inputs = list(map(self.view_of, node.inputs))
            add = add_attention if "ties" in node.attrs else add_bands
            add(self.steps, node, inputs, self.define(value), self._lower_within)
        elif node in self.groups:
            if self.groups[node].result is value:
                self._add_group(self.groups[node])
        elif node.op.name in ("ConcatV2", "PadV2"):
            for source, part in _parts(node, self.define(value)):
                view = self.view_of(source)
                if not view.is_same(part):
                    add_copy(self.steps, view, part)
        elif not is_weight(value):
            self.views[value] = self._viewed(node, self.view_of(node.inputs[0]))

    def _add_group(self, group: Group) -> None:
        work = fused(group, self.view_of, self.define(group.result))
        if group.anchor:
            add_anchored(self.steps, group.anchor, work, self.view_of)
        else:
            add_rows(self.steps, work, group.reduces, group.result.static != group.shape)

    def _copied(self, value: Value, source: View) -> View:
        """The result of a Reshape that strides cannot express."""
        home = self._copy_homes.get(value)
        if not home or home.strides[-1] != 1 or not home.reshaped(source.shape):
            home = View.fresh(value.dtype, value.static)
        destination = home.reshaped(source.shape)
        assert destination
        add_copy(self.steps, source, destination)
        return home

    def _viewed(self, node: Node, source: View) -> View:
        shape, rank = node.outputs[0].static, len(source.shape)
        match node.op.name:
            case "Reshape":
                return source.reshaped(shape) or self._copied(node.outputs[0], source)
            case "Transpose":
                return source.transposed(_ints(node.inputs[1]))
            case "BroadcastTo":
                return source.broadcast(shape)
            case "ReverseV2":
                flipped = {axis % rank for axis in _ints(node.inputs[1])}
                return source.sliced(
                    [range(n)[:: -1 if axis in flipped else 1] for axis, n in enumerate(shape)]
                )
        return source.sliced(slice_ranges(node) or [])


def _contiguous(array: Array) -> Array:
    return np.require(array, requirements=["C", "A"])
