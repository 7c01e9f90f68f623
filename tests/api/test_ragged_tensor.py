import operator

import numpy as np
import pytest
import tensorflow
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st

import headrace
from tests.api.comparing import eager_only, fails, on, table
from tests.api.composite_inputs import given, ragged, sparse

ROWS = [[1.0, 2, 3], [], [4, 5]]
R = ragged(ROWS)
DEEP = ragged([[[1, 2], [3]], [], [[4], [], [5, 6, 7]]])
PAIRS = ragged([[[1, 2], [3, 4]], [[5, 6]]], ragged_rank=1)
NARROW = ragged([[1, 2], [], [3]], row_splits_dtype="int32")
WORDS = ragged([["a", "bc"], [], ["d"]])
GRID = [[5, 7, 0], [0, 3, 0], [0, 0, 0]]
CUBE = np.arange(12).reshape(2, 3, 2)
r, deep, pairs = given(R), given(DEEP), given(PAIRS)
failing = given(R, fails=True)

test_factories = table(
    on([1, 2, 3], [0, 2, 2, 3])(lambda tf, x, at: tf.RaggedTensor.from_row_splits(x, at)),
    on([1, 2, 3])(lambda tf, x: tf.RaggedTensor.from_row_lengths(x, [2, 0, 1])),
    on([1, 2, 3], [0, 2, 2])(lambda tf, x, at: tf.RaggedTensor.from_row_starts(x, at)),
    on([1, 2, 3], [2, 2, 3])(lambda tf, x, at: tf.RaggedTensor.from_row_limits(x, at)),
    on([1, 2, 3], [0, 0, 2])(lambda tf, x, at: tf.RaggedTensor.from_value_rowids(x, at)),
    lambda tf: tf.RaggedTensor.from_value_rowids(["a", "b"], [1, 1], nrows=4),
    lambda tf: tf.RaggedTensor.from_value_rowids([], []),
    lambda tf: tf.RaggedTensor.from_row_lengths([], []),
    lambda tf: tf.RaggedTensor.from_row_lengths([1, 2], np.int32([1, 1])),
    r(lambda tf, x: tf.RaggedTensor.from_uniform_row_length(x, 1)),
    lambda tf: tf.RaggedTensor.from_uniform_row_length([], 0, nrows=3),
    lambda tf: tf.RaggedTensor.from_nested_row_lengths([1, 2, 3], [[0, 2], [2, 1]]),
    lambda tf: tf.RaggedTensor.from_nested_value_rowids([1, 2], [[0, 0], [0, 1]], [2, 2]),
    on(GRID)(lambda tf, x: tf.RaggedTensor.from_tensor(x)),
    on(GRID, [1, -1, 9])(lambda tf, x, n: tf.RaggedTensor.from_tensor(x, n)),
    on(GRID)(lambda tf, x: tf.RaggedTensor.from_tensor(x, padding=0, row_splits_dtype=tf.int32)),
    on(CUBE)(lambda tf, x: tf.RaggedTensor.from_tensor(x, padding=[4, 5])),
    on(CUBE)(lambda tf, x: tf.RaggedTensor.from_tensor(x, padding=5, ragged_rank=2)),
    on(CUBE)(lambda tf, x: tf.RaggedTensor.from_tensor(x, lengths=([3, 1], [1, 0, 2, 1]))),
    given(sparse([[1, 2], [0, 0], [3, 0]]))(lambda tf, x: tf.RaggedTensor.from_sparse(x)),
    fails(lambda tf: tf.RaggedTensor.from_sparse(tf.sparse.from_dense([[0, 1]]))),
    fails(lambda tf: tf.RaggedTensor.from_row_splits([1, 2], [0, 3])),
    fails(lambda tf: tf.RaggedTensor.from_row_splits([1, 2], [1, 2])),
    fails(lambda tf: tf.RaggedTensor.from_row_splits([1, 2], [])),
    fails(lambda tf: tf.RaggedTensor.from_row_lengths([1, 2], [3, -1])),
    fails(lambda tf: tf.RaggedTensor.from_value_rowids([1, 2], [1, 0])),
    fails(lambda tf: tf.RaggedTensor.from_value_rowids([1, 2], [1])),
    fails(lambda tf: tf.RaggedTensor.from_value_rowids([1, 2], [1, 3], nrows=2)),
    fails(lambda tf: tf.RaggedTensor.from_uniform_row_length([1, 2, 3], 2)),
    fails(lambda tf: tf.RaggedTensor.from_tensor([1, 2])),
    fails(lambda tf: tf.RaggedTensor.from_tensor(GRID, [1, 1, 1], padding=0)),
)

