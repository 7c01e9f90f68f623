"""The top-level functions that make tensors and move their elements about."""

import numpy as np

import headrace
from tests.api.comparing import eager_only, fails, on, table

CUBE = np.random.default_rng(0).standard_normal((2, 3, 4)).astype(np.float32)
MATRIX, VECTOR = CUBE[0], CUBE[0, 0]
ROWS = np.array([[0, 2], [1, 1]], np.int32)

test_filling = table(
    lambda tf: [tf.zeros([2, 3]), tf.zeros((), tf.int64), tf.zeros(3), tf.zeros([0, 2], "float64")],
    lambda tf: [tf.zeros([2], tf.bool), tf.zeros([2], tf.string), tf.zeros([1], np.complex64)],
    lambda tf: [tf.ones([2, 1], tf.uint8), tf.ones([2], tf.bool), tf.ones([], tf.bfloat16)],
    lambda tf: [tf.ones(tf.TensorShape([1, 2])), tf.ones(np.array([2, 1])), tf.ones(np.int64(2))],
    on(MATRIX)(lambda tf, x: [tf.zeros(tf.shape(x)), tf.ones([tf.shape(x)[0], 2])]),
    on(MATRIX)(lambda tf, x: tf.ones(tf.shape(x, tf.int64)[1])),
    fails(lambda tf: tf.zeros([-1, 2])),
    fails(lambda tf: tf.zeros([None, 2])),
    fails(lambda tf: tf.ones([2], tf.string)),
    lambda tf: [tf.fill([2, 2], 7), tf.fill([2], "a"), tf.fill([], 0.5), tf.fill((1,), True)],
    fails(lambda tf: tf.fill([2], [1, 2])),
    on(MATRIX)(lambda tf, x: [tf.zeros_like(x), tf.zeros_like(x, tf.int8), tf.ones_like(x)]),
    lambda tf: [tf.ones_like([1, 2], tf.float64), tf.zeros_like(["a"]), tf.ones_like([False])],
    lambda tf: [tf.eye(2), tf.eye(2, 3, dtype=tf.int32), tf.eye(3, 1, [2]), tf.eye(0)],
    lambda tf: [tf.eye(2, dtype=tf.bool), tf.eye(2, batch_shape=()), tf.eye(1, None, (2, 1))],
    on(CUBE)(lambda tf, x: tf.eye(tf.shape(x)[1], tf.shape(x)[2], tf.shape(x)[:1])),
    on(ROWS)(lambda tf, i: [tf.one_hot(i, 3), tf.one_hot(i - 1, 2, axis=0, dtype=tf.int64)]),
    lambda tf: [tf.one_hot(1, 3, 5, -5), tf.one_hot([1], 2, 0.9), tf.one_hot([0], 2, "y", "n")],
    lambda tf: [tf.one_hot([1], 2, True, False), tf.one_hot([1], 2, 1, 0, dtype=tf.float64)],
    lambda tf: tf.one_hot(np.array([1, 0], np.uint8), tf.constant(2), off_value=-1),
    fails(lambda tf: tf.one_hot([1], 2, 1.5, 0)),
    fails(lambda tf: tf.one_hot([1.0], 2)),
    on(ROWS)(lambda tf, n: [tf.sequence_mask(n), tf.sequence_mask(n, 4, tf.float32)]),
    lambda tf: [tf.sequence_mask(np.array([1, 3])), tf.sequence_mask([-1]), tf.sequence_mask(2)],
    lambda tf: tf.sequence_mask([1.5, 2.0]),
    fails(lambda tf: tf.sequence_mask([1], [2])),
)

