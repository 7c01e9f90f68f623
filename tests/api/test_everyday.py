"""Uses as tutorials write them: NumPy arguments, masks, small factorisations and operators."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import headrace
from tests.api.comparing import eager_only, fails, on, table

_numbers = np.random.default_rng(4)
SQUARE, RHS = _numbers.normal(size=(2, 3, 3)) + 2 * np.eye(3), _numbers.normal(size=(3, 3))
POSITIVE = SQUARE @ SQUARE.swapaxes(1, 2)
FLOATS, MASK = np.float32([[-1.26, 0.5], [2.5, 0.031]]), np.array([True, False, True])

test_conversions = table(
    eager_only(lambda tf: tf.one_hot(np.array([0.0, 2.0]), 3)),
    eager_only(lambda tf: tf.pad(FLOATS, np.ones((2, 2)))),
    eager_only(lambda tf: tf.math.invert_permutation(np.array([2, 0, 1]))),
    eager_only(lambda tf: tf.math.nextafter(np.ones(2), np.zeros(2))),
    eager_only(lambda tf: tf.unravel_index(np.array([5]), np.array([3, 3]))),
    eager_only(lambda tf: tf.broadcast_dynamic_shape(np.array([1, 2]), np.array([3, 1]))),
    lambda tf: tf.signal.fft([1j, 2]),
    lambda tf: tf.bitcast(tf.ragged.constant([[1.0], []]), tf.int32),
    fails(lambda tf: tf.linalg.matvec(tf.constant([[1, 2]]), np.array([0.5, 1.5]))),
    fails(lambda tf: tf.linalg.inv([[1, 2], [3, 4]])),
    fails(lambda tf: tf.nn.l2_loss(np.arange(3))),
    on(MASK)(lambda tf, mask: [mask * mask[::-1], mask * ~mask, mask * 1]),
    eager_only(lambda tf: [round(tf.constant(FLOATS)), round(tf.constant(FLOATS), 1)]),
)


def test_a_wide_numpy_index_is_not_wrapped():
    found = headrace.unravel_index(np.array([2**32 + 1]), np.array([2**20, 2**20]))
    assert found.numpy().tolist() == [[2**12], [1]]


test_signs_of_eigenvectors = table(
    on(POSITIVE)(lambda tf, a: tf.linalg.eigh(a)),
    lambda tf: tf.linalg.eigh([[0.5, 0.25], [0.25, 0.75]]),
    lambda tf: tf.linalg.eigh(np.array([[2.0, -1, 0], [-1, 2, -1], [0, -1, 2]])),
    lambda tf: tf.linalg.eigh(np.diag([2.0, 2, 1])),
    on(SQUARE)(lambda tf, a: [tf.linalg.eig(a), tf.linalg.eigvals(a)]),
    on(POSITIVE)(lambda tf, a: tf.linalg.eig(a)[0]),
    on(np.float32([[[0, 1], [-1, 0]], [[1, 0], [2, 3]]]))(lambda tf, a: tf.linalg.eig(a)),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(np.float64, (5, 5), elements=st.floats(-1e6, 1e6)), st.integers(1, 5))
def test_eigenvectors_rebuild_the_matrix(entries, size):
    matrix = (entries + entries.T)[:size, :size]
    values, vectors = map(np.asarray, headrace.linalg.eigh(matrix))
    bound = 1e-13 * np.abs(matrix).max() + 1e-300
    np.testing.assert_allclose(vectors * values @ vectors.T, matrix, rtol=0, atol=bound)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(size), rtol=0, atol=1e-13)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(np.float32, (5, 5), elements=st.integers(-3, 3)), st.integers(1, 5))
def test_each_eigenvalue_stays_with_its_vector(entries, size):
    matrix = entries[:size, :size]
    values, vectors = map(np.asarray, headrace.linalg.eig(matrix))
    np.testing.assert_allclose(matrix @ vectors, vectors * values, rtol=0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), 1, rtol=1e-5)
    np.testing.assert_allclose(values.sum(), matrix.trace(), rtol=0, atol=1e-5)


def uses(operator, x):
    return [
        [operator.to_dense(), operator.H.to_dense(), operator.inverse().to_dense()],
        [operator.matmul(x, True, True), operator.matvec(x[0]), (operator @ operator).to_dense()],
        [operator.solve(x, adjoint=True), operator.solvevec(x[0])],
        [operator.determinant(), operator.log_abs_determinant(), operator.shape_tensor()],
        [operator.batch_shape_tensor(), operator.tensor_rank_tensor()],
        [operator.domain_dimension_tensor(), operator.range_dimension_tensor()],
        [operator.diag_part(), operator.trace(), operator.add_to_tensor(operator.to_dense())],
    ]


def facts(operator):
    hints = operator.is_square, operator.is_self_adjoint, operator.is_non_singular
    return operator.shape, operator.batch_shape, operator.tensor_rank, operator.dtype, hints


def full(tf, *matrices, **hints):
    return [tf.linalg.LinearOperatorFullMatrix(each, **hints) for each in matrices]


def follows_a_variable(tf):
    operator = tf.linalg.LinearOperatorDiag(diagonal := tf.Variable([1.0, 2.0]))
    diagonal.assign([3.0, 5.0])
    with tf.GradientTape() as tape:
        determinant = operator.determinant()
    return operator.diag, determinant, tape.gradient(determinant, operator.trainable_variables)


test_operators = table(
    on(SQUARE, RHS)(lambda tf, a, x: uses(*full(tf, a), x)),
    on(SQUARE, RHS)(lambda tf, a, x: uses(tf.linalg.LinearOperatorLowerTriangular(a), x)),
    on(RHS + 1j)(lambda tf, x: uses(tf.linalg.LinearOperatorDiag(x[:2]), x)),
    on(RHS)(lambda tf, x: uses(tf.linalg.LinearOperatorIdentity(3, [2], x.dtype), x)),
    on(SQUARE, RHS)(lambda tf, a, x: uses(tf.linalg.LinearOperatorComposition(full(tf, a, x)), x)),
    on(SQUARE, RHS[:2])(
        lambda tf, *xs: tf.linalg.LinearOperatorKronecker(full(tf, *xs)).to_dense()
    ),
    on(POSITIVE)(
        lambda tf, a: (
            full(tf, a, is_self_adjoint=True, is_positive_definite=True)[0].cholesky().to_dense()
        )
    ),
    eager_only(
        lambda tf: list(map(facts, [*full(tf, RHS[:2]), tf.linalg.LinearOperatorDiag(RHS)]))
    ),
    eager_only(follows_a_variable),
    fails(lambda tf: full(tf, RHS[:2])[0].determinant()),
    fails(lambda tf: full(tf, RHS)[0].cholesky()),
    fails(lambda tf: full(tf, RHS)[0].matmul(FLOATS)),
    fails(lambda tf: tf.linalg.LinearOperatorDiag(RHS[0]).matmul(RHS[:1])),
)


def there_and_back(tf, x, *bounds, **options):
    found = tf.quantization.quantize(x, *bounds, tf.qint8, **options)
    return found._fields, tf.quantization.dequantize(*found, **options)


test_quantization = table(
    on(FLOATS)(lambda tf, x: tf.quantization.fake_quant_with_min_max_args(x, -1, 2, 4, True)),
    on(FLOATS)(lambda tf, x: tf.quantization.fake_quant_with_min_max_vars(x, -1, 2, 3)),
    on(FLOATS)(
        lambda tf, x: tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [-1, 0], [2, 1])
    ),
    on(FLOATS)(lambda tf, x: tf.quantization.quantize_and_dequantize_v2(x, -1, 2, True, 4, True)),
    eager_only(lambda tf: there_and_back(tf, FLOATS, -3, 3)),
    eager_only(
        lambda tf: there_and_back(tf, tf.constant(FLOATS), [-3, -1], [3, 1], mode="SCALED", axis=-1)
    ),
)

test_machine = table(
    eager_only(lambda tf: [tf.config.list_physical_devices(x) for x in (None, "CPU", "GPU")]),
    eager_only(lambda tf: [tf.config.list_logical_devices("CPU"), tf.config.get_visible_devices()]),
    eager_only(lambda tf: tf.config.set_visible_devices([], "GPU")),
    eager_only(lambda tf: [tf.test.is_built_with_cuda(), tf.test.gpu_device_name()]),
    eager_only(lambda tf: [tf.__version__ == tf.version.VERSION, tf.version.GRAPH_DEF_VERSION > 0]),
)


def test_the_cpu_cannot_be_hidden():
    with pytest.raises(ValueError, match="must stay visible"):
        headrace.config.set_visible_devices([], "CPU")
