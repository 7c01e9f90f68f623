"""Parts and simple products of matrices."""

from typing import Any

from headrace._src.api.idioms import cast, joined
from headrace._src.api.products import norm
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_beside, dtype_within
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of
from headrace._src.core.tensor import Tensor


def matrix_transpose(a: Any, name: str = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """Swap the last two axes."""
    x = convert(a)
    rank = rank_of(x)
    if not isinstance(rank, int):
        order: Any = joined(raw.Range(0, rank - 2, 1), [rank - 1, rank - 2])
    elif rank < 2:
        raise ValueError(f"a matrix must have at least 2 dimensions, got the shape {x.shape}")
    else:
        order = [*range(rank - 2), rank - 1, rank - 2]
    return (raw.ConjugateTranspose if conjugate and x.dtype.is_complex else raw.Transpose)(x, order)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """Swap the last two axes, and conjugate."""
    return matrix_transpose(matrix, conjugate=True)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Matrices times vectors. Batch axes broadcast."""
    if transpose_a and adjoint_a:
        raise ValueError("transpose_a and adjoint_a must not both be set")
    matrix = convert_beside(a, dtype_within(b))
    vectors = convert_beside(b, matrix.dtype)
    if transpose_a and matrix.dtype.is_complex:
        matrix = raw.Conj(matrix)
    columns = raw.ExpandDims(vectors, -1)
    product = raw.BatchMatMulV2(matrix, columns, adj_x=bool(transpose_a or adjoint_a))
    return raw.Squeeze(product, squeeze_dims=(-1,))


def normalize(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensor over its norm, and that norm, which keeps its axes."""
    x = convert(tensor)
    size = cast(norm(x, ord, axis, keepdims=True), x.dtype)
    return x / size, size


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of the main diagonal of each matrix."""
    return raw.Sum(diag_part(x), -1)


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross product of vectors of 3 along the last axis."""
    return raw.Cross(a, b)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Keep so many diagonals below and above the main one; a negative count keeps all."""
    return raw.MatrixBandPart(input, num_lower, num_upper)


def _padding(value: Any, like: Tensor) -> Tensor:
    if like.dtype is dtypes.bool_:
        return cast(value, dtypes.bool_)
    return convert(value, like.dtype)


def diag(
    diagonal: Any,
    name: str = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with these values on diagonal `k`, or on a range of diagonals."""
    x = convert(diagonal)
    return raw.MatrixDiagV3(x, k, num_rows, num_cols, _padding(padding_value, x), align=align)


def diag_part(
    input: Any,
    name: str = "diag_part",
    k: Any = 0,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix, or a range of diagonals."""
    x = convert(input)
    return raw.MatrixDiagPartV3(x, k, _padding(padding_value, x), align=align)


def set_diag(
    input: Any, diagonal: Any, name: str = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """The matrices with diagonal `k`, or a range of diagonals, replaced."""
    return raw.MatrixSetDiagV3(input, diagonal, k, align=align)


def tensor_diag(diagonal: Any, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with these values where both halves of the index agree."""
    return raw.Diag(diagonal)


def tensor_diag_part(input: Any, name: str | None = None) -> Tensor:
    """The elements where both halves of the index agree."""
    return raw.DiagPart(input)
