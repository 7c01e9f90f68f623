"""Inverses, and solutions of linear systems."""

import math
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimension,
    Shape,
    Spec,
    adjoints,
    dtypes,
    invalid,
    op,
    raw,
    unimplemented,
)
from headrace._src.opkit.adjoints import (
    as_dtype,
    as_number,
    call_with,
    identity,
    lower_part,
    product,
    size_of,
    upper_part,
)
from headrace._src.opkit.gradients import conjugate, shape_of, unbroadcast
from headrace._src.opkit.matrices import (
    SOLVABLE,
    adjoint_of,
    all_finite,
    batched,
    matrix_dims,
    solve_triangular,
    square_dims,
    square_shape,
    with_batch_ancestor,
)
from headrace._src.opkit.shapes import broadcast, merge, merge_shapes

_SOLVER = "matrix: T, rhs: T -> output: T"


def _solution_shape(batch: Shape, rows: Dimension, rhs: Spec, *, broadcasts: bool = False) -> Shape:
    other_batch, other_rows, columns = matrix_dims(rhs, "rhs")
    rows = merge(rows, other_rows, "the rows of the matrix and of rhs")
    if broadcasts:
        return batched(broadcast(batch, other_batch), rows, columns)
    return batched(merge_shapes(batch, other_batch, what="batch shapes"), rows, columns)


@op("input: T -> output: T", T=SOLVABLE | dtypes.float16, widen=True)
def MatrixInverse(input: Array, *, adjoint: bool = False) -> Array:
    """Only a pivot of exactly zero is an error."""
    try:
        return np.linalg.inv(adjoint_of(input) if adjoint else input)
    except np.linalg.LinAlgError:
        raise invalid("the input is not invertible") from None


MatrixInverse.shape(square_shape)


@op(_SOLVER, T=SOLVABLE)
def MatrixSolve(matrix: Array, rhs: Array, *, adjoint: bool = False) -> Array:
    """Only a pivot of exactly zero is an error."""
    try:
        return np.linalg.solve(adjoint_of(matrix) if adjoint else matrix, rhs) if rhs.size else rhs
    except np.linalg.LinAlgError:
        raise invalid("the matrix is not invertible") from None


@MatrixSolve.shape
def _solve_shape(matrix: Spec, rhs: Spec) -> Shape:
    return _solution_shape(*square_dims(matrix, "the matrix"), rhs)


@op(_SOLVER, T=SOLVABLE)
def MatrixTriangularSolve(
    matrix: Array, rhs: Array, *, lower: bool = True, adjoint: bool = False
) -> Array:
    """The batch axes broadcast."""
    return solve_triangular(adjoint_of(matrix) if adjoint else matrix, rhs, lower=lower != adjoint)


@MatrixTriangularSolve.shape
def _triangular_shape(matrix: Spec, rhs: Spec) -> Shape:
    return _solution_shape(*square_dims(matrix, "the matrix"), rhs, broadcasts=True)


def _solve_regularized(gram: Array, rhs: Array, weight: Array) -> Array:
    try:
        factor = np.linalg.cholesky(gram + np.eye(gram.shape[-1]) * weight)
    except np.linalg.LinAlgError:
        raise invalid(
            "the matrix lacks full rank: use fast=False or a larger l2_regularizer"
        ) from None
    return solve_triangular(
        adjoint_of(factor), solve_triangular(factor, rhs, lower=True), lower=False
    )


