"""Factorisations of matrices, and determinants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimension,
    Shape,
    Spec,
    dtypes,
    invalid,
    op,
    raw,
    real_schur,
    symmetric_qr,
)
from headrace._src.opkit.adjoints import (
    adjoint,
    as_dtype,
    as_number,
    identity,
    lower_part,
    product,
    real_part,
    require,
    size_of,
    upper_part,
)
from headrace._src.opkit.gradients import conjugate, filled_like, static_value
from headrace._src.opkit.jacobi import MOST_COLUMNS, jacobi_svd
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

_DAMPING = 1e-20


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
    """Each pair of singular vectors has an arbitrary sign: TensorFlow's if small and real."""
    finite = all_finite(input)
    input = np.where(finite, input, 0)  # LAPACK fails, or never ends, on NaN and infinity.
    if not compute_uv:
        return *_nan_unless(finite, np.linalg.svd(input, compute_uv=False)), 0, 0
    if input.size and input.dtype.kind == "f" and input.shape[-1] <= MOST_COLUMNS:
        return _nan_unless(finite, *jacobi_svd(input, full_matrices))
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
    if compute_v and symmetric_qr.is_small(input):
        vectors = each_matrix(symmetric_qr.eigenvectors, input)
        return _nan_unless(finite, np.linalg.eigvalsh(input), vectors)
    if compute_v:
        return _nan_unless(finite, *np.linalg.eigh(input))
    return *_nan_unless(finite, np.linalg.eigvalsh(input)), 0


@op("input: T -> e: Tout, v: Tout", T=SOLVABLE, Tout=COMPLEX)
def Eig(input: Array, *, compute_v: bool = True) -> tuple[Any, ...]:
    """Eigenvalues in no promised order, and unit vectors of arbitrary phase."""
    if not np.isfinite(input).all():
        raise invalid("the input must be finite, got NaN or infinity")
    if symmetric_qr.is_small(input):
        found = zip(*map(real_schur.eigenpairs, input.reshape(-1, *input.shape[-2:])), strict=True)
        values, vectors = (np.reshape(each, (*input.shape[:-2], *each[0].shape)) for each in found)
        return values, vectors if compute_v else 0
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


def _symmetrised(triangle: Any) -> Any:
    """The self-adjoint matrix that has this triangle, less any imaginary part on the diagonal."""
    return raw.MatrixSetDiag(triangle + adjoint(triangle), real_part(raw.MatrixDiagPart(triangle)))


def _over_adjoint(x: Any, triangle: Any, *, lower: bool) -> Any:
    """`x` times the inverse of the triangle's adjoint."""
    return adjoint(raw.MatrixTriangularSolve(triangle, adjoint(x), lower=lower))


@Cholesky.gradient("input")
def _cholesky_gradient(grad: Any, output: Any) -> Any:
    """As in TensorFlow it is symmetric, though only one triangle was read."""
    middle = _symmetrised(lower_part(product(output, grad, adj_x=True))) * 0.5
    half_solved = raw.MatrixTriangularSolve(output, middle, adjoint=True)
    return raw.MatrixTriangularSolve(output, adjoint(half_solved), adjoint=True)


def _scaled_inverse(matrix: Any, scale: Any, is_regular: Any, otherwise: Callable[..., Any]) -> Any:
    """`scale` times the inverse's adjoint, or `otherwise(matrix)` where there is no inverse.

    Singular values would serve for all, but they cost more and their own gradient fails at ties.
    """
    scale, is_regular = scale[..., None, None], is_regular[..., None, None]
    if (known := static_value(is_regular)) is not None and known.all():
        return scale * adjoint(raw.MatrixInverse(matrix))
    unit = identity(size_of(matrix, -1), matrix.dtype)
    regular = scale * adjoint(raw.MatrixInverse(raw.SelectV2(is_regular, matrix, unit)))
    singular = otherwise(raw.SelectV2(is_regular, unit, matrix))
    return raw.SelectV2(is_regular, regular, singular)


