"""SavedModels from TF1 and from Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import headrace as hr
from tests.api.comparing import assert_same, described

tf1 = tf.compat.v1
X = np.arange(6, dtype=np.float32).reshape(2, 3) / 4


def signature(inputs, outputs):
    info = tf1.saved_model.utils.build_tensor_info
    sides = ({key: info(each) for key, each in side.items()} for side in (inputs, outputs))
    return tf1.saved_model.signature_def_utils.build_signature_def(*sides)


def build(vocabulary):
    x, words = tf1.placeholder(tf.float32, [None, 3], "x"), tf1.placeholder(tf.string, [None])
    sparse = tf1.sparse_placeholder(tf.float32, name="sparse")
    w = tf1.Variable(np.eye(3, dtype=np.float32) + 0.5, name="w", use_resource=True)
    frozen = tf1.Variable(2.0, trainable=False, name="frozen", use_resource=True)
    old = tf1.Variable(1.0, name="old", use_resource=False)
    hidden = tf.identity(tf.nn.softplus(x @ w), "hidden")
    y = tf.identity(hidden * frozen, "y")
    lines = tf.lookup.TextFileInitializer(vocabulary, tf.string, -2, tf.int64, -1)
    table = tf.lookup.StaticHashTable(lines, -1)
    python = tf1.py_func(np.negative, [x], tf.float32)
    with x.graph.gradient_override_map({"Sin": "Cos"}):
        sine = tf.sin(x)
    tf.group(frozen.assign_add(1.0), name="step")
    return {
        "serving_default": signature({"x": x}, {"y": y}),
        "words": signature({"x": x, "the words": words}, {"ids": table.lookup(words), "y": y}),
        "sparse": signature({"in": sparse}, {"out": sparse * frozen}),
        "twice": signature({"a": x, "b": x}, {"y": y}),
        "count": signature({}, {"count": tf1.assign_add(old, 1.0)}),
        "old": signature({"x": x}, {"y": tf1.map_fn(lambda row: row * old, x)}),
        "plain": signature({"x": x}, {"y": x * old}),
        "python": signature({"x": x}, {"y": python}),
        "sine": signature({"x": x}, {"y": sine}),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("tf1")
    (root / "words.txt").write_text("a\nb\n")
    builder = tf1.saved_model.Builder(str(root / "model"))
    was_v2 = tf1.control_flow_v2_enabled()
    tf1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), tf1.Session() as session:
            signatures = build(str(root / "words.txt"))
            session.run(tf1.global_variables_initializer())
            given = {"main_op": tf1.tables_initializer()}
            given["assets_collection"] = tf1.get_collection(tf1.GraphKeys.ASSET_FILEPATHS)
            shared = {key: signatures[key] for key in ("serving_default", "words", "sparse")}
            builder.add_meta_graph_and_variables(session, ["serve"], shared, **given)
            builder.add_meta_graph(["ours"], signatures)  # TensorFlow cannot load these.
    finally:
        if was_v2:
            tf1.enable_control_flow_v2()
    builder.save()
    (root / "words.txt").unlink()
    return str(root / "model")


@pytest.fixture(scope="module")
def models(folder):
    return {library: library.saved_model.load(folder, "serve") for library in (tf, hr)}


def gradients(tf, function, variables):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return y, tape.gradient(y, [x, *variables])


def sparse(tf, m):
    parts = {"in_indices": [[0, 1]], "in_dense_shape": [1, 2]}
    parts = {key: tf.constant(each, tf.int64) for key, each in parts.items()}
    return m.signatures["sparse"](in_values=tf.constant([3.0]), **parts)


ROWS = [
    lambda tf, m: sorted(m.signatures),
    lambda tf, m: [(each.name, each.trainable, each.numpy()) for each in m.variables[:2]],
    lambda tf, m: m.signatures["serving_default"].structured_input_signature,
    lambda tf, m: m.signatures["serving_default"].output_shapes,
    lambda tf, m: m.signatures["serving_default"](tf.constant(X)),
    lambda tf, m: m.signatures["words"](x=tf.constant(X), **{"the words": tf.constant(["b", "c"])}),
    sparse,
    lambda tf, m: gradients(
        tf, lambda x: m.signatures["serving_default"](x=x)["y"], m.variables[:2]
    ),
    lambda tf, m: m.prune("x:0", "hidden:0")(tf.constant(X)),
    lambda tf, m: m.prune(["hidden:0"], {"y": ["y:0"]})(tf.constant(X)),
    lambda tf, m: m.prune(*map(m.graph.as_graph_element, ("x:0", "y:0")))(x=tf.constant(X)),
    lambda tf, m: (m.prune([], ["step"])(), m.variables[1].numpy()),
    lambda tf, m: [tf.io.read_file(each.asset_path) for each in m.asset_paths],
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"line{row.__code__.co_firstlineno}")
def test_as_in_tensorflow(row, models):
    want = described(row(tf, models[tf]))
    assert_same(described(row(hr, models[hr])), want)


def test_what_tensorflow_cannot_load(folder):
    model = hr.saved_model.load(folder, ["ours"])
    found, old = model.signatures, model.variables[2]
    assert [float(found["count"]()["count"]) for _ in range(2)] == [2, 3] and float(old) == 3
    np.testing.assert_array_equal(found["old"](X)["y"], 3 * X)
    assert float(gradients(hr, lambda x: found["plain"](x)["y"], [old])[1][1]) == X.sum()
    want = found["serving_default"](X)["y"]
    np.testing.assert_array_equal(found["twice"](a=X, b=X.copy())["y"], want)
    with pytest.raises(hr.errors.InvalidArgumentError, match="must have equal values"):
        found["twice"](a=X, b=X + 1)
    with pytest.raises(hr.errors.UnimplementedError, match="PyFunc"):
        found["python"](X)
    with pytest.raises(LookupError, match="custom gradient"):
        gradients(hr, lambda x: found["sine"](x)["y"], [])
    by_input, by_variable = gradients(hr, lambda x: found["old"](x)["y"], [old])[1]
    assert (np.asarray(by_input) == 3).all() and float(by_variable) == X.sum()


def test_mistakes_are_named(folder, models):
    with pytest.raises(ValueError, match="also need these as feeds: x"):
        models[hr].prune([], "y:0")
    with pytest.raises(KeyError, match="hiden"):
        models[hr].prune("x:0", "hiden:0")
    with pytest.raises(TypeError, match=r"x of serving_default.*\(None, 3\)"):
        models[hr].signatures["serving_default"](np.zeros((2, 4), np.float32))
    with pytest.raises(RuntimeError, match="ours"):
        hr.saved_model.load(folder, "train")


def test_a_keras_export_is_callable_and_differentiable(tmp_path):
    keras.utils.set_random_seed(1)
    layers = keras.layers.Reshape((3, 1)), keras.layers.LSTM(2), keras.layers.BatchNormalization()
    original = keras.Sequential([keras.Input((3,)), *layers])
    original.export(str(tmp_path), verbose=False)
    model = hr.saved_model.load(tmp_path)
    want = described(gradients(tf, original, original.trainable_variables))
    for function in (model, model.serve, lambda x: model.signatures["serve"](x)["output_0"]):
        assert_same(described(gradients(hr, function, model.trainable_variables)), want)
