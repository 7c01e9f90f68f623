"""Checkpoints, meta graphs, frozen graphs and SavedModels, to and from TensorFlow."""

import os

import numpy as np
import pytest

import headrace
from headrace._src.fs import durable
from tests.api.comparing import assert_same
from tests.v1.comparing import alike, error_of, in_graph, numbers, ours, theirs

FEEDS = {"ids:0": [0, 2, 2]}
BOTH_WAYS = pytest.mark.parametrize(
    ("writer", "reader"), [(ours, theirs), (theirs, ours)], ids=["ours", "theirs"]
)


def model(tf, session, **options):
    ids = tf.placeholder(tf.int32, [None], "ids")
    table = tf.get_variable("table", initializer=numbers(3, 2), **options)
    w = tf.get_variable("layer/w", initializer=numbers(2, 2, seed=1), **options)
    y = tf.identity(tf.matmul(tf.nn.embedding_lookup(table, ids), w), "y")
    tf.train.AdamOptimizer(0.1).minimize(y * y, tf.train.get_or_create_global_step(), name="train")
    for key, value in {"tensor": y, "text": "é", "count": 3, "share": 0.5}.items():
        tf.add_to_collection(key, value)
    session.run(tf.global_variables_initializer())
    session.run("train", FEEDS)
    return ids, y


def going_on(tf, session):
    session.run("train", FEEDS)
    found = session.run([*tf.get_collection("tensor"), tf.train.get_global_step()], FEEDS)
    return found, [each.name for each in tf.trainable_variables()]


def saved(tf, session, folder, **options):
    model(tf, session, **options)
    return tf.train.Saver().save(session, f"{folder}/modèle", 1), going_on(tf, session)


@BOTH_WAYS
def test_training_goes_on_from_a_checkpoint(writer, reader, tmp_path):
    prefix, wanted = in_graph(writer, saved, tmp_path)

    def rebuilt(tf, session):
        model(tf, session)
        session.run("train", FEEDS)
        tf.train.Saver().restore(session, tf.train.latest_checkpoint(str(tmp_path)))
        return going_on(tf, session)

    def imported(tf, session):
        tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        assert [tf.get_collection(x)[0] for x in ("text", "count", "share")] == [
            "é".encode(),
            3,
            0.5,
        ]
        return going_on(tf, session)

    assert_same([in_graph(reader, rebuilt), in_graph(reader, imported)], [wanted, wanted])


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_imported_model_is_trained_anew_and_saved_again(use_resource, tmp_path):
    def first(tf, session):
        with tf.variable_scope("", use_resource=use_resource):
            return saved(tf, session, tmp_path)[0]

    prefix = in_graph(theirs, first)

    def tuned(tf, session):
        tf.train.import_meta_graph(f"{prefix}.meta", import_scope="old").restore(session, prefix)
        optimiser, (y,) = tf.train.MomentumOptimizer(0.1, 0.9), tf.get_collection("tensor")
        train, w = optimiser.minimize(y * y), tf.trainable_variables()[1]
        session.run([tf.variables_initializer(optimiser.variables()), tf.assign(w, w * 2)])
        session.run(w.assign_add(np.ones((2, 2))))
        for _ in range(2):
            session.run(train, {"old/ids:0": [1, 1]})
        tf.train.Saver().save(session, f"{tmp_path}/{tf is ours}")
        return session.run({each.name: each for each in tf.global_variables()})

    def again(tf, session):
        tf.train.import_meta_graph(f"{tmp_path}/True.meta").restore(session, f"{tmp_path}/True")
        return session.run({each.name: each for each in tf.global_variables()})

    wanted = in_graph(theirs, tuned)
    assert_same([in_graph(ours, tuned), in_graph(theirs, again)], [wanted, wanted])


