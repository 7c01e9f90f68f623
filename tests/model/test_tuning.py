"""Training a loaded model, and writing it out again for TensorFlow."""

import contextlib
import io
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import headrace
from headrace._src.cli.main import main
from tests.model.making import tf1

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(2, 5, 5, 3)).astype(np.float32)
STEPS = RANDOM.normal(size=(4, 2, 3)).astype(np.float32)


def weight(name, *shape, low=-1):
    return tf.constant(RANDOM.uniform(low, 1, shape), tf.float32, name=name)


def convolutional():
    """No name says what any constant is."""
    x = v1.placeholder(tf.float32, [None, 5, 5, 3], "x")
    learnt = [weight("a", 3, 3, 3, 4), *(weight(name, 4) for name in "bcde"), weight("f", 4, 1)]
    learnt.append(weight("g", 1))
    y = tf.nn.conv2d((x - weight("h", 3)) * 0.5, learnt[0], 1, "SAME")
    y = tf.nn.batch_normalization(y, weight("i", 4), weight("j", 4, low=0), *learnt[1:3], 1e-3)
    statistics = weight("k", 4), weight("l", 4, low=0)
    y = v1.nn.fused_batch_norm(tf.nn.relu(y), *learnt[3:5], *statistics, is_training=False)[0]
    y = tf.reduce_mean(y, [1, 2]) @ learnt[5] + learnt[6]
    return IMAGES, learnt, tf.identity(y**2, name="y")


def recurrent():
    """A TF1 loop, with TensorArrays."""
    x = v1.placeholder(tf.float32, [None, 2, 3], "x")
    learnt = [weight("a", 3, 3), weight("b", 3)]
    y = tf.scan(lambda h, row: tf.tanh((h + row) @ learnt[0] + learnt[1]), x, tf.zeros([2, 3]))
    return STEPS, learnt, tf.identity(y, name="y")


@pytest.fixture(scope="module", params=[convolutional, recurrent])
def frozen(request, tmp_path_factory):
    """The file, a feed, and TensorFlow's output and gradients."""
    with tf1() as session:
        feed, learnt, y = request.param()
        path = tmp_path_factory.mktemp("frozen") / "model.pb"
        path.write_bytes(session.graph_def.SerializeToString())
        found = dict(zip([each.name for each in learnt], tf.gradients(y, learnt), strict=True))
        return path, feed, *session.run([y, found], {"x:0": feed})


def test_the_weights_and_only_they_get_tensorflows_gradients(frozen, mode):
    path, feed, want, wanted = frozen
    model = headrace.load(path, outputs="y:0", trainable=True)
    weights = {variable.name: variable for variable in model.trainable_variables}
    assert weights.keys() == wanted.keys()

    def gradients(x):
        with headrace.GradientTape() as tape:
            y = model(x)["y:0"]
        return y, tape.gradient(y, weights)

    for y, found in (gradients(feed.astype(float)), headrace.function(gradients)(feed)):
        np.testing.assert_allclose(y, want, 1e-4, 1e-5)
        for name, gradient in found.items():
            np.testing.assert_allclose(gradient, wanted[name], 1e-4, 1e-4)


def test_tensorflow_runs_and_differentiates_a_tuned_model(frozen, tmp_path):
    path, feed, before, _ = frozen
    model = headrace.load(path, outputs="y:0", trainable=True)
    for variable in model.trainable_variables:
        variable.assign(variable * 0.5)
    with headrace.GradientTape() as tape:
        tuned = model(feed)["y:0"]
    assert not np.allclose(tuned, before)
    np.testing.assert_allclose(model(feed)["y:0"], tuned, 1e-5, 1e-6)
    model.save(tmp_path / "modèle")
    again = headrace.load(tmp_path / "modèle", trainable=True)
    np.testing.assert_allclose(again({"x:0": feed})["y:0"], tuned, 1e-5, 1e-6)
    assert len(again.trainable_variables) == len(model.trainable_variables)
    theirs = tf.saved_model.load(str(tmp_path / "modèle"))
    with tf.GradientTape() as their_tape:
        y = theirs.signatures["serving_default"](tf.constant(feed))["y:0"]
    np.testing.assert_allclose(y, tuned, 1e-4, 1e-5)
    ours = tape.gradient(tuned, model.trainable_variables)
    for mine, other in zip(ours, their_tape.gradient(y, list(theirs.variables)), strict=True):
        np.testing.assert_allclose(mine, other, 1e-4, 1e-4)