test_ranges = table(
    lambda tf: [tf.range(4), tf.range(2, 9, 3), tf.range(3, 0, -1), tf.range(0), tf.range(2.0)],
    lambda tf: [tf.range(0, 1, 0.25), tf.range(3, dtype=tf.float64), tf.range(2**33, 2**33 + 2)],
    lambda tf: [tf.range(np.int64(3)), tf.range(tf.constant(3), dtype=tf.float32)],
    lambda tf: [tf.range(0, 1, 0.1, tf.float64), tf.range(tf.constant(1, tf.float64), delta=0.3)],
    on(MATRIX)(lambda tf, x: tf.range(tf.shape(x)[0])),
    fails(lambda tf: tf.range(3, 1)),
    fails(lambda tf: tf.range(0, 3, 0)),
    fails(lambda tf: tf.range(0.5, 3, dtype=tf.int32)),
    lambda tf: [tf.linspace(0.0, 1, 7), tf.linspace(0, 10, 4), tf.linspace(np.float64(1), -2, 3)],
    lambda tf: [tf.linspace(2.0, 3.0, count) for count in (0, 1, 2)],
    on(VECTOR, MATRIX)(lambda tf, a, b: [tf.linspace(a, b, 3, axis=axis) for axis in (0, 1, -1)]),
    on(np.int64(5))(lambda tf, count: tf.linspace(-1.0, 1.0, count)),
    fails(lambda tf: tf.linspace(0, 1.5, 3)),
    fails(lambda tf: tf.linspace(0.0, 1.0, -1)),
    on(VECTOR, VECTOR[:2])(lambda tf, x, y: [tf.meshgrid(x, y), tf.meshgrid(x, y, indexing="ij")]),
    lambda tf: [tf.meshgrid([1, 2], [3], [4, 5, 6]), tf.meshgrid([1, 2]), tf.meshgrid()],
    lambda tf: tf.meshgrid([[1, 2], [3, 4]], 5),
    fails(lambda tf: tf.meshgrid([1], [2.0])),
    fails(lambda tf: tf.meshgrid([1], indexing="yx")),
    fails(lambda tf: tf.meshgrid([1], sparse=True)),
)

test_shapes = table(
    on(CUBE)(lambda tf, x: [tf.shape(x), tf.shape(x, tf.int64), tf.size(x), tf.rank(x)]),
    on(CUBE)(lambda tf, x: [tf.size(x, tf.int64), tf.shape_n([x, x[0]]), tf.shape(1), tf.size([])]),
    on(CUBE)(lambda tf, x: [tf.reshape(x, [-1, 4]), tf.reshape(x, (tf.shape(x)[0], -1))]),
    lambda tf: [tf.reshape([5], []), tf.reshape(CUBE, np.array([4, 6]))],
    lambda tf: tf.reshape(ROWS, tf.TensorShape([1, 4])),
    fails(lambda tf: tf.reshape(CUBE, [5, -1])),
    fails(lambda tf: tf.reshape(CUBE, -1)),
    on(MATRIX)(lambda tf, x: [tf.expand_dims(x, 0), tf.expand_dims(x, -1), x[:, tf.newaxis]]),
    lambda tf: tf.expand_dims([1], [0]),
    fails(lambda tf: tf.expand_dims([1], 3)),
    fails(lambda tf: tf.expand_dims([1], None)),
    on(CUBE[:1, :, :1])(lambda tf, x: [tf.squeeze(x), tf.squeeze(x, 0), tf.squeeze(x, [-1, 0])]),
    fails(lambda tf: tf.squeeze(CUBE, 0)),
    on(CUBE)(lambda tf, x: [tf.transpose(x), tf.transpose(x, [0, 2, 1]), tf.transpose(x[0, 0, 0])]),
    lambda tf: [tf.transpose([[1j, 2]], conjugate=True), tf.transpose(ROWS, conjugate=True)],
    fails(lambda tf: tf.transpose(CUBE, [0, 1])),
    on(VECTOR)(lambda tf, x: [tf.broadcast_to(x, [2, 4]), tf.ensure_shape(x, [None])]),
    fails(lambda tf: tf.broadcast_to(VECTOR, [2, 3])),
    fails(lambda tf: tf.ensure_shape(VECTOR, [3])),
    lambda tf: tf.broadcast_dynamic_shape([2, 1], [3]),
    eager_only(
        lambda tf: [
            tf.broadcast_static_shape(tf.TensorShape(a), tf.TensorShape(b))
            for a, b in [([2, 1], [3]), ([None, 1, None], [1, None, 4]), (None, [1]), ([0], [1])]
        ]
    ),
    fails(lambda tf: tf.broadcast_static_shape(tf.TensorShape([2]), tf.TensorShape([3]))),
)

