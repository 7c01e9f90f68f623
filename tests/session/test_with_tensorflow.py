"""Graphs and functions go both ways between Headrace and TensorFlow."""

import random

import numpy as np
import pytest
import tensorflow
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from headrace._src.session.functions import call_function, to_function

X = np.float32([[0.5, -1.0], [2.0, 0.25]])


def layers(tf, x):
    with tf.name_scope("layer"):
        return tf.nn.softmax(tf.tanh(x @ tf.constant(X) + 1))[:, :1] * x


def branch(tf, x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.sin(x) * x + 2, lambda: -x)


def loops(tf, x):
    def body(i, y):
        inner = tf.while_loop(lambda j, z: j < i, lambda j, z: (j + 1, z * x), (0, y))[1]
        return i + 1, tf.tanh(branch(tf, inner) + y)

    return tf.while_loop(lambda i, y: i < 3, body, (0, x))[1]


def mapped(tf, x):
    return tf.scan(lambda total, row: tf.tanh(total * row + row), x)


def called(tf, x):
    return tf.function(lambda x: tf.exp(x) * x)(x) + x


BUILDERS = [layers, branch, loops, mapped, called]


def built(tf, build):
    with tf.Graph().as_default() as graph:
        tf.identity(build(tf, tf.compat.v1.placeholder(tf.float32, [None, 2], name="x")), name="y")
    return graph


def moved(tf, graph):
    return tf.compat.v1.GraphDef.FromString(graph.as_graph_def().SerializeToString())


def imported(tf, graph):
    with tf.Graph().as_default() as own:
        tf.import_graph_def(moved(tf, graph), name="")
    return own


def value_and_gradient(tf, graph):
    with tf.compat.v1.Session(graph=graph) as session:
        x, y = graph.get_tensor_by_name("x:0"), graph.get_tensor_by_name("y:0")
        return session.run([y, tf.convert_to_tensor(tf.gradients(y * y, x)[0])], {x: X})


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("build", BUILDERS)
def test_each_runs_and_differentiates_the_graphs_of_both(build):
    theirs, ours = built(tensorflow, build), built(headrace, build)
    wanted = value_and_gradient(tensorflow, built(tensorflow, build))
    assert_close(value_and_gradient(headrace, imported(headrace, theirs)), wanted)
    assert_close(value_and_gradient(tensorflow, imported(tensorflow, ours)), wanted)
    assert_close(value_and_gradient(headrace, ours), wanted)
    with tensorflow.compat.v1.Session(graph=imported(tensorflow, ours)) as session:
        assert_close(session.run("y:0", {"x:0": X}), wanted[0])  # Now it holds the gradient too.


@pytest.fixture
def old_control_flow():
    tensorflow.compat.v1.disable_control_flow_v2()
    yield
    tensorflow.compat.v1.enable_control_flow_v2()


@pytest.mark.parametrize("build", [branch, loops, mapped])
def test_tf1_frames(build, old_control_flow):
    theirs = built(tensorflow, build)
    ours, graph_def = imported(headrace, theirs), moved(headrace, theirs)
    assert any(each.type == "Switch" for each in ours.get_operations())
    back = imported(tensorflow, ours)
    wanted = value_and_gradient(tensorflow, theirs)
    assert_close(tensorflow.compat.v1.Session(graph=back).run("y:0", {"x:0": X}), wanted[0])
    wrapped = headrace.compat.v1.wrap_function(lambda: headrace.import_graph_def(graph_def), [])
    assert_close(wrapped.prune("import/x:0", "import/y:0")(headrace.constant(X)), wanted[0])
    traced = headrace.function(lambda x: headrace.import_graph_def(graph_def, {"x": x}, ["y:0"]))
    assert_close(traced(X)[0], wanted[0])
    assert_close(value_and_gradient(headrace, ours), wanted)