@pytest.fixture(scope="module")
def with_state(tmp_path_factory):
    class Scorer(tf.Module):
        def __init__(self):
            self.rows = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="rows")
            self.scale = tf.Variable([2.0, 2.0], trainable=False, name="scale")
            self.calls = tf.Variable(0, name="calls")
            pairs = tf.lookup.KeyValueTensorInitializer(["b"], [1])
            self.table = tf.lookup.StaticHashTable(pairs, 0)

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
        def score(self, words):
            return {"score": tf.gather(self.rows, self.table[words]) * self.scale}

        @tf.function(input_signature=[])
        def count(self):
            return {"calls": self.calls.assign_add(1)}

    scorer, folder = Scorer(), tmp_path_factory.mktemp("scorer")
    tf.saved_model.save(scorer, folder, {"serving_default": scorer.score, "count": scorer.count})
    return folder


def test_a_saved_model_keeps_its_own_word_on_what_is_trainable(with_state):
    model = headrace.load(with_state, trainable=True)
    assert [variable.name for variable in model.trainable_variables] == ["rows:0"]
    with headrace.GradientTape() as tape:
        score = model(["b", "b"])["score"]
    gradient = headrace.convert_to_tensor(tape.gradient(score, model.trainable_variables[0]))
    assert gradient.numpy().tolist() == [[0, 0], [4, 4]]


def test_an_assignment_shows_in_a_model_that_is_not_trainable(with_state, mode):
    model = headrace.load(with_state)
    assert model(["a"])["score"].numpy().tolist() == [[2, 4]]
    assert model.trainable_variables == ()
    next(each for each in model.variables if each.name == "scale:0").assign([1.0, 0.0])
    assert model(["a"])["score"].numpy().tolist() == [[1, 0]]


def convert(*arguments):
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        return main(["convert", *map(str, arguments)]), messages.getvalue()


@pytest.mark.parametrize("name", ["out.pb", "out.pbtxt", "folder"])
def test_conversion_keeps_variables_and_tables(with_state, tmp_path, name):
    assert convert(with_state, tmp_path / name)[0] == 0
    (result,) = headrace.load(tmp_path / name)(["b", "?"]).values()
    assert result.numpy().tolist() == [[6, 8], [2, 4]]
    if name == "folder":
        loaded = tf.saved_model.load(str(tmp_path / name))
        found = loaded.signatures["serving_default"](words=tf.constant(["b"]))["score"].numpy()
    elif name == "out.pb":
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(v1.GraphDef.FromString((tmp_path / name).read_bytes()), name="")
            session.run("init_all_tables")
            found = session.run("score:0", {"words:0": ["b"]})
    else:
        return
    assert found.tolist() == [[6, 8]]


def test_conversion_cuts_a_part_out(tmp_path):
    with tf.Graph().as_default() as graph:
        convolutional()
    (source := tmp_path / "whole.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert convert(source, tmp_path / "part.pb", "--inputs", "Mean", "--outputs", "y")[0] == 0
    whole = headrace.load(source, outputs=["Mean", "y"])(IMAGES)
    part = headrace.load(tmp_path / "part.pb")
    assert (list(part.inputs), list(part.outputs)) == (["Mean:0"], ["y:0"])
    np.testing.assert_allclose(part(whole["Mean"])["y:0"], whole["y"], 1e-6)


def test_a_model_that_changes_its_state_is_saved_but_not_frozen(with_state, tmp_path):
    status, message = convert(with_state, tmp_path / "out.pb", "--signature", "count")
    assert status == 1
    assert "changes 'calls'" in message
    assert not (tmp_path / "out.pb").exists()
    model = headrace.load(with_state, signature="count")
    model()
    model.save(tmp_path / "saved")
    assert int(headrace.load(tmp_path / "saved")()["calls"]) == 2


def test_a_trainable_model_has_no_more_rights_to_files(tmp_path):
    (tmp_path / "secret").write_text("1")
    with tf.Graph().as_default() as graph:
        tf.io.read_file(v1.placeholder(tf.string, [], "path"), name="contents")
    (tmp_path / "model").mkdir()
    (path := tmp_path / "model" / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    model = headrace.load(path, trainable=True)
    with pytest.raises(headrace.errors.PermissionDeniedError):
        headrace.function(lambda name: model(name))(headrace.constant(str(tmp_path / "secret")))


def test_the_example_tunes_the_demo_for_tensorflow(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", str(tmp_path)])
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "fine_tune.py")
    before, after = (float(line.split(": ")[1]) for line in capsys.readouterr().out.splitlines())
    assert before < 0.5 < 0.85 < after
    images, labels = example["held_out"]
    loaded = tf.saved_model.load(str(tmp_path))
    (scores,) = loaded.signatures["serving_default"](tf.constant(images)).values()
    assert np.mean(scores.numpy().argmax(axis=1) == labels) == pytest.approx(after, abs=0.006)
