"""Counting the values in each row, where the input or the result is sparse or ragged."""

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, describe, invalid, op
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.sparse import (
    check_bounds,
    count_in,
    filled,
    row_ids,
    row_lengths,
    row_major_order,
    run_starts,
    sparse_result,
    sparse_sizes,
)
from headrace._src.opkit.types import INDICES, WIDE_FLOATS

_Sparse = tuple[Array, Array, Array]
_WEIGHTS = INDICES | WIDE_FLOATS
_COUNTED = (
    "weights: output_type "
    "-> output_indices: int64, output_values: output_type, output_dense_shape: int64"
)


def _entries(rows: Array, values: Array, weights: Array, size: int | None) -> tuple[Array, ...]:
    """The row, value and weight of each entry below `size`. With no weights, each counts 1."""
    values = values.reshape(-1)
    if (least := values.min(initial=0)) < 0:
        raise invalid(f"the values must not be negative, got {least}")
    weights = weights.reshape(-1) if weights.size else np.ones(len(values), weights.dtype)
    if size is None:
        return rows, values, weights
    inside = values.astype(np.int64) < size
    return rows[inside], values[inside], weights[inside]


def _sparse_rows(indices: Array, shape: Array) -> tuple[Array, tuple[int, ...]]:
    """The row of each entry, and the shape of the batch: none for a vector."""
    if len(shape) == 1:
        return np.zeros(len(indices), np.int64), ()
    check_bounds(indices[:, :1], shape[:1])
    return indices[:, 0], (int(shape[0]),)


def _ragged_rows(splits: Array, values: Array) -> tuple[Array, tuple[int, ...]]:
    return row_ids(row_lengths(splits, values.size)), (len(splits) - 1,)


def _bins(
    rows: Array, batch: tuple[int, ...], values: Array, weights: Array, size: int, binary: bool
) -> Array:
    rows, values, weights = _entries(rows, values, weights, size)
    counts = filled((*batch, size), np.zeros((), weights.dtype))
    if binary:
        counts.reshape(-1)[rows * size + values] = 1
    else:
        np.add.at(counts.reshape(-1), rows * size + values, weights)
    return counts


@op(
    "indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T -> output: T",
    Tidx=INDICES,
    T=_WEIGHTS,
    reads=["size"],
)
def SparseBincount(
    indices: Array,
    values: Array,
    dense_shape: Array,
    size: Array,
    weights: Array,
    *,
    binary_output: bool = False,
) -> Array:
    """For each row, how often each number below `size` occurs."""
    return _bins(*_sparse_rows(indices, dense_shape), values, weights, size.item(), binary_output)


@op(
    "splits: int64, values: Tidx, size: Tidx, weights: T -> output: T",
    Tidx=INDICES,
    T=_WEIGHTS,
    reads=["size"],
)
def RaggedBincount(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    """For each row, how often each number below `size` occurs."""
    return _bins(*_ragged_rows(splits, values), values, weights, size.item(), binary_output)


def _check_weights(values: Spec, weights: Spec) -> None:
    if weights.size:
        merge_shapes(values.shape, weights.shape, what="the shapes of the values and the weights")


def _counted_rank(indices: Spec, values: Spec, dense_shape: Spec, weights: Spec) -> int | None:
    _check_weights(values, weights)
    if (rank := sparse_sizes(indices, values, dense_shape)[1]) == 0:
        raise invalid("the sparse tensor must have rank 1 or more, got 0")
    return rank and min(rank, 2)


@SparseBincount.shape
def _sparse_bins_shape(
    indices: Spec, values: Spec, shape: Spec, size: Spec, weights: Spec
) -> Shape:
    rank, count = _counted_rank(indices, values, shape, weights), count_in(size, "size")
    return None if rank is None else (None, count)[-rank:]


@RaggedBincount.shape
def _ragged_bins_shape(splits: Spec, values: Spec, size: Spec, weights: Spec) -> Shape:
    _check_weights(values, weights)
    (length,) = splits.dims(1, "splits")
    return length and length - 1, count_in(size, "size")


def _counts(
    rows: Array,
    batch: tuple[int, ...],
    values: Array,
    weights: Array,
    options: tuple[int, int, bool],
) -> _Sparse:
    least, most, binary = options
    rows, values, weights = _entries(rows, values, weights, most if most >= 0 else None)
    keys = np.column_stack((rows, values))
    order = row_major_order(keys)
    starts = run_starts(keys[order])
    totals = np.ones(len(starts)) if binary else np.add.reduceat(weights[order], starts)
    size = most if most >= 0 else max(int(values.max(initial=0)) + 1, least)
    return keys[order[starts], 1 - len(batch) :], totals, np.array([*batch, size])


@op(f"values: T, {_COUNTED}", T=INDICES, output_type=_WEIGHTS)
def DenseCountSparseOutput(
    values: Array, weights: Array, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> _Sparse:
    """For each row, how often each number occurs, as a sparse tensor."""
    batch = values.shape[:-1]
    rows = np.arange(batch[0] if batch else 1).repeat(values.shape[-1])
    return _counts(rows, batch, values, weights, (minlength, maxlength, binary_output))


@op(f"indices: int64, values: T, dense_shape: int64, {_COUNTED}", T=INDICES, output_type=_WEIGHTS)
def SparseCountSparseOutput(
    indices: Array,
    values: Array,
    dense_shape: Array,
    weights: Array,
    *,
    binary_output: bool,
    minlength: int = -1,
    maxlength: int = -1,
) -> _Sparse:
    """For each row, how often each number occurs, as a sparse tensor."""
    check_bounds(indices, dense_shape)
    options = minlength, maxlength, binary_output
    return _counts(*_sparse_rows(indices, dense_shape), values, weights, options)


@op(f"splits: int64, values: T, {_COUNTED}", T=INDICES, output_type=_WEIGHTS)
def RaggedCountSparseOutput(
    splits: Array,
    values: Array,
    weights: Array,
    *,
    binary_output: bool,
    minlength: int = -1,
    maxlength: int = -1,
) -> _Sparse:
    """For each row, how often each number occurs, as a sparse tensor."""
    options = minlength, maxlength, binary_output
    return _counts(*_ragged_rows(splits, values), values, weights, options)


@DenseCountSparseOutput.shape
def _dense_counts_shape(values: Spec, weights: Spec) -> tuple[Shape, ...]:
    _check_weights(values, weights)
    if values.rank not in (None, 1, 2):
        raise invalid(f"the values must have rank 1 or 2, got shape {describe(values.shape)}")
    return sparse_result(values.rank)


@SparseCountSparseOutput.shape
def _sparse_counts_shape(*inputs: Spec) -> tuple[Shape, ...]:
    return sparse_result(_counted_rank(*inputs))


@RaggedCountSparseOutput.shape
def _ragged_counts_shape(splits: Spec, values: Spec, weights: Spec) -> tuple[Shape, ...]:
    _check_weights(values, weights)
    splits.dims(1, "splits")
    return sparse_result(2)
