"""The `mlir` engine against the default one: control flow, state, checks, refusals and its text."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as tf
from headrace._src.engine import jax_runtime

ops, errors = tf.raw_ops, tf.errors
X = np.float32([[1, -2, 3], [0.5, 4, -6]])


def traced(function, **options):
    return tf.function(function, engine="mlir", **options)


def assert_same(function, *inputs, **options):
    inputs = list(map(tf.constant, inputs))
    got, want = (
        f(*inputs) for f in (traced(function, **options), tf.function(function, **options))
    )
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, 2e-5, 1e-6)


def with_gradient(function):
    def both(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *others)
        return y, tf.convert_to_tensor(tape.gradient(y, x))

    return both


def branches(x, n):
    y = tf.cond(x[0, 0] > 0, lambda: tf.sin(x) * x, lambda: -x)
    return tf.switch_case(n, [lambda: y, lambda: y * y, lambda: tf.exp(y)])


def recurrence(x, n):
    outputs, state = tf.TensorArray(tf.float32, n), x[0]
    for step in tf.range(n):
        state = tf.tanh(state * x[step % 2])
        outputs = outputs.write(step, state)
    return outputs.stack()


def nested(x, n):
    for row in tf.range(2):
        for _ in tf.range(n):
            x = tf.sin(x) + x[row] if x[row, 0] > 0.9 else x * 1.5
    return x


def growing(x, n):
    outputs = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for step in tf.range(n):
        outputs = outputs.write(step, tf.reduce_sum(x[:, step] ** 2))
    return outputs.stack()


def bounded(x, n):
    def step(x):
        return [x * 1.5]

    return tf.while_loop(lambda x: tf.reduce_max(x) < 10, step, [x], maximum_iterations=n + 5)[0]


def backwards(x, n):
    while n >= 0:
        x, n = x * tf.cos(x), n - 2
    return x


def mapped(x, n):
    return tf.map_fn(lambda row: row * row, x) + tf.scan(lambda total, row: total * row, x)


@pytest.mark.parametrize(
    "model", [branches, recurrence, nested, growing, bounded, backwards, mapped]
)
def test_control_flow_and_its_gradient(only_xla, model):
    open_batch = [tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.int32)]
    assert_same(with_gradient(model), X, 3, input_signature=open_batch)


def test_a_second_derivative_of_a_loop(only_xla):
    assert_same(with_gradient(lambda x: with_gradient(backwards)(x, tf.constant(2))[1]), X)


def test_a_loop_that_the_data_ends_is_one_module(only_xla):
    @traced
    def steps(x):
        count = 0
        for _ in tf.range(tf.cast(tf.reduce_max(x), tf.int32)):
            count += 1
        while tf.reduce_sum(tf.abs(x)) > 1:
            x, count = x / 2, count + 1
        return count

    assert [int(steps(tf.constant(X * scale))) for scale in (0, 1, 4)] == [0, 4 + 5, 16 + 7]
    assert len(only_xla) == 1


def test_a_shape_that_changes_in_a_loop(only_xla):
    def doubled(x, n):
        shapes = [tf.TensorShape([]), tf.TensorShape([None, 3])]
        return tf.while_loop(
            lambda i, x: i < n, lambda i, x: (i + 1, tf.concat([x, x], 0)), (0, x), shapes
        )

    assert_same(doubled, X, 2)
    prefixes = tf.function(
        lambda x: tf.map_fn(lambda n: tf.reduce_sum(x[:n]), tf.range(3), "float32")
    )
    assert_same(lambda x: prefixes(x), X)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(-3, 3), st.integers(-6, 6), st.sampled_from([-3, -1, 1, 2]), st.booleans())
def test_rounds_are_counted_exactly(start, limit, step, is_closed):
    def counted(x):
        index = tf.constant(start)
        sign = 1 if step > 0 else -1
        while (index <= limit if is_closed else index < limit) if sign > 0 else index > limit:
            x, index = x + 1, index + step
        return x, tf.zeros([tf.abs(index)])

    concrete = traced(counted).get_concrete_function(tf.TensorSpec([]))
    _, zeros = counted(tf.constant(0.0))
    assert f"-> (tensor<f32>, tensor<{zeros.shape[0]}xf32>)" in concrete.as_text()


def test_shapes_and_shape_arguments_are_specialised_at_each_call(only_xla):
    specs = [tf.TensorSpec(None), tf.TensorSpec([None], tf.int32)]
    reshaped = traced(lambda x, shape: tf.reshape(x, shape) + 1, input_signature=specs)
    for x, shape in [(X, [3, 2]), (X, [6, 1]), (X[0], [3]), (X, [3, 2])]:
        np.testing.assert_array_equal(reshaped(x, shape), x.reshape(shape) + 1)
    assert len(only_xla) == 3
    with pytest.raises(errors.InvalidArgumentError, match="Reshape"):
        reshaped(X, [4])


def test_variables_are_inputs_and_outputs(only_xla):
    total, count = tf.Variable([0.0, 0.0], name="total"), tf.Variable(0, shape=tf.TensorShape(None))

    @traced
    def add(x):
        for _ in tf.range(3):
            if x[0] > 0:
                total.assign_add(x)
        count.assign_add(tf.ones_like(count))
        return total * 2

    assert add(tf.constant([1.0, 2.0])).numpy().tolist() == [6, 12]
    total.assign([10.0, 10.0])
    count.assign([5, 6])
    assert add(tf.constant([-1.0, 2.0])).numpy().tolist() == [20, 20]
    assert count.numpy().tolist() == [6, 7]
    assert 'headrace.variable = "total"' in only_xla[0]


def test_no_update_is_lost_between_threads():
    count = tf.Variable(0)
    add = traced(lambda: count.assign_add(1)).get_concrete_function()
    threads = [threading.Thread(target=lambda: [add() for _ in range(50)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert int(count) == 200


CHECKED = {
    "indices must be in": lambda n: tf.gather(tf.constant([1.0, 2.0]), n - 1),
    "must lie within": lambda n: tf.tensor_scatter_nd_add(tf.ones([2]), [[n + 2]], [1.0]),
    "must not be zero": lambda n: 7 // n,
    "slice index": lambda n: tf.ones([3])[n - 4],
    "index must be in": lambda n: tf.TensorArray(tf.int32, 2).write(n + 2, n).stack(),
    "labels must be": lambda n: tf.nn.sparse_softmax_cross_entropy_with_logits([n - 1], [[1.0]]),
    "too small": lambda n: tf.debugging.assert_positive(n, message="too small"),
    "my message": lambda n: tf.debugging.check_numerics(1 / tf.cast(n, tf.float32), "my message"),
    "must be in": lambda n: tf.while_loop(
        lambda i: tf.gather([1, 1], i) > 0, lambda i: [i + 1], [n]
    ),
}


@pytest.mark.parametrize(("message", "fault"), CHECKED.items(), ids=list(CHECKED))
def test_a_bad_value_raises_after_the_writes_before_it(modules, message, fault):
    before, after = tf.Variable(0), tf.Variable(0)

    @traced
    def run(n):
        before.assign_add(1)
        result = fault(n)
        after.assign_add(1)
        return result

    with pytest.raises(errors.InvalidArgumentError, match=message):
        run(tf.constant(0))
    assert int(before) == len(modules) == 1
    assert int(after) == 0


def test_shapes_that_cannot_agree_are_an_error_only_on_the_branch_taken():
    specs = [tf.TensorSpec([], tf.bool), tf.TensorSpec(None)]
    chosen = traced(lambda flag, x: tf.cond(flag, lambda: x @ x, lambda: x), input_signature=specs)
    np.testing.assert_array_equal(chosen(False, X), X)
    with pytest.raises(errors.InvalidArgumentError, match="MatMul"):
        chosen(True, X)


@pytest.mark.parametrize(
    ("op", "function", "value"),
    [
        ("Where", lambda x: ops.Where(condition=x, name="culprit") + 1, X),
        ("Unique", lambda x: ops.Unique(x=x, name="culprit").y, [1, 2, 1]),
        ("AsString", lambda x: ops.AsString(input=x, name="culprit"), X),
        ("StringLength", lambda x: ops.StringLength(input=x, name="culprit") * 2, ["a"]),
        ("Fill", lambda x: ops.Fill(dims=tf.cast(x, tf.int32), value=1, name="culprit"), X[1, :2]),
    ],
)
def test_an_op_with_no_lowering_is_named_with_its_node(op, function, value):
    concrete = traced(function).get_concrete_function(value := tf.constant(value))
    for use in (lambda: concrete(value), concrete.as_text):
        with pytest.raises(errors.UnimplementedError, match=rf'(?s)^{op}: .*"culprit"'):
            use()


def test_numbers_are_the_kernels_own(only_xla):
    def awkward(x, whole):
        rounded = tf.cast(tf.cast(x, tf.bfloat16), tf.float32)
        quotients = [tf.floor(x / 41), whole // -7, whole % -7, whole**65, tf.cast(x, tf.int32)]
        rounded += (x + 2**24) - 2**24
        return rounded, *quotients, tf.reduce_max(x), tf.argmax(x), tf.maximum(x, 0), tf.argsort(x)

    x, whole = np.float32([41, np.nan, 1 + 2**-10, 3e9, -0.0]), np.int64([2**62 + 1, -3, 0])
    for ours, theirs in zip(
        traced(awkward)(x, whole), awkward(tf.constant(x), tf.constant(whole)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_two_divisions_stay_apart(only_xla):
    def quotients(y, x):
        gradient = with_gradient(lambda y: x / y)(y)[1]
        return gradient, x / y / y, y / (y / y), tf.math.reciprocal(y) / (1 / y)

    assert_same(quotients, np.float32([1e-20, 1e20, 3]), np.float32([0, 1e30, 2]))


def test_seeded_draws_follow_the_same_stream(only_xla):
    def draws():
        total = tf.random.normal([3], seed=1)
        for _ in tf.range(2):
            total += tf.random.uniform([3], seed=2)
        return total

    ours, theirs = traced(draws), tf.function(draws)
    np.testing.assert_allclose([ours(), ours()], [theirs(), theirs()], 1e-5)
    unseeded = traced(lambda: tf.random.uniform([8]))
    assert not np.array_equal(unseeded(), unseeded())


def test_a_generator_gives_its_numbers_and_moves_on(only_xla):
    ours, theirs = (tf.random.Generator.from_seed(1) for _ in range(2))

    def draws(generator):
        return generator.normal([3]), generator.uniform([3], -5, 5, tf.int64)

    np.testing.assert_allclose(traced(lambda: draws(ours))(), draws(theirs), 1e-5)
    np.testing.assert_array_equal(ours.state, theirs.state)


def run_text(text, *arrays):
    jax_runtime.verify(text)
    backend = jax_runtime.backend()
    return list(map(jax_runtime.fetch, backend.compile(text)(list(map(backend.send, arrays)))))


def test_the_text_is_a_module_that_stands_alone():
    table = tf.constant(np.arange(2000, dtype=np.float32))
    lookup = traced(lambda n: tf.gather(table, n, name="odd_name") * 2)
    text = lookup.get_concrete_function(tf.TensorSpec([], tf.int32)).as_text()
    assert run_text(text, np.array(7, np.int32)) == [14]
    assert np.isnan(run_text(text, np.array(2000, np.int32))).all()


def test_the_text_of_an_open_shape_is_for_the_latest_call():
    concrete = traced(lambda x: x @ tf.ones([3, 1])).get_concrete_function(tf.TensorSpec([None, 3]))
    assert "(tensor<?x3xf32>) -> (tensor<?x1xf32>)" in concrete.as_text()
    concrete(X)
    assert run_text(concrete.as_text(), X)[0].tolist() == [[2], [-1.5]]
    assert "HIGHEST" in concrete.as_text()


def test_without_jax_there_is_text_and_a_remedy():
    program = """if True:
        import sys
        import headrace as tf
        assert [x.name for x in tf.config.list_logical_devices()][1:2] == ["/device:XLA_CPU:0"]
        assert not tf.config.list_physical_devices("GPU") or "jax" in sys.modules
        sys.modules["jax"] = None
        double = tf.function(lambda x: x + x, engine="mlir")
        assert "stablehlo.add" in double.get_concrete_function(tf.TensorSpec([])).as_text()
        def on_device():
            with tf.device("/device:XLA_CPU:0"):
                return tf.constant(1.0) + 1
        for run in (lambda: double(tf.constant(1.0)), on_device):
            try:
                run()
            except tf.errors.UnimplementedError as error:
                print(error.message)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.count("pip install 'headrace[xla]'") == 2, done.stderr


def test_the_users_jax_is_left_as_it_was(only_xla):
    import jax

    before = dict(jax.config.values)
    wide = traced(lambda x, n: (x + 1, n + 1))(np.float64(1e-12), np.int64(2**40))
    assert [x.numpy() for x in wide] == [1 + 1e-12, 2**40 + 1]
    assert dict(jax.config.values) == before
    assert jax.numpy.asarray(np.float64(1)).dtype == np.float32
    inside = jax.jit(lambda y: y + traced(tf.negative)(tf.constant([2.0])).numpy())
    assert inside(1.0).tolist() == [-1]


def test_a_broadcast_divisor_is_not_replaced_by_its_reciprocal():
    divide = tf.function(lambda x, y: x / y, engine="mlir")
    assert divide(tf.fill([8], 41.0), tf.constant(41.0)).numpy().tolist() == [1.0] * 8
