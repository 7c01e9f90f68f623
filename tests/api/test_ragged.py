import numpy as np
import pytest

import headrace
from tests.api.comparing import eager_only, fails, on, table
from tests.api.composite_inputs import given, ragged, sparse

R = ragged([[1.0, 2, 3], [], [4, 5]])
DEEP = ragged([[[1, 2], [3]], [], [[4], [], [5, 6, 7]]])
PAIRS = ragged([[[1, 2], [3, 4]], [[5, 6]]], ragged_rank=1)
FULL = ragged([[1, 2, 3], [4, 5]])
IDS = ragged([[0], [1, 1, 0]])
WORDS = ragged([["a", "bc"], ["d"]])
GRID = [[1, 2], [3, 4]]
r, deep, pairs, full = given(R), given(DEEP), given(PAIRS), given(FULL)
failing = given(R, fails=True)


def gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x.flat_values)
        y = function(x)
        loss = tf.reduce_sum(tf.square(y))
    return tf.convert_to_tensor(tape.gradient(loss, x.flat_values))


test_module = table(
    lambda tf: [tf.ragged.constant(x) for x in ([], [[]], [1, 2], 1, [[1, 2.5], []], [["a"], []])],
    lambda tf: tf.ragged.constant([np.array([1, 2]), np.array([3])]),
    lambda tf: tf.ragged.constant([np.array([1.0]), np.array([3.0, 2])]),
    lambda tf: tf.ragged.constant([[1], [2, 3]], tf.float64, row_splits_dtype=tf.int32),
    lambda tf: tf.ragged.constant([[], []], ragged_rank=2),
    lambda tf: tf.ragged.constant([[]], ragged_rank=1, inner_shape=(2,)),
    lambda tf: tf.ragged.constant([[[1, 2]], []], inner_shape=(2,)),
    lambda tf: tf.ragged.constant(GRID, ragged_rank=0),
    fails(lambda tf: tf.ragged.constant([[1], 2])),
    fails(lambda tf: tf.ragged.constant([[1]], ragged_rank=2)),
    fails(lambda tf: tf.ragged.constant([[[1], [1, 2]]], ragged_rank=1)),
    fails(lambda tf: tf.ragged.constant([tf.constant([1, 2])])),
    on([3, 0, 2])(lambda tf, x: [tf.ragged.range(x), tf.ragged.range(x, 4, 2)]),
    lambda tf: tf.ragged.range([0, 1], 2, 0.5, row_splits_dtype=tf.int32),
    lambda tf: tf.ragged.range([2], dtype=tf.int64),
    given(R, R)(lambda tf, x, y: tf.ragged.map_flat_values(tf.multiply, x, y=y)),
    r(lambda tf, x: tf.ragged.map_flat_values(tf.stack, [x, x], 1)),
    lambda tf: tf.ragged.map_flat_values(tf.abs, [-1]),
    failing(lambda tf, x: tf.ragged.map_flat_values(tf.add, x, x[::-1])),
    failing(lambda tf, x: tf.ragged.map_flat_values(lambda y: y[1:], x)),
    on([0, 3, 3, 5])(lambda tf, x: tf.ragged.row_splits_to_segment_ids(x)),
    lambda tf: tf.ragged.row_splits_to_segment_ids([0, 1, 3], out_type=tf.int32),
    on([0, 0, 2])(lambda tf, x: tf.ragged.segment_ids_to_row_splits(x)),
    lambda tf: tf.ragged.segment_ids_to_row_splits([0, 0, 2], 5),
    deep(lambda tf, x: tf.ragged.boolean_mask(x, x > 2)),
    deep(lambda tf, x: tf.ragged.boolean_mask(x, [True, False, True])),
    on(GRID)(lambda tf, x: [tf.ragged.boolean_mask(y, y > 1) for y in (x, x[0], x[None])]),
    failing(lambda tf, x: tf.ragged.boolean_mask(x, x[::-1] > 1)),
    on([1, 2], [3])(lambda tf, x, y: [tf.ragged.stack([x, y]), tf.ragged.stack([x, x], 1)]),
    on(GRID, [[5], [6]])(lambda tf, x, y: [tf.ragged.stack([x, y]), tf.ragged.stack([x, x], 1)]),
    lambda tf: tf.ragged.stack([1, 2]),
    r(lambda tf, x: tf.ragged.stack_dynamic_partitions(x, [2, 0, 2], 4)),
    given(FULL)(lambda tf, x: tf.ragged.stack_dynamic_partitions(x, x % 2, 2)),
    lambda tf: tf.ragged.stack_dynamic_partitions(["a", "b", "c"], [1, 0, 1], 2),
    lambda tf: tf.ragged.stack_dynamic_partitions([1, 2], 1, 2),
    given(WORDS, IDS)(lambda tf, x, y: tf.ragged.cross([x, [["p"], ["q"]], y])),
    given(WORDS, sparse(GRID))(lambda tf, x, y: tf.ragged.cross_hashed([y, x], 100)),
    given(WORDS)(lambda tf, x: tf.ragged.cross_hashed([x, x], hash_key=5)),
)

