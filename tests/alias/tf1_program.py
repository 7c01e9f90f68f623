"""A program for an alias at 1.x. It passes on TensorFlow 1.15, which gave its figures."""

import itertools
import tempfile

import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim
from tensorflow.contrib import crf, seq2seq
from tensorflow.python.ops import gen_nn_ops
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
    for check in (check_tf1, check_slim, check_crf, check_helpers, check_files):
        with tf.Graph().as_default(), tf.Session() as session:
            check(session)
    print(tf.app.flags.FLAGS.steps, *arguments[1:])


if __name__ == "__main__":
    tf.app.run()
