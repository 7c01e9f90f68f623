"""A bet that feature columns have no missing ids, which turns their sparse ops into gathers.

A column finds its ids with Where, and everything after that has a shape that depends on the data.
If the masks are all true, as they nearly always are, those ops' indices follow from shapes alone.
The plan gives one more result, which says whether they were.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.graph.ir import Builder, Function, Node, Value
from headrace._src.graph.order import reachable
from headrace._src.passes.rewriter import Rewriter, Rule, rule
from headrace._src.passes.scan_lists import NoPlan

RULES: dict[str, list[Rule]] = {}

_FILL = "SparseFillEmptyRows"
_POWERS = {"SparseSegmentSum": 0.0, "SparseSegmentSqrtN": 0.5, "SparseSegmentMean": 1.0}
_MOST_IDS = 2048  # With more, the NumPy kernels' time goes into work, not into their calls.


def _is_mask(node: Node) -> bool:
    return node.op.name == "Where" and node.inputs[0].dtype is dtypes.bool_


def masks_to_bet_on(function: Function) -> set[Node]:
    """The Where nodes from which columns take their indices."""

    def sources(node: Node) -> list[Node]:
        count = {_FILL: 1, "SparseReshape": 1, "Reshape": 1, "Gather": 2, "GatherV2": 2}
        return [value.node for value in node.inputs[: count.get(node.op.name, 0)] if value.node]

    found = reachable([node for node in function.nodes if node.op.name == _FILL], sources)
    return set(filter(_is_mask, found))


def foreseen(masks: Collection[Node], node: Node, known: Collection[Value]) -> Sequence[Value]:
    """The node's outputs that a plan knows, given the bet."""
    if node in masks:
        return node.outputs
    if masks and node.op.name == _FILL and node.inputs[0] in known:
        return node.outputs[0], *node.outputs[2:]
    return ()


def is_lookup(node: Node, known: Collection[Value]) -> bool:
    return node.op.name in _POWERS and node.inputs[2] in known


def has_bet(function: Function) -> bool:
    """Of a part that was cut out to be compiled."""
    return any(node.op.name in ("Where", _FILL, *_POWERS) for node in function.nodes)


def with_verdict(function: Function) -> Function:
    builder = Builder()
    masks = [node.inputs[0] for node in function.nodes if _is_mask(node)]
    with handled_by(builder):
        flat = [raw.Reshape(mask, [-1]) for mask in [*masks, np.array([True])]]
        verdict = raw.All(raw.ConcatV2(flat, 0) if masks else flat[0], 0)
    nodes = [*function.nodes, *builder.nodes]
    return Function(function.name, function.parameters, nodes, [*function.results, verdict])


@rule(RULES, "Where")
def assume_all_true(rewriter: Rewriter, node: Node) -> Any:
    (mask,) = node.inputs
    if not _is_mask(node) or not mask.rank or not 0 < (mask.size or 0) <= _MOST_IDS // mask.rank:
        raise NoPlan
    return rewriter.constant(np.argwhere(np.ones(mask.static, bool)), dtypes.int64)


@rule(RULES, _FILL)
def fill_nothing(rewriter: Rewriter, node: Node) -> Any:
    indices, values, shape, _ = node.inputs
    if indices.constant is None or shape.constant is None:
        raise NoPlan
    count, rows = len(indices.constant), int(shape.constant[0])
    _run_length(indices.constant[:, 0], rows)
    is_empty = rewriter.constant(np.zeros(rows, bool), dtypes.bool_)
    order = rewriter.constant(np.arange(count, dtype=np.int64), dtypes.int64)
    return [indices, values, is_empty, order]


def _run_length(ids: Any, count: int) -> int:
    """How often each of `count` segments is named, which must be equally often and in order."""
    length = len(ids) // max(count, 1)
    if not length or not np.array_equal(ids, np.arange(count).repeat(length)):
        raise NoPlan
    return length


@rule(RULES, *_POWERS)
def look_up_runs(rewriter: Rewriter, node: Node) -> Any:
    table, ids, segments = node.inputs
    if segments.constant is None or not (table.size and ids.size and table.dtype.is_floating):
        raise NoPlan
    count = int(segments.constant[-1]) + 1
    length = _run_length(segments.constant, count)
    rows = raw.GatherV2(table, raw.Reshape(ids, [count, length]), 0)
    return raw.Sum(rows, [1]) / length ** _POWERS[node.op.name]