test_elementwise = table(
    r(lambda tf, x: [tf.exp(x), tf.cast(x, tf.int32), tf.zeros_like(x), tf.nn.relu(x - 3)]),
    r(lambda tf, x: [tf.maximum(x, 2), tf.add(1.0, x), tf.clip_by_value(x, 2, 4), tf.identity(x)]),
    given(R, [[1.0], [2], [3]])(lambda tf, x, y: [tf.subtract(y, x), tf.math.atan2(y=x, x=y)]),
    given(FULL, [[1], [2]])(lambda tf, x, y: [tf.bitwise.bitwise_and(x, y), tf.equal(x, y)]),
    r(lambda tf, x: [tf.add_n([x, x, x]), tf.math.scalar_mul(2.0, x), tf.complex(x, x)]),
    r(lambda tf, x: [tf.where(x > 2), tf.where(x > 2, x, 0.0), tf.where([[True]], x, -x)]),
    r(lambda tf, x: [tf.debugging.assert_equal(x, x), tf.debugging.assert_less(0.0, x), x][-1]),
    failing(lambda tf, x: tf.debugging.assert_greater(x, 1.0)),
    failing(lambda tf, x: tf.equal(x, x[:1, :1])),
    failing(lambda tf, x: tf.nn.log_softmax(x)),
    failing(lambda tf, x: tf.broadcast_to(x, [2, 3])),
    failing(lambda tf, x: tf.boolean_mask(x, [True, False, True])),
)

_AXES = None, 0, 1, -1, [1, 2], [0, 2]
test_reductions = table(
    deep(lambda tf, x: [tf.reduce_sum(x, axis) for axis in _AXES]),
    deep(lambda tf, x: [tf.reduce_max(x, axis, keepdims=True) for axis in _AXES]),
    pairs(lambda tf, x: [tf.reduce_mean(x, axis) for axis in _AXES]),
    r(lambda tf, x: [f(x, 1) for f in (tf.reduce_prod, tf.reduce_min, tf.reduce_mean)]),
    r(lambda tf, x: [tf.reduce_all(x > 1, 1), tf.reduce_any(x > 3, 1), tf.reduce_any(x > 9)]),
    r(lambda tf, x: [tf.math.reduce_variance(x, 1), tf.math.reduce_std(x)]),
    r(lambda tf, x: [tf.cumsum(x), tf.cumsum(x, 1, exclusive=True, reverse=True)]),
    pairs(lambda tf, x: [tf.cumsum(x, 1), tf.cumsum(x, -1)]),
    r(lambda tf, x: [tf.nn.softmax(x), tf.math.softmax(x * 100, 1)]),
    r(lambda tf, x: tf.math.unsorted_segment_sum(x, [0, 2, 0], 3)),
    r(lambda tf, x: tf.math.unsorted_segment_mean(x, [0, 1, 0], 2)),
    r(lambda tf, x: tf.math.unsorted_segment_sqrt_n(x, [0, 1, 0], 2)),
    full(lambda tf, x: tf.math.unsorted_segment_max(x, x % 2, 2)),
    full(lambda tf, x: [tf.math.bincount(x % 3), tf.math.bincount(x % 3, axis=-1, minlength=4)]),
    full(lambda tf, x: tf.math.bincount(x % 2, tf.cast(x, tf.float32), axis=-1)),
    failing(lambda tf, x: tf.reduce_sum(x, 2)),
)

