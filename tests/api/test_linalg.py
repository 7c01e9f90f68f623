import numpy as np

from tests.api.comparing import fails, on, table

_numbers = np.random.default_rng(2)


def rand(*shape):
    return _numbers.normal(size=shape)


TALL, RHS, VECTOR = rand(2, 4, 3), rand(2, 3, 2), rand(3)
WIDE = TALL.swapaxes(1, 2).copy()
SQUARE = rand(2, 3, 3)
POSITIVE = WIDE @ TALL + np.eye(3)
COMPLEX = SQUARE + 1j * rand(2, 3, 3)
BANDS = rand(2, 3, 3) + np.array([[0], [4], [0]])
DEFICIENT = np.float32([[1, 2, 3], [2, 4, 6], [1, 0, 1]])


def sizes(results):
    """Vectors are defined only up to their signs."""
    return [abs(each) for each in results]


test_matrices = table(
    on(TALL)(lambda tf, x: [tf.linalg.matrix_transpose(x), tf.linalg.trace(x)]),
    lambda tf: [tf.linalg.adjoint(COMPLEX), tf.linalg.matrix_transpose(COMPLEX, conjugate=True)],
    fails(lambda tf: tf.linalg.matrix_transpose([1, 2])),
    fails(lambda tf: tf.linalg.trace([1, 2])),
    on(TALL, VECTOR)(lambda tf, a, x: tf.linalg.matvec(a, x)),
    lambda tf: [tf.linalg.matvec(WIDE, VECTOR, True), tf.linalg.matvec([[1, 2]], [3, 4])],
    lambda tf: tf.linalg.matvec(COMPLEX, COMPLEX[0, 0], transpose_a=True),
    lambda tf: tf.linalg.matvec(COMPLEX, COMPLEX[0, 0], adjoint_a=True),
    fails(lambda tf: tf.linalg.matvec(WIDE, VECTOR)),
    lambda tf: [tf.linalg.cross(TALL, TALL[::-1]), tf.linalg.band_part(TALL, 1, 0)],
    on(RHS)(lambda tf, x: [tf.linalg.diag(x), tf.linalg.diag(x, k=1, padding_value=9)]),
    lambda tf: tf.linalg.diag(SQUARE, k=(-1, 1), align="LEFT_RIGHT"),
    lambda tf: [
        tf.linalg.diag([1, 2], num_rows=3, num_cols=2),
        tf.linalg.diag(tf.constant([True])),
    ],
    on(TALL)(lambda tf, x: [tf.linalg.diag_part(x), tf.linalg.diag_part(x, k=(-1, 2))]),
    lambda tf: tf.linalg.diag_part(TALL, k=(0, 1), padding_value=7, align="LEFT_LEFT"),
    lambda tf: tf.linalg.set_diag(TALL, SQUARE[:, 0], k=-1),
    lambda tf: tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(RHS[0]) + 1),
    lambda tf: [tf.linalg.eye(2, 3), tf.linalg.matmul(TALL, RHS), tf.linalg.norm(TALL)],
    lambda tf: [tf.linalg.einsum("bij->ji", TALL), tf.linalg.tensordot(TALL, VECTOR, 1)],
    lambda tf: [tf.linalg.global_norm([TALL, RHS]), tf.linalg.l2_normalize(TALL, 0)],
    on(TALL)(lambda tf, x: [tf.linalg.normalize(x), tf.linalg.normalize(x, 1, axis=1)]),
    lambda tf: tf.linalg.normalize(COMPLEX, axis=(-2, -1)),
)

