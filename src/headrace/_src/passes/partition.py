"""Moves runs of compilable nodes into functions of their own, each called by a _Compiled node."""

import collections
from collections.abc import Callable, Collection, Sequence

from headrace._src.core.registry import raw
from headrace._src.graph.ir import Function, Node, Value, is_stateful, is_weight
from headrace._src.passes.surgery import cut_out, dtypes_of, make_node

SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")


def shape_arithmetic(
    function: Function,
    is_numeric: Callable[[Node], bool],
    given: Collection[Value],
    foreseen: Callable[[Node, set[Value]], Sequence[Value]],
) -> set[Value]:
    """The values that follow from shapes, constants and `given` alone, which a plan knows."""
    found = set(given)
    for node in function.nodes:
        if node.op.stateful or node.op.takes_context or not is_numeric(node):
            continue
        varying = [value for value in node.inputs if value.op != "Const"]
        if node.op.name in SHAPE_OPS or (varying and found.issuperset(varying)):
            found.update(node.outputs)
        found.update(foreseen(node, found))
    return found


def partition(
    function: Function,
    native: Collection[Node],
    is_worthwhile: Callable[[Sequence[Node]], bool],
    on_cut: Callable[[Function, Sequence[Value]], None] | None = None,
) -> Function:
    """The function with the `native` nodes gathered into as few calls as their order allows.

    `on_cut` is told of each new function, and of the values that it is called with.
    """
    # Native nodes go on odd levels and the others on even ones, each as early as it can.
    levels: dict[Node | None, int] = {None: 0}
    by_level = collections.defaultdict(list)
    last_stateful = 0
    for node in function.nodes:
        level = max((levels[value.node] for value in node.inputs), default=0)
        if is_stateful(node):
            level = max(level, last_stateful)
        level += level % 2 != (node in native)
        last_stateful = level if is_stateful(node) else last_stateful
        levels[node] = level
        by_level[level].append(node)
    leaving = set(function.results)
    for node in function.nodes:
        leaving.update(value for value in node.inputs if levels[value.node] != levels[node])

    values = {value: value for value in function.parameters}
    first_places = {value: place for place, value in enumerate(function.parameters)}
    last_places = {value: place for place, value in enumerate(function.results)}
    nodes: list[Node] = []
    for level, members in sorted(by_level.items()):
        if level % 2 and is_worthwhile(members):
            used = dict.fromkeys(v for n in members for v in n.inputs if levels[v.node] != level)
            weights = [value.node for value in used if value.node and is_weight(value)]
            inputs = [value for value in used if not is_weight(value)]
            outputs = [value for node in members for value in node.outputs if value in leaving]
            # In the function's own order, a call that is all of it needs no interpreter.
            inputs.sort(key=lambda value: first_places.get(value, len(first_places)))
            outputs.sort(key=lambda value: last_places.get(value, len(last_places)))
            inner = cut_out(members[-1].name, inputs, [*weights, *members], outputs)
            if on_cut:
                on_cut(inner, inputs)
            types = {"Tin": dtypes_of(inputs), "Tout": dtypes_of(outputs)}
            arguments = [values[value] for value in inputs]
            nodes.append(make_node(raw._Compiled, arguments, inner.name, f=inner, **types))
            values.update(zip(outputs, nodes[-1].outputs, strict=True))
            continue
        for node in members:
            arguments = [values[value] for value in node.inputs]
            nodes.append(Node(node.op, arguments, node.attrs, node.name, (), node.outputs))
            nodes[-1].fault = node.fault
            values.update(zip(node.outputs, nodes[-1].outputs, strict=True))
    results = [values[value] for value in function.results]
    return Function(function.name, function.parameters, nodes, results).pruned()