test_methods = table(
    deep(lambda tf, x: [x.values, x.nrows(), x.nrows(tf.int32), x.row_starts(), x.row_limits()]),
    deep(lambda tf, x: [x.row_lengths(axis) for axis in (0, 1, 2, -1)]),
    pairs(lambda tf, x: x.row_lengths(2)),
    deep(lambda tf, x: [x.nested_row_lengths(), x.value_rowids(), x.nested_value_rowids()]),
    deep(lambda tf, x: [x.bounding_shape(), x.bounding_shape(1), x.bounding_shape([0, 2])]),
    pairs(lambda tf, x: x.bounding_shape(out_type=tf.int32)),
    given(NARROW)(lambda tf, x: [x.bounding_shape(), x.value_rowids(), x[1:, :1], x.to_tensor()]),
    deep(lambda tf, x: [x.with_values(x.values * 2), x.with_flat_values(-x.flat_values)]),
    deep(lambda tf, x: x.with_row_splits_dtype(tf.int32)),
    deep(lambda tf, x: [x.merge_dims(*at) for at in [(0, 1), (1, 2), (0, -1), (1, 1)]]),
    pairs(lambda tf, x: [x.merge_dims(*at) for at in [(0, 1), (1, 2), (0, 2)]]),
    deep(lambda tf, x: [x.to_tensor(), x.to_tensor(-1, shape=[None, 1, 4]), x.to_sparse()]),
    pairs(lambda tf, x: [x.to_tensor([8, 9]), x.to_tensor(7, shape=[3, 1, 2]), x.to_sparse()]),
    given(PAIRS, fails=True)(lambda tf, x: x.to_tensor(shape=[None, None, 1])),
    given(R, [2, 4])(lambda tf, x, shape: x.to_tensor(shape=tf.ensure_shape(shape, [2]))),
    given(WORDS)(lambda tf, x: [x.to_tensor(), x.to_tensor("?", shape=tf.TensorShape([2, 3]))]),
    lambda tf: tf.RaggedTensor.from_tensor(tf.zeros([2, 0])).to_tensor(),
    lambda tf: tf.RaggedTensor.from_tensor(GRID).uniform_row_length,
    failing(lambda tf, x: x.merge_dims(1, 0)),
    failing(lambda tf, x: x.with_values([1, 2])),
)

test_python_forms = table(
    *(
        given(each, traced=False)(
            lambda tf, x: [x.to_list(), repr(x), str(x.numpy()), x.shape, x.ragged_rank, list(x)]
        )
        for each in (R, DEEP, PAIRS, WORDS, ragged([[1, 2], [3, 4]]), ragged([[], []]))
    ),
    eager_only(lambda tf: repr(tf.ragged.constant([[0.1, 1e-9], [float("nan")]]))),
    eager_only(lambda tf: repr(tf.ragged.range(tf.range(60)))),
    eager_only(lambda tf: repr(tf.ragged.constant([[True], [], [False, True]]))),
    eager_only(lambda tf: repr(tf.sparse.from_dense(GRID))),
    eager_only(lambda tf: repr(tf.RaggedTensorSpec([2, None, 3], tf.int32, 1))),
    eager_only(lambda tf: repr(tf.SparseTensorSpec([2, None]))),
    eager_only(lambda tf: repr(tf.RaggedTensorSpec.from_value(tf.RaggedTensor.from_tensor(CUBE)))),
    given(R, traced=False)(
        lambda tf, x: [
            tf.RaggedTensorSpec(shape).is_compatible_with(x) for shape in ([None, None], [2, None])
        ]
    ),
    fails(lambda tf: tf.RaggedTensorSpec()),
    failing(lambda tf, x: bool(x)),
    failing(lambda tf, x: len(x)),
    failing(lambda tf, x: tf.convert_to_tensor(x)),
    failing(lambda tf, x: tf.transpose(x)),
)

test_subscripts = table(
    deep(lambda tf, x: [x[0], x[-1], x[2, 2], x[2, 2, -1], x[1:], x[::-1], x[5:], x[0, :, :1]]),
    deep(lambda tf, x: [x[:, 1:], x[..., ::-2], x[:, -2:, -1:], x[None], x[:, None], x[..., None]]),
    pairs(lambda tf, x: [x[:, :, 0], x[..., 1:], x[0, 1], x[:, :1, -1]]),
    given(R, np.int32(1))(lambda tf, x, at: [x[at + 1], x[:at], x[:, at:], x[:, ::-at]]),
    r(lambda tf, x: [x[None][:, 2], x[None][:, 1:], x[None][:, -1, :1]]),
    failing(lambda tf, x: x[3]),
    failing(lambda tf, x: x[:, 0]),
    failing(lambda tf, x: x[0, 7]),
)

