"""Rearranging sparse tensors, and making them dense."""

import math
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import Array, Shape, Spec, describe, invalid, op, raw
from headrace._src.opkit.adjoints import moved_back, positions_in, size_of
from headrace._src.opkit.gradients import shape_of, unbroadcast
from headrace._src.opkit.shapes import merge, merge_shapes, normal_axis, shape_from
from headrace._src.opkit.sparse import (
    check_bounds,
    check_order,
    filled,
    flat_indices,
    is_counting,
    row_major_order,
    sparse_result,
    sparse_sizes,
)
from headrace._src.opkit.types import ANY, INDICES, NUMBERS

_Sparse = tuple[Array, Array, Array]
_OUTPUT = "output_indices: int64, output_values: T, output_shape: int64"


@op(
    "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T "
    "-> dense: T",
    T=ANY,
    Tindices=INDICES,
    reads=["output_shape"],
)
def SparseToDense(
    sparse_indices: Array,
    output_shape: Array,
    sparse_values: Array,
    default_value: Array,
    *,
    validate_indices: bool = True,
) -> Array:
    """A dense tensor with the values at their indices. One value may serve for all."""
    indices = sparse_indices if sparse_indices.ndim == 2 else sparse_indices.reshape(-1, 1)
    shape = tuple(output_shape.tolist())
    is_full = sparse_values.ndim and shape == (len(indices), 1) and is_counting(indices[:, 0])
    if is_full and not np.count_nonzero(indices[:, 1]):
        return sparse_values[:, None]
    check_bounds(indices, output_shape)
    dense = filled(shape, default_value)
    offsets = flat_indices(indices, dense.shape)
    if validate_indices and (offsets[1:] <= offsets[:-1]).any():
        check_order(indices)
    dense.reshape(-1)[offsets] = sparse_values
    return dense


@SparseToDense.shape
def _to_dense_shape(indices: Spec, output_shape: Spec, values: Spec, default_value: Spec) -> Shape:
    default_value.dims(0, "default_value")
    shape = shape_from(output_shape, "output_shape")
    if indices.shape is not None:
        if len(indices.shape) > 2:
            raise invalid(f"the indices must have rank 2 or less, got {describe(indices.shape)}")
        count, rank = (*indices.shape, 1, 1)[:2]
        merge(rank, output_shape.size, "the lengths of an index and of output_shape")
        if values.shape != ():
            merge(count, values.dims(1, "the values")[0], "the counts of indices and values")
    return shape


@op(
    "input_indices: int64, input_shape: int64, new_shape: int64 "
    "-> output_indices: int64, output_shape: int64"
)
def SparseReshape(
    input_indices: Array, input_shape: Array, new_shape: Array
) -> tuple[Array, Array]:
    """The indices in another dense shape, of which one dimension may be -1."""
    old, new = input_shape.tolist(), new_shape.tolist()
    size = math.prod(old)
    if min(old, default=0) < 0 or size >> 63:
        raise invalid(f"the input's shape must be that of a tensor, got {old}")
    if new.count(-1) == 1 and (rest := -math.prod(new)) > 0:
        new[new.index(-1)] = size // rest
    if min(new, default=0) < 0 or math.prod(new) != size:
        raise invalid(f"the new shape must hold {size} elements, got {new_shape.tolist()}")
    if new == old:
        return input_indices, input_shape
    if len(input_indices) and not size:
        raise invalid(f"a tensor with entries must not be empty, got the shape {old}")
    offsets = flat_indices(input_indices, tuple(old))
    indices = np.empty((len(offsets), len(new)), np.int64)
    for axis in range(len(new) - 1, 0, -1):
        offsets, indices[:, axis] = np.divmod(offsets, new[axis])
    indices[:, :1] = offsets[:, None]
    return indices, np.array(new, np.int64)


@SparseReshape.shape
def _reshape_shape(input_indices: Spec, input_shape: Spec, new_shape: Spec) -> tuple[Shape, Shape]:
    count, _ = sparse_sizes(input_indices, None, input_shape)
    (rank,) = new_shape.dims(1, "new_shape")
    return (count, rank), (rank,)


def _fill_rows(indices: Array, values: Array, rows: int, default: Array) -> tuple[Array, ...]:
    ids = indices[:, 0]
    if len(ids) == rows and is_counting(ids):
        return indices, values, np.zeros(rows, bool), ids
    check_bounds(indices[:, :1], np.array([rows]))
    is_empty = filled((rows,), np.array(True))
    is_empty[ids] = False
    added = is_empty.nonzero()[0]
    if not len(added) and (ids[1:] >= ids[:-1]).all():
        return indices, values, is_empty, np.arange(len(ids))
    limits.check_tensor_size((len(added), indices.shape[1]), 8)
    new_indices = np.zeros((len(added), indices.shape[1]), np.int64)
    new_indices[:, 0] = added
    indices = np.concatenate((indices, new_indices))
    values = np.concatenate((values, filled(added.shape, default)))
    order = indices[:, 0].argsort(kind="stable")
    destinations = np.empty_like(order)
    destinations[order] = np.arange(len(order))
    return indices.take(order, 0), values.take(order), is_empty, destinations[: len(ids)]


