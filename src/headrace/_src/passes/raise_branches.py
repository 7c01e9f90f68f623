"""Turns TF1 branches (Switch and Merge) into If and Case nodes, where they have that form."""

import collections
from collections.abc import Iterable

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.graph.ir import MERGES, SWITCHES, Function, Node, Value
from headrace._src.graph.order import in_order
from headrace._src.passes.surgery import (
    cut_out,
    dtypes_of,
    make_identity,
    make_node,
    through_identities,
)

# A value is alive if every choice in its guard was made: (selector, branch count, branch).
Choice = tuple[Value, int, int]
Guard = tuple[Choice, ...]


class _NotNested(Exception):
    """The branches do not nest, so the executor has to follow dead values."""


def raise_branches(function: Function) -> Function:
    """The function with its outermost branches raised, or the same object if they cannot be."""
    copy = cut_out(function.name, function.parameters, function.nodes, function.results)
    try:
        return _raise_all(copy)
    except _NotNested:
        return function


class _Guards:
    def __init__(self, function: Function) -> None:
        self.of_node: dict[Node, Guard] = {}
        for node in function.nodes:
            if node.op.name == "ControlTrigger":
                raise _NotNested
            self.of_node[node] = self._merged(node) if node.op.name in MERGES else self._joint(node)
        if any(map(self.of_value, function.results)):
            raise _NotNested

    def of_value(self, value: Value) -> Guard:
        if value.node is None:
            return ()
        guard = self.of_node[value.node]
        if value.op in SWITCHES:
            selector = through_identities(value.inputs[1])
            guard += ((selector, len(value.node.outputs), value.index),)
        return guard

    def _joint(self, node: Node) -> Guard:
        guards = [*map(self.of_value, node.inputs), *(self.of_node[n] for n in node.controls)]
        longest = max(guards, key=len, default=())
        if any(guard != longest[: len(guard)] for guard in guards):
            raise _NotNested
        return longest

    def _merged(self, node: Node) -> Guard:
        guards = list(map(self.of_value, node.inputs))
        if not guards or not all(guards):
            raise _NotNested
        outer, (selector, count, _) = guards[0][:-1], guards[0][-1]
        wanted = {(*outer, (selector, count, branch)) for branch in range(count)}
        if len(guards) != count or set(guards) != wanted:
            raise _NotNested
        return outer


def _groups(function: Function, guards: _Guards) -> list[list[Node]]:
    """The guarded nodes and outermost Merges, in connected groups: one for each If."""
    leaders = {n: n for n in function.nodes if guards.of_node[n] or n.op.name in MERGES}

    def leader(node: Node) -> Node:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for node in leaders:
        for source in node.sources():
            if guards.of_node[source]:
                leaders[leader(source)] = leader(node)
    groups = collections.defaultdict(list)
    for node in leaders:
        groups[leader(node)].append(node)
    return list(groups.values())


def _raise_all(function: Function) -> Function:
    guards = _Guards(function)
    replacements: dict[Node, list[Node]] = {}
    raised = [(group, _raise(group, guards)) for group in _groups(function, guards)]
    for group, (added, merges) in raised:
        replacements |= {node: [] for node in group}
        replacements[group[-1]] = [*added, *merges]
        for merge, inputs in merges.items():
            make_identity(merge, inputs)
            merge.controls = ()
    nodes = [new for node in function.nodes for new in replacements.get(node, [node])]
    for node in nodes:
        if node.op.name in SWITCHES:
            make_identity(node, node.inputs[:1] * len(node.outputs))
    ordered = in_order(nodes, Node.sources)
    if len(ordered) < len(nodes):  # As in a gradient, which goes back into the forward branch.
        raise _NotNested
    return Function(function.name, function.parameters, ordered, function.results)


def _raise(group: list[Node], guards: _Guards) -> tuple[list[Node], dict[Node, list[Value]]]:
    """The new nodes for one group, and the values that each of its Merges then stands for."""
    inner = {node: guards.of_node[node][0] for node in group if guards.of_node[node]}
    merges = [node for node in group if node not in inner]
    ports = {m: {guards.of_value(value)[0]: value for value in m.inputs} for m in merges}
    choices = {*inner.values(), *(choice for merge in merges for choice in ports[merge])}
    if len({choice[:2] for choice in choices}) > 1:
        raise _NotNested
    selector, count, _ = choices.pop()
    captured = list(dict.fromkeys(v for node in group for v in node.inputs if v.node not in inner))
    controls = dict.fromkeys(c for node in group for c in node.controls if c not in inner)
    name = group[-1].name
    branches = []
    for branch in range(count):
        choice = selector, count, branch
        nodes = [node for node in inner if inner[node] == choice]
        results = [ports[merge][choice] for merge in merges]
        branches.append(cut_out(f"{name}/branch_{branch}", captured, nodes, results))
    added = [_choose(selector, branches, captured, name, controls)]
    outputs = {}
    for merge, value in zip(merges, added[0].outputs, strict=True):
        order = [merge.inputs.index(ports[merge][selector, count, b]) for b in range(count)]
        added.append(_choose(selector, list(map(_returning, order)), [], merge.name))
        outputs[merge] = [value, added[-1].outputs[0]]
    return added, outputs


def _returning(number: int) -> Function:
    """A branch for a Merge's second output, which says which of its inputs was alive."""
    node = make_node(raw.Const, [], "index", dtype=dtypes.int32, value=np.array(number, np.int32))
    return Function("index", [], [node], node.outputs)


def _choose(
    selector: Value,
    branches: list[Function],
    inputs: list[Value],
    name: str,
    controls: Iterable[Node] = (),
) -> Node:
    types = {"Tin": dtypes_of(inputs), "Tout": dtypes_of(branches[0].results)}
    if selector.dtype is not dtypes.bool_:
        return make_node(raw.Case, [selector, *inputs], name, controls, branches=branches, **types)
    sides = {"else_branch": branches[0], "then_branch": branches[1], "Tcond": dtypes.bool_}
    return make_node(raw.If, [selector, *inputs], name, controls, **sides, **types)
