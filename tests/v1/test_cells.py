"""Recurrent cells and the functions that run them, against tf-keras."""

import numpy as np
import pytest

from tests.v1.comparing import error_of, in_graph, numbers, ours
from tests.v1.legacy import check_network, on_both

SHAPE, LENGTHS = (3, 4, 2), [3, 0, 2]


def stack(tf):
    cells, always = tf.nn.rnn_cell, tf.placeholder_with_default(1.0, None)
    full = cells.LSTMCell(3, True, 0.3, num_proj=2, proj_clip=0.1, forget_bias=0.5)
    return cells.MultiRNNCell(
        [
            cells.DropoutWrapper(cells.BasicLSTMCell(3), output_keep_prob=always),
            cells.ResidualWrapper(cells.GRUCell(3)),
            cells.DeviceWrapper(full, "/cpu:0"),
            cells.BasicRNNCell(2, tf.nn.relu, name="top"),
        ]
    )


def flat_stack(tf):
    cells = tf.nn.rnn_cell
    parts = cells.BasicLSTMCell(2, state_is_tuple=False), cells.GRUCell(3)
    return cells.MultiRNNCell(parts, state_is_tuple=False)


def own_cells(tf):
    class Old(tf.nn.rnn_cell.RNNCell):
        """As cells were written before they were layers."""

        state_size = output_size = 2

        def __init__(self):
            pass

        def __call__(self, x, state, scope=None):
            with tf.variable_scope(scope or "Old"):
                y = tf.layers.dense(x, 2) + state * tf.get_variable("decay", initializer=numbers(2))
            return y, y

    class NewCell(tf.nn.rnn_cell.RNNCell):
        state_size, output_size = {"a": tf.TensorShape([1, 2])}, 2

        def call(self, x, state):
            y = tf.tanh(x @ tf.get_variable("w", [2, 2], regularizer=tf.nn.l2_loss))
            return y + state["a"][:, 0], {"a": y[:, None]}

    return tf.nn.rnn_cell.MultiRNNCell([Old(), NewCell()])


def pair(tf):
    return tf.nn.rnn_cell.BasicRNNCell(2), tf.nn.rnn_cell.BasicRNNCell(3)


def shared(tf, x, _):
    cell, steps = tf.nn.rnn_cell.BasicRNNCell(2), [x[:, 0]]
    outputs, state = tf.nn.static_rnn(cell, steps, dtype=tf.float32, scope="encoder")
    again = tf.nn.static_rnn(cell, outputs, initial_state=state, scope="decoder")
    with tf.variable_scope("encoder"):
        return again, tf.nn.rnn_cell.BasicRNNCell(2, reuse=True)(x[:, 1], state)


def by_hand(tf, x, _):
    cell, steps = tf.nn.rnn_cell.BasicRNNCell(3), tf.transpose(x, [1, 0, 2])

    def loop(time, output, state, total):
        state = cell.zero_state(tf.shape(x)[0], tf.float32) if output is None else state
        total = tf.zeros([]) if output is None else total + tf.reduce_sum(output)
        return time >= [3, 1, 2], steps[time], state, output, total

    emitted, *rest = tf.nn.raw_rnn(cell, loop)
    return tf.reshape(emitted.stack(), [3, 3, 3]), [
        tf.reshape(x, [-1]) for x in tf.nest.flatten(rest)
    ]


def dynamic(make, lengths=None, **options):
    return lambda tf, x, _: tf.nn.dynamic_rnn(make(tf), x, lengths, dtype=tf.float32, **options)


def static(make):
    return lambda tf, x, _: tf.nn.static_rnn(make(tf), [x[:, 0], x[:, 1]], None, "float32")


