"""Frozen graphs: TF1 control flow, old and edited files, and what is refused."""

import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import headrace as hr
from headrace._src.core import registry
from headrace._src.graph.missing import LACKING_PATH
from tests.model.making import (
    assert_same,
    check_graph,
    frozen,
    in_each_mode,
    random,
    tf1,
    v1,
    write,
)


def loop(count, step, *start):
    """`step` applied `count` times."""
    body = lambda index, *rest: (index + 1, *tf.nest.flatten(step(*rest)))  # noqa: E731
    return tf.while_loop(lambda index, *rest: index < count, body, (0, *start))[1]


def branches_in_loops(x, n):
    return loop(n, lambda y: tf.cond(y[0] > 0, lambda: loop(2, tf.sin, y) - 1, lambda: y + 2), x)


def loops_in_branches(x, n):
    return tf.cond(
        n > 1, lambda: loop(n, lambda y: y * x, x), lambda: tf.cond(n > 0, lambda: -x, lambda: x)
    )


def cases(x, n):
    first = tf.case([(n < 1, lambda: x), (n > 2, lambda: x * x)], lambda: -x, exclusive=True)
    return first + tf.switch_case(n, [lambda: x + 1, lambda: tf.constant([1.0, 2, 3])])


def sequences(x, n):
    squares = tf.map_fn(lambda y: tf.cond(n > 0, lambda: y * y, lambda: y), x)
    return tf.scan(lambda total, y: total * 0.5 + y, squares, 1.0, reverse=True)


def growing(x, n):
    shapes = tf.TensorShape([]), tf.TensorShape([None])
    step = lambda i, y: (i + 1, tf.concat([y, y[-1:] * 2], 0))  # noqa: E731
    return tf.while_loop(lambda i, y: i < n, step, (0, x), shapes, maximum_iterations=2)[1]


def gradient_of_a_branch(x, n):
    return tf.gradients(tf.cond(n > 0, lambda: tf.tanh(x) * x, lambda: x * 3), x)[0]


def gradient_of_a_loop(x, n):
    return tf.gradients(loop(n, lambda y: tf.tanh(y * x), x), x)[0]


def gradient_of_nested_flow(x, n):
    return tf.gradients(branches_in_loops(x, n) + sequences(x, n), x)[0]


def bare_switches(x, n):
    no, yes = tf.raw_ops.Switch(data=x, pred=n > 0)
    value, index = tf.raw_ops.Merge(inputs=[yes * 2, no - 1])
    return value + tf.cast(index, tf.float32)


@pytest.mark.parametrize(
    "build",
    [
        branches_in_loops,
        loops_in_branches,
        cases,
        sequences,
        growing,
        gradient_of_a_branch,
        gradient_of_a_loop,
        gradient_of_nested_flow,
        bare_switches,
    ],
)
def test_tf1_control_flow(tmp_path, build):
    with tf1() as session:
        result = build(v1.placeholder(tf.float32, [3], "x"), v1.placeholder(tf.int32, [], "n"))
        assert "Merge" in {op.type for op in session.graph.get_operations()}
        feeds = [{"x:0": random(3, seed=n), "n:0": n} for n in (0, 1, 3)]
        check_graph(session, tmp_path, [result], *feeds)


def test_a_random_number_that_a_loops_test_and_body_share_is_refused(tmp_path):
    drawn = []

    def goes_on(x):
        drawn.append(tf.random.uniform([], seed=3))
        return x + drawn[0] < 3

    path = frozen(tmp_path, lambda: tf.while_loop(goes_on, lambda x: x + drawn[0], [0.0]))
    with pytest.raises(hr.errors.UnimplementedError, match="a node with state"):
        hr.load(path)


@pytest.mark.parametrize("is_lowered", [True, False])
def test_a_frozen_tf2_function(tmp_path, is_lowered):
    weights = tf.Variable(random(2, 2))

    @tf.function(input_signature=[tf.TensorSpec([None, 2])], autograph=False)
    def model(x):
        steps = tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(weights, state) + row), x)
        return tf.cond(x[0, 0] > 0, lambda: steps @ weights, lambda: steps)

    made = convert_variables_to_constants_v2(model.get_concrete_function(), is_lowered)
    path = write(tmp_path / "graph.pb", made.graph.as_graph_def())
    for _ in in_each_mode():
        loaded = hr.load(path)
        for x in (random(4, 2), -random(3, 2)):
            assert_same(loaded(x), {"Identity:0": model(x)})


def test_a_table_is_initialised(tmp_path):
    with tf1() as session:
        pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2])
        found = tf.lookup.StaticHashTable(pairs, -1).lookup(v1.placeholder(tf.string, None, "x"))
        session.run(v1.tables_initializer())
        check_graph(session, tmp_path, [found], {"x:0": ["b", "z"]})


def test_feeds_in_the_middle(tmp_path):
    with tf1() as session:
        lines = tf.data.TFRecordDataset("nowhere").map(lambda x: (tf.zeros([2]), tf.ones([2])))
        _, second = v1.data.make_initializable_iterator(lines.batch(4)).get_next()
        hidden = tf.nn.relu(second, "hidden")
        left, right = tf.split(hidden, 2, 1, name="halves")
        result = tf.subtract(left, right, "result")
        check_graph(session, tmp_path, [result], {second.name: random(3, 2)})
        check_graph(session, tmp_path, [result, hidden], {"hidden:0": random(1, 2)})
        check_graph(
            session, tmp_path, [result], {second.name: random(3, 2), right.name: random(3, 1)}
        )
    model = hr.load(tmp_path / "graph.pb")
    assert (list(model.inputs), list(model.outputs)) == ([second.name], ["result:0"])
    assert model.inputs[second.name].shape.as_list() == [None, 2]


