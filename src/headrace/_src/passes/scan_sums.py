"""Moves the sums that a loop's gradient keeps, one term for each round, to after the loop.

The rounds then only stack what the terms are made from. A weight's gradient becomes one large
product, and no row of the batch meets another inside the loop.
"""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from headrace._src.core.registry import raw
from headrace._src.graph.ir import Node, Value
from headrace._src.opkit.slicing import Masks
from headrace._src.passes.algebra import ints
from headrace._src.passes.rounds import Round, moving_index, taken


class Total(NamedTuple):
    """Of one term over all rounds."""

    needs: Sequence[Value]  # In a round.
    make: Callable[..., Value]  # From their stacks.


def totals_of(
    inner: Round, carried: Mapping[Value, Value], others: Sequence[Value]
) -> dict[Value, list[Total]]:
    """For each parameter that is such a sum, its terms. `carried` has each one's next value."""
    results = [*carried.values(), *others]
    nodes = inner.finish("", results).pruned().nodes
    uses = collections.Counter([*results, *(value for node in nodes for value in node.inputs)])
    found = {}
    for parameter, result in carried.items():
        terms, pending = [], [result]
        while pending:
            value = pending.pop()
            is_sum = value.op == "AddV2" and all(x.shape == result.shape for x in value.inputs)
            if is_sum and uses[value] == 1:
                pending += value.inputs
            else:
                terms.append(value)
        if parameter.dtype.is_floating and uses[parameter] == 1 and parameter in set(terms):
            totals = [_total(inner, term) for term in terms if term is not parameter]
            if all(each and all(map(inner.may_stack, each.needs)) for each in totals):
                found[parameter] = [each for each in totals if each]
    return found


def _total(inner: Round, term: Value) -> Total | None:
    source = term.inputs[0] if term.op == "Reshape" else term
    if source.node is None or (way := _WAYS.get(source.node.op.name)) is None:
        return None
    if (total := way(inner, source.node)) is None:
        return None
    return Total(total.needs, lambda *stacks: raw.Reshape(total.make(*stacks), term.static))


def _of_product(inner: Round, node: Node) -> Total | None:
    left, right = node.inputs
    is_plain = not (node.attrs["adj_x"] or node.attrs["adj_y"]) and left.rank == right.rank == 2
    if not is_plain or left.op != "Transpose":
        return None

    def make(first: Value, second: Value) -> Value:
        first, second = (raw.Reshape(x, (-1, x.static[-1])) for x in (first, second))
        return raw.BatchMatMulV2(raw.Transpose(first, (1, 0)), second)

    return Total((left.inputs[0], right), make) if ints(left.inputs[1]) == (1, 0) else None


def _of_sum(inner: Round, node: Node) -> Total | None:
    source, axes = node.inputs[0], ints(node.inputs[1])
    if not source.size or not axes:
        return None
    shifted = [0, *(axis % len(source.static) + 1 for axis in axes)]
    return Total((source,), lambda stack: raw.Sum(stack, shifted))


def _of_slice(inner: Round, node: Node) -> Total | None:
    """The gradient of `x[i]` or `x[:, i]`, where the rounds take neighbours in some order."""
    _, begin, end, step, row = node.inputs
    whole = node.outputs[0]
    found = whole.size and moving_index(
        inner, whole.static, (begin, end, step), Masks.of(node.attrs)
    )
    if not found:
        return None
    (axis, indices), shape = found, whole.static
    first, stop = int(indices.min()), int(indices.min()) + len(indices)
    is_run = (
        sorted(indices.tolist()) == list(range(first, stop)) and 0 <= first < stop <= shape[axis]
    )
    if not is_run or (row.size or 0) * shape[axis] != whole.size:
        return None

    def make(stack: Value) -> Value:
        rows = raw.Reshape(taken(stack, indices.argsort()), (-1, *np.delete(shape, axis).tolist()))
        rows = raw.Pad(rows, [(first, shape[axis] - stop), *[(0, 0)] * (len(shape) - 1)])
        return raw.Transpose(rows, [*range(1, axis + 1), 0, *range(axis + 1, len(shape))])

    return Total((row,), make)


_WAYS = {"BatchMatMulV2": _of_product, "Sum": _of_sum, "StridedSliceGrad": _of_slice}
