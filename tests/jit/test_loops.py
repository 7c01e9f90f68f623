"""Loops that TensorFlow builds, run as one native call or else as they always would."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.context import Context, Resources
from headrace._src.engine.program import Program
from headrace._src.jit import loop_steps, split_loop_steps, threads
from headrace._src.jit.steps import Nest
from headrace._src.passes import counting
from tests import graphs
from tests.jit import harness
from tests.jit.harness import normal

L = keras.layers
WEIGHTS = normal(1, 12, 7, scale=0.3)


def program_of(graph_def, inputs, outputs):
    source, resources = graphs.source_of(graph_def), Resources()
    specs = {each.name: source.feed_spec(each.name) for each in inputs}
    program = Program(source.extract(specs, [each.name for each in outputs]), resources, "always")
    return lambda *arrays: program(Context(resources), list(arrays))


def both(build, version):
    """Our run and TensorFlow's of a function of [time, batch, 5], built with this control flow."""
    with tf.Graph().as_default() as graph:
        if version == 1:
            tf.compat.v1.disable_control_flow_v2()
        try:
            x = tf.compat.v1.placeholder(tf.float32, [None, None, 5])
            outputs = [tf.identity(each) for each in tf.nest.flatten(build(x))]
        finally:
            tf.compat.v1.enable_control_flow_v2()
    theirs = tf.compat.v1.Session(graph=graph).make_callable(outputs, [x])
    return program_of(graph.as_graph_def(), [x], outputs), lambda x: list(
        map(np.asarray, theirs(x))
    )


def loops_of(plans):
    return [step.kernel for plan in plans for step in plan.steps if isinstance(step.kernel, Nest)]


def is_split(plans):
    """Whether threads share a batch. With one thread there is nothing to share."""
    inner = (step for nest in loops_of(plans) for step in nest.steps)
    return threads.pool().size == 1 or any(isinstance(step.kernel, Nest) for step in inner)


def state_like(x, width=7):
    return tf.zeros([tf.shape(x)[1], width])


def joined_cell(x):
    return tf.scan(lambda h, t: tf.tanh(tf.concat([t, h], 1) @ WEIGHTS), x, state_like(x))


def backwards(x):
    return tf.scan(lambda h, t: h * 0.5 + t @ WEIGHTS[:5], x, state_like(x), reverse=True)


def states_that_swap(x):
    return tf.foldl(lambda s, t: (s[1], s[0] * 0.5 + t), x, (x[0], x[0] + 1))


def state_read_after_its_update(x):
    return tf.scan(lambda s, t: (s[0] + t, s[0] - s[1] * 0.5, s[0][:, ::-1]), x, (x[0],) * 3)


def state_read_through_a_view(x):
    return tf.foldl(lambda s, t: s[:, ::-1] * 0.5 + t - s * 0.3, x, x[0])


def counter_as_a_value(x):
    def body(i, total):
        return i + 2, tf.where(i < 4, total * 0.5, total) + tf.cast(i, tf.float32) * tf.exp(x[0])

    return tf.while_loop(lambda i, _: i < 2 * tf.shape(x)[0] + 1, body, [1, x[0]])


def nested(x):
    return tf.map_fn(lambda t: tf.scan(lambda s, row: tf.tanh(s + row), t, tf.ones([5])), x)


def no_state(x):
    return tf.map_fn(lambda t: tf.nn.softmax(t @ WEIGHTS[:5]), x)


def two_in_a_row(x):
    return tf.concat([joined_cell(x), joined_cell(backwards(x)[..., :5])], -1)


def indexed_by_the_counter(x):
    by_batch, count = tf.transpose(x, [1, 0, 2]), tf.shape(x)[0]

    def body(i, state):
        ends = by_batch[:, i, 1:] @ WEIGHTS[:4] + x[-1 - i] @ WEIGHTS[:5]
        return i + 1, tf.tanh(state * 0.5 + ends + tf.gather(by_batch, i, axis=1) @ WEIGHTS[5:10])

    return tf.while_loop(lambda i, _: i < count, body, [0, state_like(x)])


