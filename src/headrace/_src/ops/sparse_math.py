"""Arithmetic on sparse tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Op, Shape, Spec, describe, dtypes, invalid, op, raw
from headrace._src.opkit.adjoints import adjoint, as_dtype, moved_back, positions_in, size_of
from headrace._src.opkit.gradients import conjugate, indicator, reshaped_like, shape_of
from headrace._src.opkit.reducing import divide_toward_zero
from headrace._src.opkit.shapes import merge, merge_shapes, normal_axis, shape_from
from headrace._src.opkit.sparse import (
    check_bounds,
    filled,
    flat_indices,
    row_major_order,
    run_lengths,
    run_starts,
    sparse_result,
    sparse_sizes,
)
from headrace._src.opkit.types import FLOATS, INDEX_64, INDICES, NUMBERS, REALS

_Sparse = tuple[Array, Array, Array]
_PAIR = (
    "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"
)


@op(
    "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T",
    T=NUMBERS,
    Tindices=INDICES,
    widen=True,
)
def SparseTensorDenseAdd(a_indices: Array, a_values: Array, a_shape: Array, b: Array) -> Array:
    """The sum of a sparse and a dense tensor of one shape."""
    merge_shapes(tuple(a_shape.tolist()), b.shape)
    check_bounds(a_indices, a_shape)
    total = b.flatten()
    np.add.at(total, flat_indices(a_indices, b.shape), a_values)
    return total.reshape(b.shape)


@SparseTensorDenseAdd.shape
def _dense_add_shape(a_indices: Spec, a_values: Spec, a_shape: Spec, b: Spec) -> Shape:
    _, rank = sparse_sizes(a_indices, a_values, a_shape)
    return b.shape if rank is None else b.dims(rank, "b")


@op(
    "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T",
    T=NUMBERS,
    Tindices=INDEX_64,
    reads=["a_shape"],
    widen=True,
)
def SparseTensorDenseMatMul(
    a_indices: Array,
    a_values: Array,
    a_shape: Array,
    b: Array,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Array:
    """The product of a sparse and a dense matrix."""
    check_bounds(a_indices, a_shape)
    rows, inner = a_indices.T[::-1] if adjoint_a else a_indices.T
    if (rows[1:] < rows[:-1]).any():
        order = rows.argsort(kind="stable")
        rows, inner, a_values = rows[order], inner[order], a_values[order]
    terms = b.T[inner].conj() if adjoint_b else b.take(inner, 0)
    terms *= (a_values.conj() if adjoint_a else a_values)[:, None]
    product = np.zeros((a_shape[int(adjoint_a)], terms.shape[1]), b.dtype)
    starts = run_starts(rows)
    product[rows[starts]] = np.add.reduceat(terms, starts, dtype=b.dtype)
    return product


@SparseTensorDenseMatMul.shape
def _product_shape(
    a_indices: Spec, a_values: Spec, a_shape: Spec, b: Spec, *, adjoint_a: bool, adjoint_b: bool
) -> Shape:
    merge(sparse_sizes(a_indices, a_values, a_shape)[1], 2, "the sparse rank and 2")
    rows, inner_a = (shape_from(a_shape, "a_shape") or (None, None))[:: -1 if adjoint_a else 1]
    inner_b, columns = b.dims(2, "b")[:: -1 if adjoint_b else 1]
    merge(inner_a, inner_b, "inner dimensions")
    return rows, columns


def _aligned(a: _Sparse, b: _Sparse) -> tuple[Array, Array, Array, Array]:
    """The indices that either has, the values of each there (or zero), and where both have one."""
    merge_shapes(tuple(a[2].tolist()), tuple(b[2].tolist()))
    indices = np.concatenate((a[0], b[0]))
    order = row_major_order(indices)
    starts = run_starts(indices[order])
    lengths = run_lengths(starts, len(order))
    slots = np.empty_like(order)
    slots[order] = np.arange(len(starts)).repeat(lengths)
    sides = []
    for own, values in ((slots[: len(a[1])], a[1]), (slots[len(a[1]) :], b[1])):
        # TensorFlow merges the two lists, and its result means nothing unless they are sorted.
        if (own[1:] <= own[:-1]).any():
            raise invalid("each operand's indices must be in order and not repeated, got others")
        side = np.zeros(len(starts), values.dtype)
        side[own] = values
        sides.append(side)
    return indices[order[starts]], sides[0], sides[1], lengths == 2


@op(
    f"{_PAIR}, thresh: Treal -> sum_indices: int64, sum_values: T, sum_shape: int64",
    T=NUMBERS,
    Treal=REALS,
)
def SparseAdd(*inputs: Array) -> _Sparse:
    """The sum. Where both have an entry, it is dropped if its magnitude is below `thresh`."""
    indices, a, b, in_both = _aligned(inputs[:3], inputs[3:6])  # type: ignore[arg-type]
    total = a + b
    magnitude = np.abs(total.astype(np.int64) if total.dtype.kind == "i" else total)
    keep = ~in_both | (magnitude >= inputs[6])
    return indices[keep], total[keep], inputs[2]


def _pair_rank(inputs: tuple[Spec, ...]) -> int | None:
    return merge(sparse_sizes(*inputs[:3])[1], sparse_sizes(*inputs[3:6])[1], "the ranks")


@SparseAdd.shape
def _add_shape(*inputs: Spec) -> tuple[Shape, ...]:
    inputs[6].dims(0, "thresh")
    return sparse_result(_pair_rank(inputs))


def _define_extreme(name: str, function: np.ufunc) -> None:
    def kernel(*inputs: Array) -> tuple[Array, Array]:
        """The greater or lesser of two sparse tensors, at each index that either has."""
        indices, a, b, _ = _aligned(inputs[:3], inputs[3:])  # type: ignore[arg-type]
        return indices, function(a, b)

    signature = f"{_PAIR} -> output_indices: int64, output_values: T"
    defined = op(signature, name=name, T=REALS, widen=True)(kernel)
    defined.shape(lambda *inputs: sparse_result(_pair_rank(inputs))[:2])


_define_extreme("SparseSparseMaximum", np.maximum)
_define_extreme("SparseSparseMinimum", np.minimum)


def _quotient(a: Array, b: Array) -> Array:
    if a.dtype.kind not in "iu":
        return a / b
    if not b.all():
        raise invalid("an integer divisor must not be zero, got zero")
    return divide_toward_zero(a, b)


def _with_dense_shape(indices: Spec, values: Spec, shape: Spec, dense: Spec) -> Shape:
    return sparse_sizes(indices, values, shape)[:1]


def _define_with_dense(name: str, function: Callable[[Array, Array], Array]) -> None:
    def kernel(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        """New values for the entries of a sparse tensor, to which a dense one is broadcast."""
        sizes = shape.tolist()[max(len(shape) - dense.ndim, 0) :]
        pairs = zip(dense.shape, sizes, strict=False)
        if dense.ndim > len(shape) or any(own not in (1, size) for own, size in pairs):
            raise invalid(
                f"dense must broadcast to the shape {shape.tolist()}, got {describe(dense.shape)}"
            )
        check_bounds(indices, shape)
        at = indices[:, len(shape) - dense.ndim :] * (np.array(dense.shape, np.int64) != 1)
        return function(values, dense.reshape(-1)[flat_indices(at, dense.shape)])

    signature = "sp_indices: int64, sp_values: T, sp_shape: int64, dense: T -> output: T"
    op(signature, name=name, T=NUMBERS, widen=True)(kernel).shape(_with_dense_shape)


_define_with_dense("SparseDenseCwiseAdd", np.add)
_define_with_dense("SparseDenseCwiseMul", np.multiply)
_define_with_dense("SparseDenseCwiseDiv", _quotient)


def _define_reductions(name: str, function: np.ufunc, types: Any) -> None:
    def to_sparse(
        indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False
    ) -> _Sparse:
        """Reduces the entries along some axes. Absent ones take no part."""
        kept = np.ones(len(shape), bool)
        kept[[normal_axis(axis, len(shape)) for axis in axes.ravel().tolist()]] = False
        keys = indices * kept if keep_dims else indices[:, kept]
        order = row_major_order(keys)
        starts = run_starts(keys[order])
        reduced = function.reduceat(values[order], starts, dtype=values.dtype)
        return keys[order[starts]], reduced, np.where(kept, shape, 1) if keep_dims else shape[kept]

    def to_dense(*inputs: Array, keep_dims: bool = False) -> Array:
        """Reduces the entries along some axes. Where there are none, the result is zero."""
        indices, values, shape = to_sparse(*inputs, keep_dims=keep_dims)
        check_bounds(indices, shape)
        dense = filled(tuple(shape.tolist()), np.zeros((), values.dtype))
        dense.reshape(-1)[flat_indices(indices, dense.shape)] = values
        return dense

    inputs = "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32"
    outputs = "output_indices: int64, output_values: T, output_shape: int64"
    dense = op(f"{inputs} -> output: T", name=name, T=types, widen=True)(to_dense)
    sparse = op(f"{inputs} -> {outputs}", name=f"{name}Sparse", T=types, widen=True)(to_sparse)
    dense.shape(_reduced_dense_shape)
    sparse.shape(_reduced_sparse_shape)


def _reduced_dense_shape(*inputs: Spec, keep_dims: bool) -> Shape:
    _, rank = sparse_sizes(*inputs[:3])
    return (None,) * rank if keep_dims and rank is not None else None


def _reduced_sparse_shape(*inputs: Spec, keep_dims: bool) -> tuple[Shape, ...]:
    _, rank = sparse_sizes(*inputs[:3])
    return sparse_result(rank if keep_dims else None)


_define_reductions("SparseReduceSum", np.add, NUMBERS)
_define_reductions("SparseReduceMax", np.maximum, REALS)


@op("sp_indices: int64, sp_values: T, sp_shape: int64 -> output: T", T=FLOATS, widen=True)
def SparseSoftmax(sp_indices: Array, sp_values: Array, sp_shape: Array) -> Array:
    """Softmax over the entries along the last axis. The result is in row-major order."""
    order = row_major_order(sp_indices)
    values = sp_values[order]
    starts = run_starts(sp_indices[order, :-1])
    lengths = run_lengths(starts, len(values))
    weights = np.exp(values - np.maximum.reduceat(values, starts).repeat(lengths))
    return weights / np.add.reduceat(weights, starts).repeat(lengths)


@SparseSoftmax.shape
def _softmax_shape(sp_indices: Spec, sp_values: Spec, sp_shape: Spec) -> Shape:
    count, rank = sparse_sizes(sp_indices, sp_values, sp_shape)
    if rank is not None and rank < 2:
        raise invalid(f"the sparse tensor must have rank 2 or more, got {rank}")
    return (count,)


SparseTensorDenseAdd.gradient("a_values")(lambda grad, a_indices: raw.GatherNd(grad, a_indices))
SparseTensorDenseAdd.gradient("b")(lambda grad: grad)


@SparseTensorDenseMatMul.gradient("a_values")
def _product_values_gradient(
    grad: Any, a_indices: Any, b: Any, *, adjoint_a: bool, adjoint_b: bool
) -> Any:
    rows, inner = raw.Unpack(a_indices, num=2, axis=1)[:: -1 if adjoint_a else 1]
    b = raw.Transpose(b, [1, 0]) if adjoint_b else conjugate(b)
    found = raw.Sum(raw.GatherV2(grad, rows, 0) * raw.GatherV2(b, inner, 0), 1)
    return conjugate(found) if adjoint_a else found


@SparseTensorDenseMatMul.gradient("b")
def _product_dense_gradient(
    grad: Any, a_indices: Any, a_values: Any, a_shape: Any, *, adjoint_a: bool, adjoint_b: bool
) -> Any:
    found = SparseTensorDenseMatMul(a_indices, a_values, a_shape, grad, adjoint_a=not adjoint_a)
    return adjoint(found) if adjoint_b else found


def _places(indices: Any, among: Any) -> Any:
    """Where each index stands among some distinct ones, or their count if it is not there."""
    count = size_of(among, 0)
    _, numbers = raw.UniqueV2(raw.ConcatV2([among, indices], 0), [0])
    return raw.Minimum(numbers[count:], count)


def _at(values: Any, places: Any) -> Any:
    return raw.GatherV2(raw.Pad(values, [(0, 1)]), places, 0)


@SparseAdd.gradient("a_values", "b_values", takes_none=True)
def _add_gradient(
    grad: Any, grad_sum_values: Any, a_indices: Any, b_indices: Any, sum_indices: Any
) -> Any:
    return [_at(grad_sum_values, _places(each, sum_indices)) for each in (a_indices, b_indices)]


def _extreme_gradient(
    grad: Any,
    grad_output_values: Any,
    a_indices: Any,
    a_values: Any,
    b_indices: Any,
    output_indices: Any,
    output_values: Any,
) -> Any:
    """A tie goes to the first operand."""
    of_a, of_b = _places(a_indices, output_indices), _places(b_indices, output_indices)
    for_a = grad_output_values * indicator(moved_back(a_values, of_a, output_values), output_values)
    return _at(for_a, of_a), _at(grad_output_values - for_a, of_b)


for _each in (raw.SparseSparseMaximum, raw.SparseSparseMinimum):
    _each.gradient("a_values", "b_values", takes_none=True)(_extreme_gradient)


def _broadcast_places(indices: Any, like: Any) -> Any:
    """The flat position, in a tensor that is broadcast to a sparse one, of each entry."""
    sizes = shape_of(like, dtypes.int64)
    steps = raw.Cumprod(sizes, 0, exclusive=True, reverse=True) * as_dtype(sizes > 1, dtypes.int64)
    return raw.Sum(indices[:, size_of(indices, 1) - size_of(sizes, 0) :] * steps, 1)


def _add_dense_gradients(defined: Op, split: Callable[..., Any]) -> None:
    @defined.gradient("sp_values", "dense")
    def gradient(grad: Any, sp_indices: Any, sp_values: Any, dense: Any) -> Any:
        flat, places = raw.Reshape(dense, [-1]), _broadcast_places(sp_indices, dense)
        other = raw.GatherV2(flat, places, 0)
        for_values, for_other = split(grad, conjugate(sp_values), conjugate(other))
        return for_values, reshaped_like(moved_back(for_other, places, flat), dense)


_add_dense_gradients(raw.SparseDenseCwiseAdd, lambda grad, x, y: (grad, grad))
_add_dense_gradients(raw.SparseDenseCwiseMul, lambda grad, x, y: (grad * y, grad * x))
_add_dense_gradients(raw.SparseDenseCwiseDiv, lambda grad, x, y: (grad / y, -grad * x / y / y))


def _sum_gradient(grad: Any, input_indices: Any, input_shape: Any, reduction_axes: Any) -> Any:
    rank = size_of(input_shape, 0)
    is_reduced = raw.Any(
        raw.Equal(raw.Reshape(reduction_axes, [-1, 1]) % rank, raw.Range(0, rank, 1)), 0
    )
    kept = raw.Reshape(grad, raw.SelectV2(is_reduced, 1, input_shape))
    return raw.GatherV2(raw.Reshape(grad, [-1]), _broadcast_places(input_indices, kept), 0)


raw.SparseReduceSum.gradient("input_values")(_sum_gradient)


@SparseSoftmax.gradient("sp_values")
def _softmax_gradient(grad: Any, sp_indices: Any, sp_shape: Any, output: Any) -> Any:
    indices, order = raw.SparseReorder(sp_indices, positions_in(sp_indices), sp_shape)
    _, rows = raw.UniqueV2(indices[:, :-1], [0])
    totals = raw.GatherV2(moved_back(grad * output, rows, output), rows, 0)
    return moved_back((grad - totals) * output, order, sp_indices)
