"""Sets along the last axis of dense and sparse tensors."""

import math
from typing import Any, NamedTuple

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, dtypes, invalid, op
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.shapes import merge, merge_shapes
from headrace._src.opkit.sparse import (
    check_bounds,
    check_order,
    filled,
    flat_indices,
    longest,
    positions,
    row_major_order,
    run_lengths,
    run_starts,
    sparse_result,
    sparse_sizes,
)
from headrace._src.opkit.types import SIGNED

_MEMBERS = SIGNED | dtypes.uint8 | dtypes.uint16 | dtypes.string
# For each operation: whether it keeps a member of only the first set, of only the second, of both.
_KEEPS = {
    "a-b": (True, False, False),
    "b-a": (False, True, False),
    "intersection": (False, False, True),
    "union": (True, True, True),
}


class _Sets(NamedTuple):
    shape: tuple[int, ...]  # Of the tensor without its last axis.
    groups: Array  # For each value, the index of its set.
    values: Array


def _dense(values: Array) -> _Sets:
    shape = values.shape[:-1]
    groups = np.indices(shape).reshape(len(shape), math.prod(shape)).T
    return _Sets(shape, groups.repeat(values.shape[-1], 0), values.reshape(-1))


def _sparse(indices: Array, values: Array, shape: Array, *, validate: bool) -> _Sets:
    check_bounds(indices[:, :-1], shape[:-1])
    if validate:
        check_bounds(indices, shape)
        check_order(indices)
    return _Sets(tuple(shape[:-1].tolist()), indices[:, :-1], values)


def _members(groups: Array, values: Array) -> tuple[Array, Array]:
    """The order that sorts the entries by set and value, and where each distinct one starts."""
    keys = np.column_stack((groups, np.unique(values, return_inverse=True)[1]))
    order = row_major_order(keys)
    return order, run_starts(keys[order])


def _combine(a: _Sets, b: _Sets, operation: str) -> tuple[Array, Array, Array]:
    merge_shapes(a.shape, b.shape, what="all dimensions but the last")
    groups, values = np.concatenate((a.groups, b.groups)), np.concatenate((a.values, b.values))
    order, starts = _members(groups, values)
    # The sort is stable, so within a run the first set's entries come first.
    in_a = order[starts] < len(a.values)
    in_b = order[starts + run_lengths(starts, len(order)) - 1] >= len(a.values)
    chosen = order[starts[np.array(_KEEPS[operation.lower()])[in_a + 2 * in_b - 1]]]
    groups = groups[chosen]
    sizes = run_lengths(run_starts(groups), len(groups))
    indices = np.column_stack((groups, positions(sizes)))
    return indices, values[chosen], np.array([*a.shape, longest(sizes)])


def _check_operation(*, set_operation: str) -> None:
    if set_operation.lower() not in _KEEPS:
        raise invalid(f"set_operation must be one of {', '.join(_KEEPS)}; got {set_operation!r}")


def _rank(parts: tuple[Spec, ...]) -> int | None:
    rank = parts[0].rank if len(parts) == 1 else sparse_sizes(*parts)[1]
    if rank is not None and rank < 2:
        raise invalid(f"a tensor of sets must have rank 2 or more, got {rank}")
    return rank


def _define(first: str, second: str) -> None:
    cut = 1 if first == "Dense" else 3

    def kernel(
        *inputs: Any, set_operation: str, validate_indices: bool = True
    ) -> tuple[Array, Array, Array]:
        """The union, intersection or difference of corresponding sets, each sorted."""
        a, b = (
            _dense(parts[0]) if len(parts) == 1 else _sparse(*parts, validate=validate_indices)
            for parts in (inputs[:cut], inputs[cut:])
        )
        return _combine(a, b, set_operation)

    def shape(*inputs: Spec) -> tuple[Shape, ...]:
        return sparse_result(merge(_rank(inputs[:cut]), _rank(inputs[cut:]), "the ranks"))

    operands = [
        f"{x}: T" if kind == "Dense" else f"{x}_indices: int64, {x}_values: T, {x}_shape: int64"
        for x, kind in (("set1", first), ("set2", second))
    ]
    outputs = "result_indices: int64, result_values: T, result_shape: int64"
    name = f"{first}To{second}SetOperation"
    defined = op(f"{', '.join(operands)} -> {outputs}", name=name, T=_MEMBERS)(kernel)
    defined.shape(shape)
    defined.check(_check_operation)


_define("Dense", "Dense")
_define("Dense", "Sparse")
_define("Sparse", "Sparse")


@op("set_indices: int64, set_values: T, set_shape: int64 -> size: int32", T=_MEMBERS)
def SetSize(indices: Array, values: Array, shape: Array, *, validate_indices: bool = True) -> Array:
    """The number of distinct values in each set."""
    sets = _sparse(indices, values, shape, validate=validate_indices)
    order, starts = _members(sets.groups, values)
    sizes = filled(sets.shape, np.zeros((), np.int32))
    np.add.at(sizes.reshape(-1), flat_indices(sets.groups[order[starts]], sets.shape), 1)
    return sizes


@SetSize.shape
def _size_shape(*inputs: Spec) -> Shape:
    rank = _rank(inputs)
    return None if rank is None else (None,) * (rank - 1)


no_gradients("DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation")
SetSize.no_gradient()
