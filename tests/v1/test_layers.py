"""TF1's layers: names, outputs, gradients and moving averages, against tf-keras."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from tests.v1.comparing import error_of, in_graph, numbers, ours
from tests.v1.legacy import check_network, on_both

ROWS, SEQUENCES, IMAGES, VOLUMES = (4, 3), (2, 7, 4), (2, 5, 6, 4), (2, 4, 3, 4, 2)


def squares(x):
    return 0.1 * (x * x)[0, 0]


def scoped(tf, x, training):
    layers, found = tf.layers, []
    for reuse in (tf.AUTO_REUSE, True):
        with tf.variable_scope("net", reuse=reuse):
            y = layers.dense(layers.dense(x, 3, tf.nn.relu, kernel_regularizer=squares), 2)
            found += [y, layers.dense(y, 2, name="head", use_bias=False)]
    with tf.name_scope("only_names"):
        found.append(layers.dense(x, 2, "tanh", activity_regularizer=tf.nn.l2_loss))
    found += [layers.dense(x, 2, reuse=True), layers.dense(x, 2, trainable=False)]
    with tf.variable_scope("all", regularizer=tf.nn.l2_loss):
        found.append(layers.dense(x, 2, bias_regularizer="l1"))
    with tf.variable_scope("twice", custom_getter=lambda getter, *a, **k: 2 * getter(*a, **k)):
        found.append(layers.dense(x, 2))
    shared = layers.Dense(2, name="shared")
    with tf.variable_scope("first_use"):
        found.append(shared(x))
    return [*found, shared.apply(-x), layers.Dense(2, name="shared")(x)]


def subclassed(tf, x, training):
    class MyBlock(tf.layers.Layer):
        def __init__(self):
            super().__init__()
            self.inner = [tf.layers.Dense(3), tf.layers.BatchNormalization()]

        def build(self, shape):
            self.gain = self.add_weight("gain", [shape[-1]], regularizer=tf.nn.l2_loss)

        def call(self, x, training=None):
            extra = tf.get_variable("extra", [])
            return self.inner[1](self.inner[0](x * self.gain)) + extra

    block = MyBlock()
    return block(x, training=True), block(-x)


def normalized(*flags, **options):
    """A flag of None stands for the tensor that says whether this is training."""

    def network(tf, x, training):
        chosen = [training if each is None else each for each in flags or [True]]
        return [tf.layers.batch_normalization(x, training=each, **options) for each in chosen]

    return network


def one(*calls):
    return lambda tf, x, _: [getattr(tf.layers, name)(x, *a, **k) for name, a, k in calls]


def call(name, *args, **kwargs):
    return name, args, kwargs


NAMED = {
    "scopes": (ROWS, scoped),
    "subclass": (ROWS, subclassed),
    "sequences": (
        SEQUENCES,
        one(
            call("dense", 3),
            call("conv1d", 3, 2, 2, "SAME", activation="relu"),
            call("conv1d", 3, 3, padding="causal", dilation_rate=2),
            call("separable_conv1d", 3, 2, 2, depth_multiplier=2),
            call("max_pooling1d", 3, 2, "same"),
            call("average_pooling1d", [2], 1),
            call("flatten"),
            call("dropout"),
        ),
    ),
    "images": (
        IMAGES,
        one(
            call("conv2d", 3, (2, 3), (2, 1), activation="relu"),
            call("conv2d", 3, 2, padding="same", dilation_rate=2),
            call("conv2d", 3, 1, use_bias=False),
            call("conv2d_transpose", 3, (3, 1), 2),
            call("conv2d_transpose", 3, 3, (2, 3), "same", use_bias=False),
            call("separable_conv2d", 3, 3, padding="same", dilation_rate=2, depth_multiplier=2),
            call("max_pooling2d", 2, 2),
            call("average_pooling2d", 3, 2, "same"),
            call("flatten", data_format="channels_first"),
        ),
    ),
    "volumes": (
        VOLUMES,
        one(
            call("conv3d", 3, 2, (1, 2, 1), "same"),
            call("conv3d_transpose", 3, 2, (1, 2, 3)),
            call("max_pooling3d", 2, 1),
            call("average_pooling3d", 2, 2, "same"),
        ),
    ),
    "plain": (
        SEQUENCES,
        normalized(None, False, momentum=0.7, gamma_regularizer="l2"),
    ),
    "fused": (IMAGES, normalized(None, False, momentum=0.6, scale=False, epsilon=1e-7)),
    "not fused": (IMAGES, normalized(momentum=0.6, fused=False, axis=1)),
    "frozen": (ROWS, normalized(trainable=False)),
    "two axes": (IMAGES, normalized(momentum=0.5, axis=[1, 3])),
    "five axes": (VOLUMES, normalized(momentum=0.5, axis=4)),
    "renorm": (
        ROWS,
        normalized(
            momentum=0.5,
            renorm=True,
            renorm_momentum=0.7,
            renorm_clipping={"rmax": 1.1, "rmin": 0.8, "dmax": 0.3},
        ),
    ),
}


@pytest.mark.parametrize("name", NAMED)
def test_a_checkpoint_of_tensorflows_restores_and_trains_alike(name, tmp_path):
    shape, network = NAMED[name]
    check_network(network, shape, tmp_path)


def test_sizes_may_be_unknown(tmp_path):
    calls = call("conv2d_transpose", 2, 3, 2), call("flatten"), call("dense", 2)
    network = one(*calls, call("batch_normalization", center=False))
    check_network(network, IMAGES, tmp_path, names_outputs=False, is_open=True)


def test_what_a_layer_says_of_itself():
    def program(tf, session):
        x = tf.constant(numbers(*IMAGES), tf.float64)
        made = [tf.layers.Conv2D(2, 3), tf.layers.Dense(2, name="d"), tf.layers.Dense(3)]
        made += [tf.layers.BatchNormalization(), tf.layers.Flatten(), tf.layers.MaxPooling2D(2, 2)]
        found = [list(each.compute_output_shape([None, 5, 6, 4])) for each in made]
        for each in made:
            each(x)
            lists = each.variables, each.trainable_weights, each.non_trainable_variables
            found += [each.name, each.scope_name, each.dtype, each.built, each.count_params()]
            found += [[variable.name for variable in listed] for listed in lists]
        return found

    on_both(program)


def test_first_values_and_seeded_masks():
    def program(tf, session):
        x = tf.constant(numbers(*ROWS))
        with tf.variable_scope("given", initializer=tf.random_normal_initializer(seed=2)):
            tf.layers.batch_normalization(tf.layers.dense(x, 2), renorm=True)
            tf.layers.dense(x, 2, kernel_initializer="ones", bias_initializer=None)
        session.run(tf.global_variables_initializer())
        dropped = tf.layers.dropout(x, 0.4, [None, 1], seed=3, training=True)
        return session.run([dropped, tf.global_variables()])

    on_both(program)


def test_mistakes_are_refused_alike():
    def program(tf, session):
        x, layers, built = tf.zeros(IMAGES), tf.layers, tf.layers.Dense(2, name="built")
        built(x)
        layers.dense(x, 2, name="taken")
        return [
            error_of(layers.dense, x, 2, name="taken"),
            error_of(layers.dense, x, 2, name="absent", reuse=True),
            error_of(layers.dense, tf.placeholder(tf.float32, [2, None]), 2),
            error_of(layers.dense, tf.zeros([2, 2], tf.int32), 2),
            error_of(layers.dense, tf.zeros([2]), 2),
            error_of(layers.dense, x, 2, "no such function"),
            error_of(built, tf.zeros([2, 9])),
            error_of(layers.conv2d, x, 2, [1, 2, 3]),
            error_of(layers.conv2d, x, 2, 1, padding="causal"),
            error_of(layers.conv2d, x, 2, 1, 2, dilation_rate=2),
            error_of(layers.max_pooling1d, x, 2, 2),
            error_of(layers.batch_normalization, x, axis=4),
            error_of(layers.Dense, 2, colour=1),
        ]

    on_both(program)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(
    st.sampled_from(["conv2d", "conv2d_transpose", "separable_conv2d"]),
    st.integers(1, 3),
    st.integers(1, 3),
    st.sampled_from(["same", "valid"]),
)
def test_channels_first_is_channels_last_transposed(name, size, stride, padding):
    """TensorFlow cannot run this format on a CPU."""

    def program(tf, session):
        def network(x, layout, axis):
            with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
                x = getattr(tf.layers, name)(x, 3, size, stride, padding, layout)
                x = tf.layers.max_pooling2d(x, 2, 1, "same", layout)
                x = tf.layers.batch_normalization(x, axis, training=True)
                return tf.layers.flatten(x, data_format=layout)

        x = numbers(*IMAGES)
        last = network(x, "channels_last", 3)
        first = network(x.transpose(0, 3, 1, 2), "channels_first", 1)
        session.run(tf.global_variables_initializer())
        return session.run([first, last])

    np.testing.assert_allclose(*in_graph(ours, program), atol=1e-4)


def test_a_network_learns_and_drops_only_in_training():
    def program(tf, session):
        tf.set_random_seed(1)
        training, labels = tf.placeholder(tf.bool), np.arange(8) % 2
        x = tf.layers.conv2d(numbers(8, 4, 4, 1), 4, 3)
        x = tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.5, training=training))
        x = tf.layers.dropout(tf.layers.flatten(x), 0.1, training=training)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(x, 2))
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            step = tf.train.AdamOptimizer(0.05).minimize(loss)
        session.run(tf.global_variables_initializer())
        for _ in range(30):
            session.run(step, {training: True})
        return [session.run(loss, {training: each}) for each in (False, False, True, True)]

    calm, again, noisy, other = in_graph(ours, program)
    assert calm == again < 0.05 and noisy != other


def test_run_eagerly_a_layer_keeps_its_variables_and_updates_at_once():
    x, dense = numbers(*ROWS), ours.layers.Dense(2, kernel_regularizer=squares)
    norm = ours.layers.BatchNormalization(momentum=0.0)
    with headrace.GradientTape() as tape:
        loss = norm(y := dense(x), training=True)[0, 0] + dense.losses[0]
    assert all(each is not None for each in tape.gradient(loss, dense.variables))
    np.testing.assert_allclose(norm.moving_mean, np.mean(y, 0), atol=1e-6)
    np.testing.assert_allclose(headrace.function(dense)(x), y, atol=1e-6)
