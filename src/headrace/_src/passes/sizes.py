"""Rules that drop arithmetic on sizes where it can only lead back to what is there already.

The libraries for ragged and sparse tensors write much of it, and since those sizes depend on data,
no plan folds it away.
"""

from collections.abc import Hashable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.graph.ir import Node, Value
from headrace._src.passes.rewriter import Rewriter, Rule, rule

RULES: dict[str, list[Rule]] = {}

_LONGEST = 8  # Sizes in one vector.
_DEEPEST = 8  # Ops that are looked through.
_MAKE_DENSE_SHAPES = ("Shape", "SparseCross", "SparseReshape", "ParseExample", "ParseExampleV2")


def _dimensions(tensor: Value, depth: int) -> list[Hashable]:
    found: list[Hashable] = [(id(tensor), "axis", axis) for axis in range(tensor.rank or 0)]
    if tensor.op == "_EmbedRows":
        found[:1] = _elements(tensor.inputs[3], True, depth)[:1] or found[:1]
    return [x if size is None else size for x, size in zip(found, tensor.shape or (), strict=True)]


def _elements(value: Value, fits: bool, depth: int = _DEEPEST) -> list[Hashable]:
    """For each integer of a short vector, something that is equal only where the integers are.

    With `fits`, they are taken to fit 32 bits. Empty if their number is not known.
    """
    if (value.rank or 0) > 1 or not 0 < (value.size or 0) <= _LONGEST:
        return []
    found = _traced(value, fits, depth - 1) if depth else []
    known = value.ints() or ()
    if len(found) != len(known):
        found = [(id(value), at) for at in range(len(known))]
    return [each if number is None else number for each, number in zip(found, known, strict=True)]


def _traced(value: Value, fits: bool, depth: int) -> list[Hashable]:
    def of(source: Value) -> list[Hashable]:
        return _elements(source, fits, depth) if source.dtype.is_integer else []

    def at(source: Value, start: Value) -> list[Hashable]:
        match start.known_ints():
            case (first,) if first >= 0:
                return of(source)[first : first + (value.size or 0)]
        return []

    match value.op, value.inputs:
        case "Shape", [tensor]:
            return _dimensions(tensor, depth)
        case "Cast", [source] if value.dtype is dtypes.int64 and source.dtype is dtypes.int32:
            return of(source)
        case "Cast", [source] if fits and value.dtype is dtypes.int32:
            return of(source) if source.dtype is dtypes.int64 else []
        case "Pack", parts:
            return [each for part in parts for each in of(part)]
        case "ConcatV2", [*parts, _]:
            return [each for part in parts for each in of(part)]
        case "Prod", [source, _] if source.size == 1:
            return of(source)
        case "Slice", [source, start, _]:
            return at(source, start)
        case "GatherV2", [source, index, _]:
            return at(source, index)
        case "StridedSlice", [source, start, _, _] if value.rank == 0 and source.rank == 1:
            is_plain = not (value.attrs["begin_mask"] or value.attrs["ellipsis_mask"])
            return at(source, start) if is_plain else []
    return []


@rule(RULES, "Reshape")
def drop_reshape_to_own_shape(rewriter: Rewriter, node: Node) -> Any:
    source, shape = node.inputs
    if not source.rank or shape.shape != (source.rank,) or shape.constant is not None:
        return None
    return source if _elements(shape, True) == _dimensions(source, _DEEPEST) else None


@rule(RULES, "SparseReshape")
def drop_sparse_reshape_to_own_shape(rewriter: Rewriter, node: Node) -> Any:
    """Only for shapes that an op has made, since the reshape also checks them."""
    indices, old, new = node.inputs
    if old.op not in _MAKE_DENSE_SHAPES or (indices.shape or ())[1:] != old.shape:
        return None
    sizes = _elements(old, False)
    return [indices, old] if sizes and new.rank == 1 and sizes == _elements(new, False) else None


@rule(RULES, "Minimum")
def drop_equal_bounds(rewriter: Rewriter, node: Node) -> Any:
    """A count of bins is worked out from the data, and then held between two equal bounds."""
    for bound, raised in (node.inputs, node.inputs[::-1]):
        is_count = bound.dtype.is_integer and raised.rank == 0
        if is_count and raised.op == "Maximum" and any(each is bound for each in raised.inputs):
            return bound
    return None


@rule(RULES, "StridedSlice")
def drop_slice_of_no_axis(rewriter: Rewriter, node: Node) -> Any:
    source, *bounds = node.inputs
    return source if source.rank and all(each.shape == (0,) for each in bounds) else None