def test_partitioned_variables_of_an_imported_graph_keep_their_whole_name(tmp_path):
    def write(tf, session):
        ones, halves = tf.ones_initializer(), tf.fixed_size_partitioner(2)
        tf.get_variable("v", [4, 2], initializer=ones, partitioner=halves)
        session.run(tf.global_variables_initializer())
        return tf.train.Saver(sharded=True).save(session, f"{tmp_path}/a")

    def copy(tf, session, prefix):
        tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        return tf.train.Saver().save(session, f"{tmp_path}/b")

    prefix = in_graph(ours, copy, in_graph(theirs, write))
    assert_same(theirs.train.load_variable(prefix, "v"), np.ones((4, 2), np.float32))


def test_which_checkpoints_are_kept(tmp_path, monkeypatch):
    def program(tf, session):
        os.mkdir(home := tmp_path / str(tf is ours))
        monkeypatch.chdir(home)
        w = tf.Variable([1.0, 2.0], name="w")
        savers = tf.train.Saver({"other": w}, max_to_keep=2), tf.train.Saver(max_to_keep=None)
        session.run(w.initializer)
        found = []
        for saver, folder in zip(savers, ("two", "all"), strict=True):
            found += [saver.save(session, f"{folder}/m", step) for step in (1, 2, 1, 3)]
            state = tf.train.get_checkpoint_state(folder)
            found += [sorted(os.listdir(folder)), saver.last_checkpoints, str(state)]
        return [*found, tf.train.list_variables("two"), tf.train.get_checkpoint_state(".")]

    assert in_graph(ours, program) == in_graph(theirs, program)


def test_restoring_what_does_not_fit_changes_nothing(tmp_path):
    def program(tf, session):
        a, b = tf.Variable(1.0, name="a"), tf.Variable([1.0, 2.0], name="b")
        c = tf.Variable([[0.0], [0.0]])
        session.run(tf.global_variables_initializer())
        prefix = tf.train.Saver([a, b]).save(session, f"{tmp_path}/m")
        a.load(5.0)
        savers = tf.train.Saver({"a": a, "b": c}), tf.train.Saver()
        found = [error_of(each.restore, session, prefix) for each in savers]
        found.append(error_of(savers[0].restore, session, f"{prefix}.index"))
        assert found == ["InvalidArgumentError", "NotFoundError", "ValueError"] and a.eval() == 5
        tf.train.Saver({"b": c}, reshape=True).restore(session, prefix)
        assert c.eval().tolist() == [[1], [2]]

    in_graph(ours, program)


def test_a_save_that_fails_at_any_write_leaves_the_last_one(tmp_path, monkeypatch):
    def program(tf, session):
        w, write = tf.Variable(1.0), durable.write_new
        saver = tf.train.Saver(max_to_keep=1)
        session.run(w.initializer)
        first = saver.save(session, f"{tmp_path}/m", 1)
        for failing in range(4):  # The data, the index, the meta graph and the state.
            calls = iter(range(9))

            def full(path, chunks, calls=calls, failing=failing):
                if next(calls) == failing:
                    raise tf.errors.ResourceExhaustedError(None, None, "the disk is full")
                write(path, chunks)

            w.load(2.0)
            monkeypatch.setattr(durable, "write_new", full)
            assert error_of(saver.save, session, f"{tmp_path}/m", 2 + failing).startswith(
                "Resource"
            )
            assert tf.train.latest_checkpoint(tmp_path) == first and os.path.exists(f"{first}.meta")
            saver.restore(session, first)
            assert w.eval() == 1

    in_graph(ours, program)


def test_weights_are_saved_even_if_the_graph_cannot_be(tmp_path):
    def program(tf, session):
        w = tf.Variable(1.0, name="w")
        tf.py_func(abs, [w], tf.float32)
        session.run(w.initializer)
        with pytest.warns(UserWarning, match="meta was not written"):
            return tf.train.Saver().save(session, f"{tmp_path}/m")

    assert theirs.train.load_variable(in_graph(ours, program), "w") == 1


def test_a_saver_of_eager_variables(tmp_path):
    w = ours.Variable([1.0], name="w")
    prefix = (saver := ours.train.Saver([w])).save(None, tmp_path / "m", 3)
    w.assign([2.0])
    saver.restore(None, prefix)
    assert w.numpy() == theirs.train.load_variable(prefix, "w") == 1