test_joining = table(
    on(CUBE)(lambda tf, x: [tf.concat([x, x], 1), tf.concat((x, CUBE), -1), tf.concat([x], 0)]),
    on(MATRIX)(lambda tf, x: [tf.concat([tf.shape(x), [1]], 0), tf.concat(x, 0)]),
    lambda tf: [tf.concat([["a"], ["b"]], 0), tf.concat([[1.5], [1]], 0)],
    lambda tf: tf.concat([tf.TensorShape([2]), [3]], 0),
    fails(lambda tf: tf.concat([MATRIX, VECTOR], 0)),
    fails(lambda tf: tf.concat([tf.ones([1]), tf.ones([1], tf.int32)], 0)),
    on(MATRIX)(lambda tf, x: [tf.stack([x, x]), tf.stack([x, MATRIX], -1), tf.stack(x)]),
    on(MATRIX)(lambda tf, x: [tf.stack([1, tf.shape(x)[0]]), tf.stack([[x[0, 0], 1], [2, 3]])]),
    lambda tf: [tf.stack([1, 2.5]), tf.stack([[1], [2]], 1), tf.stack([])],
    lambda tf: [tf.stack([np.ones(2)] * 2), tf.stack([np.arange(2)] * 2)],
    lambda tf: [tf.stack([np.ones(2)] * 2, 1), tf.stack([np.arange(2)] * 2, 1)],
    fails(lambda tf: tf.stack([VECTOR, VECTOR], 2)),
    fails(lambda tf: tf.stack([tf.ones([1]), tf.ones([2])])),
    fails(lambda tf: tf.stack([tf.ones([1]), tf.ones([1], tf.int32)])),
    eager_only(lambda tf: tf.function(lambda: tf.parallel_stack([VECTOR, VECTOR]))()),
    lambda tf: [tf.unstack(MATRIX), tf.unstack(MATRIX, axis=-1), tf.unstack([7]), tf.unstack([])],
    on(CUBE)(lambda tf, x: tf.unstack(x, 3, 1)),
    fails(lambda tf: tf.unstack(MATRIX, axis=2)),
    fails(lambda tf: tf.unstack(MATRIX, 2)),
    on(CUBE)(lambda tf, x: [tf.split(x, 2), tf.split(x, [1, -1, 2], -1), tf.split(x, 1, 1)]),
    lambda tf: [tf.split(VECTOR, np.int64(2)), tf.split(VECTOR, np.array([1, 3]))],
    on(VECTOR, ROWS[0] + 1)(lambda tf, x, sizes: tf.split(x, sizes, num=2)),
    fails(lambda tf: tf.split(VECTOR, 3)),
    fails(lambda tf: tf.split(VECTOR, tf.constant(2))),
    on(MATRIX)(lambda tf, x: [tf.tile(x, [2, 1]), tf.tile(x, [0, 2])]),
    fails(lambda tf: tf.tile(MATRIX, [2])),
    on(CUBE)(lambda tf, x: [tf.repeat(x, 2), tf.repeat(x, 2, 1), tf.repeat(x, [3], -1)]),
    on(MATRIX, np.array([2, 0, 1]))(lambda tf, x, counts: tf.repeat(x, counts, 0)),
    on(MATRIX, np.array([2]))(lambda tf, x, counts: tf.repeat(x, counts, 1)),
    lambda tf: [tf.repeat(ROWS, [1, 2, 0, 1]), tf.repeat("a", 2), tf.repeat(3, 2, 0)],
    lambda tf: [tf.repeat(ROWS, 0, 1), tf.repeat(ROWS, [0, 0], 0)],
    fails(lambda tf: tf.repeat(MATRIX, [1, 2], 0)),
    fails(lambda tf: tf.repeat(MATRIX, 1.5)),
    fails(lambda tf: tf.repeat(MATRIX, 2, 2)),
    on(MATRIX)(
        lambda tf, x: [tf.pad(x, ROWS, mode) for mode in ("constant", "REFLECT", "SYMMETRIC")]
    ),
    lambda tf: [tf.pad(MATRIX, [[1, 0], [0, 2]], constant_values=-1), tf.pad(["a"], [[1, 1]])],
    lambda tf: [tf.pad(["a"], [[1, 0]], constant_values="b"), tf.pad([True], [[1, 0]])],
    fails(lambda tf: tf.pad(VECTOR, [[1, 1]], "wrap")),
    fails(lambda tf: tf.pad(VECTOR, [[-1, 1]])),
    on(MATRIX)(lambda tf, x: tf.dynamic_partition(x, [1, 0, 1], 3)),
    lambda tf: tf.dynamic_stitch([[0, 2], [1]], [[1.0, 2.0], [3.0]]),
)

