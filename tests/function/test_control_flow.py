"""Branches, loops, maps and TensorArrays, with their gradients, against TensorFlow."""

import numpy as np
import pytest

import headrace
from tests.api.comparing import eager_only, fails, on, table

MATRIX = np.arange(6, dtype=np.float32).reshape(3, 2) / 4 - 0.4
VECTOR = np.float32([0.5, -1.5, 2.0])


def gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


def orders(function):
    """The value, and its first and second derivatives."""

    def run(tf, x):
        def first(x):
            return tf.convert_to_tensor(gradient(tf, lambda x: function(tf, x), x))

        return function(tf, x), first(x), gradient(tf, lambda x: tf.square(first(x)), x)

    run.__wrapped__ = function
    return run


def power(tf, x):
    return tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.sin(y) * x), (0, x))[1]


def nested_loops(tf, x):
    def body(i, y):
        inner = tf.cond(i % 2 == 0, lambda: power(tf, y), lambda: y * x)
        return i + 1, inner

    return tf.while_loop(lambda i, y: i < 3, body, (0, x))[1]


def through_array(tf, x):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).unstack(x)

    def body(i, total, out):
        total = total * rows.read(i) + rows.read(0)
        return i + 1, total, out.write(i, total)

    start = 0, tf.ones_like(x[0]), tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return tf.while_loop(lambda i, *_: i < tf.shape(x)[0], body, start)[2].stack()


def array_methods(tf, x):
    array = tf.TensorArray(tf.float32, 3, clear_after_read=False).scatter([2, 0, 1], x * x)
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 2])
    return array.gather([0, 2]) * tf.reduce_sum(pieces.concat() ** 2) + array.read(1)


def growing(tf, x):
    return tf.while_loop(
        lambda i, y: i < 2,
        lambda i, y: (i + 1, tf.concat([y * y, x], 0)),
        (0, x),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )[1]


def variable_in_a_loop(tf):
    weight, unused = tf.Variable(VECTOR), tf.Variable(1.0)

    @tf.function
    def run(x):
        for i in tf.range(3):
            x = x * weight + tf.gather(weight, i) if i > 0 else x + 1.0
        return x

    with tf.GradientTape() as tape:
        y = run(tf.ones([3]))
    found = tape.gradient(y, [weight, unused])
    return y, tf.convert_to_tensor(found[0]), found[1]


def side_effects_in_order(tf):
    counter = tf.Variable(1)

    @tf.function
    def run(flag):
        before = counter.read_value()
        tf.cond(flag, lambda: counter.assign_add(10), lambda: counter.assign(0))
        for _ in tf.range(2):
            counter.assign(counter * 2)
        return before, counter.read_value()

    return run(tf.constant(True)), run(tf.constant(False)), counter.read_value()


test_rows = table(
    on(VECTOR)(
        lambda tf, x: tf.cond(
            x[0] > 0, lambda: {"a": x, "b": [x[1]]}, lambda: {"a": -x, "b": [x[0]]}
        )
    ),
    on(VECTOR)(orders(lambda tf, x: tf.cond(x[1] > 0, lambda: x, lambda: tf.exp(x) * x))),
    on(VECTOR)(
        orders(lambda tf, x: tf.switch_case(tf.size(x) - 2, [lambda: x, lambda: x**3], lambda: -x))
    ),
    on(VECTOR)(lambda tf, x: tf.switch_case(tf.size(x), {1: lambda: x, 0: lambda: 2 * x})),
    on(VECTOR)(
        lambda tf, x: tf.case([(x[1] > 0, lambda: x), (x[0] > 0, lambda: x + 1)], lambda: -x)
    ),
    on(VECTOR)(orders(power)),
    on(VECTOR)(orders(nested_loops)),
    on(VECTOR)(orders(growing)),
    on(MATRIX)(orders(through_array)),
    on(MATRIX)(orders(array_methods)),
    on(VECTOR)(
        lambda tf, x: tf.while_loop(lambda y: True, lambda y: [y * 2], [x], maximum_iterations=3)
    ),
    eager_only(lambda tf: tf.while_loop(lambda i: i < 3, lambda i: i + 1, [tf.constant(0)])),
    eager_only(lambda tf: tf.while_loop(lambda i: i < 3, lambda i: (i + 1,), [0])),
    eager_only(
        lambda tf: tf.function(lambda: tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0]))()
    ),
    on(MATRIX)(orders(lambda tf, x: tf.map_fn(lambda row: tf.sin(row) * x[0], x))),
    on(MATRIX)(
        lambda tf, x: tf.map_fn(
            lambda p: tf.argmax(p[0] + p[1]), (x, x), fn_output_signature=tf.int64
        )
    ),
    on(MATRIX[:0])(lambda tf, x: tf.size(tf.function(lambda x: tf.map_fn(tf.reduce_sum, x))(x))),
    on(MATRIX)(lambda tf, x: tf.vectorized_map(lambda p: {"s": p[0] * p[1]}, (x, tf.ones([1, 2])))),
    on(MATRIX)(orders(lambda tf, x: tf.scan(lambda a, row: a * row + 1, x))),
    on(VECTOR)(lambda tf, x: tf.scan(lambda a, v: (a[1], a[0] + v), x, (0.0, 1.0), reverse=True)),
    on(VECTOR)(
        lambda tf, x: (
            tf.foldl(lambda a, v: a * 2 - v, x),
            tf.foldr(lambda a, v: a * 2 - v, x, 1.0),
        )
    ),
    eager_only(
        lambda tf: tf.map_fn(
            tf.reduce_sum, tf.ragged.constant([[1, 2], [], [3]]), fn_output_signature=tf.int32
        )
    ),
    eager_only(
        lambda tf: tf.map_fn(
            tf.range,
            tf.constant([2, 0, 1]),
            fn_output_signature=tf.RaggedTensorSpec([None], tf.int32),
        )
    ),
    eager_only(variable_in_a_loop),
    eager_only(side_effects_in_order),
    fails(
        lambda tf: tf.function(
            lambda p: tf.cond(p, lambda: tf.ones([]), lambda: tf.ones([], tf.int32))
        )(tf.constant(True))
    ),
    fails(
        lambda tf: tf.function(lambda x: tf.while_loop(lambda y: True, lambda y: [y[1:]], [x]))(
            VECTOR
        )
    ),
    fails(lambda tf: tf.TensorArray(tf.float32, 1).write(1, 0.0)),
    fails(lambda tf: tf.TensorArray(tf.float32, 2).write(0, 0.0).write(1, [0.0])),
    fails(lambda tf: tf.map_fn(tf.argmax, MATRIX)),
    fails(lambda tf: tf.map_fn(tf.abs, tf.constant(1))),
)


def test_random_ops_in_a_loop_are_not_run_again_for_its_gradient():
    @headrace.function
    def run(x):
        with headrace.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in headrace.range(3):
                y *= headrace.random.uniform([3], 1, 2)
        return y, tape.gradient(y, x)

    y, slope = run(headrace.ones([3]))
    np.testing.assert_allclose(y, slope, rtol=1e-6)


def test_one_tape_refuses_the_second_order_of_a_loop():
    @headrace.function
    def run(x):
        with headrace.GradientTape(persistent=True) as tape:
            tape.watch(x)
            slope = tape.gradient(power(headrace, x), x)
        return tape.gradient(slope, x)

    with pytest.raises(LookupError, match="second GradientTape"):
        run(VECTOR)
