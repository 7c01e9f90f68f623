"""What a graph says about its gradients still holds once it is loaded, saved or frozen."""

import numpy as np
import pytest
import tensorflow

import headrace
from headrace._src.cli.main import main

X = np.array([1, 2], np.float32)


def saved(tf, folder, body):
    module = tf.Module()
    module.w = tf.Variable([2.0, 3.0])
    module.f = tf.function(
        lambda x: body(tf, x, module.w + 0), input_signature=[tf.TensorSpec([2])], autograph=False
    )
    tf.saved_model.save(module, str(folder))
    return module


def slope(tf, function, weight):
    with tf.GradientTape() as tape:
        result = function(tf.constant(X))
    return tape.gradient(result, weight).numpy()


def reloaded(folder):
    model = headrace.load(folder, trainable=True)
    model.save(folder / "again")
    return model, headrace.load(folder / "again", trainable=True)


def in_a_loop(tf, x, w):
    return tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, tf.stop_gradient(y) * w), [0, x])[
        1
    ]


def rounded(tf, x, w):
    return w + tf.custom_gradient(lambda y: (tf.round(y), lambda grad: 7 * grad))(x * w)


@pytest.mark.parametrize(
    "body",
    [lambda tf, x, w: x * w * tf.stop_gradient(w), in_a_loop, lambda tf, x, w: tf.nn.silu(x * w)],
    ids=["stopped", "loop", "silu"],
)
def test_a_trainable_model_has_the_gradient_of_its_source(tmp_path, body):
    module = saved(tensorflow, tmp_path, body)
    for model in reloaded(tmp_path):
        found = slope(headrace, model, model.variables[0])
        np.testing.assert_allclose(found, slope(tensorflow, module.f, module.w), rtol=1e-5)


@pytest.mark.parametrize("writer", [tensorflow, headrace], ids=["theirs", "ours"])
def test_a_trainable_model_refuses_to_skip_a_custom_gradient(tmp_path, writer):
    saved(writer, tmp_path, rounded)
    for model in reloaded(tmp_path):
        assert model(X)["output_0"].numpy().tolist() == [4, 9]
        with pytest.raises(LookupError, match="custom gradient"):
            slope(headrace, model, model.variables[0])


@pytest.mark.parametrize("label", ["Identity", "SomeoneElses"])
@pytest.mark.parametrize("route", ["graph", "prune", "load"])
def test_an_overridden_gradient_is_not_replaced_by_that_of_the_op(tmp_path, label, route):
    tf = headrace
    with tensorflow.Graph().as_default() as theirs:
        x = tensorflow.compat.v1.placeholder(tensorflow.float32, [2], "x")
        with theirs.gradient_override_map({"Square": label}):
            tensorflow.square(x, "y")
    graph_def = tf.compat.v1.GraphDef.FromString(theirs.as_graph_def().SerializeToString())
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])

    def found():
        if route == "graph":
            with tf.compat.v1.Session(graph=wrapped.graph) as session:
                ends = map(wrapped.graph.get_tensor_by_name, ["y:0", "x:0"])
                return session.run(tf.gradients(*ends)[0], {"x:0": X})
        function = wrapped.prune("x:0", "y:0")
        if route == "load":
            function = tf.load(tf.io.write_graph(graph_def, tmp_path, "g.pb"), trainable=True)
        x = tf.Variable(X)
        return slope(tf, lambda _: function(x + 0), x)

    if label == "Identity":
        assert found().tolist() == [1, 1]
    else:
        with pytest.raises(LookupError):
            found()


def test_a_variable_that_a_loop_reads_can_be_frozen(tmp_path):
    module = headrace.Module()
    module.w = headrace.Variable([2.0, 3.0])

    def step(i, y):
        return i + 1, headrace.cond(i > 0, lambda: y * module.w, lambda: y + module.w)

    module.f = headrace.function(
        lambda x: headrace.while_loop(lambda i, y: i < 2, step, [0, x])[1],
        input_signature=[headrace.TensorSpec([2])],
    )
    headrace.saved_model.save(module, tmp_path)
    main(["convert", str(tmp_path), str(tmp_path / "frozen.pb")])
    graph_def = tensorflow.compat.v1.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes())
    with tensorflow.compat.v1.Session(graph=tensorflow.Graph()) as session:
        tensorflow.import_graph_def(graph_def, name="")
        assert session.run("output_0:0", {"x:0": X}).tolist() == [6, 15]


@pytest.mark.parametrize("label", ["Identity", "Neg"])
def test_an_override_holds_inside_an_imported_tf1_loop(label):
    tf1, ours = tensorflow.compat.v1, headrace.compat.v1
    was_v2 = tf1.control_flow_v2_enabled()
    tf1.disable_control_flow_v2()
    try:
        with tf1.Graph().as_default() as theirs, theirs.gradient_override_map({"Square": label}):
            x = tf1.placeholder(tf1.float32, [2], "x")
            step = lambda i, y: (i + 1, 3 * tf1.square(y))  # noqa: E731
            tf1.identity(tf1.while_loop(lambda i, y: i < 2, step, [0, x])[1], "y")
    finally:
        if was_v2:
            tf1.enable_control_flow_v2()
    with ours.Graph().as_default(), ours.Session() as session:
        stored = ours.GraphDef.FromString(theirs.as_graph_def().SerializeToString())
        x, y = ours.import_graph_def(stored, return_elements=["x:0", "y:0"])
        if label == "Identity":
            assert session.run(ours.gradients(y, x)[0], {x: X}).tolist() == [9, 9]
        else:
            with pytest.raises(LookupError, match="custom gradient"):
                ours.gradients(y, x)
        assert session.run(y, {x: X}).tolist() == [27, 432]