test_operators = table(
    r(lambda tf, x: [x + 1, 1 - x, x * x, x / 2, 7 // x, x % 2, 2**x, -x, abs(-x)]),
    deep(lambda tf, x: [x / 2, x < 3, x >= 3, x == 3, x != x, ((x > 1) & (x < 5)) | ~(x > 6)]),
    given(R, [[1.0], [2], [3]])(lambda tf, x, y: [x + y, y * x, y > x]),
    given(R, R)(lambda tf, x, y: x - 2 * y),
    r(lambda tf, x: [x + np.float32([[[1]], [[2]]]), [3.0] * x]),
    given(PAIRS, [10, 20])(lambda tf, x, y: [x + y, x + x[:, :, :1], x * [[[1, 2]], [[3, 4]]]]),
    deep(lambda tf, x: x + tf.reduce_sum(x, 2, keepdims=True)),
    given(ragged([[1, 2]]), [[1, 2], [3, 4]])(lambda tf, x, y: x + y),
    given(WORDS)(lambda tf, x: [x + "!", x == "a"]),
    given(R, traced=False)(lambda tf, x: [x == x[:1, :1], x != x[:1, :1], operator.eq(x, None)]),
    failing(lambda tf, x: x + tf.ragged.constant([[1.0], [2], [3]])),
    failing(lambda tf, x: x + tf.ragged.constant([[1.0], [2, 3], [4, 5]])),
    failing(lambda tf, x: x + tf.ones([3, 3])),
    failing(lambda tf, x: x + tf.ones([2, 1])),
)

_bounds = st.none() | st.integers(-5, 5)
_slices = st.builds(slice, _bounds, _bounds, st.sampled_from([None, 1, 2, -1, -3]))
_lists = st.lists(st.lists(st.lists(st.integers(0, 9), max_size=4), max_size=4), max_size=4)


@settings(derandomize=True, deadline=None, max_examples=60)
@for_all(_lists, _slices, _slices, _slices)
def test_slices_act_as_on_lists(rows, first, second, third):
    x = headrace.ragged.constant(rows, headrace.int32, ragged_rank=2)
    wanted = [[inner[third] for inner in row[second]] for row in rows[first]]
    assert x[first, second, third].to_list() == wanted


def test_one_trace_serves_every_tensor_that_fits_the_spec():
    traces = []

    @headrace.function(input_signature=[headrace.RaggedTensorSpec([None, None])])
    def double(x):
        traces.append(x.shape)
        return x * 2

    assert double(headrace.ragged.constant(ROWS)).to_list() == [[2, 4, 6], [], [8, 10]]
    assert double(headrace.ragged.constant([[1.0]])).to_list() == [[2]]
    assert traces == [[None, None]]
    with pytest.raises(TypeError):
        double(headrace.ones([2, 2]))


def _branch_and_loop(tf, x, is_cut):
    x = tf.cond(is_cut, lambda: x[:, :1], lambda: x * 2)
    return tf.while_loop(lambda n, y: n < 2, lambda n, y: (n + 1, tf.concat([y, y], 1)), (0, x))[1]


@pytest.mark.parametrize("is_cut", [False, True])
def test_ragged_tensors_pass_through_branches_and_loops(is_cut):
    ours, theirs = (
        tf.function(_branch_and_loop)(tf, tf.ragged.constant(ROWS), tf.constant(is_cut)).to_list()
        for tf in (headrace, tensorflow)
    )
    assert ours == theirs


def test_traced_rows_that_do_not_match_are_refused_when_it_runs():
    add = headrace.function(operator.add, [headrace.RaggedTensorSpec([None, None])] * 2)
    with pytest.raises(headrace.errors.InvalidArgumentError, match="do not broadcast"):
        add(*map(headrace.ragged.constant, ([[1.0, 2], [3]], [[1.0], [2, 3]])))


def test_other_row_lengths_need_no_new_trace():
    traces = []
    total = headrace.function(lambda x: traces.append(x) or headrace.reduce_sum(x))
    assert [int(total(headrace.ragged.range([size, 2]))) for size in (1, 3, 4)] == [1, 4, 7]
    assert len(traces) == 1


def test_no_row_is_cut_to_a_width_that_another_branch_or_a_spec_has():
    tf, x = headrace, headrace.ragged.constant(ROWS)
    even = tf.RaggedTensor.from_tensor(tf.ones([1, 2]))
    chosen = tf.function(lambda is_even: tf.cond(is_even, lambda: even, lambda: x).to_tensor())
    stated = tf.function(lambda y: y.to_tensor(), [tf.RaggedTensorSpec([None, 2], ragged_rank=1)])
    for found in chosen(tf.constant(False)), stated(x):
        assert found.numpy().tolist() == [[1, 2, 3], [0, 0, 0], [4, 5, 0]]