def _cofactors(matrix: Any) -> Any:
    """Conjugated, as a gradient is. They are found in the bases that make the matrix diagonal."""
    fixed = raw.StopGradient(matrix)
    s, u, v = Svd(fixed)
    unit = identity(size_of(s, -1), s.dtype)
    others = s[..., None, :] * (1 - unit) + unit
    before, after = (
        raw.Cumprod(others, -1, exclusive=True, reverse=each) for each in (False, True)
    )
    pairs = before * after * (1 - unit)  # The product of all but two values.
    # This is zero. It gives the second derivative, which Svd's own would get wrong at ties.
    change = product(v, product(matrix - fixed, u, adj_x=True), adj_x=True)
    diagonal = raw.Prod(others, -1) + raw.Sum(pairs * raw.MatrixDiagPart(change)[..., None, :], -1)
    phase = MatrixDeterminant(product(v, u, adj_y=True))[..., None, None]
    return _outer(u, raw.MatrixDiag(diagonal) - pairs * change, v) * phase


def _pseudo_inverse(matrix: Any) -> Any:
    """Its adjoint."""
    s, u, v = Svd(matrix)
    noise = 10 * float(np.finfo(s.dtype.as_numpy_dtype).eps) * as_number(size_of(s, -1), s.dtype)
    is_kept = as_dtype(abs(s) > abs(s[..., :1] * noise), s.dtype)
    return _outer(u, raw.MatrixDiag(raw.DivNoNan(is_kept, s)), v)


@MatrixDeterminant.gradient("input")
def _determinant_gradient(grad: Any, input: Any, output: Any) -> Any:
    is_regular = raw.IsFinite(raw.Log(abs(output)))
    return grad[..., None, None] * _scaled_inverse(input, conjugate(output), is_regular, _cofactors)


@LogMatrixDeterminant.gradient("input")
def _log_determinant_gradient(
    grad: Any, grad_log_abs_determinant: Any, input: Any, sign: Any, log_abs_determinant: Any
) -> Any:
    """As in TensorFlow, a singular matrix's comes from its pseudo-inverse."""
    weight = real_part(grad_log_abs_determinant)
    if input.dtype.is_complex:  # The sign turns with the imaginary part of the logarithm.
        turn = grad * conjugate(sign)
        weight += turn - real_part(turn)
    is_regular = raw.IsFinite(abs(log_abs_determinant))
    return weight[..., None, None] * _scaled_inverse(
        input, filled_like(sign, 1), is_regular, _pseudo_inverse
    )


def _leading(basis: Any, grad: Any, count: Any) -> tuple[Any, Any]:
    """The first columns of a basis and their gradient. The others just stay at right angles."""
    first, others = basis[..., :count], basis[..., count:]
    return first, grad[..., :count] - product(others, product(grad[..., count:], first, adj_x=True))


@Qr.gradient("input")
def _qr_gradient(grad: Any, grad_r: Any, q: Any, r: Any, *, full_matrices: bool) -> Any:
    count = size_of(q, -1)
    if full_matrices:
        require(count <= size_of(r, -1), "Qr of a tall matrix has no gradient with full_matrices")
    # Columns past the first square of a wide matrix are only rotated by q.
    square, rest = r[..., :count], r[..., count:]
    grad_square, grad_rest = grad_r[..., :count], grad_r[..., count:]
    grad += product(q, product(rest, grad_rest, adj_y=True))
    mixed = product(grad_square, square, adj_y=True) - product(q, grad, adj_x=True)
    first = _over_adjoint(grad + product(q, _symmetrised(upper_part(mixed))), square, lower=False)
    return raw.ConcatV2([first, product(q, grad_rest)], -1)


def _damped_reciprocal(x: Any) -> Any:
    """Zero at zero, so that equal eigenvalues leave a gradient finite, as in TensorFlow."""
    return x / (x * x + _DAMPING)


