"""R10: graph passes."""

import numpy as np
import pytest
import tensorflow
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace.compat import v1

STAGES = ("pre_placement", "post_placement", "post_rewrite", "post_partitioning")


def negation_to_square(graph):
    bodies = [graph.node, *(each.node_def for each in graph.library.function)]
    for node in (node for body in bodies for node in body):
        node.op = "Square" if node.op == "Neg" else node.op


def harmless(graph):
    """A change, so that the graph is read back."""
    graph.node.add(name=f"unused_{len(graph.node)}", op="NoOp")


def by_function(folder):
    return hr.function(lambda x: -x)(hr.constant(3.0))


def by_session(folder):
    with v1.Session(graph=hr.Graph()) as session:
        x = v1.placeholder(hr.float32)
        return session.run(-x, {x: 3.0})


def by_load(folder):
    return hr.load(folder)(3.0)["output_0"]


def by_saved_model(folder):
    return hr.saved_model.load(folder).negate(3.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tf, path = tensorflow, tmp_path_factory.mktemp("model")
    model = tf.Module()
    model.one = tf.Variable(1.0)
    model.negate = tf.function(lambda x: -x * model.one, [tf.TensorSpec([])], False)
    model.read = tf.function(lambda x: tf.io.read_file(x), [tf.TensorSpec([], tf.string)], False)
    tf.saved_model.save(model, path, model.negate)
    return path


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("run", [by_function, by_session, by_load, by_saved_model])
def test_R10_a_pass_applies_until_it_is_removed(run, stage, folder):
    handle = hr.extend.register_pass(negation_to_square, stage, 0, "square")
    with handle:
        assert float(run(folder)) == 9
    assert float(run(folder)) == -3


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 1)), max_size=6))
def test_R10_passes_run_by_stage_then_phase_then_registration(places):
    seen, listed = [], [(*place, index) for index, place in enumerate(places)]

    def noting(entry):
        return lambda graph: seen.append((entry, all(node.device for node in graph.node)))

    handles = [hr.extend.register_pass(noting(x), STAGES[x[0]], x[1], "note") for x in listed]
    try:
        by_function(None)
    finally:
        for handle in handles:
            handle.undo()
    assert seen == [(entry, entry[0] > 0) for entry in sorted(listed)]


def test_a_pass_may_return_tensorflows_message_and_run_ops():
    def replace(graph):
        assert float(by_function(None)) == -3
        theirs = tensorflow.compat.v1.GraphDef.FromString(graph.SerializeToString())
        negation_to_square(theirs)
        return theirs

    with hr.extend.register_pass(replace, "post_rewrite"):
        assert float(by_function(None)) == 9


def test_state_tables_callbacks_and_loops_survive():
    total, calls = hr.Variable(1.0), []
    table = hr.lookup.experimental.MutableHashTable(hr.int64, hr.float32, 0.0)

    @hr.function
    def step(x):
        before = total.read_value()
        for index in hr.range(3, dtype=hr.int64):
            total.assign_add(-x)
            table.insert(index, total)
            hr.numpy_function(lambda value: calls.append(float(value)), [total], [])
        return before, table.lookup(hr.constant(1, hr.int64)), total.read_value()

    with hr.extend.register_pass(negation_to_square, "pre_placement"):
        assert list(map(float, step(hr.constant(2.0)))) == [1, 9, 13]
    assert calls == [5, 9, 13] and float(total) == 13


def test_a_tf1_graph_keeps_its_variables_and_frames(tmp_path):
    tf1 = tensorflow.compat.v1
    with tf1.Graph().as_default(), tf1.Session() as session:
        x = tf1.placeholder(tf1.float32, [], "x")
        first, second = (tf1.Variable(n, name="w", use_resource=False) for n in (2.0, 5.0))
        _, y = tf1.raw_ops.Switch(data=x * tf1.assign_add(first, 1.0) + second, pred=x > 0)
        session.run(tf1.global_variables_initializer())
        tf1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": y})
    with hr.extend.register_pass(harmless, "pre_placement"):
        model = hr.load(tmp_path / "m")
    assert [float(model(1.0)["y"]) for _ in range(2)] == [8, 9]


def test_a_loaded_model_gains_no_rights(folder, tmp_path):
    (tmp_path / "outside").write_text("text")
    model, handle = hr.saved_model.load(folder), hr.extend.register_pass(harmless, "post_rewrite")
    with handle, pytest.raises(hr.errors.PermissionDeniedError):
        model.read(str(tmp_path / "outside"))


def test_eager_ops_get_no_passes():
    seen = []
    with hr.extend.register_pass(seen.append, "pre_placement"):
        assert np.trace(hr.eye(128) @ hr.eye(128)) == 128
    assert not seen


def to_integers(graph):
    graph.node[-1].op = "Size"


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lambda graph: 7, "must return a GraphDef"),
        (lambda graph: type(graph)(), "must keep its nodes feed_0, fetch_0"),
        (lambda graph: graph.node[1].input.append("nowhere"), "nowhere"),
        (to_integers, "must keep their dtypes"),
    ],
)
def test_a_broken_pass_is_named(broken, message):
    handle = hr.extend.register_pass(broken, "pre_placement", 0, "mine")
    with handle, pytest.raises(hr.errors.InvalidArgumentError, match=f"'mine'.*{message}"):
        by_function(None)


@pytest.mark.parametrize(
    "arguments", [(None, "pre_placement"), (harmless, "early"), (harmless, "post_rewrite", "1")]
)
def test_bad_registrations_are_refused(arguments):
    with pytest.raises(hr.errors.InvalidArgumentError):
        hr.extend.register_pass(*arguments)
