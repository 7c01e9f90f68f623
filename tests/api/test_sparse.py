import pytest

import headrace
from tests.api.comparing import eager_only, fails, on, table
from tests.api.composite_inputs import given, ragged, sparse

DENSE = [[0, 1.5, 0], [0, 0, 0], [2, 0, -3]]
S, OTHER = sparse(DENSE), sparse([[1, -1.5, 0], [0, 0, 0], [0, 0, 4]])
IDS = sparse([[1, 3, 1], [0, 0, 2]])
WORDS = sparse([["a", "b"], ["", "c"]])
s, both, failing = given(S), given(S, OTHER), given(S, fails=True)


def gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x.values)
        loss = tf.reduce_sum(tf.square(function(x)))
    return tf.convert_to_tensor(tape.gradient(loss, x.values))


test_tensor = table(
    lambda tf: tf.SparseTensor([[0, 1]], ["a"], [2, 2]),
    s(lambda tf, x: [x.with_values(x.values > 0), x * 2.0, tf.ones([3]) * x, x / [1.0, 2, 3]]),
    given(IDS)(lambda tf, x: x / 2),
    given(S, traced=False)(lambda tf, x: [x.shape, x.dtype]),
    s(lambda tf, x: [tf.abs(x), tf.square(x), tf.tanh(x), tf.cast(x, tf.int32), tf.identity(x)]),
    s(lambda tf, x: [tf.shape(x), tf.shape(x, tf.int64), tf.size(x), tf.rank(x)]),
    given(IDS)(lambda tf, x: [tf.math.bincount(x, axis=-1), tf.math.bincount(x)]),
    fails(lambda tf: tf.SparseTensor([[0, 0]], [1, 2], [2, 2])),
    fails(lambda tf: tf.SparseTensor([[0, 0]], [1], [2])),
    fails(lambda tf: tf.SparseTensor([], [], [2, 2])),
    failing(lambda tf, x: tf.exp(x)),
    failing(lambda tf, x: tf.reduce_sum(x)),
    failing(lambda tf, x: tf.matmul(x, x)),
    failing(lambda tf, x: x + x),
)

test_arrays = table(
    on(DENSE, ["", "a"])(lambda tf, x, y: [tf.sparse.from_dense(x), tf.sparse.from_dense(y)]),
    s(lambda tf, x: [tf.sparse.to_dense(x), tf.sparse.to_dense(x, 9.0)]),
    given(WORDS)(lambda tf, x: tf.sparse.to_dense(x)),
    lambda tf: tf.sparse.to_dense(tf.SparseTensor([[1], [0]], [1, 2], [3]), validate_indices=False),
    fails(lambda tf: tf.sparse.to_dense(tf.SparseTensor([[1], [0]], [1, 2], [3]))),
    fails(lambda tf: tf.sparse.to_dense(tf.ones([2]))),
    given(IDS)(lambda tf, x: tf.sparse.to_indicator(x, 5)),
    lambda tf: [tf.sparse.eye(2), tf.sparse.eye(3, 2, tf.int32)],
    lambda tf: tf.sparse.reorder(tf.SparseTensor([[1, 0], [0, 1]], [1, 2], [2, 2])),
    s(lambda tf, x: [tf.sparse.reshape(x, [-1]), tf.sparse.reshape(x, [1, -1, 3])]),
    failing(lambda tf, x: tf.sparse.reshape(x, [2, 4])),
    s(lambda tf, x: [tf.sparse.transpose(x), tf.sparse.transpose(x, [0, 1])]),
    s(lambda tf, x: [tf.sparse.expand_dims(x, axis) for axis in (None, 0, 1, -2)]),
    both(lambda tf, x, y: [tf.sparse.concat(axis, [x, y]) for axis in (0, -1)]),
    s(lambda tf, x: tf.sparse.concat(1, [x, tf.sparse.eye(4)], expand_nonconcat_dims=True)),
    s(lambda tf, x: [*tf.sparse.split(x, 2, 1), tf.sparse.slice(x, [1, 0], [5, 2])]),
    s(lambda tf, x: tf.sparse.retain(x, x.values > 0)),
    s(lambda tf, x: tf.sparse.reset_shape(tf.sparse.retain(x, x.values > 0))),
    s(lambda tf, x: tf.sparse.reset_shape(x, [4, 5])),
    failing(lambda tf, x: tf.sparse.reset_shape(x, [2, 5])),
    s(lambda tf, x: tf.sparse.fill_empty_rows(x, 7.0)),
    given(S, S)(lambda tf, x, y: tf.sparse.map_values(tf.multiply, x, y=y)),
    given(S, OTHER, fails=True)(lambda tf, x, y: tf.sparse.map_values(tf.add, x, y)),
    lambda tf: tf.sparse.mask(
        tf.IndexedSlices(tf.eye(3), tf.constant([4, 7, 9]), tf.constant([10, 3])), [7]
    ),
    given(WORDS, IDS)(lambda tf, x, y: tf.sparse.cross([tf.constant([["p"], ["q"]]), x, y])),
    given(WORDS)(lambda tf, x: tf.sparse.cross([x, x], separator="-")),
    given(WORDS, IDS)(lambda tf, x, y: tf.sparse.cross_hashed([x, y], 50, 7)),
    given(WORDS)(lambda tf, x: tf.sparse.cross_hashed([x, x])),
    s(lambda tf, x: tf.io.deserialize_many_sparse(tf.io.serialize_many_sparse(x), tf.float32, 2)),
    s(lambda tf, x: tf.io.serialize_sparse(x)),
)