test_gathering = table(
    on(CUBE, ROWS)(lambda tf, x, i: [tf.gather(x, 1), tf.gather(x, i, axis=1)]),
    on(CUBE, ROWS)(lambda tf, x, i: [tf.gather(x, i, None, axis, 1) for axis in (None, -1, 2)]),
    on(CUBE[:, 0], ROWS)(lambda tf, x, i: tf.gather(x, i, batch_dims=-1)),
    on(CUBE, np.int32(2))(lambda tf, x, axis: tf.gather(x, [3, 0], axis=axis)),
    lambda tf: [tf.gather(["a", "b"], [1, 1]), tf.gather(VECTOR, np.array([], np.int64))],
    fails(lambda tf: tf.gather(VECTOR, [4])),
    fails(lambda tf: tf.gather(VECTOR, [-1])),
    fails(lambda tf: tf.gather(VECTOR, [True])),
    on(CUBE, ROWS)(lambda tf, x, i: [tf.gather_nd(x, i), tf.gather_nd(x, i, batch_dims=1)]),
    on(CUBE, np.ones((2, 3, 5, 1), np.int64))(lambda tf, x, i: tf.gather_nd(x, i, 2)),
    lambda tf: tf.gather_nd(VECTOR, [[9], [1]], bad_indices_policy="IGNORE"),
    fails(lambda tf: tf.gather_nd(MATRIX, ROWS, 1)),
    fails(lambda tf: tf.gather_nd(ROWS, ROWS, 2)),
    on(CUBE)(lambda tf, x: [tf.boolean_mask(x, [False, True]), tf.boolean_mask(x, MATRIX > 0, 1)]),
    on(CUBE)(lambda tf, x: [tf.boolean_mask(x, CUBE > 0), tf.boolean_mask(x, [0, 0, 0], axis=1)]),
    on(MATRIX, np.int32(1))(lambda tf, x, axis: tf.boolean_mask(x, VECTOR > 0, axis)),
    fails(lambda tf: tf.boolean_mask(VECTOR, [True])),
    fails(lambda tf: tf.boolean_mask(VECTOR, True)),
    on(MATRIX)(lambda tf, x: [tf.where(x > 0), tf.where(x > 0, x, 0), tf.where(x[0] > 0, 1, x)]),
    lambda tf: [tf.where([0, 2, 1]), tf.where(True, "a", "b"), tf.where([True, False], 1.0, 0)],
    fails(lambda tf: tf.where([True], 1)),
    lambda tf: tf.unravel_index([5, 7], [3, 3]),
    on(MATRIX)(lambda tf, x: tf.scatter_nd([[1], [3], [1]], x, [4, 4])),
    lambda tf: tf.scatter_nd(np.array([[1]]), [2], [3]),
    lambda tf: tf.scatter_nd([[1]], [2], tf.constant([3], tf.int64)),
    lambda tf: tf.scatter_nd([[5]], [2], [3], "IGNORE"),
    fails(lambda tf: tf.scatter_nd([[5]], [2], [3])),
    on(MATRIX, ROWS)(lambda tf, x, i: tf.tensor_scatter_nd_update(x, i, [7, 8])),
    on(MATRIX, ROWS)(lambda tf, x, i: tf.tensor_scatter_nd_add(x, i, [7, 8])),
    on(MATRIX, ROWS)(lambda tf, x, i: tf.tensor_scatter_nd_sub(x, i * 2, [7, 8], "IGNORE")),
    on(MATRIX, ROWS)(lambda tf, x, i: tf.tensor_scatter_nd_max(x, i, [7, -8])),
    on(MATRIX, ROWS)(lambda tf, x, i: tf.tensor_scatter_nd_min(x, i, [7, -8])),
)

test_slicing = table(
    on(CUBE)(lambda tf, x: [tf.slice(x, [0, 1, 1], [1, -1, 2]), tf.strided_slice(x, [1], [2])]),
    on(CUBE)(
        lambda tf, x: tf.strided_slice(x, [0, 0, 0, 3], [0, 0, 0, 0], [1, 1, 1, -2], 0, 8, 2, 4, 1)
    ),
    fails(lambda tf: tf.slice(VECTOR, [2], [3])),
    on(CUBE)(lambda tf, x: [tf.reverse(x, [0, -1]), tf.roll(x, 1, 1), tf.roll(x, [1, -2], [0, 2])]),
    fails(lambda tf: tf.reverse(VECTOR, 0)),
    on(CUBE)(
        lambda tf, x: [tf.reverse_sequence(x, [2, 3], 1), tf.reverse_sequence(x, [1, 2, 4], 2, 1)]
    ),
    on(CUBE)(
        lambda tf, x: [f(x, [2], [[1, 0]]) for f in (tf.space_to_batch, tf.space_to_batch_nd)]
    ),
    on(CUBE)(lambda tf, x: tf.batch_to_space(x, [2], [[0, 1]])),
    lambda tf: tf.batch_to_space(CUBE.reshape(4, 1, 2, 3), 2, [[0, 0], [1, 0]]),
    lambda tf: [tf.required_space_to_batch_paddings([5, 4], [3, 2], x) for x in (None, ROWS)],
    lambda tf: tf.extract_volume_patches(CUBE[None, ..., None], [1, 2, 2, 2, 1], [1] * 5, "VALID"),
)

