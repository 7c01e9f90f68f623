"""Attention a block of scores at a time, so that the scores never leave a thread's cache.

Attention here is a product, then elementwise work with reductions along each row, then a product
that sums over those rows, with nothing else reading what lies between.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Builder, Function, Node, Value, is_weight
from headrace._src.jit.fusion import consumers_of, reduces_rows
from headrace._src.jit.grid_steps import add_copy
from headrace._src.jit.loop_steps import Lower
from headrace._src.jit.steps import Steps
from headrace._src.jit.support import CONTRACTIONS, product_terms
from headrace._src.jit.views import View
from headrace._src.opkit.core_ops import ELEMENTWISE

LEAST_SCORES = 32 * 1024  # Fewer stay in the cache anyway.
BLOCK_SCORES = 40 * 1024
_FEWEST_ROWS = 48  # Each block reads all of its keys and values, and may transpose them.

# For each axis of a value, the axis of the scores with which it is cut, or None.
Ties = tuple[int | None, ...]


def with_attention(function: Function, threads: int) -> Function:
    """The function with a _Compiled node for each attention. Its `f` computes one block."""
    users, found = consumers_of(function), {}
    places = {node: place for place, node in enumerate(function.nodes)}
    inside: set[Node] = set()
    for node in function.nodes:
        is_large = node.op.name in CONTRACTIONS and (node.outputs[0].size or 0) >= LEAST_SCORES
        members = _members(node, users) if is_large else None
        if members and inside.isdisjoint(members):
            nodes = sorted(members, key=places.__getitem__)
            found[nodes[-1]] = nodes
            inside |= members
    if not found:
        return function
    copies, values = [], {value: value for value in function.parameters}
    for node in function.nodes:
        op, inputs, attrs = node.op, node.inputs, node.attrs
        if node in found:
            op, (inputs, attrs) = raw._Compiled, _one_block(found[node], threads)
        elif node in inside:
            continue
        copies.append(Node(op, [values[x] for x in inputs], attrs, node.name, (), node.outputs))
        values.update(zip(node.outputs, copies[-1].outputs, strict=True))
    results = [values[value] for value in function.results]
    return Function(function.name, function.parameters, copies, results).pruned()


def _members(first: Node, users: Mapping[Value, list[Node | None]]) -> set[Node] | None:
    shape = first.outputs[0].static
    members, pending, exits = {first}, [first.outputs[0]], []
    while pending:
        value = pending.pop()
        for user in users[value]:
            if user is None or not (user.op.name in ELEMENTWISE or reduces_rows(user)):
                exits.append((user, value))
            elif user.outputs[0].static not in (shape, (*shape[:-1], 1)):
                return None
            elif user not in members:
                members.add(user)
                pending.append(user.outputs[0])
    if len(exits) != 1 or len(shape) < 2 or not any(map(reduces_rows, members)):
        return None
    ((last, weights),) = exits
    if last is None or last.op.name not in CONTRACTIONS or weights.static != shape:
        return None
    if any(is_weight(value) for value in (*first.inputs, *last.inputs)):
        return None  # Layers with weights want those packed, and read once.
    terms = product_terms(last)
    *kept, summed = terms[last.inputs.index(weights)]
    is_plain = summed not in terms[2] and all(label in terms[2] for label in kept)
    return members | {last} if is_plain else None


def _block(shape: Sequence[int], threads: int) -> list[int]:
    """The largest block of the scores that fits, and leaves every thread a fair share."""
    *sizes, columns = shape
    block = list(sizes)
    for axis, size in enumerate(sizes):
        for block[axis] in sorted({-(-size // parts) for parts in range(1, size + 1)})[::-1]:
            rounds = math.prod(-(-whole // part) for whole, part in zip(sizes, block, strict=True))
            fits = math.prod(block) * columns <= BLOCK_SCORES
            is_fair = rounds % threads == 0 or rounds >= 6 * threads
            if (fits and is_fair) or (axis == len(sizes) - 1 and block[axis] <= _FEWEST_ROWS):
                return block
    return block


def _ties(node: Node, scores: Value) -> list[Ties]:
    """Of each input, and then of the output. `scores` is one of those, in the scores' shape."""
    values, rank = [*node.inputs, *node.outputs], len(scores.static)
    terms: Sequence[Sequence[object]]
    if node.op.name in CONTRACTIONS:
        terms = product_terms(node)
    else:
        terms = [range(rank - len(value.static), rank) for value in values]
    labels = terms[values.index(scores)][:-1]
    cut = {label: axis for axis, label in enumerate(labels) if scores.static[axis] > 1}
    return [
        tuple(cut.get(x) if size > 1 else None for x, size in zip(term, value.static, strict=True))
        for term, value in zip(terms, values, strict=True)
    ]


def _one_block(nodes: Sequence[Node], threads: int) -> tuple[list[Value], dict[str, object]]:
    shape = nodes[0].outputs[0].static
    block, inner = _block(shape, threads), Builder()
    made: dict[Value, Value] = {}
    taken: dict[tuple[Value, Ties], Value] = {}

    def read(value: Value, ties: Ties) -> Value:
        if value in made:
            return made[value]
        if value.node and is_weight(value) and all(axis is None for axis in ties):
            return inner.apply(value.node.op, [], value.attrs)[0]
        if (value, ties) not in taken:
            pairs = zip(ties, value.static, strict=True)
            sizes = tuple(size if axis is None else block[axis] for axis, size in pairs)
            taken[value, ties] = inner.parameter(Spec(value.dtype, sizes))
        return taken[value, ties]

    for node in nodes:
        scores = next(x for x in node.inputs if x in made) if node is nodes[-1] else node.outputs[0]
        *ties, result_ties = _ties(node, scores)
        inner.name = node.name
        inputs = list(map(read, node.inputs, ties))
        (made[node.outputs[0]],) = inner.apply(node.op, inputs, node.attrs)
    pairs = zip(shape, block, strict=False)
    # A last block moves back to fit, and computes some rows again, to the same bits.
    starts = [np.minimum(np.arange(0, size, part), size - part) for size, part in pairs]
    return [value for value, _ in taken], {
        "f": inner.finish(node.name, [made[node.outputs[0]]]),
        "ties": [*(ties for _, ties in taken), result_ties],
        "starts": np.array(list(itertools.product(*starts))),
    }


def add_attention(
    steps: Steps, node: Node, inputs: Sequence[View], result: View, lower: Lower
) -> None:
    function, starts = node.attrs["f"], node.attrs["starts"]
    with steps.side_by_side(len(starts), [*inputs, result]) as nest:

        def moving(view: View, value: Value, ties: Ties) -> View:
            places = np.zeros(len(starts), np.int64)
            for axis, stride in zip(ties, view.strides, strict=True):
                places += 0 if axis is None else starts[:, axis] * stride
            return view.sliced(list(map(range, value.static))).moving(nest, places)

        values = [*function.parameters, *function.results]
        *views, home = map(moving, [*inputs, result], values, node.attrs["ties"])
        (made,) = lower(function, views, {function.results[0]: home})
        if not made.is_same(home):
            add_copy(steps, made, home)
