"""`debugging`, `dtypes`, `sets`, shapes and specs, and the rarer top-level functions."""

import pickle

import numpy as np
import pytest
import tensorflow

import headrace
from tests.api.comparing import assert_same, described, eager_only, fails, on, table

CUBE = np.random.default_rng(2).standard_normal((2, 3, 4)).astype(np.float32)
MATRIX = CUBE[0]
IMAGES, FILTER = CUBE[..., None], CUBE[:, :2, None]

# For each assertion, arguments that pass and arguments that fail.
ASSERTIONS = {
    "assert_equal": (([1, 1], 1), ([1, 2], 1)),
    "assert_none_equal": (([2, 3], 1), ([1, 2], 1)),
    "assert_greater": (([2, 3], 1), ([1, 2], 1)),
    "assert_greater_equal": (([1, 2], 1), ([0, 2], 1)),
    "assert_less": (([1, 2], 3), ([1, 3], 3)),
    "assert_less_equal": (([1, 3], 3), ([1, 4], 3)),
    "assert_near": (([1.0, 1.000001], 1.0), ([1.0, 1.0001], 1.0)),
    "assert_positive": (([1, 2],), ([0, 1],)),
    "assert_negative": (([-1, -2],), ([0, -1],)),
    "assert_non_negative": (([0, 2],), ([-1, 1],)),
    "assert_non_positive": (([0, -2],), ([-1, 1],)),
    "assert_rank": (([1], 1), ([1], 2)),
    "assert_rank_at_least": (([[1]], 1), ([1], 2)),
    "assert_rank_in": (([1], (0, 1)), ([1], (0, 2))),
}


@pytest.mark.parametrize("name", ASSERTIONS)
def test_assertion(name):
    good, bad = ASSERTIONS[name]
    eager_only(lambda tf: getattr(tf.debugging, name)(*good)).check()
    fails(lambda tf: getattr(tf.debugging, name)(*bad)).check()

    @headrace.function(
        input_signature=[headrace.TensorSpec(None, headrace.constant(good[0]).dtype)]
    )
    def checked(x, rest=bad[1:]):
        getattr(headrace.debugging, name)(x, *rest, message="mine")
        return x

    with pytest.raises(headrace.errors.InvalidArgumentError, match="mine"):
        checked(bad[0])


def _shapes_when_run(tf, *values):
    def check(x, y):
        tf.debugging.assert_shapes([(x, ("N", 4)), (y, ("*", "N", None))])
        return x

    return tf.function(check, [tf.TensorSpec(None)] * 2)(*values)


test_debugging = table(
    eager_only(lambda tf: [tf.Assert(True, [1]), tf.assert_equal("a", "a"), tf.assert_rank(1, 0)]),
    eager_only(lambda tf: [tf.assert_less([], []), tf.assert_greater(2, 1, summarize=-1)]),
    fails(lambda tf: tf.debugging.Assert(False, ["why", MATRIX], 2)),
    fails(lambda tf: tf.function(lambda: tf.assert_equal(1, 2)).get_concrete_function()),
    eager_only(lambda tf: tf.debugging.assert_near([1j], [1.1j], 0.05, 0.06)),
    fails(lambda tf: tf.debugging.assert_near(1.0, 1.5, 0, 0.5)),
    on(MATRIX)(
        lambda tf, x: [tf.debugging.check_numerics(x, ""), tf.debugging.assert_all_finite(x, "")]
    ),
    fails(lambda tf: tf.debugging.check_numerics([np.nan], "")),
    fails(lambda tf: tf.debugging.assert_all_finite([np.inf], "")),
    eager_only(
        lambda tf: tf.debugging.assert_shapes(
            [
                (MATRIX, "NM"),
                (CUBE, "*NM"),
                (CUBE, "2.4"),
                (CUBE, None),
                (1, "K"),
                ([1], ()),
            ]
        )
    ),
    fails(lambda tf: tf.debugging.assert_shapes([(MATRIX, "NN")])),
    fails(lambda tf: tf.debugging.assert_shapes([(MATRIX, (3, 5))])),
    fails(lambda tf: tf.debugging.assert_shapes([(MATRIX, "N")])),
    fails(lambda tf: tf.debugging.assert_shapes([(MATRIX, ("N", ...))])),
    eager_only(lambda tf: _shapes_when_run(tf, MATRIX, CUBE)),
    fails(lambda tf: _shapes_when_run(tf, MATRIX, MATRIX.T)),
    eager_only(lambda tf: [tf.debugging.assert_scalar(1), tf.debugging.assert_integer(1)]),
    fails(lambda tf: tf.debugging.assert_scalar([1])),
    fails(lambda tf: tf.debugging.assert_integer(1.0)),
    eager_only(lambda tf: tf.debugging.assert_type(MATRIX, tf.float32)),
    fails(lambda tf: tf.debugging.assert_type(MATRIX, tf.int32)),
    eager_only(
        lambda tf: [tf.debugging.assert_same_float_dtype(x) for x in ([], [tf.ones(1, tf.half)])]
    ),
    fails(lambda tf: tf.debugging.assert_same_float_dtype([tf.ones(1)], tf.float64)),
    eager_only(lambda tf: tf.debugging.assert_proper_iterable([1])),
    fails(lambda tf: tf.debugging.assert_proper_iterable(tf.ones(1))),
    eager_only(
        lambda tf: [tf.debugging.is_numeric_tensor(x) for x in (tf.ones(1), tf.constant(""), 1)]
    ),
)