test_constants = table(
    lambda tf: [tf.constant(1, shape=[2, 2]), tf.constant([1, 2], tf.float64, (2, 1))],
    lambda tf: [tf.constant(tf.TensorShape([2])), tf.convert_to_tensor(1, dtype_hint=tf.float64)],
    fails(lambda tf: tf.constant([1, 2], shape=[3])),
    fails(lambda tf: tf.constant(1.5, tf.int32)),
    on(VECTOR)(lambda tf, x: [tf.identity(x), tf.stop_gradient(x), tf.identity_n([x, "a"])]),
    on(VECTOR)(lambda tf, x: tf.guarantee_const(x)),
    eager_only(lambda tf: list(map(tf.is_tensor, [tf.ones(1), tf.Variable(1), VECTOR, 1, None]))),
    eager_only(lambda tf: list(map(tf.get_static_value, [tf.ones(2), tf.constant(1), 3, None]))),
    eager_only(lambda tf: tf.get_static_value(tf.Variable(1))),
    eager_only(lambda tf: [tf.type_spec_from_value(x) for x in (tf.ones(2), ROWS, [1.0])]),
    eager_only(
        lambda tf: tf.function(
            lambda x: [
                tf.is_symbolic_tensor(x),
                tf.get_static_value(x) is None,
                tf.get_static_value(tf.shape(x)) is None,
                int(tf.get_static_value(tf.rank(x))),
                tf.get_static_value(tf.stack([tf.size(x), 2]), partial=True)[0] is None,
            ],
            [tf.TensorSpec([None, 4])],
            autograph=False,
        )(MATRIX)
    ),
)

test_casts = table(
    on(MATRIX * 5)(
        lambda tf, x: [tf.cast(x, to) for to in (tf.int32, "float64", bool, tf.float32)]
    ),
    lambda tf: [tf.cast(0.1, tf.float64), tf.cast([1 + 2j], tf.float32), tf.cast(300, tf.uint8)],
    fails(lambda tf: tf.cast("1", tf.int32)),
    lambda tf: [
        tf.saturate_cast(np.array([-np.inf, -3e4, -1.5, 200.7, 3e4, np.inf], source), target)
        for source in (np.float16, np.float32, np.float64)
        for target in (tf.int8, tf.uint16, tf.int32, tf.uint32, tf.float16, tf.float32)
    ],
    lambda tf: [
        tf.saturate_cast(np.array([np.iinfo(source).min, 3, np.iinfo(source).max], source), target)
        for source in (np.int8, np.uint8, np.int32, np.uint16)
        for target in (tf.int8, tf.uint8, tf.uint32, tf.int32, tf.float16, tf.float32, tf.complex64)
    ],
    lambda tf: [tf.saturate_cast([1e300 - 2j], to) for to in (tf.complex64, tf.float32)],
    on(VECTOR)(lambda tf, x: [tf.bitcast(x, tf.int32), tf.bitcast(x, tf.uint8)]),
    on(VECTOR)(lambda tf, x: [tf.complex(x, 1.0), tf.dtypes.complex(np.ones(1), np.ones(2))]),
    fails(lambda tf: tf.complex(1, 2)),
)


def test_saturate_cast_reaches_the_top_of_64_bits():
    # TensorFlow wraps around here, against its own documentation.
    assert headrace.saturate_cast(np.inf, headrace.int64).numpy() == 2**63 - 2**39
    assert headrace.saturate_cast(np.float64(np.inf), headrace.uint64).numpy() == 2**64 - 2**11
    assert headrace.saturate_cast(2**63 - 1, headrace.int64).numpy() == 2**63 - 1


def _gradient(tf, function):
    variable = tf.Variable(MATRIX)
    with tf.GradientTape() as tape:
        result = function(variable)
    return tape.gradient(result, variable)


test_variables = table(
    eager_only(lambda tf: _gradient(tf, lambda v: tf.gather(v, [2, 0, 2]))),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.gather(v, [2, 0], axis=1))),
    eager_only(lambda tf: tf.cast(_gradient(tf, lambda v: tf.gather(v, [1])), tf.float64)),
    eager_only(lambda tf: [f(tf.Variable(MATRIX)) for f in (tf.shape, tf.size, tf.zeros_like)]),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.repeat(v, [1, 0, 2], 0))),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.linspace(v, v * v, 4))),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.norm(v * 0) + tf.norm(v, axis=0))),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.clip_by_norm(v * [[0], [1], [9]], 1, 1))),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.math.reduce_euclidean_norm(v * 0))),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.reduce_logsumexp(v, 0))),
    eager_only(lambda tf: _gradient(tf, lambda v: tf.sort(v) * VECTOR)),
    eager_only(lambda tf: tf.stack([tf.Variable(1.0), 2.0])),
)