def _gaps(values: Any) -> Any:
    gaps = _damped_reciprocal(values[..., None, :] - values[..., None])
    return raw.MatrixSetDiag(gaps, raw.ZerosLike(values))  # Or its slope there swamps the rest.


def _outer(left: Any, middle: Any, right: Any) -> Any:
    return product(product(left, middle), right, adj_y=True)


@Svd.gradient("input", takes_none=True)
def _svd_gradient(
    grad: Any,
    grad_u: Any,
    grad_v: Any,
    input: Any,
    s: Any,
    u: Any,
    v: Any,
    *,
    compute_uv: bool,
    full_matrices: bool,
) -> Any:
    middle = raw.MatrixDiag(real_part(filled_like(s, 0) if grad is None else grad))
    if not compute_uv:
        _, u, v = Svd(input)
        return _outer(u, middle, v)
    rows, columns, count = size_of(input, -2), size_of(input, -1), size_of(s, -1)
    if grad_u is None and grad_v is None:
        return _outer(u[..., :count], middle, v[..., :count])
    grad_u = filled_like(u, 0) if grad_u is None else grad_u
    grad_v = filled_like(v, 0) if grad_v is None else grad_v
    if full_matrices:
        wish = "with full_matrices, Svd has a gradient only if rows and columns differ by 1 or less"
        require(abs(rows - columns) <= 1, wish)
        (u, grad_u), (v, grad_v) = _leading(u, grad_u, count), _leading(v, grad_v, count)
    in_u, in_v = product(u, grad_u, adj_x=True), product(v, grad_v, adj_x=True)
    turn_u, turn_v, inverse = in_u - adjoint(in_u), in_v - adjoint(in_v), _damped_reciprocal(s)
    middle += _gaps(s * s) * (turn_u * s[..., None, :] + s[..., None] * turn_v)
    if input.dtype.is_complex:  # Each pair of vectors may turn together, but not apart.
        middle += raw.MatrixDiag(raw.MatrixDiagPart(turn_u - turn_v) * inverse * 0.25)
    result = _outer(u, middle, v)
    # The vectors on the longer side may also leave the space that they span.
    if (is_tall := rows > columns) is not False:
        outside = (grad_u - product(u, in_u)) * as_number(is_tall, s.dtype)
        result += product(outside * inverse[..., None, :], v, adj_y=True)
    if (is_wide := rows < columns) is not False:
        outside = (grad_v - product(v, in_v)) * as_number(is_wide, s.dtype)
        result += product(u * inverse[..., None, :], outside, adj_y=True)
    return result


@SelfAdjointEigV2.gradient("input")
def _self_adjoint_gradient(
    grad: Any, grad_v: Any, input: Any, e: Any, v: Any, *, compute_v: bool
) -> Any:
    middle = raw.MatrixDiag(grad)
    if compute_v:
        middle += _gaps(e) * product(v, grad_v, adj_x=True)
    else:
        _, v = SelfAdjointEigV2(input)
    whole = _outer(v, middle, v)
    # Only the lower triangle was read, so it answers for both.
    both = lower_part(whole + adjoint(whole))
    return raw.MatrixSetDiag(both, raw.MatrixDiagPart(both) * 0.5)


@Eig.gradient("input")
def _eigen_gradient(grad: Any, grad_v: Any, input: Any, e: Any, v: Any, *, compute_v: bool) -> Any:
    middle = raw.MatrixDiag(grad)
    if compute_v:
        along = product(v, grad_v, adj_x=True)
        stretch = real_part(raw.MatrixDiagPart(along))[
            ..., None, :
        ]  # The vectors keep unit length.
        middle += conjugate(_gaps(e)) * (along - product(v, v, adj_x=True) * stretch)
    else:
        _, v = Eig(input, Tout=e.dtype)
    return as_dtype(raw.MatrixSolve(v, product(middle, v, adj_y=True), adjoint=True), input.dtype)
