"""Functions that we write, run by TensorFlow and read back by us."""

import numpy as np
import pytest
import tensorflow as tf

import headrace as hr
from headrace._src.core.context import Context, Resources
from headrace._src.core.spec import Spec
from headrace._src.engine.program import Program
from headrace._src.graph import exporter
from headrace._src.graph.source import GraphSource

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]], np.float32)


def loop(x):
    weight = hr.reduce_mean(x)
    return hr.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, hr.sin(y) * weight), (0, x))[1]


def growing(x):
    grown = hr.while_loop(
        lambda y: hr.shape(y)[0] < 8,
        lambda y: [hr.concat([y, y * y], 0)],
        [x],
        shape_invariants=[hr.TensorShape([None, 3])],
    )[0]
    grown.set_shape([8, 3])
    return grown


def nested(x):
    def step(total, row):
        return hr.cond(row[0] > 1, lambda: loop(total + row), lambda: total * row)

    return hr.scan(step, x, hr.ones([3]))


def case(x):
    return hr.switch_case(hr.cast(x[0, 2], hr.int32), [lambda: x, lambda: -x, lambda: x * x])


def old_array(x):
    handle, flow = hr.raw_ops.TensorArrayV3(size=1, dtype=hr.int32)
    flow = hr.raw_ops.TensorArrayWriteV3(handle=handle, index=0, value=3, flow_in=flow)

    def read():
        return hr.raw_ops.TensorArrayReadV3(handle=handle, index=0, flow_in=flow, dtype=hr.int32)

    return x * hr.cast(hr.cond(hr.size(x) > 0, read, lambda: 0), hr.float32)


def größe(x):
    with hr.name_scope("a"):
        first, _, last = hr.split(x, 3, axis=1)
    return hr.nn.leaky_relu(first * last, 0.3) + hr.cast(hr.strings.length("né"), hr.float32)


def exported(function):
    traced = hr.function(function).get_concrete_function(hr.TensorSpec([None, 3]))
    return exporter.graph_def(traced._function, ["x"], ["y"])


@pytest.mark.parametrize("function", [loop, growing, nested, case, old_array, größe])
def test_tensorflow_runs_and_differentiates_our_graph(function):
    x = hr.constant(X)
    with hr.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    expected = [y.numpy(), tape.gradient(y, x).numpy()]
    graph_def = exported(function)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        theirs = tf.compat.v1.GraphDef.FromString(graph_def.SerializeToString())
        tf.import_graph_def(theirs, name="")
        x, y = map(graph.get_tensor_by_name, ["x:0", "y:0"])
        found = session.run([y, tf.convert_to_tensor(tf.gradients(y, x)[0])], {x: X})
    for got, want in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)

    back = GraphSource(graph_def).extract({"x": Spec(hr.float32, (None, 3))}, ["y"])
    resources = Resources()
    (got,) = Program(back, resources, "never")(Context(resources), [X])
    np.testing.assert_allclose(got, expected[0], rtol=1e-5, atol=1e-6)


def test_a_loop_gets_its_counter_only_once():
    def widths(graph_def):
        return [len(node.input) for node in graph_def.node if node.op == "StatelessWhile"]

    first = exported(loop)
    back = GraphSource(first).extract({"x": Spec(hr.float32, (None, 3))}, ["y"])
    assert widths(exporter.graph_def(back)) == widths(first) != []


def test_python_code_is_refused_by_name():
    with pytest.raises(hr.errors.UnimplementedError, match=r"_Callback.*py_function"):
        exported(lambda x: hr.py_function(lambda y: y, [x], hr.float32))
