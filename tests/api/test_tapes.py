"""Tapes, Jacobians, custom gradients and forward mode, against TensorFlow."""

import weakref

import numpy as np

import headrace
from tests.api.comparing import eager_only, fails, on, table

MATRIX = np.arange(6, dtype=np.float32).reshape(3, 2) / 4 - 0.4


def recorded(tf, function, x, **options):
    with tf.GradientTape(**options) as tape:
        tape.watch(x)
        return tape, function(x), x


def slope(tf, function, x, **options):
    tape, y, _ = recorded(tf, function, x)
    return tape.gradient(y, x, **options)


def jacobians(tf, x):
    tape, y, _ = recorded(tf, lambda x: tf.sin(x) * x[:, :1], x, persistent=True)
    other = tf.ones([1])
    apart = tape.jacobian(y, other), tape.jacobian(y, other, "zero")
    return tape.jacobian(y, x), tape.batch_jacobian(y, x), apart[0], tf.reduce_sum(apart[1:])


def hessian(tf, x):
    tape, first, _ = recorded(tf, lambda x: slope(tf, lambda x: tf.reduce_prod(x) ** 2, x), x)
    return tape.jacobian(first, x)


def third_order_on_one_tape(tf, x):
    function = tf.function(lambda x: tf.sin(x) * x)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        second = tape.gradient(tape.gradient(function(x), x), x)
    return second, tape.gradient(second, x)


def pausing(tf, x):
    with tf.GradientTape() as outer, tf.GradientTape() as inner:
        outer.watch(x)
        inner.watch(x)
        with outer.stop_recording():
            hidden = x * x
        y = hidden * x
    return outer.gradient(y, x), inner.gradient(y, x)


def watching(tf):
    a, b, frozen = tf.Variable(2.0), tf.Variable(3.0), tf.Variable(4.0, trainable=False)
    with tf.GradientTape(persistent=True) as tape:
        y = b * a * frozen
    with tf.GradientTape(watch_accessed_variables=False) as chosen:
        chosen.watch(frozen)
        z = a * frozen
    found = tape.gradient(y, {"a": a, "rest": [b, frozen]}), chosen.gradient(z, (a, frozen))
    return found, tape.gradient(a, a), len(tape.watched_variables())


def embedding(tf):
    rows = tf.Variable(MATRIX)
    with tf.GradientTape(persistent=True) as tape:
        sparse = tf.gather(rows, [2, 0, 2]) * 2
        mixed = tf.reduce_sum(sparse) + tf.reduce_sum(rows * rows)
    return tape.gradient(sparse, rows), tf.convert_to_tensor(tape.gradient(mixed, rows))


def softened(tf):
    @tf.custom_gradient
    def function(x):
        inner = tf.exp(x)
        return tf.round(x), lambda grad: grad * inner * x

    return function


def custom_in_a_loop(tf, x):
    @tf.function
    def run(y):
        scale = y * 2

        @tf.custom_gradient
        def step(value):
            return value * scale, lambda grad: grad * scale + value

        for _ in tf.range(2):
            y = step(y)
        return y

    return slope(tf, run, x)


def custom_with_variables(tf):
    weight = tf.Variable(3.0)

    @tf.custom_gradient
    def function(x):
        return (x * weight, x), lambda a, b, variables: (a * 5 + b, [a * 7])

    found = []
    for run in (function, tf.function(function)):
        tape, y, x = recorded(tf, run, tf.constant(2.0))
        found.append(tape.gradient(y[0], [x, weight]))
    return found


def recomputed(tf):
    weight, runs = tf.Variable(3.0), []

    def function(x):
        runs.append(len(runs))
        return x * x * weight

    wrapped = tf.recompute_grad(function) if tf is headrace else function  # Its own fails here.
    tape, y, x = recorded(tf, wrapped, tf.constant(2.0))
    return tape.gradient(y, [x, weight]), len(runs) - (tf is headrace)


def forward(tf, x):
    with tf.autodiff.ForwardAccumulator(x, x + 1) as outer:
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as inner:
            y = tf.function(lambda x: tf.tanh(x) * x)(x) @ tf.transpose(x)
        first = inner.jvp(y)
        backward = slope(tf, lambda x: tf.reduce_sum(x**3), x)
    return first, outer.jvp(first), outer.jvp(backward), inner.jvp(tf.ones([]))


def twice(tf):
    tape, y, x = recorded(tf, tf.exp, tf.ones([]))
    return tape.gradient(y, x), tape.gradient(y, x)


test_rows = table(
    on(MATRIX)(lambda tf, x: slope(tf, lambda x: [x * x, x], x, output_gradients=[x, -x])),
    on(MATRIX)(lambda tf, x: slope(tf, lambda x: tf.stop_gradient(x), x)),
    on(MATRIX)(lambda tf, x: slope(tf, lambda x: tf.ones([]), x, unconnected_gradients="zero")),
    on(MATRIX)(lambda tf, x: slope(tf, lambda x: tf.cast(tf.cast(x, tf.int32), tf.float32), x)),
    on(MATRIX)(jacobians),
    on(MATRIX[0])(hessian),
    on(MATRIX)(third_order_on_one_tape),
    on(MATRIX)(pausing),
    on(MATRIX)(lambda tf, x: slope(tf, softened(tf), x)),
    on(MATRIX)(lambda tf, x: slope(tf, lambda x: slope(tf, softened(tf), x), x)),
    on(MATRIX)(
        lambda tf, x: slope(tf, tf.function(lambda x: slope(tf, tf.function(softened(tf)), x)), x)
    ),
    on(MATRIX)(custom_in_a_loop),
    on(MATRIX)(lambda tf, x: slope(tf, tf.grad_pass_through(tf.round), x)),
    on(MATRIX)(forward),
    eager_only(watching),
    eager_only(embedding),
    eager_only(recomputed),
    eager_only(custom_with_variables),
    fails(twice),
    fails(lambda tf: slope(tf, tf.exp, 1.0)),
    fails(lambda tf: slope(tf, tf.exp, tf.ones([]), unconnected_gradients="other")),
    fails(lambda tf: slope(tf, lambda x: tf.raw_ops.PreventGradient(input=x), tf.ones([]))),
)


def test_a_tape_keeps_only_what_its_rules_need():
    x = headrace.ones([4])
    with headrace.GradientTape() as tape:
        tape.watch(x)
        shifted = x + 1
        needed = shifted - 2
        y = needed * needed
    shifted, needed = weakref.ref(shifted), weakref.ref(needed)
    assert shifted() is None
    assert needed() is not None
    tape.gradient(y, x)
    assert needed() is None


def test_forward_mode_through_a_loop_agrees_with_the_gradient():
    weight, x = headrace.Variable(1.5), headrace.constant([0.1, 0.2, 0.3])
    run = headrace.function(lambda: headrace.foldl(lambda a, v: headrace.sin(a) * weight + v, x))
    with headrace.autodiff.ForwardAccumulator(weight, 2.0) as accumulator:
        y = run()
    with headrace.GradientTape() as tape:
        again = run()
    np.testing.assert_allclose(accumulator.jvp(y), 2 * tape.gradient(again, weight), 1e-6)


def test_one_result_of_a_function_keeps_its_gradient_when_another_has_none():
    run = headrace.function(lambda x: (x * x, headrace.raw_ops.PreventGradient(input=x)))
    tape, (square, _), x = recorded(headrace, run, headrace.constant(3.0))
    assert float(tape.gradient(square, x)) == 6
