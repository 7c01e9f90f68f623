"""Factors of matrices, and what follows from them."""

from typing import Any

import numpy as np

from headrace._src.api.custom_gradients import custom_gradient
from headrace._src.api.idioms import (
    cast,
    complex_dtype,
    greatest,
    named,
    real_part,
    size_at,
    widened,
)
from headrace._src.api.linalg.matrices import adjoint
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower triangular factor of each positive definite matrix."""
    return raw.Cholesky(input)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Any:
    """An orthonormal `q` and an upper triangular `r` whose product is each matrix."""
    return named(raw.Qr, raw.Qr(input, full_matrices=full_matrices))


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Any:
    """Both triangular factors in one matrix, and the order of the rows."""
    return named(raw.Lu, raw.Lu(input, output_idx_type=output_idx_type))


def svd(
    tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """The singular values from the greatest down, and then the left and right vectors."""
    values, left, right = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices)
    return (real_part(values), left, right) if compute_uv else real_part(values)


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues and the eigenvectors of each Hermitian matrix."""
    return raw.SelfAdjointEigV2(tensor, compute_v=True)


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """The rising eigenvalues of each Hermitian matrix."""
    return raw.SelfAdjointEigV2(tensor, compute_v=False)[0]


def eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues and eigenvectors of each square matrix."""
    x = convert(tensor)
    return raw.Eig(x, compute_v=True, Tout=complex_dtype(x.dtype))


def eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """The complex eigenvalues of each square matrix."""
    x = convert(tensor)
    return raw.Eig(x, compute_v=False, Tout=complex_dtype(x.dtype))[0]


def det(input: Any, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return raw.MatrixDeterminant(input)


def slogdet(input: Any, name: str | None = None) -> Any:
    """The sign of each determinant, and the log of its size."""
    return named(raw.LogMatrixDeterminant, raw.LogMatrixDeterminant(input))


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The log of the size of each determinant."""
    return raw.LogMatrixDeterminant(matrix)[1]


@custom_gradient
def _exponential(x: Tensor) -> Any:
    def gradient(grad: Tensor) -> Tensor:
        # The exponential of [[A, E], [0, A]] has the slope at A along E as its upper right block.
        # That is linear in E, which is scaled down so that it does not set the number of squarings.
        a, size = adjoint(x), size_at(x, -1)
        scale = raw.StopGradient(cast(raw.Max(abs(grad), [-2, -1], keep_dims=True) + 1, x.dtype))
        rows = [raw.ConcatV2(pair, -1) for pair in ([a, grad / scale], [raw.ZerosLike(a), a])]
        return _exponential(raw.ConcatV2(rows, -2))[..., :size, size:] * scale

    return raw.MatrixExponential(x), gradient


def expm(input: Any, name: str | None = None) -> Tensor:
    """The matrix exponential."""
    x = convert(input)
    if not x.dtype.is_floating and not x.dtype.is_complex:
        raise ValueError(f"the matrix must be floating point or complex, got {x.dtype.name}")
    return cast(_exponential(widened(x)), x.dtype)


def logm(input: Any, name: str | None = None) -> Tensor:
    """The principal logarithm of each complex matrix."""
    return raw.MatrixLogarithm(input)


def sqrtm(input: Any, name: str | None = None) -> Tensor:
    """The principal square root of each matrix."""
    return raw.MatrixSquareRoot(input)


def _real_matrix(x: Tensor) -> Tensor:
    if not x.dtype.is_floating:
        raise TypeError(f"the matrix must be real floating point, got {x.dtype.name}")
    if x.ndim is not None and x.ndim < 2:
        raise ValueError(f"a matrix must have at least 2 dimensions, got the shape {x.shape}")
    return x


def _rounding_error(x: Tensor) -> Tensor:
    """How small a singular value may be, beside the greatest, by rounding alone."""
    epsilon = float(np.finfo(dtypes.numpy_dtype(x.dtype)).eps)
    return cast(greatest(size_at(x, -2), size_at(x, -1)), x.dtype) * epsilon


def matrix_rank(
    a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """How many singular values exceed `tol`."""
    x = _real_matrix(convert(a, hint=dtypes.float32))
    values = svd(x, compute_uv=False)
    if tol is None:
        tol = _rounding_error(x) * raw.Max(values, -1, keep_dims=True)
    return raw.Sum(cast(values > tol, dtypes.int32), -1)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the greatest count as zero."""
    x = _real_matrix(convert(a))
    values, left, right = svd(x)
    share = 10.0 * _rounding_error(x) if rcond is None else convert(rcond, x.dtype)
    cutoff = raw.ExpandDims(share * raw.Max(values, -1), -1)
    divisors = raw.SelectV2(values > cutoff, values, convert(np.inf, x.dtype))
    return raw.BatchMatMulV2(right / raw.ExpandDims(divisors, -2), left, adj_y=True)
