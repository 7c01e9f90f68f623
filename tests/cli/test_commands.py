"""Each command as a whole, on models that TensorFlow writes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import headrace
from headrace._src.cli.demo import digits, show

v1 = tf.compat.v1


def freeze(build, path="model.pb"):
    with tf.Graph().as_default() as graph:
        build()
    Path(path).write_bytes(graph.as_graph_def().SerializeToString())
    return path


def affine():
    x, offset = v1.placeholder("float32", [None, 2], "x"), v1.placeholder("float32", [], "offset")
    tf.add(tf.matmul(x, [[1.0, 0, 2], [0, 1, 3]], name="product"), offset, "y")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    (folder / "words.txt").write_text("hello")
    module = tf.Module()
    module.scale = tf.Variable([2.0, 3.0], name="scale")
    module.words = tf.saved_model.Asset(folder / "words.txt")
    signatures = {
        "scaled": (lambda x: {"y": x * module.scale}, tf.TensorSpec([None, 2], name="x")),
        "words": (lambda: {"text": tf.io.read_file(module.words)},),
        "split": (lambda x: {"y": tf.strings.split(x)}, tf.TensorSpec([None], "string", "x")),
        "sparse": (lambda x: {"y": tf.sparse.from_dense(x)}, tf.TensorSpec([3], name="x")),
    }
    signatures = {
        key: tf.function(function).get_concrete_function(*specs)
        for key, (function, *specs) in signatures.items()
    }
    tf.saved_model.save(module, folder / "model", signatures)
    return folder / "model"


def test_inspect_a_frozen_graph(command):
    facts = command("inspect", freeze(affine), "--json").json
    ports = [(each["name"], each["shape"]) for each in facts["inputs"] + facts["outputs"]]
    assert ports == [("x:0", [None, 2]), ("offset:0", []), ("y:0", [None, 3])]
    assert (facts["can_run"], facts["problem"], facts["parameters"]) == (True, None, 6)
    assert facts["ops"] == {"AddV2": 1, "Const": 1, "MatMul": 1}
    shown = command("inspect", "model.pb").out
    assert "x:0       float32[?, 2]" in shown and "MatMul=1" in shown and "can run" in shown


def test_inspect_a_saved_model(command, saved):
    facts = command("inspect", saved, "--json", "--signature", "scaled").json
    assert facts["tag_sets"] == [["serve"]] and facts["can_run"]
    assert facts["signatures"]["words"] == {"inputs": [], "outputs": ["text"]}
    assert facts["variables"] == [{"name": "scale", "dtype": "float32", "shape": [2]}]
    assert facts["assets"] == [str(saved / "assets" / "words.txt")]
    assert (facts["parameters"], facts["ops"]["Mul"]) == (2, 1)
    undecided = command("inspect", saved)
    assert undecided.status == 0 and "(x) -> (y)" in undecided.out
    assert "several signatures" in undecided.out
    command("inspect", saved, "--signature", "other").refuses("scaled, sparse, split, words")
    command("inspect", saved, "--tags", "gpu").refuses("serve")


def test_inspect_describes_a_model_that_cannot_run(command):
    freeze(lambda: v1.py_func(abs, [v1.placeholder("int32", [3], "x") + 1], "int32", name="y"))
    facts = command("inspect", "model.pb", "--json").json
    assert not facts["can_run"] and "PyFunc" in facts["problem"]
    assert facts["inputs"][0]["shape"] == [3] and facts["ops"]["PyFunc"] == 1
    assert command("inspect", "model.pb", "--json", "--fetch", "add").json["can_run"]
    command("run", "model.pb", "--input", "[1,2,3]").refuses("PyFunc")


def test_run_writes_each_format(command):
    run = ["run", freeze(affine), "--input", "x=[[1,1]]", "--input", "offset:0=0.1"]
    assert command(*run).out == "y:0  float32[1, 3]\n  [[1.1, 1.1, 5.1]]\n"
    assert command(*run, "--output", "y.json") == command(*run, "--output", "y.npz") == (0, "", "")
    assert json.loads(Path("y.json").read_text()) == {"y:0": [[1.1, 1.1, 5.1]]}
    with np.load("y.npz") as stored:
        np.testing.assert_array_equal(stored["y:0"], np.float32([[1.1, 1.1, 5.1]]), strict=True)
    command(*run, "--output", "y.xlsx").refuses(".npz or .json")
    command(*run, "--output", "absent/y.npz").refuses("no folder absent")


def test_npz_results_need_no_pickles_and_lose_nothing(echo):
    for value, dtype, want in ('["a","bc"]', "string", [b"a", b"bc"]), ("[1.5]", "bfloat16", [1.5]):
        assert echo(value, dtype, output=("--output", "y.npz")).status == 0
        with np.load("y.npz") as stored:
            assert stored["y:0"].tolist() == want
    echo('"a\\u0000"', "string", output=("--output", "y.npz")).refuses("zero byte")


def test_a_large_result_is_summarised(echo):
    np.save("x.npy", np.where(np.arange(100) == 99, np.nan, np.arange(100)).reshape(4, 25))
    assert echo("x.npy", output=()).out.splitlines()[1:] == [
        "  0, 1, 2, ..., 97, 98, nan",
        "  1 of 100 values are NaN",
        "  least 0, mean 49, greatest 98 at [3, 23]",
    ]


def test_feeds_and_fetches_in_the_middle(command):
    np.savez("feeds.npz", x=[[1, 1]], offset=1)
    run = ["run", freeze(affine), "--output", "-"]
    assert command(*run, "--input", "feeds.npz").json == {"y:0": [[2, 2, 6]]}
    fetched = command(*run, "--input", "[[1,1]]", "--fetch", "product")
    assert fetched.json == {"product": [[1, 1, 5]]}
    assert command(*run, "--input", "product=[[7]]", "--input", "offset=1").json == {"y:0": [[8]]}


def test_run_a_signature(command, saved):
    run = ["run", saved, "--tags", "serve", "--output", "-", "--signature"]
    assert command(*run, "scaled", "--input", "x=[[1,2]]").json == {"y": [[2, 6]]}
    assert command(*run, "words").json == {"text": "hello"}
    ragged = command(*run, "split", "--input", "[a b,c]").json
    assert ragged == {"y/flat_values": ["a", "b", "c"], "y/row_splits_0": [0, 2, 3]}
    sparse = command(*run, "sparse", "--input", "[0,5,0]").json
    assert sparse == {"y/indices": [[1]], "y/values": [5], "y/dense_shape": [3]}
    assert "y  sparse float32[" in command("inspect", saved, "--signature", "sparse").out


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (["z=1"], ["no input 'z'", "'x:0', 'offset:0'"]),
        (["x=[[1,2]]"], ["no value", "'offset:0'"]),
        (["x=[[1]]", "offset=0"], ["[?, 2]", "[1, 1]"]),
        (["offset=0", "offset:0=1"], ["twice"]),
        (["1"], ["NAME=VALUE", "'x:0'"]),
    ],
)
def test_wrong_feeds(command, inputs, words):
    command("run", freeze(affine), *(f"--input={each}" for each in inputs)).refuses(*words)


@pytest.mark.parametrize("name", ["inspect", "run", "bench"])
def test_wrong_files(command, name):
    command(name, "absent.pb").refuses("absent.pb")
    Path("page.pb").write_text("<html>")
    command(name, "page.pb").refuses("HTML")


@pytest.mark.parametrize("line", ["", "walk", "run", "run m --timeout 0", "run m --sig a"])
def test_wrong_flags(command, line):
    status, out, err = command(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and "--help" in err


def test_a_model_writes_files_only_when_allowed(command):
    def build():
        with tf.control_dependencies([tf.io.write_file("written", "text")]):
            tf.identity(1.0, "y")

    command("run", freeze(build)).refuses("--allow files")
    assert not Path("written").exists()
    assert command("run", "model.pb", "--allow", "files").status == 0
    assert Path("written").read_text() == "text"


def test_timeout(command):
    freeze(lambda: tf.while_loop(lambda x: x >= 0, lambda x: [x + 1], [tf.constant(0.0)]))
    command("run", "model.pb", "--timeout", 0.05).refuses("timeout")


def test_text_from_a_model_cannot_act_on_the_terminal(command):
    hostile = "\x1b]0;title\x07\x9b\r\u202e"
    graph = v1.GraphDef()
    value = {"value": {"tensor": tf.make_tensor_proto(hostile)}, "dtype": {"type": "DT_STRING"}}
    graph.node.add(name=f"a{hostile}", op="Const", attr=value)
    graph.node.add(name=f"b{hostile}", op=f"Op{hostile}", input=[f"a{hostile}"])
    Path("m.pb").write_bytes(graph.SerializeToString())
    run = ["run", "m.pb", "--fetch", f"a{hostile}"]
    for arguments in ["inspect", "m.pb"], ["inspect", "m.pb", "--json"], ["run", "m.pb"], run:
        _, out, err = command(*arguments)
        assert "title" in out + err and (out + err).replace("\n", "").isprintable()
    assert command(*run, "--output", "-").json == {f"a{hostile}": hostile}


def test_bench(command, echo):
    status, out, err = command("bench", freeze(affine), "--seconds", 0.01)
    assert status == 0 and "x:0: float32[1, 2] of random numbers" in err
    assert re.match(r"first result +[\d.]+ .?s.*steady call +[\d.]+ .?s", out, re.DOTALL)
    echo("1")
    command("bench", "echo.pbtxt").refuses("--input")
    assert command("bench", "echo.pbtxt", "--input", "[1]", "--seconds", 0.01).err == ""


def test_the_demo_model_reads_new_digits_as_tensorflow_does():
    labels = np.arange(200) % 10
    images = digits.draw(labels, np.random.default_rng(123))
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString(show.MODEL.read_bytes()), name="")
        want = session.run("probabilities:0", {"images:0": images})
    got = headrace.load(show.MODEL)(images)["probabilities:0"].numpy()
    np.testing.assert_allclose(got, want, atol=1e-5)
    assert np.mean(got.argmax(axis=1) == labels) >= 0.99


def test_the_demo_compiles_and_never_imports_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    variables = {"HEADRACE_CACHE": str(tmp_path / "cache"), "HEADRACE_COMPILE": "never"}
    arguments = [sys.executable, "-m", "headrace", "demo"]
    done = subprocess.run(
        arguments, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert int(re.search(r"read (\d+) of 500", done.stdout)[1]) >= 480
    assert any((tmp_path / "cache").iterdir())


def test_version(command):
    status, out, _ = command("--version")
    assert status == 0 and out.startswith(f"headrace {headrace.__headrace_version__} ")


def test_a_closed_pipe_is_no_error_to_report():
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [sys.executable, "-m", "headrace", "inspect", show.MODEL]
    done = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