NETWORKS = {
    "stack": dynamic(stack, LENGTHS),
    "flat state": static(flat_stack),
    "subclasses": dynamic(own_cells, time_major=True),
    "shared": shared,
    "both ways": lambda tf, x, _: tf.nn.bidirectional_dynamic_rnn(
        *pair(tf), x, LENGTHS, dtype=tf.float32
    ),
    "static both ways": lambda tf, x, _: tf.nn.static_bidirectional_rnn(
        *pair(tf),
        [x[:, 0], x[:, 1]],
        None,
        None,
        "float32",
        [2, 0, 1],
    ),
    "raw": by_hand,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_checkpoint_of_tensorflows_restores_and_trains_alike(name, tmp_path):
    check_network(NETWORKS[name], SHAPE, tmp_path, False, is_open=name in ("stack", "both ways"))


def test_first_values_names_and_seeded_masks():
    def program(tf, session):
        cells, x = tf.nn.rnn_cell, tf.constant(numbers(*SHAPE))
        with tf.variable_scope("net", initializer=tf.random_normal_initializer(seed=1)):
            cell = cells.MultiRNNCell([cells.LSTMCell(3, True), cells.GRUCell(3)])
            outputs, state = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
            both, _ = tf.nn.bidirectional_dynamic_rnn(*pair(tf), x, dtype=tf.float32)
            wrapper = cells.DropoutWrapper(cells.LSTMCell(3), 0.8, 0.7, 0.6, seed=5)
            dropped = wrapper(x[:, 0], state[0])
        session.run(tf.global_variables_initializer())
        fetched = session.run(state)
        names = [each.name for each in (outputs, *both, *cell.trainable_variables)]
        return [names, session.run([dropped, tf.global_variables()]), fetched[0].h]

    on_both(program)


def test_a_state_can_be_fed_back():
    def program(tf, session):
        with tf.variable_scope("net", initializer=tf.random_normal_initializer(seed=1)):
            start = (cell := tf.nn.rnn_cell.LSTMCell(2)).zero_state(3, tf.float32)
            _, end = tf.nn.dynamic_rnn(cell, tf.constant(numbers(*SHAPE)), initial_state=start)
        session.run(tf.global_variables_initializer())
        return session.run(end, {start: session.run(end)})

    on_both(program)


def test_mistakes_are_refused_alike():
    def program(tf, session):
        cells, run, x = tf.nn.rnn_cell, tf.nn.dynamic_rnn, tf.zeros(SHAPE)
        run(cells.GRUCell(2), x, dtype=tf.float32)
        return [
            error_of(run, cells.GRUCell(2), x, dtype=tf.float32),
            error_of(run, cells.GRUCell(2), x, scope="a"),
            error_of(run, "cell", x),
            error_of(run, cells.GRUCell(2), x[0], dtype=tf.float32, scope="b"),
            error_of(run, cells.GRUCell(2), x, [LENGTHS], dtype=tf.float32, scope="c"),
            error_of(tf.nn.static_rnn, cells.GRUCell(2), x, dtype=tf.float32),
            error_of(cells.MultiRNNCell, []),
            error_of(cells.DropoutWrapper, cells.GRUCell(2), 1.5),
        ]

    on_both(program)


def test_run_eagerly_the_loop_is_the_unrolled_one():
    cell, x = stack(ours), numbers(*SHAPE)
    looped, _ = ours.nn.dynamic_rnn(cell, x, LENGTHS, dtype=ours.float32)
    steps, _ = ours.nn.static_rnn(cell, ours.unstack(x, axis=1), None, ours.float32, LENGTHS)
    np.testing.assert_allclose(looped, np.stack(steps, 1), atol=1e-6)


def test_variational_dropout_keeps_one_mask_for_all_steps():
    def program(tf, session):
        cell = tf.nn.rnn_cell.BasicRNNCell(40, tf.exp)
        cell = tf.nn.rnn_cell.DropoutWrapper(cell, 1.0, 0.5, 1.0, True, dtype=tf.float32)
        outputs, _ = tf.nn.dynamic_rnn(cell, numbers(3, 2, 1), dtype=tf.float32)
        session.run(tf.global_variables_initializer())
        return session.run(outputs) > 0, session.run(outputs) > 0

    first, second = in_graph(ours, program)
    assert (first == first[0, 0]).all() and 5 < first[0, 0].sum() < 35 and (first != second).any()
