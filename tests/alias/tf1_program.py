"""A program for an alias at 1.x. It passes on TensorFlow 1.15, which gave its figures."""

import itertools
import tempfile

import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim
from tensorflow.contrib import crf, seq2seq
from tensorflow.python.framework.smart_cond import smart_cond
from tensorflow.python.ops import gen_nn_ops
from tensorflow.python.ops.array_ops import shape_internal
from tensorflow.python.ops.rnn import _transpose_batch_time
from tensorflow.python.ops.rnn_cell_impl import _zero_state_tensors
from tensorflow.python.training import moving_averages

tf.app.flags.DEFINE_integer("steps", 1, "How many.")


def numbers(*shape):
    return np.random.RandomState(0).randn(*shape).astype(np.float32)


def check_tf1(session):
    assert tf.__version__ == tf.VERSION == "1.15.5"
    assert not tf.executing_eagerly()
    assert seq2seq.BeamSearchDecoder is not None
    rows, columns = tf.placeholder(tf.float32, [None, 4]).shape
    assert [(rows * 2).value, (columns * columns).value] == [None, 16]
    assert isinstance(columns, tf.Dimension)
    tf.Variable([1.0, -2.0], name="v").initializer.run()
    found = session.graph.get_tensor_by_name("v:0")
    session.run(tf.assign(found, found * 2))
    assert session.run("v/read:0").tolist() == [2, -4]
    assert gen_nn_ops.relu_grad([3.0, 3.0], found).eval().tolist() == [3, 0]


def check_slim(session):
    x = tf.constant(numbers(2, 6, 6, 3))
    settings = {"updates_collections": None, "scale": True}
    with slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm, normalizer_params=settings):
        x = slim.max_pool2d(slim.repeat(x, 1, slim.conv2d, 2, 3, scope="c"), 2)
    x = slim.conv2d_transpose(slim.separable_conv2d(x, None, 2), 1, 2, 2, activation_fn=None)
    x = slim.fully_connected(slim.flatten(x), 3, None, weights_regularizer=slim.l2_regularizer(0.1))
    x = slim.layer_norm(x)
    assert [each.op.name for each in tf.model_variables()[:7]] == [
        "c/c_1/weights",
        *(f"c/c_1/BatchNorm/{x}" for x in ("beta", "gamma", "moving_mean", "moving_variance")),
        "SeparableConv2d/depthwise_weights",
        "SeparableConv2d/biases",
    ]
    session.run(tf.global_variables_initializer())
    for each in tf.trainable_variables():
        each.load(numbers(*each.shape.as_list()) * 0.3, session)
    found = [*x.eval()[0], tf.losses.get_regularization_loss().eval()]
    np.testing.assert_allclose(found, [0.91986203, 0.20115, -0.121486485, 0.5208327], rtol=1e-4)


def check_crf(session):
    scores, moves, lengths = numbers(2, 4, 3), numbers(4, 3)[1:], [4, 2]
    tags = np.array([[0, 1, 2, 1], [2, 0, 0, 0]], np.int32)
    likelihoods = crf.crf_log_likelihood(*map(tf.constant, (scores, tags, lengths, moves)))[0]
    decoded = crf.crf_decode(tf.constant(scores), tf.constant(moves), tf.constant(lengths))[0]
    for row, length in enumerate(lengths):
        totals = {
            way: scores[row, range(length), way].sum() + moves[way[:-1], way[1:]].sum()
            for way in itertools.product(range(3), repeat=length)
        }
        expected = totals[tuple(tags[row, :length])] - np.logaddexp.reduce(list(totals.values()))
        np.testing.assert_allclose(likelihoods.eval()[row], expected, rtol=1e-4)
        best = list(max(totals, key=totals.get))
        assert decoded.eval()[row, :length].tolist() == best
        assert crf.viterbi_decode(scores[row, :length], moves)[0] == best


def check_helpers(session):
    settings = tf.contrib.training.HParams(rate=0.5, sizes=[1], fast=True)
    wanted = {"rate": 2.0, "sizes": [3, 4], "fast": False}
    assert settings.parse("rate=2,sizes=[3,4],fast=false").values() == wanted
    ids = tf.contrib.lookup.index_table_from_tensor(["a", "b"]).lookup(tf.constant(["b", "z"]))
    mean = tf.get_variable("mean", initializer=0.0)
    update = moving_averages.assign_moving_average(mean, 4.0, 0.9)
    cells = [[tf.contrib.rnn.LSTMBlockCell(2)] for _ in range(2)]
    x = tf.constant(numbers(1, 3, 2))
    outputs = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(*cells, x, dtype=tf.float32)[0]
    last = "stack_bidirectional_rnn/cell_0/bidirectional_rnn/bw/lstm_cell/bias"
    assert tf.global_variables()[-1].op.name == last
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    assert ids.eval().tolist() == [1, -1]
    assert outputs.eval().shape == (1, 3, 4)
    np.testing.assert_allclose(update.eval(), 4, rtol=1e-5)


def filled(session, results):
    """The names of the variables, and the sum of each result once they have fixed values."""
    session.run(tf.global_variables_initializer())
    for each in tf.trainable_variables():
        each.load(numbers(*each.shape.as_list()) * 0.3, session)
    sums = [np.sum(x * numbers(*x.shape)) if x.ndim else x for x in session.run(results)]
    return [each.op.name for each in tf.trainable_variables()], sums