NATIVE = [
    *(joined_cell, backwards, states_that_swap, state_read_after_its_update),
    *(state_read_through_a_view, counter_as_a_value, nested, no_state, two_in_a_row),
    indexed_by_the_counter,
]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("build", NATIVE)
def test_loop_is_one_native_call(build, version):
    ours, theirs = both(build, version)
    for shape in [(6, 3, 5), (1, 1, 5), (6, 3, 5), (300, 2, 5)]:
        x = normal(shape[0], *shape)
        with harness.native_runs() as plans:
            harness.assert_close(ours(x), theirs(x), 1e-4)
        assert len(plans) == 1 and loops_of(plans)


@pytest.mark.parametrize("build", NATIVE)
def test_threads_take_rows_of_the_batch(build, monkeypatch):
    monkeypatch.setattr(split_loop_steps, "LEAST_WORK", 0)
    ours, theirs = both(build, 2)
    for x in normal(0, 6, 7, 5), normal(1, 4, 5, 5):  # In the second, every axis may be the batch.
        with harness.native_runs() as plans:
            harness.assert_close(ours(x), theirs(x), 1e-4)
        assert is_split(plans) or build not in (joined_cell, backwards, indexed_by_the_counter)


def test_rows_that_meet_stay_together(monkeypatch):
    def build(x):
        centred = tf.scan(lambda s, t: tf.tanh(s - tf.reduce_mean(s, 0) + t), x, x[0])
        return centred, tf.scan(lambda s, t: tf.tanh(s @ s + t), x, x[0])

    monkeypatch.setattr(split_loop_steps, "LEAST_WORK", 0)
    ours, theirs = both(build, 2)
    x = normal(0, 4, 5, 5)
    harness.assert_close(ours(x), theirs(x), 1e-4)


def test_large_weights_are_read_back_and_forth(monkeypatch):
    def build(x):
        around, into = normal(2, 410, 410, scale=0.05), normal(3, 5, 410)
        return tf.scan(lambda h, t: tf.tanh(h @ around + t @ into), x, state_like(x, 410))

    monkeypatch.setattr(loop_steps, "LARGE_BYTES", 0)
    ours, theirs = both(build, 2)
    x = normal(0, 5, 1, 5)
    with harness.native_runs() as plans:
        harness.assert_close(ours(x), theirs(x), 1e-4)
    assert any(getattr(kernel, "is_ordered", False) for kernel in harness.kernels(plans))


def until_large(x):
    return tf.while_loop(lambda s: tf.reduce_sum(s) < 500, lambda s: [s * 2 + 1], [x * x])


def growing(x):
    shapes = [tf.TensorShape([]), tf.TensorShape([None, None, 5])]
    return tf.while_loop(
        lambda i, _: i < 3, lambda i, s: (i + 1, tf.concat([s, x], 0)), [0, x], shapes
    )


def never_runs(x):
    return tf.while_loop(lambda i, _: i < 0, lambda i, s: (i + 1, s + 1), [0, x])


def partly_written(x):
    rows = tf.TensorArray(tf.float32, 4, element_shape=[5])
    write = lambda i, rows: (i + 1, rows.write(i, x[0, 0] + 1))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 2, write, [0, rows])[1].stack()


def reads_what_it_wrote(x):
    rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).write(0, x[0])
    write = lambda i, rows: (i + 1, rows.write(i, rows.read(i - 1) * 2))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 4, write, [1, rows])[1].stack()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "build", [until_large, growing, never_runs, partly_written, reads_what_it_wrote]
)
def test_other_loops_stay_right(build, version):
    ours, theirs = both(build, version)
    x = normal(0, 3, 2, 5)
    harness.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize("version", [1, 2])
def test_reading_past_the_end_is_an_error(version):
    def build(x):
        rows = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)
        return tf.while_loop(lambda i, _: i < 4, lambda i, s: (i + 1, s + rows.read(i)), [0, x[0]])

    ours, theirs = both(build, version)
    harness.assert_close(ours(normal(0, 5, 2, 5)), theirs(normal(0, 5, 2, 5)))
    with pytest.raises(InvalidArgumentError, match=r"TensorArrayRead|TensorListGetItem"):
        ours(normal(0, 3, 2, 5))