test_dtypes = table(
    eager_only(
        lambda tf: [
            [float(x.min), float(x.max), type(x.max).__name__, x.real_dtype, x.base_dtype]
            for x in (
                tf.int8,
                tf.uint64,
                tf.half,
                tf.bfloat16,
                tf.float64,
                tf.dtypes.experimental.int4,
            )
        ]
    ),
    eager_only(lambda tf: [x.limits for x in (tf.uint8, tf.int32, tf.float32, tf.bool)]),
    eager_only(
        lambda tf: [
            [x.is_numeric, x.is_numpy_compatible, x.real_dtype, x.is_compatible_with("bool")]
            for x in (tf.complex64, tf.complex128, tf.qint8, tf.bool, tf.string, tf.variant)
        ]
    ),
    eager_only(lambda tf: [tf.DType(3), tf.qint8 in tf.dtypes.QUANTIZED_DTYPES]),
    eager_only(
        lambda tf: [
            tf.int8.is_subtype_of(tf.int8),
            tf.int8.most_specific_common_supertype([tf.bool]),
        ]
    ),
    fails(lambda tf: tf.bool.max),
    fails(lambda tf: tf.string.limits),
)

SHAPES = None, [], [None], [2], [2, None], [None, 3], [2, 3], [4, 3]


METHODS = """concatenate __add__ merge_with most_specific_compatible_shape is_compatible_with
    is_subtype_of assert_same_rank assert_is_compatible_with"""


@pytest.mark.parametrize("method", METHODS.split())
def test_pairs_of_shapes(method):
    def outcome(tf, first, second):
        try:
            return getattr(tf.TensorShape(first), method)(tf.TensorShape(second))
        except ValueError:
            return "refused"

    eager_only(lambda tf: [outcome(tf, a, b) for a in SHAPES for b in SHAPES]).check()


test_shapes = table(
    eager_only(lambda tf: [tf.TensorShape([1]) + (2,), [None] + tf.TensorShape(tf.constant(3))]),  # noqa: RUF005
    eager_only(lambda tf: [tf.TensorShape(None)[key] for key in np.s_[0, 1:3, 1:, :-1]]),
    eager_only(lambda tf: [x.value for x in tf.TensorShape([1, None]).dims]),
    eager_only(
        lambda tf: [tf.TensorShape(tf.TensorShape([1, None]).dims), tf.TensorShape(None).dims]
    ),
    eager_only(lambda tf: [tf.TensorShape(x).as_proto().SerializeToString() for x in SHAPES]),
    eager_only(lambda tf: [tf.TensorShape(tf.TensorShape(x).as_proto()) for x in SHAPES]),
    eager_only(lambda tf: [pickle.loads(pickle.dumps(tf.TensorShape(x))) for x in SHAPES]),
    eager_only(
        lambda tf: tf.TensorShape(None).with_rank(2).with_rank_at_least(2).with_rank_at_most(2)
    ),
    fails(lambda tf: tf.TensorShape([1]).with_rank(2)),
    fails(lambda tf: tf.TensorShape([1]).with_rank_at_least(2)),
    fails(lambda tf: tf.TensorShape([1]).with_rank_at_most(0)),
    fails(lambda tf: tf.TensorShape([1]).assert_has_rank(0)),
    fails(lambda tf: tf.TensorShape([None]).assert_is_fully_defined()),
    eager_only(lambda tf: tf.TensorSpec.from_spec(tf.TensorSpec.from_tensor(tf.ones(2), "a"))),
    fails(lambda tf: tf.TensorSpec.from_tensor(MATRIX)),
    eager_only(
        lambda tf: [
            [a.is_compatible_with(b), a.is_subtype_of(b), a.most_specific_common_supertype([b])]
            for a in (tf.TensorSpec([2]), tf.TensorSpec([None], name="a"))
            for b in (
                tf.TensorSpec([2], tf.int32),
                tf.TensorSpec([3]),
                tf.TensorSpec(None, name="a"),
            )
        ]
    ),
    eager_only(
        lambda tf: [tf.TensorSpec([None]).is_compatible_with(x) for x in (tf.ones(1), [1.0])]
    ),
    eager_only(lambda tf: tf.TensorSpec([1]).most_specific_compatible_type(tf.TensorSpec([2]))),
    eager_only(
        lambda tf: [
            tf.TensorSpec([]).value_type is tf.Tensor,
            issubclass(tf.TensorSpec, tf.TypeSpec),
        ]
    ),
)


def _sparse(tf):
    return tf.SparseTensor([[0, 0], [0, 1], [1, 2]], [1, 1, 9], [2, 3])