@op("matrix: T, rhs: T, l2_regularizer: float64 -> output: T", T=SOLVABLE)
def MatrixSolveLs(matrix: Array, rhs: Array, l2_regularizer: Array, *, fast: bool = True) -> Array:
    """Least squares: by the normal equations if `fast`, or else of least norm and unregularised."""
    if not l2_regularizer >= 0:
        raise invalid(f"l2_regularizer must not be negative, got {l2_regularizer}")
    rows, columns = matrix.shape[-2:]
    if not (matrix.size and rhs.size):
        return np.zeros((*rhs.shape[:-2], columns, rhs.shape[-1]))
    if not fast:
        finite, cutoff = all_finite(matrix), np.finfo(matrix.dtype).eps * min(rows, columns)
        return np.where(finite, np.linalg.pinv(np.where(finite, matrix, 0), cutoff) @ rhs, np.nan)
    # The normal equations square the condition number.
    matrix = matrix.astype(np.promote_types(matrix.dtype, np.float64))
    adjoint = adjoint_of(matrix)
    if rows >= columns:
        return _solve_regularized(adjoint @ matrix, adjoint @ rhs, l2_regularizer)
    return adjoint @ _solve_regularized(matrix @ adjoint, rhs, l2_regularizer)


@MatrixSolveLs.shape
def _least_squares_shape(matrix: Spec, rhs: Spec, l2_regularizer: Spec) -> Shape:
    l2_regularizer.dims(0, "l2_regularizer")
    batch, rows, columns = matrix_dims(matrix, "the matrix")
    shape = _solution_shape(batch, rows, rhs)
    return shape and (*shape[:-2], columns, shape[-1])


with_batch_ancestor(MatrixInverse, MatrixSolve, MatrixTriangularSolve, MatrixSolveLs)


@op(_SOLVER, T=SOLVABLE)
def BandedTriangularSolve(
    matrix: Array, rhs: Array, *, lower: bool = True, adjoint: bool = False
) -> Array:
    """`matrix` holds the bands, the highest first. Its column i is of the full matrix's row i."""
    # Reversing both axes turns an upper matrix into a lower one.
    bands, rhs = (matrix, rhs) if lower else (matrix[..., ::-1, ::-1], rhs[..., ::-1, :])
    count, size = bands.shape[-2:]
    batch = np.broadcast_shapes(bands.shape[:-2], rhs.shape[:-2])
    solution = np.broadcast_to(rhs, (*batch, *rhs.shape[-2:])).copy()
    bands = bands.conj() if adjoint else bands
    for row in reversed(range(size)) if adjoint else range(size):
        reach = min(count - 1, row)
        weights = bands[..., reach:0:-1, row, None]
        earlier, current = solution[..., row - reach : row, :], solution[..., row : row + 1, :]
        if not adjoint:
            current -= weights.swapaxes(-1, -2) @ earlier
        current /= bands[..., :1, row, None]
        if adjoint:
            earlier -= weights * current
    return solution if lower else solution[..., ::-1, :]


@BandedTriangularSolve.shape
def _banded_shape(matrix: Spec, rhs: Spec) -> Shape:
    batch, bands, size = matrix_dims(matrix, "the matrix")
    if bands == 0 or (bands is not None and size is not None and bands > size):
        raise invalid(f"there must be 1 to {size} bands, got {bands}")
    return _solution_shape(batch, size, rhs, broadcasts=True)


@op("superdiag: T, maindiag: T, subdiag: T, rhs: T -> output: T", T=SOLVABLE)
def TridiagonalMatMul(superdiag: Array, maindiag: Array, subdiag: Array, rhs: Array) -> Array:
    """The last element of the superdiagonal and the first of the subdiagonal are not read."""
    product = maindiag.swapaxes(-1, -2) * rhs
    product[..., :-1, :] += superdiag[..., 0, :-1, None] * rhs[..., 1:, :]
    product[..., 1:, :] += subdiag[..., 0, 1:, None] * rhs[..., :-1, :]
    return product


def _diagonals_shape(diagonals: Spec, count: int, rhs: Spec) -> Shape:
    batch, rows, size = matrix_dims(diagonals, "the diagonals")
    if rows not in (None, count):
        raise invalid(f"the diagonals must come in {count} rows, got {rows}")
    return _solution_shape(batch, size, rhs)


@TridiagonalMatMul.shape
def _tridiagonal_product_shape(superdiag: Spec, maindiag: Spec, subdiag: Spec, rhs: Spec) -> Shape:
    return merge_shapes(
        *(_diagonals_shape(each, 1, rhs) for each in (superdiag, maindiag, subdiag))
    )