test_decompositions = table(
    on(POSITIVE)(lambda tf, x: [tf.linalg.cholesky(x), tf.linalg.logdet(x), tf.linalg.sqrtm(x)]),
    on(SQUARE)(lambda tf, x: [tf.linalg.det(x), tf.linalg.slogdet(x), tf.linalg.expm(x)]),
    lambda tf: [tf.linalg.logm(COMPLEX), tf.linalg.expm([[0.0, 1.0], [-1.0, 0.0]])],
    lambda tf: [tf.linalg.logdet(SQUARE), tf.linalg.logdet(-SQUARE), tf.linalg.logdet(COMPLEX)],
    lambda tf: [tf.linalg.qr(TALL), tf.linalg.qr(TALL, full_matrices=True)],
    lambda tf: [tf.linalg.lu(SQUARE), tf.linalg.lu(SQUARE, tf.int64)],
    on(TALL)(lambda tf, x: [sizes(tf.linalg.svd(x)), tf.linalg.svd(x, compute_uv=False)]),
    lambda tf: [sizes(tf.linalg.svd(WIDE, True)), tf.linalg.svd(COMPLEX, compute_uv=False)],
    on(POSITIVE)(lambda tf, x: [sizes(tf.linalg.eigh(x)), tf.linalg.eigvalsh(x)]),
    lambda tf: [sizes(tf.linalg.eig(SQUARE)), tf.linalg.eigvals(np.float32(SQUARE))],
    on(TALL)(lambda tf, x: [tf.linalg.pinv(x), tf.linalg.pinv(x, 0.5), tf.linalg.matrix_rank(x)]),
    lambda tf: [tf.linalg.pinv(DEFICIENT), tf.linalg.matrix_rank(DEFICIENT)],
    lambda tf: tf.linalg.matrix_rank(TALL, tol=1.0),
    fails(lambda tf: tf.linalg.pinv(np.int32([[1]]))),
    fails(lambda tf: tf.linalg.det(TALL)),
)

test_solving = table(
    on(SQUARE, RHS)(lambda tf, a, b: [tf.linalg.solve(a, b), tf.linalg.inv(a)]),
    lambda tf: [tf.linalg.solve(SQUARE, RHS, adjoint=True), tf.linalg.inv(COMPLEX, adjoint=True)],
    fails(lambda tf: tf.linalg.inv([[1.0, 2.0], [2.0, 4.0]])),
    lambda tf: tf.linalg.triangular_solve(SQUARE[0], RHS, lower=False, adjoint=True),
    lambda tf: tf.linalg.banded_triangular_solve(BANDS[:, 1:], RHS),
    on(POSITIVE, RHS)(lambda tf, a, b: tf.linalg.cholesky_solve(tf.linalg.cholesky(a), b)),
    on(WIDE, RHS)(lambda tf, a, b: [tf.linalg.lstsq(a, b), tf.linalg.lstsq(a, b, 0.3)]),
    on(TALL)(lambda tf, a: [tf.linalg.lstsq(a, a[::-1], 0.1), tf.linalg.lstsq(a, a, fast=False)]),
    on(SQUARE, RHS)(lambda tf, a, b: tf.linalg.lu_solve(*tf.linalg.lu(a), b)),
    lambda tf: tf.linalg.lu_solve(*tf.linalg.lu(SQUARE[0]), RHS),
    on(SQUARE)(lambda tf, a: tf.linalg.lu_matrix_inverse(*tf.linalg.lu(a))),
    on(SQUARE)(lambda tf, a: tf.linalg.lu_reconstruct(*tf.linalg.lu(a), validate_args=True)),
)

test_tridiagonal = table(
    on(BANDS, RHS)(lambda tf, a, b: tf.linalg.tridiagonal_solve(a, b)),
    on(POSITIVE, RHS)(lambda tf, a, b: tf.linalg.tridiagonal_solve(a, b[..., 0], "matrix")),
    on(BANDS[0])(
        lambda tf, a: tf.linalg.tridiagonal_solve((a[0, 1:], a[1], a[2, 1:]), a[0], "sequence")
    ),
    on(BANDS, RHS.swapaxes(1, 2))(
        lambda tf, a, b: tf.linalg.tridiagonal_solve(a, b, transpose_rhs=True)
    ),
    on(COMPLEX)(lambda tf, a: tf.linalg.tridiagonal_solve(a, a, conjugate_rhs=True)),
    on(BANDS, RHS)(lambda tf, a, b: tf.linalg.tridiagonal_matmul(a, b)),
    on(BANDS, RHS)(lambda tf, a, b: tf.linalg.tridiagonal_matmul(a, b, "matrix")),
    on(BANDS[0], RHS[0])(
        lambda tf, a, b: tf.linalg.tridiagonal_matmul([a[0], a[1], a[2]], b, "sequence")
    ),
    fails(lambda tf: tf.linalg.tridiagonal_solve(BANDS, RHS, "full")),
    lambda tf: tf.linalg.eigh_tridiagonal(VECTOR, [1.0, 2.0] * np.ones(2)),
    lambda tf: sizes(tf.linalg.eigh_tridiagonal(VECTOR, np.ones(2), False, "i", (1, 2))),
    lambda tf: tf.linalg.eigh_tridiagonal(VECTOR, np.ones(2), select="v", select_range=(0.0, 9.0)),
)
