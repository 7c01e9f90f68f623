"""Turns the dozen ops with which a feature column embeds ids into one, if those come from strings.

Other columns are left to the bet in `columns.py`, which can make one plan of a whole model.
"""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.graph.ir import Node, Value
from headrace._src.opkit.slicing import Masks
from headrace._src.passes.rewriter import Rewriter, Rule, rule

RULES: dict[str, list[Rule]] = {}

_COMBINERS = {f"SparseSegment{name}": name for name in ("Sum", "Mean", "SqrtN")}
_FROM_STRINGS = ("StringToHashBucketFast", "SparseCross", "LookupTableFindV2")
_FIRST_COLUMN = Masks(
    begin_mask=1, end_mask=1, ellipsis_mask=0, new_axis_mask=0, shrink_axis_mask=2
)


def _holds(value: Value, *numbers: int) -> bool:
    return value.known_ints() == numbers


def _is_output(value: Value, node: Node, index: int) -> bool:
    return value.node is node and value.index == index


def _is_row_of(segments: Value, fill: Node) -> bool:
    """Whether the segments are the first column of the filled indices."""
    if segments.op == "Cast" and segments.dtype is dtypes.int32:
        segments = segments.inputs[0]
    if segments.op != "StridedSlice" or Masks.of(segments.attrs) != _FIRST_COLUMN:
        return False
    indices, begin, _, strides = segments.inputs
    return _is_output(indices, fill, 0) and _holds(begin, 0, 0) and _holds(strides, 1, 1)


def _marks_empty_rows(mask: Value, fill: Node, width: int) -> bool:
    match mask:
        case Value(op="Tile", inputs=[Value(op="Reshape", inputs=[is_empty, column]), counts]):
            return (
                _is_output(is_empty, fill, 2) and _holds(column, -1, 1) and _holds(counts, 1, width)
            )
    return False


def _before_pruning(indices: Value, ids: Value) -> tuple[Value, Value] | None:
    """The entries from which these were taken, by dropping those whose ids are negative."""
    if any(x.op != "GatherV2" or not _holds(x.inputs[2], 0) for x in (indices, ids)):
        return None
    match ids.inputs[1]:
        case Value(op="Reshape", inputs=[Value(op="Where", inputs=[mask]), flat]) as kept:
            is_pruning = (
                mask.op == "GreaterEqual" and _holds(mask.inputs[1], 0) and _holds(flat, -1)
            )
            is_shared = is_pruning and mask.inputs[0] is ids.inputs[0] and indices.inputs[1] is kept
            if is_shared and not (ids.attrs["batch_dims"] or indices.attrs["batch_dims"]):
                return indices.inputs[0], ids.inputs[0]
    return None


@rule(RULES, "Select", "SelectV2")
def embed_rows(rewriter: Rewriter, node: Node) -> Any:
    mask, zeros, combined = node.inputs
    if combined.op not in _COMBINERS or zeros.op != "ZerosLike" or zeros.inputs[0] is not combined:
        return None
    table, ids, segments = combined.inputs
    if ids.op != "SparseFillEmptyRows" or ids.index != 1 or not (fill := ids.node):
        return None
    width = table.shape[1] if table.shape and table.rank == 2 else None
    if not (width and table.dtype is dtypes.float32 and ids.dtype is dtypes.int64):
        return None
    if not (_is_row_of(segments, fill) and _marks_empty_rows(mask, fill, width)):
        return None
    entries, (_, _, shape, default) = _before_pruning(*fill.inputs[:2]), fill.inputs
    if not entries or entries[1].op not in _FROM_STRINGS or not (shape.size and _holds(default, 0)):
        return None
    return raw._EmbedRows(table, *entries, shape, combiner=_COMBINERS[combined.op])