test_maths = table(
    both(lambda tf, x, y: [tf.sparse.add(x, y), tf.sparse.add(x, y, 0.5)]),
    s(lambda tf, x: [tf.sparse.add(x, DENSE), tf.sparse.add(tf.ones([3, 3]), x)]),
    both(lambda tf, x, y: [tf.sparse.maximum(x, y), tf.sparse.minimum(x, y)]),
    s(lambda tf, x: [tf.sparse.reduce_sum(x, axis) for axis in (None, 0, [-1])]),
    s(lambda tf, x: [tf.sparse.reduce_max(x, 0, True), tf.sparse.reduce_sum(x, 1, None, True)]),
    s(lambda tf, x: tf.sparse.softmax(x)),
    given(S, DENSE)(lambda tf, x, y: tf.sparse.sparse_dense_matmul(x, y, adjoint_a=True)),
    *(
        given(DENSE, OTHER)(lambda tf, x, y, at=at: tf.sparse.sparse_dense_matmul(x, y, *at))
        for at in [(False, False), (True, False), (False, True), (True, True)]
    ),
    on(DENSE)(lambda tf, x: tf.sparse.segment_sum(x, [0, 2, 2], [0, 0, 2])),
    on(DENSE)(lambda tf, x: tf.sparse.segment_mean(x, [0, 2], [1, 1], num_segments=3)),
    on(DENSE)(lambda tf, x: tf.sparse.segment_sqrt_n(x, [0, 2], [0, 0])),
    given(IDS)(lambda tf, x: [tf.sparse.bincount(x), tf.sparse.bincount(x, x, axis=-1)]),
    given(ragged([[1, 1], [4]]))(lambda tf, x: tf.sparse.bincount(x, axis=-1, binary_output=True)),
    on([[1, 1], [4, 9]])(lambda tf, x: tf.sparse.bincount(x, axis=-1, minlength=2, maxlength=6)),
    eager_only(lambda tf: gradient(tf, tf.sparse.to_dense, tf.sparse.from_dense(DENSE))),
    s(lambda tf, x: gradient(tf, lambda y: tf.sparse.sparse_dense_matmul(y, DENSE), x)),
    s(lambda tf, x: gradient(tf, lambda y: tf.sparse.reduce_sum(tf.sparse.transpose(y), 1), x)),
)


def test_a_complex_product_that_tensorflow_conjugates_is_refused():
    waves = headrace.constant([[1j]])
    with pytest.raises(headrace.errors.UnimplementedError):
        headrace.sparse.sparse_dense_matmul(waves, headrace.sparse.from_dense(waves))


def test_a_sparse_tensor_keeps_its_shape_inside_a_function():
    shapes = []

    @headrace.function
    def dense(x):
        shapes.append(headrace.sparse.to_dense(x).shape)
        return headrace.sparse.to_dense(x), x

    for count in (2, 3):
        x = headrace.SparseTensor([[0]], [1], [count])
        found, same = dense(x)
        assert found.numpy().tolist() == [1, 0, 0][:count] and same.shape == [count]
    assert shapes == [[2], [3]]


def test_a_branch_or_a_loop_may_change_the_shape():
    tf = headrace

    @tf.function
    def grown(is_small):
        def step(count, x):
            return count + tf.size(tf.sparse.to_dense(x)), tf.sparse.concat(0, [x, x])

        x = tf.cond(is_small, lambda: tf.sparse.eye(2), lambda: tf.sparse.eye(3))
        count, y = tf.while_loop(lambda count, x: count < 5, step, (0, tf.sparse.eye(1)))
        return count, *(tf.shape(tf.sparse.to_dense(each)) for each in (x, y))

    assert [x.numpy().tolist() for x in grown(tf.constant(False))] == [7, [3, 3], [8, 1]]