@op("diagonals: T, rhs: T -> output: T", T=SOLVABLE)
def TridiagonalSolve(
    diagonals: Array, rhs: Array, *, partial_pivoting: bool = True, perturb_singular: bool = False
) -> Array:
    """The rows of `diagonals` are the super-, main and subdiagonal. A singular system gives NaN."""
    *batch, size, columns = rhs.shape
    if not rhs.size:
        return rhs
    # Each row holds three coefficients, from its first that is left, and then its right side.
    rows = np.zeros((size, math.prod(batch), 3 + columns), rhs.dtype)
    rows[..., :3] = diagonals.reshape(-1, 3, size).transpose(2, 0, 1)[..., ::-1]
    rows[..., 3:] = rhs.reshape(-1, size, columns).swapaxes(0, 1)
    rows[-1, :, 2] = 0
    for index, row in enumerate(rows):
        row[:, :2] = row[:, 1:3]
        row[:, 2] = 0
        if index + 1 == size:
            break
        below = rows[index + 1]
        if partial_pivoting and (swap := np.abs(row[:, 0]) < np.abs(below[:, 0])).any():
            row[swap], below[swap] = below[swap], row[swap]
        below -= below[:, :1] / row[:, :1] * row
    solution = np.zeros((size + 2, rows.shape[1], columns), rhs.dtype)
    for index in reversed(range(size)):
        row = rows[index]
        known = row[:, 1:2] * solution[index + 1] + row[:, 2:3] * solution[index + 2]
        solution[index] = (row[:, 3:] - known) / row[:, :1]
    solution[:, (rows[..., 0] == 0).any(0)] = np.nan
    return solution[:size].swapaxes(0, 1).reshape(rhs.shape)


@TridiagonalSolve.check
def _tridiagonal_check(*, perturb_singular: bool) -> None:
    if perturb_singular:
        raise unimplemented("perturb_singular must be false, got true")


@TridiagonalSolve.shape
def _tridiagonal_solve_shape(diagonals: Spec, rhs: Spec) -> Shape:
    return _diagonals_shape(diagonals, 3, rhs)


@MatrixInverse.gradient("input")
def _inverse_gradient(grad: Any, output: Any, *, adjoint: bool) -> Any:
    if adjoint:
        return -product(output, product(grad, output, adj_x=True))
    return -product(output, product(grad, output, adj_y=True), adj_x=True)


def _for_matrix(for_rhs: Any, solution: Any, adjoint: bool) -> Any:
    """The gradient of a system's whole matrix, from that of its right side."""
    left, right = (solution, for_rhs) if adjoint else (for_rhs, solution)
    return -product(left, right, adj_y=True)


@MatrixSolve.gradient("matrix", "rhs")
def _solve_gradient(grad: Any, matrix: Any, output: Any, *, adjoint: bool) -> Any:
    for_rhs = MatrixSolve(matrix, grad, adjoint=not adjoint)
    return _for_matrix(for_rhs, output, adjoint), for_rhs


@MatrixTriangularSolve.gradient("matrix", "rhs")
def _triangular_gradient(
    grad: Any, matrix: Any, like_rhs: Any, output: Any, *, lower: bool, adjoint: bool
) -> Any:
    for_rhs = MatrixTriangularSolve(matrix, grad, lower=lower, adjoint=not adjoint)
    for_matrix = (lower_part if lower else upper_part)(_for_matrix(for_rhs, output, adjoint))
    return unbroadcast(for_matrix, matrix), unbroadcast(for_rhs, like_rhs)


