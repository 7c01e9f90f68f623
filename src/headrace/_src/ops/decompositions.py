"""Factorisations of matrices, and determinants."""

import math
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Dimension, Shape, Spec, dtypes, invalid, op
from headrace._src.opkit.matrices import (
    SOLVABLE,
    adjoint_of,
    all_finite,
    batched,
    each_matrix,
    matrix_dims,
    solve_triangular,
    square_dims,
    square_shape,
    with_batch_ancestor,
)
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.types import COMPLEX, INDEX_32, WIDE_FLOATS


def _cholesky_or_nan(matrix: Array) -> Array:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.tril(np.full_like(matrix, np.nan))


@op("input: T -> output: T", T=SOLVABLE)
def Cholesky(input: Array) -> Array:
    """Only the lower triangle is read. A matrix that is not positive definite gives NaN."""
    try:
        return np.linalg.cholesky(input)
    except np.linalg.LinAlgError:
        return each_matrix(_cholesky_or_nan, input)


Cholesky.shape(square_shape)


@op("l: T, grad: T -> output: T", T=WIDE_FLOATS)
def CholeskyGrad(factor: Array, grad: Array) -> Array:
    """The symmetric gradient of the matrix that `factor` came from."""
    upper = adjoint_of(np.tril(factor))
    middle = np.tril(upper @ np.tril(grad)) * (1 - np.eye(grad.shape[-1], dtype=grad.dtype) / 2)
    half_solved = adjoint_of(solve_triangular(upper, middle, lower=False))
    solved = solve_triangular(upper, half_solved, lower=False)
    return (solved + adjoint_of(solved)) / 2


@CholeskyGrad.shape
def _cholesky_gradient_shape(factor: Spec, grad: Spec) -> Shape:
    return merge_shapes(square_shape(factor), square_shape(grad))


@op("input: T -> sign: T, log_abs_determinant: T", T=SOLVABLE)
def LogMatrixDeterminant(input: Array) -> tuple[Array, Array]:
    """A singular matrix has the sign 0."""
    sign, logarithm = np.linalg.slogdet(input.astype(np.promote_types(input.dtype, np.float64)))
    return np.where(np.isnan(logarithm), np.nan, sign), logarithm


@op("input: T -> output: T", T=SOLVABLE)
def MatrixDeterminant(input: Array) -> Array:
    """By way of its logarithm."""
    sign, logarithm = LogMatrixDeterminant.kernel(input)
    return sign * np.exp(logarithm)


MatrixDeterminant.shape(lambda input: square_dims(input)[0])
LogMatrixDeterminant.shape(lambda input: (square_dims(input)[0],) * 2)


@op("input: T -> lu: T, p: output_idx_type", T=SOLVABLE, output_idx_type=INDEX_32)
def Lu(input: Array) -> tuple[Array, Array]:
    """Both factors in one matrix, and the row of the input that each of its rows came from."""
    *batch, size, _ = input.shape
    factors = input.reshape(math.prod(batch), size, size).copy()
    every = np.arange(len(factors))
    order = np.tile(np.arange(size), (len(factors), 1))
    for step in range(size):
        pivots = step + np.abs(factors[:, step:, step]).argmax(1)
        for rows in (factors, order):
            rows[every, pivots], rows[:, step] = rows[:, step].copy(), rows[every, pivots]
        if not factors[:, step, step].all():
            raise invalid("the input is not invertible")
        column = factors[:, step + 1 :, step, None]
        column /= factors[:, step, step, None, None]
        factors[:, step + 1 :, step + 1 :] -= column * factors[:, None, step, step + 1 :]
    return factors.reshape(input.shape), order.reshape(input.shape[:-1])


@Lu.shape
def _lu_shape(input: Spec) -> tuple[Shape, Shape]:
    batch, size = square_dims(input)
    return batched(batch, size, size), batched(batch, size)


def _lesser(rows: Dimension, columns: Dimension) -> Dimension:
    return None if rows is None or columns is None else min(rows, columns)


