"""Matrices with only the main diagonal and its two neighbours."""

from typing import Any

from headrace._src.api.idioms import padded_last, real_part, require, size_at
from headrace._src.api.linalg.matrices import diag, diag_part, matrix_transpose
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of
from headrace._src.core.tensor import Tensor


def _compact(diagonals: Any, form: str) -> Tensor:
    """Rows for the upper, main and lower diagonals. The upper's last and lower's first are idle."""
    if form == "matrix":
        x = convert(diagonals)
        require(size_at(x, -2) == size_at(x, -1), "the matrices must be square", ValueError)
        if (dims_of(x) or [None])[-1] == 1:
            return padded_last(x, [[1, 1], [0, 0]])
        return diag_part(x, k=(-1, 1), align="LEFT_RIGHT")
    if form == "compact":
        x = convert(diagonals)
        require(size_at(x, -2) == 3, "there must be 3 diagonals", ValueError)
        return x
    if form != "sequence":
        raise ValueError(f"diagonals_format must be compact, sequence or matrix, got {form!r}")
    if not isinstance(diagonals, list | tuple) or len(diagonals) != 3:
        raise ValueError("diagonals must be a sequence of 3 tensors")
    upper, main, lower = convert_alike(*diagonals)
    after, before = (size_at(main, -1) - size_at(x, -1) for x in (upper, lower))
    for missing in (after, before):
        fits = (missing == 0) | (missing == 1)
        require(fits, "a diagonal must be as long as the main one, or one shorter", ValueError)
    rows = [padded_last(upper, [[0, after]]), main, padded_last(lower, [[before, 0]])]
    return raw.Pack(rows, axis=-2)


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """Tridiagonal matrices times matrices."""
    rows = _compact(diagonals, diagonals_format)
    return raw.TridiagonalMatMul(rows[..., :1, :], rows[..., 1:2, :], rows[..., 2:, :], rhs)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solve tridiagonal systems, each for one vector or for a matrix of them."""
    if perturb_singular and not partial_pivoting:
        raise ValueError("perturb_singular needs partial_pivoting")
    rows = _compact(diagonals, diagonals_format)
    wanted = convert(rhs, hint=rows.dtype)
    is_vector = rows.ndim is not None and wanted.ndim == rows.ndim - 1
    if conjugate_rhs and wanted.dtype.is_complex:
        wanted = raw.Conj(wanted)
    if is_vector:
        wanted = raw.ExpandDims(wanted, -1)
    elif transpose_rhs:
        wanted = matrix_transpose(wanted)
    require(size_at(wanted, -2) == size_at(rows, -1), "rhs must have a row per row", ValueError)
    result = raw.TridiagonalSolve(
        rows, wanted, partial_pivoting=partial_pivoting, perturb_singular=perturb_singular
    )
    return raw.Squeeze(result, squeeze_dims=(-1,)) if is_vector else result


def eigh_tridiagonal(
    alpha: Any,
    beta: Any,
    eigvals_only: bool = True,
    select: str = "a",
    select_range: Any = None,
    tol: Any = None,
    name: str | None = None,
) -> Any:
    """A Hermitian matrix's eigenvalues: all, those with "i"ndices in a range, or "v"alues in it."""
    main, upper = convert_alike(alpha, beta)
    if select not in ("a", "i", "v"):
        raise ValueError(f"select must be 'a', 'i' or 'v', got {select!r}")
    if select != "a":
        require(select_range[0] <= select_range[1], "select_range must not be empty")
    lower = raw.Conj(upper) if upper.dtype.is_complex else upper
    values, vectors = raw.SelfAdjointEigV2(diag(main) + diag(lower, k=-1), compute_v=True)
    values = real_part(values)
    if select != "a":
        low, high = select_range[0], select_range[1]
        if select == "i":
            chosen = raw.Range(low, high + 1, 1)
        else:
            chosen = raw.Where((values > low) & (values <= high))[:, 0]
        values, vectors = raw.GatherV2(values, chosen, 0), raw.GatherV2(vectors, chosen, 1)
    return values if eigvals_only else (values, vectors)