_FILLED = "output_values: T, empty_row_indicator: bool, reverse_index_map: int64"


@op(
    "indices: int64, values: T, dense_shape: int64, default_value: T "
    f"-> output_indices: int64, {_FILLED}",
    T=ANY,
)
def SparseFillEmptyRows(
    indices: Array, values: Array, dense_shape: Array, default_value: Array
) -> tuple[Array, ...]:
    """Gives each empty row one entry, and groups the entries by row."""
    return _fill_rows(indices, values, int(dense_shape[0]), default_value)


@SparseFillEmptyRows.shape
def _fill_shape(indices: Spec, values: Spec, shape: Spec, default_value: Spec) -> tuple[Shape, ...]:
    count, rank = sparse_sizes(indices, values, shape)
    default_value.dims(0, "default_value")
    if rank == 0:
        raise invalid("the sparse tensor must have rows, got rank 0")
    return (None, rank), (None,), (None,), (count,)


@op(
    "value_rowids: int64, values: T, nrows: int64, default_value: T "
    f"-> output_value_rowids: int64, {_FILLED}",
    T=ANY,
)
def RaggedFillEmptyRows(
    value_rowids: Array, values: Array, nrows: Array, default_value: Array
) -> tuple[Array, ...]:
    """SparseFillEmptyRows for a ragged tensor."""
    indices, *rest = _fill_rows(value_rowids[:, None], values, nrows.item(), default_value)
    return indices[:, 0], *rest


@RaggedFillEmptyRows.shape
def _ragged_fill_shape(ids: Spec, values: Spec, nrows: Spec, default: Spec) -> tuple[Shape, ...]:
    nrows.dims(0, "nrows")
    default.dims(0, "default_value")
    count = merge_shapes(ids.dims(1, "value_rowids"), values.dims(1, "values"))
    return (None,), (None,), (None,), count


_FILL_GRADIENT = "reverse_index_map: int64, grad_values: T -> d_values: T, d_default_value: T"


@op(_FILL_GRADIENT, T=NUMBERS, widen=True)
def SparseFillEmptyRowsGrad(reverse_index_map: Array, grad_values: Array) -> tuple[Array, Array]:
    """The gradients of the original entries, and the sum of the added ones'."""
    check_bounds(reverse_index_map[:, None], np.array(grad_values.shape))
    was_added = np.ones(len(grad_values), bool)
    was_added[reverse_index_map] = False
    return grad_values[reverse_index_map], grad_values[was_added].sum()


RaggedFillEmptyRowsGrad = op(_FILL_GRADIENT, name="RaggedFillEmptyRowsGrad", T=NUMBERS, widen=True)(
    SparseFillEmptyRowsGrad.kernel
)


@SparseFillEmptyRowsGrad.shape
@RaggedFillEmptyRowsGrad.shape
def _fill_gradient_shape(reverse_index_map: Spec, grad_values: Spec) -> tuple[Shape, Shape]:
    grad_values.dims(1, "grad_values")
    return reverse_index_map.dims(1, "reverse_index_map"), ()


@op(
    "input_indices: int64, input_values: T, input_shape: int64 "
    "-> output_indices: int64, output_values: T",
    T=ANY,
)
def SparseReorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    """The entries in row-major order."""
    order = row_major_order(indices)
    return indices[order], values[order]


@SparseReorder.shape
def _reorder_shape(indices: Spec, values: Spec, shape: Spec) -> tuple[Shape, Shape]:
    count, rank = sparse_sizes(indices, values, shape)
    return (count, rank), (count,)