test_sets = table(
    on([[1, 2], [9, 3]])(
        lambda tf, x: [
            function(*pair)
            for function in (tf.sets.union, tf.sets.intersection, tf.sets.difference)
            for pair in ((x, x[::-1] + 1), (x, _sparse(tf)), (_sparse(tf), _sparse(tf)))
        ]
    ),
    lambda tf: [tf.sets.union(_sparse(tf), [[4], [9]]), tf.sets.size(_sparse(tf))],
    lambda tf: tf.sets.difference([["a", "b"]], [["b", "c"]], aminusb=False),
    fails(lambda tf: tf.sets.union([[1.0]], [[1.0]])),
    fails(lambda tf: tf.sets.union([[1]], [["a"]])),
    fails(lambda tf: tf.sets.size([[1]])),
    on([[1, 2], [0, 3]])(
        lambda tf, x: [
            tf.edit_distance(tf.sparse.from_dense(x), _sparse(tf), n) for n in (True, False)
        ]
    ),
    fails(lambda tf: tf.edit_distance([[1]], [[1]])),
)

test_rare = table(
    on(MATRIX)(lambda tf, x: [tf.fingerprint(x), tf.tuple([x, None])]),
    eager_only(lambda tf: [tf.timestamp().dtype, bool(tf.timestamp() > 1e9)]),
    on(IMAGES)(lambda tf, x: tf.conv(x, FILTER, [1, 1, 2, 1], "SAME", dilations=[1] * 4)),
    lambda tf: tf.ragged_fill_empty_rows([0, 2], [1.0, 2.0], 3, 9.0),
    lambda tf: tf.ragged_fill_empty_rows_grad([0, 2], [1.0, 2.0, 3.0]),
    lambda tf: [
        tf.matrix_square_root(np.diag([4.0, 9.0])),
        tf.eigvals(2 * tf.eye(1)),
        tf.eig(tf.eye(1)),
    ],
    eager_only(
        lambda tf: [
            [tf.make_tensor_proto(x).SerializeToString(), tf.make_ndarray(tf.make_tensor_proto(x))]
            for x in (1.5, [7], MATRIX, [True, False], ["a", "b"], tf.ones(2), np.int64(3))
        ]
    ),
    eager_only(lambda tf: tf.make_ndarray(tf.make_tensor_proto([1, 2], tf.float64, [2, 2]))),
    eager_only(
        lambda tf: tf.make_ndarray(tf.make_tensor_proto(1, shape=[2], allow_broadcast=True))
    ),
    fails(lambda tf: tf.make_tensor_proto([1, 2], shape=[1])),
    fails(lambda tf: tf.make_tensor_proto([1, 2], shape=[2, 1], verify_shape=True)),
)


def test_fourier_transforms_of_any_rank():  # TensorFlow has no CPU kernels for these.
    sizes, axes = [3, 4], [0, 1]
    spectrum = headrace.fftnd(MATRIX.astype(np.complex64), sizes, axes)
    half = headrace.rfftnd(MATRIX, sizes, axes)
    np.testing.assert_allclose(spectrum, np.fft.fft2(MATRIX), atol=1e-5)
    np.testing.assert_allclose(half, np.fft.rfft2(MATRIX), atol=1e-5)
    np.testing.assert_allclose(headrace.ifftnd(spectrum, sizes, axes), MATRIX, atol=1e-5)
    np.testing.assert_allclose(headrace.irfftnd(half, sizes, axes), MATRIX, atol=1e-5)


def test_gradients_of_a_convolution():  # Nor for these, so the ops that they succeed stand in.
    seeds, rest = np.tile(IMAGES, 4), ([1] * 4, "SAME")
    by_filter = tensorflow.compat.v1.nn.conv2d_backprop_filter(IMAGES, FILTER.shape, seeds, *rest)
    by_input = tensorflow.compat.v1.nn.conv2d_backprop_input(IMAGES.shape, FILTER, seeds, *rest)
    ours = headrace.conv2d_backprop_filter_v2, headrace.conv2d_backprop_input_v2
    for function, want in zip(ours, (by_filter, by_input), strict=True):
        assert_same(described(function(IMAGES, FILTER, seeds, *rest)), described(want))


def test_diagnostics_are_off():
    headrace.debugging.set_log_device_placement(False)
    headrace.debugging.disable_traceback_filtering()
    assert not headrace.debugging.get_log_device_placement()
    assert not headrace.debugging.is_traceback_filtering_enabled()
    assert headrace.get_logger().name == "headrace"
    with pytest.raises(headrace.errors.UnimplementedError, match="logged"):
        headrace.debugging.set_log_device_placement(True)


def test_arguments_that_are_not_honoured_are_refused():
    with pytest.raises(headrace.errors.UnimplementedError, match="layout"):
        headrace.zeros([1], layout="x")
    with pytest.raises(headrace.errors.UnimplementedError, match="var"):
        headrace.strided_slice([1], [0], [1], var=headrace.Variable([1]))