def test_an_index_past_the_end_is_an_error():
    def build(x):
        return tf.while_loop(lambda i, _: i < 4, lambda i, s: (i + 1, s + x[i]), [0, x[0]])

    with pytest.raises(InvalidArgumentError, match="StridedSlice"):
        both(build, 2)[0](normal(0, 3, 2, 5))


LAYERS = {
    "stacked": lambda: [L.LSTM(20, return_sequences=True), L.LSTM(17)],
    "both ways": lambda: [L.Bidirectional(L.GRU(9, return_sequences=True))],
    "masked": lambda: [L.Masking(), L.LSTM(3, return_sequences=True), L.LSTM(16)],
    "reset first": lambda: [L.GRU(16, reset_after=False)],
    "wide": lambda: [L.SimpleRNN(400)],
}


@pytest.mark.filterwarnings("ignore:Layer .* with a mask")
@pytest.mark.parametrize("name", LAYERS)
def test_keras_layers(name, monkeypatch):
    monkeypatch.setattr(split_loop_steps, "LEAST_WORK", 0)
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((None, 5)), *LAYERS[name]()])
    concrete = tf.function(model).get_concrete_function(tf.TensorSpec([None, None, 5]))
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    ours = program_of(frozen.graph.as_graph_def(), frozen.inputs, frozen.outputs)
    for shape in [(3, 7, 5), (1, 4, 5)]:
        x = normal(0, *shape)
        x[0, 2:] = 0
        with harness.native_runs() as plans:
            harness.assert_close(ours(x), [concrete(x).numpy()], 1e-4)
        assert len(plans) == 1 and loops_of(plans)


def test_input_projection_leaves_the_loop():
    ours, _ = both(joined_cell, 1)
    with harness.native_runs() as plans:
        ours(normal(0, 6, 3, 5))
    (loop,) = loops_of(plans)
    assert sum(step.multiply_adds for step in loop.steps) == 3 * 7 * 7


def noisy(x, seed=None):
    def step(state, t):
        return tf.random.uniform(tf.shape(t), seed=seed) + 0 * state

    return tf.scan(step, x, x[0], parallel_iterations=1)


@pytest.mark.parametrize("version", [1, 2])
def test_unseeded_numbers_are_drawn_before_the_loop(version):
    ours, _ = both(noisy, version)
    with harness.native_runs() as plans:
        draws = np.array([ours(normal(0, 20, 4, 5))[0] for _ in range(2)])
    assert loops_of(plans)
    assert len(np.unique(draws)) > 0.98 * draws.size and 0 <= draws.min() < draws.max() < 1


@pytest.mark.parametrize("version", [1, 2])
def test_seeded_numbers_keep_their_order(version):
    ours, theirs = both(lambda x: noisy(x, seed=3), version)
    harness.assert_close(ours(normal(0, 4, 2, 5)), theirs(normal(0, 4, 2, 5)))


@pytest.mark.parametrize("version", [1, 2])
def test_bound_that_depends_on_data(version):
    def build(x):
        count = tf.reduce_max(tf.math.count_nonzero(x[:, :, 0], 0, dtype=tf.int32))
        rows = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)
        step = lambda i, s: (i + 1, tf.tanh(s + rows.read(i)))  # noqa: E731
        return tf.while_loop(lambda i, _: i < count, step, [0, x[0]])

    ours, theirs = both(build, version)
    for length in (6, 2, 0, 6):
        x = normal(0, 6, 3, 5)
        x[length:] = 0
        with harness.native_runs() as plans:
            harness.assert_close(ours(x), theirs(x))
        assert len(loops_of(plans)) == (length > 0)


def test_loop_of_too_many_rounds_runs_a_round_at_a_time(monkeypatch):
    monkeypatch.setattr(counting, "_ROUND_LIMITS", [100])
    ours, theirs = both(joined_cell, 2)
    for length in (4, 400):
        x = normal(0, length, 2, 5)
        with harness.native_runs() as plans:
            harness.assert_close(ours(x), theirs(x), 1e-4)
        assert len(loops_of(plans)) == (length == 4)
