"""Finds chains of layers on large images that run faster a band of rows at a time.

A thread takes one band through the whole chain, so what lies between the layers never leaves its
cache. The price is that the rows which neighbouring bands share are computed twice.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from headrace._src.graph.ir import Function, Node, Value, is_weight
from headrace._src.jit.fusion import Group, consumers_of, reduces_rows
from headrace._src.jit.narrow_steps import best_neighbours
from headrace._src.jit.steps import Steps
from headrace._src.jit.support import multiply_adds
from headrace._src.jit.winograd_steps import best_size
from headrace._src.opkit.core_ops import ELEMENTWISE

LARGE_BYTES = 400 * 1024  # For each thread. A smaller value stays in the cache anyway.
BAND_BYTES = 640 * 1024  # Of one band's values and the weights.
SPILL_COST = 8  # In multiplies, of writing one element out of the cache and reading it back, each.
_MOST_LAYERS = 8
_WINDOWS = ("Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool")


class Rows(NamedTuple):
    """Row r of a chain's result needs a value's rows from `r * scale + first`, `span` of them."""

    scale: int
    first: int
    span: int

    def height(self, band: int) -> int:
        return (band - 1) * self.scale + self.span


class Chain(NamedTuple):
    nodes: list[Node]  # In order. Only the last one's value is used outside.
    rows: dict[Value, Rows]  # Of the images that the nodes read and make.
    band: int  # Rows of the result.
    gain: float


def needed_rows(node: Node, rows: Rows) -> dict[Value, Rows] | None:
    """What the node reads of each image for these rows, or None if it does not work by rows."""
    name, source = node.op.name, node.inputs[0]
    if node.outputs[0].rank != 4:
        return None
    if name in ELEMENTWISE:
        if any(value.rank == 3 and value.static[0] > 1 for value in node.inputs):
            return None
        images = [value for value in node.inputs if value.rank == 4]
        return {value: rows if value.static[1] > 1 else Rows(0, 0, 1) for value in images}
    if name == "PadV2":
        amounts = node.inputs[1].known_ints() or ()
        return None if any(amounts[:2]) else {source: rows._replace(first=rows.first - amounts[2])}
    if name in _WINDOWS and all(map(is_weight, node.inputs[1:])):
        taps = node.inputs[1].static[0] if node.inputs[1:] else node.attrs["ksize"][1]
        step, gap = node.attrs["strides"][1], node.attrs.get("dilations", (1, 1))[1]
        span = (rows.span - 1) * step + (taps - 1) * gap + 1
        return {source: Rows(rows.scale * step, rows.first * step, span)}
    is_dense = name == "BatchMatMulV2" and is_weight(node.inputs[1]) and node.inputs[1].rank == 2
    return {source: rows} if is_dense or reduces_rows(node) else None


def _bytes(value: Value) -> int:
    return (value.size or 0) * value.dtype.size


class _Search:
    def __init__(self, function: Function, groups: Mapping[Node, Group], steps: Steps) -> None:
        self.groups, self.steps = groups, steps
        self.users = consumers_of(function)
        self.places = {node: place for place, node in enumerate(function.nodes)}

    def layer(self, value: Value) -> set[Node] | None:
        """The nodes of the kernel that makes the value, with any padding after it."""
        if value.node and value.op == "PadV2" and len(self.users[value.inputs[0]]) == 1:
            found = self.layer(value.inputs[0])
            return found and found | {value.node}
        if (group := self.groups.get(value.node) if value.node else None) is None:
            return None
        # These two ways gain more than bands do.
        anchor = group.anchor
        ways = (best_size, best_neighbours) if anchor and anchor.op.name == "Conv2D" else ()
        if anchor and any(way(self.steps, anchor) for way in ways):
            return None
        return group.members | ({group.anchor} if group.anchor else set())

    def best_chain(self, result: Value) -> Chain | None:
        best, nodes = None, self.layer(result)
        for _ in range(_MOST_LAYERS if nodes else 0):
            assert nodes
            read = dict.fromkeys(v for node in self._in_order(nodes) for v in node.inputs)
            large = [
                layer
                for value in read
                if value.node not in nodes
                and _bytes(value) > LARGE_BYTES * self.steps.threads
                and nodes.issuperset(self.users[value])
                and (layer := self.layer(value))
            ]
            if not large or (chain := self._chain(nodes := nodes | large[0])) is None:
                break
            if chain.gain > (best.gain if best else 0):
                best = chain
        return best

    def _in_order(self, nodes: set[Node]) -> list[Node]:
        return sorted(nodes, key=self.places.__getitem__)

    def _chain(self, members: set[Node]) -> Chain | None:
        nodes = self._in_order(members)
        result = nodes[-1].outputs[0]
        rows = {result: Rows(1, 0, 1)}
        for node in reversed(nodes):
            own = rows.get(node.outputs[0])
            if own is None or not own.scale or (needs := needed_rows(node, own)) is None:
                return None
            for value, new in needs.items():
                old = rows.setdefault(value, new)
                if old.scale != new.scale:
                    return None
                first = min(old.first, new.first)
                stop = max(old.first + old.span, new.first + new.span)
                rows[value] = Rows(new.scale, first, stop - first)
        stored = [n.outputs[0] for n in nodes[:-1] if n in self.groups and self._is_stored(n)]
        band = self._band(result, stored, rows, nodes)
        if band is None:
            return None
        bands = -(-result.static[1] // band)
        gain = 2.0 * SPILL_COST * sum(value.size or 0 for value in stored)
        for node in nodes:
            value = node.outputs[0]
            extra = bands * rows[value].height(band) / value.static[1] - 1
            gain -= max(extra, 0) * multiply_adds(node)
        return Chain(nodes, rows, band, gain)

    def _is_stored(self, node: Node) -> bool:
        return self.groups[node].result is node.outputs[0]

    def _band(
        self, result: Value, stored: list[Value], rows: Mapping[Value, Rows], nodes: Sequence[Node]
    ) -> int | None:
        """The most rows that fit in the cache, and leave every thread a fair share of bands."""
        (images, height, *_), threads = result.static, self.steps.threads
        room = BAND_BYTES - sum(_bytes(v) for node in nodes for v in node.inputs if is_weight(v))
        row_bytes = [(rows[v], _bytes(v) // math.prod(v.static[:2])) for v in stored]
        for band in sorted({-(-height // bands) for bands in range(1, height + 1)}, reverse=True):
            rounds = images * -(-height // band)
            is_fair = rounds % threads == 0 or rounds >= 6 * threads
            if is_fair and sum(each.height(band) * size for each, size in row_bytes) <= room:
                return band
        return None


def find_chains(function: Function, groups: Mapping[Node, Group], steps: Steps) -> list[Chain]:
    results = [group.result for node, group in groups.items() if group.result.node is node]
    images = [value for value in results if value.rank == 4]
    if not any(_bytes(value) > LARGE_BYTES * steps.threads for value in images):
        return []
    search, chains = _Search(function, groups, steps), []
    taken: set[Node | None] = set()
    for value in images:  # The last comes first.
        if value.node not in taken and (chain := search.best_chain(value)):
            chains.append(chain)
            taken.update(chain.nodes)
    return chains
