"""The exponential, square root and logarithm of a matrix."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, op, raw
from headrace._src.opkit.adjoints import adjoint, identity, size_of
from headrace._src.opkit.gradients import reshaped_like, shape_of
from headrace._src.opkit.matrices import (
    SOLVABLE,
    adjoint_of,
    each_matrix,
    solve_triangular,
    square_shape,
)
from headrace._src.opkit.types import COMPLEX


def _norm(matrix: Array) -> float:
    return float(np.abs(matrix).sum(0).max(initial=0))


def _exponential(matrix: Array) -> Array | float:
    """Halve until a Taylor series converges quickly, and square as often."""
    if not np.isfinite(norm := _norm(matrix)):
        return np.nan
    halvings = max(0, int(np.frexp(norm)[1]))
    small = matrix.astype(np.promote_types(matrix.dtype, np.float64)) * 0.5**halvings
    result = identity = np.eye(len(matrix))
    for power in range(18, 0, -1):
        result = identity + small @ result / power
    for _ in range(halvings):
        result = result @ result
    return result


def _schur(matrix: Array) -> tuple[Array, Array]:
    """A unitary basis in which the matrix is upper triangular, and the matrix in it.

    Orthonormalised eigenvectors are such a basis, as far as they are independent. From the first
    column where they fail, the rest of the matrix is treated afresh.
    """
    upper, basis = matrix.astype(np.complex128), np.eye(len(matrix), dtype=np.complex128)
    noise, done = 1e-14 * _norm(matrix), 0
    while done < len(matrix):
        rest = upper[done:, done:]
        # Real arithmetic keeps a negative eigenvalue off the wrong side of the branch cut.
        rotation = np.linalg.qr(np.linalg.eig(rest if rest.imag.any() else rest.real)[1])[0]
        upper[done:] = adjoint_of(rotation) @ upper[done:]
        for each in (upper, basis):
            each[:, done:] = each[:, done:] @ rotation
        failed = np.flatnonzero(np.abs(np.tril(rest, -1)).max(0) > noise)
        done += max(1, int(failed[0])) if len(failed) else len(rest)
    values = upper.diagonal()
    upper = np.triu(upper, 1) + np.diag(np.where(np.abs(values.imag) > noise, values, values.real))
    return basis, upper


def _triangular_root(upper: Array) -> Array:
    root = np.diag(np.sqrt(upper.diagonal()))
    for column in range(1, len(upper)):
        shifted = root[:column, :column] + root[column, column] * np.eye(column)
        root[:column, column, None] = solve_triangular(
            shifted, upper[:column, column, None], lower=False
        )
    return root


def _square_root(matrix: Array) -> Array | float:
    basis, upper = _schur(matrix)
    root = basis @ _triangular_root(upper) @ adjoint_of(basis)
    if matrix.dtype.kind == "c":
        return root
    # An eigenvalue that is negative only by rounding leaves an imaginary part this small.
    is_real = _norm(root.imag) <= 4 * np.sqrt(np.finfo(matrix.dtype).eps) * _norm(root)
    return root.real if is_real else np.nan


def _logarithm(matrix: Array) -> Array | float:
    """Take roots until near the identity, where log(1 + x) is an easy integral of x / (1 + tx)."""
    basis, upper = _schur(matrix)
    if not upper.diagonal().all():
        return np.nan
    identity, scale = np.eye(len(matrix)), 1.0
    while np.inf > _norm(upper - identity) > 0.25:
        upper, scale = _triangular_root(upper), 2 * scale
    offset = upper - identity
    points, weights = np.polynomial.legendre.leggauss(8)
    terms = solve_triangular(
        identity + np.multiply.outer((points + 1) / 2, offset), offset, lower=False
    )
    return basis @ np.tensordot(weights * scale / 2, terms, 1) @ adjoint_of(basis)


@op("input: T -> output: T", T=SOLVABLE)
def MatrixExponential(input: Array) -> Array:
    """The sum of the matrix's powers over their factorials."""
    return each_matrix(_exponential, input)


@op("input: T -> output: T", T=SOLVABLE)
def MatrixSquareRoot(input: Array) -> Array:
    """The principal root. A real matrix with no real one gives NaN."""
    return each_matrix(_square_root, input)


@op("input: T -> output: T", T=COMPLEX)
def MatrixLogarithm(input: Array) -> Array:
    """The principal logarithm. A singular matrix gives NaN."""
    return each_matrix(_logarithm, input)


for _each in (MatrixExponential, MatrixSquareRoot, MatrixLogarithm):
    _each.shape(square_shape)


@MatrixSquareRoot.gradient("input")
def _square_root_gradient(grad: Any, output: Any) -> Any:
    """With R the root's adjoint, the X for which RX + XR is `grad`: one system for all of X."""
    size, batch = size_of(output, -1), shape_of(output)[:-2]
    root, unit = adjoint(output), identity(size, output.dtype)
    system = raw.Einsum([root, unit], equation="...ik,jl->...ijkl")
    system += raw.Einsum([root, unit], equation="...lj,ik->...ijkl")
    system = raw.Reshape(system, raw.ConcatV2([batch, [size * size, size * size]], 0))
    column = raw.Reshape(grad, raw.ConcatV2([batch, [size * size, 1]], 0))
    return reshaped_like(raw.MatrixSolve(system, column), output)
