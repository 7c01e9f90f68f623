"""`freeze_graph`, and the other tools for graphs that the private paths have."""

import importlib

import numpy as np
import pytest

import headrace
from headrace._src.alias import private_paths
from tests.v1.comparing import numbers, theirs

X = numbers(2, 3)


def both(tool):
    path = f"python.tools.{tool}"
    return private_paths.module_at(path), importlib.import_module(f"tensorflow.{path}")


@pytest.fixture(scope="module", params=[False, True], ids=["references", "resources"])
def folder(request, tmp_path_factory):
    tf, folder = theirs, tmp_path_factory.mktemp("model")
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 3], "x")
        w = tf.Variable(tf.zeros([3, 2]), name="w", use_resource=request.param)
        y = tf.matmul(tf.identity(tf.negative(x, "inner")), w, name="y")
        w.load(numbers(3, 2), session)
        saver = tf.train.Saver()
        saver.save(session, str(folder / "weights"))
        (folder / "saver").write_text(str(saver.as_saver_def()))
        tf.train.write_graph(session.graph, str(folder), "graph")
        tf.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"y": y})
    return folder


def frozen(tool, folder, graph="", saver="", is_binary=False, **more):
    graph, saver = (name and str(folder / name) for name in (graph, saver))
    more = {key: str(folder / name) for key, name in more.items()}
    ends = "y", None, None, str(folder / "frozen.pb"), True, ""
    with theirs.Graph().as_default():
        return tool.freeze_graph(graph, saver, is_binary, str(folder / "weights"), *ends, **more)


def nodes(graph_def):
    return [(node.name, node.op, list(node.input)) for node in graph_def.node]


@pytest.mark.parametrize(
    "source",
    [
        {"graph": "graph"},
        {"graph": "graph", "saver": "saver"},
        {"input_meta_graph": "weights.meta", "is_binary": True},
        {"input_saved_model_dir": "saved"},
    ],
)
def test_each_source_gives_the_frozen_graph(folder, source):
    ours, real = both("freeze_graph")
    wanted = frozen(real, folder, input_saved_model_dir="saved")
    assert nodes(frozen(ours, folder, **source)) == nodes(wanted)
    found = headrace.load(folder / "frozen.pb")(X)["y:0"]
    np.testing.assert_allclose(found, -X @ numbers(3, 2), rtol=1e-5)


def test_a_graph_is_cut_down_for_inference(folder):
    graph_def = frozen(both("freeze_graph")[1], folder, input_saved_model_dir="saved")
    ours, real = (
        nodes(each.optimize_for_inference(graph_def, ["inner"], ["y"], 1))
        for each in both("optimize_for_inference_lib")
    )
    assert ours == real


def test_a_checkpoint_is_printed(folder, capsys):
    for tool in both("inspect_checkpoint"):
        tool.print_tensors_in_checkpoint_file(str(folder / "weights"), "w", False)
        assert f"tensor: w (float32) [3, 2]\n{numbers(3, 2)}\n" in capsys.readouterr().out


def test_a_walk_back_finds_the_same_operations():
    def walks(tf, walk):
        with tf.Graph().as_default():
            a, b = tf.placeholder(tf.float32, name="a"), tf.placeholder(tf.float32, name="b")
            c = tf.negative(a, "c")
            with tf.control_dependencies([b]):
                d = tf.square(c, "d")
        options = [{}, {"control_inputs": True}, {"inclusive": False}, {"stop_at_ts": [a]}]
        return [sorted(x.name for x in walk([d], **each)) for each in options]

    ours = private_paths.module_at("python.ops.op_selector").get_backward_walk_ops
    real = importlib.import_module("tensorflow.python.ops.op_selector").get_backward_walk_ops
    assert walks(headrace.compat.v1, ours) == walks(theirs, real)