@pytest.mark.parametrize("reader", [ours, theirs], ids=["ours", "theirs"])
def test_a_frozen_graph_with_a_loop_and_a_branch(reader):
    def frozen(tf, session):
        _, y = model(tf, session)
        table, w = tf.trainable_variables()

        def body(i, x):
            return i + 1, tf.cond(i > 0, lambda: x @ w, lambda: x + tf.gather(table, i))

        tf.identity(tf.while_loop(lambda i, x: i < 3, body, [0, y])[1], "out")
        graph_def = tf.graph_util.convert_variables_to_constants(
            session, session.graph_def, ["out"]
        )
        return graph_def.SerializeToString(), session.run("out:0", FEEDS)

    def run(tf, session, data):
        tf.import_graph_def(tf.GraphDef.FromString(data), name="")
        return session.run("out:0", FEEDS)

    data, wanted = in_graph(ours, frozen)
    assert_same(in_graph(reader, run, data), wanted)


@alike
def test_cutting_a_graph(tf, session):
    x, util = tf.placeholder(tf.float32, name="x"), tf.graph_util
    checked = tf.check_numerics(x, "", "checked")
    with tf.control_dependencies([checked]):
        passed = tf.identity(x, "waiting")
    tf.identity(tf.add(tf.identity(tf.identity(passed, "a"), "b"), x, "sum"), "out")
    graphs = [util.extract_sub_graph(session.graph_def, ["a"])]
    graphs += [util.remove_training_nodes(session.graph_def, kept) for kept in ([], ["out", "a"])]
    found = [[(node.name, list(node.input)) for node in each.node] for each in graphs]
    return found, error_of(util.extract_sub_graph, session.graph_def, ["absent"])


@BOTH_WAYS
def test_a_saved_model_goes_into_a_session(writer, reader, tmp_path):
    """S9"""
    (words := tmp_path / "words.txt").write_text("text")
    folder = str(tmp_path / "model")

    def write(tf, session):
        ids, y = model(tf, session)
        tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, path := tf.constant(str(words)))
        text = tf.Variable("", name="text", collections=[tf.GraphKeys.LOCAL_VARIABLES])
        start = tf.group(text.assign(tf.read_file(path)))
        outputs = {"y": y, "text": text.read_value()}
        tf.saved_model.simple_save(session, folder, {"ids": ids}, outputs, start)
        assert error_of(tf.saved_model.Builder, folder) == "AssertionError"
        return {"y": session.run(y, FEEDS), "text": b"text"}

    def read(tf, session):
        assert error_of(tf.saved_model.load, session, ["train"], folder) == "RuntimeError"
        assert error_of(tf.saved_model.load, session, ["serve"], str(tmp_path)) == "OSError"
        meta = tf.saved_model.loader.load(session, [tf.saved_model.tag_constants.SERVING], folder)
        outputs = meta.signature_def["serving_default"].outputs
        return session.run({key: each.name for key, each in outputs.items()}, FEEDS)

    wanted = in_graph(writer, write)
    words.unlink()
    assert_same(in_graph(reader, read), wanted)
    assert_same(headrace.load(folder)(FEEDS["ids:0"])["y"].numpy(), wanted["y"])


def test_a_loaded_model_reads_only_its_own_folder(tmp_path):
    (other := tmp_path / "other.txt").write_text("text")

    def write(tf, session):
        path = tf.placeholder(tf.string, [], "path")
        inner = tf.cond(tf.equal(path, ""), lambda: path, lambda: tf.read_file(path))
        outputs = {"a": tf.read_file(path, "a"), "b": tf.identity(inner, "b")}
        tf.saved_model.simple_save(session, tmp_path / "model", {"path": path}, outputs)

    def read(tf, session, fetch, allow):
        tf.saved_model.load(session, ["serve"], tmp_path / "model", allow=allow)
        return session.run(fetch, {"path:0": str(other)})

    in_graph(ours, write)
    for fetch in ("a:0", "b:0"):
        assert error_of(in_graph, ours, read, fetch, []) == "PermissionDeniedError"
        assert in_graph(ours, read, fetch, ["files"]) == b"text"