@BandedTriangularSolve.gradient("matrix", "rhs")
def _banded_gradient(
    grad: Any, matrix: Any, like_rhs: Any, output: Any, *, lower: bool, adjoint: bool
) -> Any:
    for_rhs = BandedTriangularSolve(matrix, grad, lower=lower, adjoint=not adjoint)
    count, size = size_of(matrix, -2), size_of(matrix, -1)
    reach = [1 - count, 0] if lower else [0, count - 1]
    bands = raw.MatrixDiagPartV3(
        _for_matrix(for_rhs, output, adjoint), reach, 0, align="LEFT_RIGHT"
    )
    bands = raw.Reshape(bands, raw.ConcatV2([shape_of(output)[:-2], [count, size]], 0))
    return unbroadcast(bands, matrix), unbroadcast(for_rhs, like_rhs)


@MatrixSolveLs.gradient("matrix", "rhs")
def _least_squares_gradient(
    grad: Any, matrix: Any, rhs: Any, l2_regularizer: Any, output: Any, *, fast: bool
) -> Any:
    if not fast:
        raise ValueError("MatrixSolveLs has a gradient only with fast=True")
    dtype, rows, columns = matrix.dtype, size_of(matrix, -2), size_of(matrix, -1)
    for_rhs = MatrixSolveLs(adjoints.adjoint(matrix), grad, l2_regularizer)

    def solved(gram: Any, size: Any, side: Any, is_used: Any) -> Any:
        """Only the smaller Gram matrix is regular. Where the other is asked for, this is zero."""
        used = as_number(is_used, dtype)
        shift = as_dtype(l2_regularizer, dtype) + (1 - used)
        return MatrixSolve(gram * used + identity(size, dtype) * shift, side * used)

    for_matrix, is_tall, is_wide = (
        _for_matrix(for_rhs, output, False),
        rows >= columns,
        rows < columns,
    )
    if is_tall is not False:
        weights = solved(product(matrix, matrix, adj_x=True), columns, grad, is_tall)
        for_matrix += product(rhs - product(matrix, output), weights, adj_y=True)
    if is_wide is not False:
        weights = solved(product(matrix, matrix, adj_y=True), rows, rhs, is_wide)
        for_matrix += product(weights, grad - product(matrix, for_rhs, adj_x=True), adj_y=True)
    return for_matrix, for_rhs


def _moved(x: Any, axis: int, step: int) -> Any:
    """Moved one place up or down along the last axis or the one before, with a zero let in."""
    kept = slice(None, -1) if step > 0 else slice(1, None)
    rest = (slice(None),) * (-1 - axis)
    parts = [raw.ZerosLike(x[(..., slice(1), *rest)]), x[(..., kept, *rest)]]
    return raw.ConcatV2(parts[::step], axis)


def _tridiagonal_parts(left: Any, right: Any) -> list[Any]:
    """The super-, main and subdiagonal of `left` times the adjoint of `right`, each as a row."""
    right = conjugate(right)
    sides = (_moved(right, -2, -1), right, _moved(right, -2, 1))
    return [raw.ExpandDims(raw.Sum(left * side, -1), -2) for side in sides]


def _adjoint_diagonals(superdiag: Any, maindiag: Any, subdiag: Any) -> list[Any]:
    return [conjugate(x) for x in (_moved(subdiag, -1, -1), maindiag, _moved(superdiag, -1, 1))]


@TridiagonalMatMul.gradient("superdiag", "maindiag", "subdiag")
def _diagonals_gradient(grad: Any, rhs: Any) -> Any:
    return _tridiagonal_parts(grad, rhs)


@TridiagonalMatMul.gradient("rhs")
def _tridiagonal_rhs_gradient(grad: Any, superdiag: Any, maindiag: Any, subdiag: Any) -> Any:
    return TridiagonalMatMul(*_adjoint_diagonals(superdiag, maindiag, subdiag), grad)


@TridiagonalSolve.gradient("diagonals", "rhs")
def _tridiagonal_solve_gradient(grad: Any, diagonals: Any, output: Any, **attrs: Any) -> Any:
    flipped = _adjoint_diagonals(*raw.Split(-2, diagonals, num_split=3))
    for_rhs = call_with(TridiagonalSolve, attrs, raw.ConcatV2(flipped, -2), grad)
    return -raw.ConcatV2(_tridiagonal_parts(for_rhs, output), -2), for_rhs
