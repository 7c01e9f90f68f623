"""Frees a TF1 loop from waiting for its own results.

A gradient adds a counter and stacks to the forward loop. Built under `control_dependencies`, as for
batch normalisation's updates, those wait for nodes that may need the loop's results. TensorFlow
runs the rest of the loop ahead of them; a While node starts as a whole, so the waits have to go.
"""

import collections
from collections.abc import Callable, Iterable, Sequence

from headrace._src.graph.ir import Function, Node, is_stateful
from headrace._src.graph.order import in_order, reachable

Ends = tuple[list[Node], list[Node]]  # A loop's Enter nodes, and its Exit nodes.

_PASSING = ("Enter", "RefEnter", "Identity", "RefIdentity")
_NEW_STACKS = ("Stack", "StackV2")


def drop_circular_waits(
    function: Function, loops: Sequence[Ends], forward_sources: Callable[[Node], Iterable[Node]]
) -> set[Node]:
    """Drops the control edges that no value depends on, and gives the nodes that only held one."""
    starts = {node: enters for enters, exits in loops for node in exits}

    def sources(node: Node) -> Iterable[Node]:
        return starts.get(node) or forward_sources(node)

    if len(in_order(function.nodes, sources)) == len(function.nodes):
        return set()
    followers = collections.defaultdict(list)
    for node in function.nodes:
        for source in {*sources(node), *forward_sources(node)}:
            followers[source].append(node)
    unread = set(function.nodes) - reachable(
        [node for node in function.nodes if node.op.name not in _PASSING]
        + [value.node for value in function.results if value.node],
        _data_sources,
    )
    dropped: set[Node] = set()
    for enters, exits in loops:
        after = reachable(exits, followers.__getitem__)
        late = after.intersection(enters)
        # A control edge comes into a loop as a value that nothing reads.
        dropped |= reachable(late & unread, lambda x: unread.intersection(followers[x]))
        for node in reachable(late - unread, _data_sources) & after:
            if not is_stateful(node) or node.op.name in _NEW_STACKS:
                node.controls = tuple(each for each in node.controls if each not in after)
    for node in function.nodes:
        node.controls = tuple(each for each in node.controls if each not in dropped)
    return dropped


def _data_sources(node: Node) -> list[Node]:
    return [value.node for value in node.inputs if value.node]