@op("input: T -> q: T, r: T", T=SOLVABLE | dtypes.float16, widen=True)
def Qr(input: Array, *, full_matrices: bool = False) -> tuple[Array, Array]:
    """By Householder reflections, whose signs LAPACK and TensorFlow choose alike."""
    return np.linalg.qr(input, "complete" if full_matrices else "reduced")


@Qr.shape
def _qr_shape(input: Spec, *, full_matrices: bool) -> tuple[Shape, Shape]:
    batch, rows, columns = matrix_dims(input)
    inner = rows if full_matrices else _lesser(rows, columns)
    return batched(batch, rows, inner), batched(batch, inner, columns)


def _nan_unless(finite: Array, values: Array, *matrices: Array) -> tuple[Array, ...]:
    return np.where(finite[..., 0], values, np.nan), *(
        np.where(finite, x, np.nan) for x in matrices
    )


@op("input: T -> s: T, u: T, v: T", T=SOLVABLE)
def Svd(input: Array, *, compute_uv: bool = True, full_matrices: bool = False) -> tuple[Any, ...]:
    """Each pair of singular vectors has an arbitrary sign, which may not be TensorFlow's."""
    finite = all_finite(input)
    input = np.where(finite, input, 0)  # LAPACK fails, or never ends, on NaN and infinity.
    if not compute_uv:
        return *_nan_unless(finite, np.linalg.svd(input, compute_uv=False)), 0, 0
    left, values, right = np.linalg.svd(input, full_matrices)
    return _nan_unless(finite, values, left, adjoint_of(right))


@Svd.shape
def _svd_shape(input: Spec, *, compute_uv: bool, full_matrices: bool) -> tuple[Shape, ...]:
    batch, *sizes = matrix_dims(input)
    count = _lesser(*sizes)
    vectors = [batched(batch, size, size if full_matrices else count) for size in sizes]
    return batched(batch, count), *(vectors if compute_uv else [(), ()])


@op("input: T -> e: T, v: T", T=SOLVABLE)
def SelfAdjointEigV2(input: Array, *, compute_v: bool = True) -> tuple[Any, ...]:
    """Eigenvalues in rising order, from the lower triangle. The vectors' signs are arbitrary."""
    input = np.tril(input)
    finite = all_finite(input)
    input = np.where(finite, input, 0)
    if compute_v:
        return _nan_unless(finite, *np.linalg.eigh(input))
    return *_nan_unless(finite, np.linalg.eigvalsh(input)), 0


@op("input: T -> e: Tout, v: Tout", T=SOLVABLE, Tout=COMPLEX)
def Eig(input: Array, *, compute_v: bool = True) -> tuple[Any, ...]:
    """Eigenvalues in no promised order, and unit vectors of arbitrary phase."""
    if not np.isfinite(input).all():
        raise invalid("the input must be finite, got NaN or infinity")
    return np.linalg.eig(input) if compute_v else (np.linalg.eigvals(input), 0)


@Eig.shape
@SelfAdjointEigV2.shape
def _eigen_shape(input: Spec, *, compute_v: bool) -> tuple[Shape, Shape]:
    batch, size = square_dims(input)
    return batched(batch, size), batched(batch, size, size) if compute_v else ()


@op("input: T -> output: T", T=WIDE_FLOATS)
def SelfAdjointEig(input: Array) -> Array:
    """The eigenvalues in the first row, and the matrix of eigenvectors below."""
    values, vectors = SelfAdjointEigV2.kernel(input)
    return np.concatenate([values[..., None, :], vectors], -2)


@SelfAdjointEig.shape
def _stacked_eigen_shape(input: Spec) -> Shape:
    batch, size = square_dims(input)
    return batched(batch, None if size is None else size + 1, size)


with_batch_ancestor(
    Cholesky, CholeskyGrad, MatrixDeterminant, Svd, SelfAdjointEig, SelfAdjointEigV2
)