def test_defaults_and_branches_never_taken(tmp_path, mode):
    def build():
        x, labels = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.float32, [2], "labels")
        is_training = v1.placeholder_with_default(False, [], "is_training")
        with tf.control_dependencies([v1.summary.merge([v1.summary.histogram("seen", labels)])]):
            tf.identity(tf.cond(is_training, lambda: x - labels, lambda: x * 2), "y")

    path = frozen(tmp_path, build)
    assert_same(hr.load(path, inputs="x")([1, 2]), {"y:0": np.float32([2, 4])})
    model = hr.load(path, inputs=["x", "labels", "is_training"])
    assert_same(model(x=[1, 2], labels=[1, 1]), {"y:0": np.float32([2, 4])})
    assert_same(model(x=[1, 2], labels=[1, 1], is_training=True), {"y:0": np.float32([0, 1])})
    with pytest.raises(hr.errors.InvalidArgumentError, match="also need these as inputs: labels"):
        hr.load(path, inputs=["x", "is_training"])


def test_a_check_at_the_end_is_an_output(tmp_path):
    path = frozen(
        tmp_path, lambda: tf.debugging.check_numerics(v1.placeholder(tf.float32), "bad", "y")
    )
    assert_same(hr.load(path)(1), {"y:0": np.float32(1)})
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"bad.*NaN"):
        hr.load(path)(np.nan)


@pytest.fixture
def graph_def():
    """x -> y, where y is a Relu."""
    with tf1() as session:
        tf.nn.relu(v1.placeholder(tf.float32, [], "x"), "y")
        return session.graph.as_graph_def(add_shapes=True)


def test_old_and_edited_files(tmp_path, graph_def, mode):
    graph_def.versions.producer = 21
    graph_def.node.add(name="unused", op="SomeCustomOp", input=["x"])
    graph_def.node[1].device = "/device:GPU:3"
    graph_def.node[1].attr["dtype"].type = tf.float32.as_datatype_enum
    graph_def.node[1].attr["use_locking"].b = True
    graph_def.node.sort(key=lambda node: node.name, reverse=True)
    (tmp_path / "graph.pbtxt").write_text(f"# A comment.\n{graph_def}")
    for path in (write(tmp_path / "no_suffix", graph_def), tmp_path / "graph.pbtxt"):
        assert_same(hr.load(path, outputs="y")([[-1, 2]]), {"y": np.float32([[0, 2]])})


@pytest.mark.parametrize(("name", "producer"), [("leak", 100), ("axis", 9999)])
def test_an_attribute_that_may_matter_is_refused(tmp_path, graph_def, name, producer):
    graph_def.versions.producer = producer
    graph_def.node[1].attr[name].i = 1
    with pytest.raises(hr.errors.UnimplementedError, match=f"(?s)Relu.*'{name}'.*\"y\""):
        hr.load(write(tmp_path / "graph.pb", graph_def))


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ("SentencepieceOp", "custom op library"),
        ("EagerPyFunc", "Python program"),
        ("XlaCallModule", "XLA"),
        ("MapStage", "input pipeline"),
        ("SdcaFprint", "does not implement"),
        ("_Callback", "custom op library"),
    ],
)
def test_a_missing_op_is_refused_with_its_cause(tmp_path, graph_def, op, cause):
    graph_def.node[1].op = op
    with pytest.raises(
        hr.errors.UnimplementedError, match=f'{op} \\(node "y"\\).*{cause}'
    ) as raised:
        hr.load(write(tmp_path / "graph.pb", graph_def), outputs="y")
    assert ("custom" in raised.value.message) == ("custom" in cause)


def test_all_missing_ops_are_listed(tmp_path, graph_def):
    graph_def.node[1].op = "First"
    graph_def.node.add(name="z", op="Second", input=["y"])
    with pytest.raises(hr.errors.UnimplementedError, match=r"First.*Second"):
        hr.load(write(tmp_path / "graph.pb", graph_def))


def test_tensorflows_ops_are_implemented_or_listed_as_lacking():
    data = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    theirs = {op.name for op in op_def_pb2.OpList.FromString(data).op}
    assert sorted(theirs - registry.families().keys() - set(LACKING_PATH.read_text().split())) == []


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(["y"], "cycle"), (["z"], "no node named 'z'"), (["x:1"], "no output"), ([], "1 inputs")],
)
def test_a_bad_graph_is_refused(tmp_path, graph_def, inputs, message):
    graph_def.node[1].input[:] = inputs
    with pytest.raises(hr.errors.InvalidArgumentError, match=message):
        hr.load(write(tmp_path / "graph.pb", graph_def), inputs="x", outputs="y")


def test_a_graph_deeper_than_pythons_stack(tmp_path, graph_def, mode):
    depth, last = 2 * sys.getrecursionlimit() + 1, "y"
    for number in range(depth):
        node = graph_def.node.add(name=f"n{number}", op=("Neg", "Identity", "Neg")[number % 3])
        node.input.append(last)
        node.attr["T"].type, last = tf.float32.as_datatype_enum, node.name
    flips = sum(node.op == "Neg" for node in graph_def.node)
    model = hr.load(write(tmp_path / "graph.pb", graph_def))
    assert_same(model(2), {f"{last}:0": np.float32(2 * (-1) ** flips)})