def check_small_layers(session):
    x = tf.constant(numbers(2, 3, 3, 2))
    with slim.arg_scope([slim.fully_connected], outputs_collections="ends"):
        stacked = slim.stack(slim.bias_add(x), slim.fully_connected, [3, 2], activation_fn=None)
    results = [
        stacked,
        tf.contrib.layers.instance_norm(x),
        tf.contrib.layers.instance_norm(x, scale=False, data_format="NCHW", scope="first"),
        tf.contrib.layers.embed_sequence([[1, 2]], 4, 3) * slim.one_hot_encoding([0, 2], 3),
        slim.l1_l2_regularizer(0.1, 0.2)(slim.model_variable("own/w", [3])),
        tf.sparse_tensor_to_dense(tf.contrib.layers.dense_to_sparse([[2.0, 0.0]]), 7.0),
    ]
    names, sums = filled(session, results)
    ends = list(slim.utils.convert_collection_to_dict("ends"))
    assert ends == ["Stack/fully_connected_1", "Stack/fully_connected_2"]
    assert slim.get_variables_by_name("w") == tf.model_variables()[-1:]
    assert names[:2] == ["BiasAdd/biases", "Stack/fully_connected_1/weights"]
    assert names[5:9] == [
        *("InstanceNorm/beta", "InstanceNorm/gamma", "first/beta", "EmbedSequence/embeddings")
    ]
    wanted = [35.86883, 16.704006, 35.67915, 1.2161779, 0.13235785, 6.3292055]
    np.testing.assert_allclose(sums, wanted, rtol=1e-4)


def check_cells(session):
    rnn, x = tf.contrib.rnn, tf.constant(numbers(2, 3, 2))
    cells = [
        rnn.LayerNormBasicLSTMCell(3),
        rnn.OutputProjectionWrapper(rnn.BasicRNNCell(3), 2),
        tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(2),
    ]
    results = [tf.nn.dynamic_rnn(each, x, dtype=tf.float32)[0] for each in cells]
    outputs, state = rnn.LSTMBlockFusedCell(2)(x, dtype=tf.float32, sequence_length=[2, 1, 2])
    legacy, cell = tf.contrib.legacy_seq2seq, rnn.BasicRNNCell(2)
    steps = legacy.rnn_decoder([x[0], x[1]], x[0], cell, lambda last, _: last * 2)[0]
    weights, labels = tf.constant([[1.0, 2, 0], [1, 0, 0]]), tf.constant([[0, 1, 1], [1, 0, 0]])
    results += [
        *(outputs, *state, steps[1], seq2seq.sequence_loss(x, labels, weights)),
        seq2seq.sequence_loss(x, labels, weights, average_across_timesteps=False),
        legacy.sequence_loss_by_example(steps, tf.unstack(labels), tf.unstack(weights)),
    ]
    names, sums = filled(session, results)
    assert names[10::2] == [
        "rnn/layer_norm_basic_lstm_cell/state/beta",
        "rnn/output_projection_wrapper/basic_rnn_cell/bias",
        "rnn/output_projection_wrapper/bias",
        "rnn/cudnn_compatible_lstm_cell/bias",
        "lstm_fused_cell/bias",
        "rnn_decoder/basic_rnn_cell/bias",
    ]
    wanted = [3.317173, 11.2749, 3.670408, 3.034041, 4.31482, 2.319812, 6.967982, 0.5286384]
    np.testing.assert_allclose(sums, [*wanted, 1.525161, 1.643928], rtol=1e-4)


def check_private_helpers(session):
    x, flag = tf.constant(numbers(2, 3, 1)), tf.placeholder_with_default(False, [])
    assert shape_internal(_transpose_batch_time(x)).eval().tolist() == [3, 2, 1]
    assert _zero_state_tensors((3,), 2, tf.float32)[0].eval().shape == (2, 3)
    assert smart_cond(True, lambda: 1, lambda: 1 / 0) == 1
    chosen = smart_cond(flag, lambda: tf.constant(1), lambda: tf.constant(2))
    assert [chosen.eval(), chosen.eval({flag: True})] == [2, 1]


def check_bodies_and_sizes(session):
    def body(y):
        assert {y: 1}[y] == 1 and y not in [x, y + 1]
        return slim.flatten(y + 1, outputs_collections="seen")

    x = tf.zeros([2, 3])
    assert tf.while_loop(lambda y: y[0, 0] < 2, body, [x]).eval().sum() == 12
    assert np.prod(x.shape).value == 6


def check_gaussians(session):
    one, other = (
        tf.contrib.distributions.MultivariateNormalDiag([0.0, x], [x, 2.0]) for x in (1, -3)
    )
    assert one.sample(3).shape == [3, 2]
    found = session.run([one.log_prob([1.0, 2.0]), other.entropy(), one.kl_divergence(other)])
    np.testing.assert_allclose(found, [-3.156024, 4.629637, 2.654168], rtol=1e-5)


def check_files(session):
    x = tf.placeholder(tf.float32, [None])
    y = x * tf.Variable(2.0, name="body/w") + tf.Variable(1.0, name="head/b")
    session.run(tf.global_variables_initializer())
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.simple_save(session, f"{folder}/model", {"x": x}, {"y": y})
        predict = tf.contrib.predictor.from_saved_model(f"{folder}/model")
        assert predict({"x": [3]})["y"].tolist() == [7]
        session.run([each.assign(0) for each in tf.global_variables()])
        chosen = slim.get_variables_to_restore(exclude=["head"])
        slim.assign_from_checkpoint_fn(f"{folder}/model/variables/variables", chosen)(session)
    assert y.eval({x: [3]}).tolist() == [6]


def main(arguments):
    for check in [each for name, each in globals().items() if name.startswith("check_")]:
        with tf.Graph().as_default(), tf.Session() as session:
            check(session)
    print(tf.app.flags.FLAGS.steps, *arguments[1:])


if __name__ == "__main__":
    tf.app.run()
