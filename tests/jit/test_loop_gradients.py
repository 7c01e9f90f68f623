"""A loop and its gradient, traced from one program, run as one native call."""

import numpy as np
import pytest
import tensorflow
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from headrace._src.base import settings as options
from headrace._src.jit import split_loop_steps
from tests.jit import harness
from tests.jit.harness import normal

WIDTH = 6


def indexed(tf, x, w, b):
    h = tf.zeros_like(x[0])
    for step in tf.range(tf.shape(x)[0]):
        h = tf.tanh(x[step] + h @ w + b)
    return h


def over_a_tensor(tf, x, w, b):
    h = c = x[0] * b
    for row in x:
        gate, update = tf.split(tf.concat([row, h], 1) @ tf.tile(w, [2, 2]), 2, 1)
        c = c * tf.sigmoid(gate) + update
        h = tf.tanh(c)
    return h + c


def backwards_by_column(tf, x, w, b):
    x, h = tf.transpose(x, [1, 0, 2]), x[0]
    for step in tf.range(tf.shape(x)[1] - 1, 0, -1):
        h = tf.tanh(x[:, step] @ w) * h + x[:, step - 1] * b
    return h


def scanned(tf, x, w, b):
    return tf.scan(lambda h, row: tf.tanh(row @ w + h @ w) + b, x, tf.ones_like(x[0]))


def scanned_in_reverse(tf, x, w, b):
    return tf.scan(lambda h, row: h * tf.sigmoid(row @ w) + b, x, x[0], reverse=True)[0]


def mapped(tf, x, w, b):
    return tf.map_fn(lambda row: tf.nn.softmax(row @ w) * row + b, x)


def read_twice(tf, x, w, b):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).unstack(x)
    h = x[0]
    for step in tf.range(tf.shape(x)[0]):
        h = tf.tanh(rows.read(step) @ w) + rows.read(step) * h * b
    return h


def with_a_running_total(tf, x, w, b):
    h, total = x[0], tf.zeros([WIDTH])
    for row in x:
        h = tf.tanh(h @ w + row)
        total += tf.reduce_sum(h * b, 0)
    return total + h


def two_layers(tf, x, w, b):
    """The second loop and its gradient lie between the first loop and its gradient."""
    return indexed(tf, scanned(tf, x, w, b), w, b)


def one_row_again_and_again(tf, x, w, b):
    h = x[0]
    for step in tf.range(5):
        h = tf.tanh(h @ w + x[step // 4] * b)
    return h


def read_with_gaps(tf, x, w, b):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).unstack(x)
    h = x[0]
    for step in tf.range(1, tf.shape(x)[0]):
        h = tf.tanh(rows.read(step) @ w) + rows.read(step - 1) * h * b
    return h


def rewritten_in_place(tf, x, w, b):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).unstack(x)
    for step in tf.range(tf.shape(x)[0]):
        rows = rows.write(step, tf.tanh(rows.read(tf.maximum(step - 1, 0)) @ w) + b)
    return rows.stack()


def ended_by_its_data(tf, x, w, b):
    h = x[0]
    for row in x:
        h = h @ w + row * b
        if tf.reduce_max(h) > 1.5:
            break
    return h


NATIVE = [indexed, over_a_tensor, backwards_by_column, scanned, scanned_in_reverse, mapped]
NATIVE += [read_twice, with_a_running_total, two_layers]
OTHERS = [one_row_again_and_again, read_with_gaps, rewritten_in_place, ended_by_its_data]


def traced(tf, loop):
    def step(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = loop(tf, *inputs)
            loss = tf.reduce_sum(result * result)
        return [result, *map(tf.convert_to_tensor, tape.gradient(loss, inputs))]

    shapes = [None, None, WIDTH], [WIDTH, WIDTH], [WIDTH]
    function = tf.function(step, input_signature=list(map(tf.TensorSpec, shapes)))
    return lambda *arrays: list(map(np.asarray, function(*arrays)))


def inputs(length, batch):
    return normal(0, length, batch, WIDTH), normal(1, WIDTH, WIDTH, scale=0.4), normal(2, WIDTH)


def in_mode(mode, function, *arrays):
    with pytest.MonkeyPatch.context() as patch, harness.native_runs() as plans:
        patch.setattr(options, "compile_mode", lambda: mode)
        return function(*arrays), plans


@pytest.mark.parametrize("loop", NATIVE + OTHERS)
def test_the_gradients_are_tensorflows(loop):
    arrays = inputs(5, 4)
    got, plans = in_mode("always", traced(headrace, loop), *arrays)
    harness.assert_close(got, traced(tensorflow, loop)(*arrays))
    assert (len(plans) == 1) == (loop in NATIVE)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(NATIVE), st.integers(2, 7), st.sampled_from([1, 2, 5, WIDTH]))
def test_any_sizes_with_the_rows_shared_between_threads(loop, length, batch):
    arrays = inputs(length, batch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(split_loop_steps, "LEAST_WORK", 0)
        got, _ = in_mode("always", traced(headrace, loop), *arrays)
    harness.assert_close(got, in_mode("never", traced(headrace, loop), *arrays)[0])


def last_item_again_and_again(tf, x):
    rows = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=[WIDTH])

    def body(h, rows):
        given = {"element_shape": [WIDTH], "element_dtype": tf.float32}
        _, row = tf.raw_ops.TensorListPopBack(input_handle=rows, **given)
        return h * 0.5 + tf.reshape(row, [WIDTH]), rows

    return tf.while_loop(lambda *_: True, body, (x[0], rows), maximum_iterations=len(x))[0]


def wide_unsigned_counters(tf, x):
    h, near, far = x[0], tf.constant(2**60 + 1, tf.uint64), tf.constant(5, tf.uint64)
    for _ in tf.range(4):
        h = h * 0.5 + tf.cast(tf.cast(near + far, tf.uint8), tf.float32)
        near, far = near - 1, far + tf.constant(2**63 + 3, tf.uint64)
    return h


def written_and_then_passed_to_a_loop(tf, x):
    def body(step, h, rows):
        state = h, rows.write(step, h)
        halved = tf.while_loop(
            lambda *_: True, lambda h, r: (h / 2, r), state, maximum_iterations=2
        )
        return step + 1, *halved

    start = 0, x[0], tf.TensorArray(tf.float32, 4)
    return tf.while_loop(lambda step, *_: step < 4, body, start)[2].stack()


@pytest.mark.parametrize(
    "loop", [last_item_again_and_again, wide_unsigned_counters, written_and_then_passed_to_a_loop]
)
def test_odd_lists_and_counters(loop):
    def result(tf):
        return [np.asarray(tf.function(lambda x: loop(tf, x))(tf.constant(normal(0, 4, WIDTH))))]

    harness.assert_close(in_mode("always", result, headrace)[0], result(tensorflow))
