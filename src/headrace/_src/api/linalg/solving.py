"""Linear systems."""

from typing import Any

from headrace._src.api.idioms import cast, joined, number, require, size_at
from headrace._src.api.linalg.matrices import diag
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint."""
    return raw.MatrixInverse(input, adjoint=adjoint)


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The x for which matrix @ x is rhs."""
    return raw.MatrixSolve(matrix, rhs, adjoint=adjoint)


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solve with one triangle of each matrix. Batch axes broadcast."""
    return raw.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint)


def banded_triangular_solve(
    bands: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solve with triangular matrices that are given as rows of diagonals."""
    return raw.BandedTriangularSolve(bands, rhs, lower=lower, adjoint=adjoint)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """Solve with the matrix whose lower Cholesky factor is `chol`."""
    factor, wanted = convert_alike(chol, rhs)
    return triangular_solve(factor, triangular_solve(factor, wanted), adjoint=True)


def _identity(size: Any, dtype: dtypes.DType) -> Tensor:
    return diag(raw.Fill([size], cast(1, dtype)))


def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The least squares solution, or the shortest if there are many."""
    a, b = convert_alike(matrix, rhs)
    rows, columns = size_at(a, -2), size_at(a, -1)
    if not fast or not isinstance(rows, int) or not isinstance(columns, int):
        return raw.MatrixSolveLs(a, b, number(l2_regularizer, dtypes.float64), fast=fast)
    # Written out, so that the regulariser may be trained, and a singular system gives NaN.
    is_tall = rows >= columns
    normal = raw.BatchMatMulV2(a, a, adj_x=is_tall, adj_y=not is_tall)
    if type(l2_regularizer) not in (int, float) or l2_regularizer:
        normal += number(l2_regularizer, a.dtype) * _identity(min(rows, columns), a.dtype)
    factor = raw.Cholesky(normal)
    if is_tall:
        return cholesky_solve(factor, raw.BatchMatMulV2(a, b, adj_x=True))
    return raw.BatchMatMulV2(a, cholesky_solve(factor, b), adj_x=True)


def _lu_parts(lower_upper: Any, perm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The unit lower factor, the packed factors, and the order of the rows."""
    packed = convert(lower_upper, hint=dtypes.float32)
    order = cast(perm, dtypes.int32)
    if packed.ndim is not None and order.ndim not in (None, packed.ndim - 1):
        raise ValueError(f"perm must have one axis less than {packed.shape}, got {order.shape}")
    size = size_at(packed, -1)
    require(size_at(packed, -2) == size, "lower_upper must be square", ValueError)
    ones = raw.Fill(shape_of(packed)[:-1], cast(1, packed.dtype))
    return raw.MatrixSetDiagV3(raw.MatrixBandPart(packed, -1, 0), ones, 0), packed, order


def _rows(x: Tensor, order: Tensor) -> Tensor:
    """The rows of each matrix in its own order. Batch axes broadcast."""
    batch = raw.BroadcastArgs(shape_of(x)[:-2], shape_of(order)[:-1])
    shape, size = joined(batch, shape_of(x)[-2:]), size_at(x, -2)
    order = raw.Reshape(raw.BroadcastTo(order, shape[:-1]), [-1, size])
    stacked = raw.Reshape(raw.BroadcastTo(x, shape), [-1, size, size_at(x, -1)])
    return raw.Reshape(raw.GatherV2(stacked, order, 1, batch_dims=1), shape)


def lu_solve(
    lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Solve with the matrix that `lu` factored."""
    lower, packed, order = _lu_parts(lower_upper, perm)
    wanted = convert(rhs, hint=packed.dtype)
    require(size_at(wanted, -2) == size_at(packed, -1), "rhs must have a row per row", ValueError)
    return triangular_solve(packed, triangular_solve(lower, _rows(wanted, order)), lower=False)


def lu_matrix_inverse(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of the matrix that `lu` factored."""
    _, packed, order = _lu_parts(lower_upper, perm)
    return lu_solve(packed, order, _identity(size_at(packed, -1), packed.dtype))


def lu_reconstruct(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrix that `lu` factored."""
    lower, packed, order = _lu_parts(lower_upper, perm)
    undone = raw.TopKV2(-order, size_at(packed, -1))[1]
    return _rows(raw.BatchMatMulV2(lower, raw.MatrixBandPart(packed, 0, -1)), undone)