@op(f"indices: N * int64, values: N * T, shapes: N * int64 -> {_OUTPUT}", T=ANY)
def SparseConcat(
    indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> _Sparse:
    """Joins sparse tensors along an axis. The result is in row-major order."""
    axis = normal_axis(concat_dim, len(shapes[0]))
    sizes = np.array(shapes)
    others = np.arange(sizes.shape[1]) != axis
    if (sizes[:, others] != sizes[0, others]).any():
        raise invalid(f"the shapes may differ only on axis {axis}, got {sizes.tolist()}")
    ends = sizes[:, axis].cumsum()
    joined = np.concatenate(indices)
    joined[:, axis] += (ends - sizes[:, axis]).repeat([len(each) for each in indices])
    order = row_major_order(joined)
    return joined[order], np.concatenate(values)[order], np.where(others, sizes[0], ends[-1])


@SparseConcat.shape
def _concat_shape(indices: list[Spec], values: list[Spec], shapes: list[Spec]) -> tuple[Shape, ...]:
    count: int | None = 0
    rank = None
    for parts in zip(indices, values, shapes, strict=True):
        own_count, own_rank = sparse_sizes(*parts)
        count = None if count is None or own_count is None else count + own_count
        rank = merge(rank, own_rank, "the ranks")
    return sparse_result(rank, count)


@op(f"indices: int64, values: T, shape: int64, start: int64, size: int64 -> {_OUTPUT}", T=ANY)
def SparseSlice(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> _Sparse:
    """The entries inside a box, which is cut off at the tensor's edges."""
    if (start < 0).any() or (size < 0).any():
        raise invalid(f"start and size must not be negative, got {start.tolist()}, {size.tolist()}")
    moved = indices - start
    inside = ((moved >= 0) & (moved < size)).all(axis=1)
    return moved[inside], values[inside], np.maximum(np.minimum(shape - start, size), 0)


@SparseSlice.shape
def _slice_shape(indices: Spec, values: Spec, shape: Spec, *box: Spec) -> tuple[Shape, ...]:
    _, rank = sparse_sizes(indices, values, shape)
    for each in box:
        rank = merge(rank, each.dims(1, "start and size")[0], "the rank and the box's length")
    return sparse_result(rank)


@op(
    "split_dim: int64, indices: int64, values: T, shape: int64 -> output_indices: "
    "num_split * int64, output_values: num_split * T, output_shape: num_split * int64",
    T=ANY,
)
def SparseSplit(
    split_dim: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> tuple[Any, ...]:
    """Cuts along an axis. Where that does not divide evenly, the first parts are one longer."""
    axis = normal_axis(split_dim.item(), len(shape))
    if not 1 <= num_split <= shape[axis]:
        raise invalid(f"num_split must be from 1 to {shape[axis]}, got {num_split}")
    check_bounds(indices[:, axis, None], shape[axis, None])
    least, longer = divmod(int(shape[axis]), num_split)
    parts, start = [], 0
    for number in range(num_split):
        own_shape = shape.copy()
        own_shape[axis] = size = least + (number < longer)
        inside = (indices[:, axis] >= start) & (indices[:, axis] < start + size)
        own_indices = indices[inside]
        own_indices[:, axis] -= start
        parts.append((own_indices, values[inside], own_shape))
        start += size
    return tuple(zip(*parts, strict=True))


@SparseSplit.shape
def _split_shape(
    split_dim: Spec, indices: Spec, values: Spec, shape: Spec, *, num_split: int
) -> tuple[list[Shape], ...]:
    split_dim.dims(0, "split_dim")
    _, rank = sparse_sizes(indices, values, shape)
    return tuple([part] * num_split for part in sparse_result(rank))


@SparseToDense.gradient("sparse_values", "default_value")
def _to_dense_gradient(
    grad: Any, sparse_indices: Any, like_output_shape: Any, like_sparse_values: Any
) -> Any:
    count = raw.ConcatV2([shape_of(sparse_indices), [1]], 0)[0]
    given = raw.GatherNd(grad, raw.Reshape(sparse_indices, [count, size_of(like_output_shape, 0)]))
    for_default = raw.Sum(raw.Reshape(grad, [-1]), 0) - raw.Sum(given, 0)
    return unbroadcast(given, like_sparse_values), for_default


@SparseFillEmptyRows.gradient("values", "default_value", takes_none=True)
@RaggedFillEmptyRows.gradient("values", "default_value", takes_none=True)
def _fill_gradient(grad: Any, grad_output_values: Any, reverse_index_map: Any) -> Any:
    for_values = raw.GatherV2(grad_output_values, reverse_index_map, 0)
    added = raw.TensorScatterUpdate(
        grad_output_values, reverse_index_map[:, None], raw.ZerosLike(for_values)
    )
    return for_values, raw.Sum(added, 0)


@SparseReorder.gradient("input_values", takes_none=True)
def _reorder_gradient(
    grad: Any, grad_output_values: Any, input_indices: Any, input_shape: Any
) -> Any:
    _, order = SparseReorder(input_indices, positions_in(input_indices), input_shape)
    return moved_back(grad_output_values, order, input_indices)


@SparseSlice.gradient("values", takes_none=True)
def _slice_gradient(
    grad: Any, grad_output_values: Any, indices: Any, shape: Any, start: Any, size: Any
) -> Any:
    _, kept, _ = SparseSlice(indices, positions_in(indices), shape, start, size)
    return moved_back(grad_output_values, kept, indices)


SparseConcat.no_gradient()