test_arranging = table(
    deep(lambda tf, x: [tf.concat([x, x * 10], axis) for axis in (0, 1, 2)]),
    pairs(lambda tf, x: [tf.concat([x, -x], axis) for axis in (0, 1, -1)]),
    given(FULL, GRID)(lambda tf, x, y: [tf.concat([y, x, [[9], [9]]], axis) for axis in (0, 1)]),
    deep(lambda tf, x: [tf.stack([x, x * 10], axis) for axis in (0, 1, 2, 3)]),
    failing(lambda tf, x: tf.concat([x, x[1:]], 1)),
    deep(lambda tf, x: [tf.tile(x, [2, 2, 3]), tf.tile(x, [1, 0, 1])]),
    pairs(lambda tf, x: tf.tile(x, [1, 2, 2])),
    deep(lambda tf, x: [tf.expand_dims(x, axis) for axis in (0, 1, 2, -1)]),
    deep(lambda tf, x: [tf.squeeze(tf.expand_dims(x, axis), [axis]) for axis in range(4)]),
    full(lambda tf, x: tf.squeeze(x[:, :1], [1])),
    failing(lambda tf, x: tf.squeeze(x, [1])),
    deep(lambda tf, x: [tf.reverse(x, [1]), tf.reverse(x, [0, -1]), tf.reshape(x, [-1])]),
    r(lambda tf, x: [*tf.split(x, [1, 2]), *tf.split(x, 3)]),
    pairs(lambda tf, x: list(tf.split(x, 2, 2))),
    pairs(lambda tf, x: [tf.size(x), tf.size(x, tf.int64), tf.rank(x)]),
    pairs(lambda tf, x: [tf.shape(x)[0], tf.shape(x)[-1]]),
    failing(lambda tf, x: tf.shape(x)[1]),
    given(IDS)(lambda tf, x: tf.one_hot(x, 2)),
    r(lambda tf, x: tf.dynamic_partition(x, [0, 1, 0], 2)),
    given(PAIRS, np.int32([GRID, [[0, 1], [1, 0]]]))(lambda tf, x, y: tf.matmul(x, y)),
)

test_gathering = table(
    deep(lambda tf, x: [tf.gather(x, at) for at in (2, [2, 0, 0], [[0, 2]])]),
    given(R, IDS)(lambda tf, x, at: tf.gather(x, at)),
    given(GRID, IDS)(lambda tf, x, at: [tf.gather(x, at, axis=axis) for axis in (0, 1)]),
    given(GRID, IDS)(lambda tf, x, at: tf.gather(x, at, batch_dims=1)),
    given(FULL, IDS)(lambda tf, x, at: tf.gather(x, at, batch_dims=1)),
    full(lambda tf, x: [tf.gather(x, at, batch_dims=1) for at in ([2, 1], [[0], [1]])]),
    full(lambda tf, x: [tf.gather(x, [1, 0], axis=1), tf.gather(x, 1, axis=1)]),
    pairs(lambda tf, x: [tf.gather(x, [1], axis=2), tf.gather(x, x % 2, batch_dims=2)]),
    deep(lambda tf, x: [tf.gather_nd(x, at) for at in ([[0, 1], [2, 2]], [[[0], [2]]], [0, 0, 1])]),
    given(GRID, IDS)(lambda tf, x, at: tf.nn.embedding_lookup(x, at)),
    failing(lambda tf, x: tf.gather(x, [3])),
)

test_gradients = table(
    r(lambda tf, x: gradient(tf, lambda y: y.to_tensor() + 1, x)),
    r(lambda tf, x: gradient(tf, lambda y: y[::2, 1:] * [[2.0], [3]], x)),
    r(lambda tf, x: gradient(tf, lambda y: tf.reduce_max(y[::2], 1), x)),
    r(lambda tf, x: gradient(tf, lambda y: tf.nn.softmax(tf.concat([y, y * y], 1)), x)),
    r(lambda tf, x: gradient(tf, lambda y: tf.cumsum(y, 1), x)),
    eager_only(lambda tf: tf.map_fn(tf.reduce_sum, tf.ragged.range([2, 4]), tf.int32)),
)


def test_an_index_never_reaches_into_the_next_row():
    x = headrace.ragged.constant([[1, 2], [], [3]])
    with pytest.raises(headrace.errors.InvalidArgumentError, match="its own row"):
        headrace.gather(x, [0], axis=1)
    with pytest.raises(headrace.errors.InvalidArgumentError, match="its own row"):
        headrace.gather_nd(x, [[1, 0]])


def test_a_refusal_names_the_function_and_the_remedy():
    with pytest.raises(ValueError, match=r"broadcast_to needs a dense tensor.*to_tensor"):
        headrace.broadcast_to(headrace.ragged.range([1, 2]), [2, 2])


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nested at most"):
        headrace.ragged.constant(endless)
