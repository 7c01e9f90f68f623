import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.matrices import SOLVABLE
from headrace._src.opkit.types import WIDE_FLOATS
from tests.ops.cases._matrices import dominant, pivoting, positive_definite
from tests.ops.old_graphs import removed
from tests.ops.table import Case, Gradient, Rejects, rand, values

SINGULAR = values([[1, 2], [2, 4]])
WITH_NAN = values([[[np.nan, 0], [0, 1]], [[2, 0], [0, 1]]])
FLOAT = [dtypes.float32]


def phases(vectors):
    """Of each column's largest element."""
    leading = np.take_along_axis(vectors, np.abs(vectors).argmax(-2)[..., None, :], -2)
    return leading / np.abs(leading)


def eigenpairs(values, vectors):
    order = np.argsort(values.real + 0.37 * values.imag, -1)
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return np.take_along_axis(values, order, -1), vectors / phases(vectors)


def stacked_eigenpairs(stacked):
    return eigenpairs(stacked[..., 0, :], stacked[..., 1:, :])


def product_and_bases(s, u, v):
    count = s.shape[-1]
    product = (u[..., :count] * s[..., None, :]) @ v[..., :count].conj().swapaxes(-1, -2)
    return s, product, *(each @ each.conj().swapaxes(-1, -2) for each in (u, v))


def values_only(values, *never_set):
    return [values]


def lower_factor(tf, matrix):
    """Above the diagonal of a matrix that it cannot factor, TensorFlow leaves memory unset."""
    return tf.linalg.band_part(tf.raw_ops.Cholesky(input=matrix), -1, 0)


def real(tf, values):
    """The ops give real values a complex dtype, and the public functions take the real part."""
    return tf.cast(tf.math.real(values), values.dtype)


def scaled(tf, left, values, right):
    count = tf.shape(values)[-1]
    return tf.matmul(left[..., :count] * values[..., None, :], right[..., :count], adjoint_b=True)


def of_singular_vectors(tf, s, u, v):
    """What depends on neither the signs nor the phases of the vectors."""
    s = real(tf, s)
    return s, scaled(tf, u, s * s, v), scaled(tf, u, s, u), scaled(tf, v, s, v)


def of_eigenvectors(tf, e, v):
    """What depends on neither their order nor their phases."""
    return scaled(tf, v, e * e, v), tf.reduce_sum(e * e, -1)


def real_logarithm(tf, sign, logarithm):
    """TensorFlow passes over a complex sign's gradient."""
    return tf.math.real(logarithm)


SYMMETRIC = Gradient(along=lambda x: x + x.conj().swapaxes(-1, -2))
SINGULAR_VECTORS = Gradient(objective=of_singular_vectors)
EIGENVECTORS = Gradient(objective=of_eigenvectors)
VALUES = Gradient(objective=lambda tf, values, *never_set: real(tf, values))
LOGARITHM = Gradient(objective=real_logarithm)

CASES = [
    Case("Cholesky", positive_definite(2, 4, 4), gradient=SYMMETRIC),
    Case(
        "Cholesky",
        values([[[1, 2], [2, 1]], [[4, 0], [0, 9]]]),
        only=WIDE_FLOATS,
        oracle=lower_factor,
        gradient=SYMMETRIC,
    ),
    Case("Cholesky", rand(2, 0, 0)),
    Rejects("Cholesky", rand(2, 3), match="rows and columns"),
    Case("CholeskyGrad", dominant(2, 4, 4), rand(2, 4, 4)),
    *(
        Case(name, matrix, only=only, gradient=gradient)
        for name, gradient in [("MatrixDeterminant", None), ("LogMatrixDeterminant", LOGARITHM)]
        for matrix, only in [
            (pivoting(2, 4, 4), None),
            (SINGULAR, None),
            (rand(2, 0, 0), None),
            (WITH_NAN, WIDE_FLOATS),
            (values([[np.inf]]), WIDE_FLOATS),
        ]
    ),
    Case("MatrixDeterminant", values([np.eye(3), np.diag([2, 0, 3]), np.diag([0, 0, 3])])),
    Case("MatrixDeterminant", values(np.eye(3))),
    Case(
        "LogMatrixDeterminant",
        pivoting(3, 3),
        gradient=Gradient(unlike_tensorflow="it passes over a complex sign"),
    ),
    Case("Lu", pivoting(2, 5, 5)),
    Case("Lu", dominant(3, 3), output_idx_type=dtypes.int64),
    Case("Lu", rand(2, 0, 0)),
    Rejects("Lu", SINGULAR, match="not invertible"),
    *(
        Case("Qr", dominant(*shape), full_matrices=full)
        for shape in [(2, 5, 3), (3, 5), (3, 3), (0, 2, 3)]
        for full in (False, True)
    ),
    Case("Qr", values([[2, 1], [0, -3]])),
    *(
        Case(
            "Svd",
            rand(*shape),
            full_matrices=full,
            canonical=product_and_bases,
            gradient=SINGULAR_VECTORS,
        )
        for shape in [(2, 5, 3), (3, 5), (3, 0), (3, 3), (4, 3)]
        for full in (False, True)
    ),
    *(  # Here even the signs must match.
        Case("Svd", rand(*shape), full_matrices=full, only=WIDE_FLOATS, gradient=SINGULAR_VECTORS)
        for shape, full in [((6, 3, 3), False), ((3, 5, 3), True), ((3, 2, 4), False)]
    ),
    Case(
        "Svd", rand(3, 16), only=WIDE_FLOATS, canonical=product_and_bases, gradient=SINGULAR_VECTORS
    ),
    Case("Svd", rand(2, 3, 4), compute_uv=False, canonical=values_only, gradient=VALUES),
    Case("Svd", WITH_NAN, only=WIDE_FLOATS, canonical=product_and_bases),
    Case(
        "SelfAdjointEigV2", positive_definite(2, 4, 4), canonical=eigenpairs, gradient=EIGENVECTORS
    ),
    Case(
        "SelfAdjointEigV2",
        positive_definite(3, 3),
        compute_v=False,
        canonical=values_only,
        gradient=VALUES,
    ),
    Case("SelfAdjointEigV2", rand(2, 0, 0)),
    *(
        Case(
            "Eig",
            pivoting(2, 4, 4),
            only=[dtype],
            gradient=EIGENVECTORS,
            Tout=dtypes.complex64 if dtype.name in ("float32", "complex64") else dtypes.complex128,
            canonical=lambda e, v: (
                eigenpairs(e, v)[0],
                (v * e[..., None, :]) @ np.linalg.inv(v),
                np.linalg.norm(v, axis=-2),
            ),
        )
        for dtype in SOLVABLE.allowed
    ),
    Case("Eig", np.float32([[2]]), Tout=dtypes.complex64, compute_v=False, canonical=values_only),
    removed("BatchCholesky", positive_definite(2, 3, 3), only=FLOAT),
    removed("BatchCholeskyGrad", dominant(2, 3, 3), rand(2, 3, 3), only=FLOAT),
    removed("BatchMatrixDeterminant", dominant(2, 3, 3), only=FLOAT),
    removed("BatchSvd", rand(2, 3, 3), only=FLOAT, canonical=product_and_bases),
    removed("BatchSelfAdjointEigV2", positive_definite(2, 3, 3), only=FLOAT, canonical=eigenpairs),
    removed("SelfAdjointEig", positive_definite(3, 3), canonical=stacked_eigenpairs),
    removed("BatchSelfAdjointEig", positive_definite(2, 3, 3), canonical=stacked_eigenpairs),
]