def test_a_stored_gradient_of_a_loop_that_waits_for_the_loop(old_control_flow):
    """So a train op is built when batch normalisation comes after a recurrent layer."""

    def looped(x):
        return tensorflow.while_loop(
            lambda i, _: i < 2, lambda i, x: (i + 1, tensorflow.sin(x) * x), (0, x)
        )[1]

    with tensorflow.Graph().as_default() as theirs:
        x = tensorflow.compat.v1.placeholder(tensorflow.float32, X.shape, "x")
        y = looped(looped(x)) + looped(x / 2)
        with tensorflow.control_dependencies([y * 2]):
            tensorflow.identity(tensorflow.gradients(y, x)[0], "slope")
    found, wanted = (
        tf.compat.v1.Session(graph=imported(tf, theirs)).run("slope:0", {"x:0": X}, _bounded(tf))
        for tf in (headrace, tensorflow)
    )
    assert_close(found, wanted)


def _bounded(tf):
    return tf.compat.v1.RunOptions(timeout_in_ms=60_000)


def test_a_function_of_ours_runs_in_tensorflow():
    graph = built(headrace, layers)
    ends = [[graph.get_tensor_by_name(name)] for name in ("x:0", "y:0")]
    function = to_function(graph, "layers", *ends)
    caller = built(headrace, lambda tf, x: call_function(function, [x])[0])
    session = tensorflow.compat.v1.Session(graph=imported(tensorflow, caller))
    assert_close(session.run("y:0", {"x:0": X}), call_function(function, [X])[0])


def test_tf1_reference_variables():
    with tensorflow.Graph().as_default() as theirs:
        v1 = tensorflow.compat.v1
        variable = v1.Variable([1.0, 2.0], name="v", use_resource=False)
        v1.train.GradientDescentOptimizer(0.25).minimize(variable * variable, name="step")
    ours = imported(headrace, theirs)
    assert ours.get_tensor_by_name("v/read:0").shape == [2]
    for tf, graph in ((headrace, ours), (tensorflow, imported(tensorflow, ours))):
        session = tf.compat.v1.Session(graph=graph)
        assert [session.run(each) for each in ("v/Assign", "step", "v:0")][2].tolist() == [0.5, 1]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_an_import_has_the_order_of_tensorflow(seed):
    graph_def = built(headrace, layers).as_graph_def()
    nodes = random.Random(seed).sample(list(graph_def.node), len(graph_def.node))
    data = type(graph_def)(node=nodes, versions=graph_def.versions).SerializeToString()
    orders = []
    for tf in (headrace, tensorflow):
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data))
        orders.append([each.name for each in graph.get_operations()])
    assert orders[0] == orders[1]


def test_default_names_are_those_of_tensorflow():
    def names(tf):
        with tf.Graph().as_default():
            x = tf.compat.v1.placeholder(tf.float32, [None, 2])
            found = [x, x + 1, 1 + x, x - x, 2 * x, x / 2, x**2, -x, x @ x, x[0], x < 1]
            found += [tf.add(x, 1), tf.matmul(x, x), tf.concat([x, x], 0), tf.stack([x, x])]
            found += [tf.transpose(x), tf.reduce_sum(x), tf.argmax(x, 1), tf.zeros([2])]
            found += [tf.nn.relu(x), tf.nn.softmax(x), tf.nn.dropout(x, 0.5), tf.split(x, 2, 1)[1]]
            found += [tf.reshape(x, [-1], name="flat"), tf.reduce_mean(x, name="flat")]
            found += [found[1].op.inputs[1], found[-2].op.inputs[1], tf.no_op(), tf.group(x)]
        return [each.name for each in found]

    assert names(headrace) == names(tensorflow)


def test_the_graph_of_a_traced_function_runs_in_tensorflow():
    traced = headrace.function(lambda x: loops(headrace, layers(headrace, x)))
    graph = traced.get_concrete_function(headrace.TensorSpec([None, 2])).graph
    assert [each.name for each in (*graph.inputs, *graph.outputs)] == ["x:0", "Identity:0"]
    session = tensorflow.compat.v1.Session(graph=imported(tensorflow, graph))
    assert_close(session.run("Identity:0", {"x:0": X}), traced(X))


def test_a_graph_has_a_seed_of_its_own():
    def drawn(tf):
        with tf.Graph().as_default():
            tf.random.set_seed(3)
            numbers, session = (
                [tf.random.uniform([2]), tf.random.normal([2])],
                tf.compat.v1.Session(),
            )
        with tf.Graph().as_default() as other:
            assert other.seed is None
        return [session.run(numbers[0]), *session.run(numbers)]

    assert_close(drawn(headrace), drawn(tensorflow))
