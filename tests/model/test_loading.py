"""What `load` refuses, which files a model may touch, and what loading imports."""

import json
import os
import subprocess
import sys

import pytest
import tensorflow as tf

import headrace as hr
from tests.model.making import frozen, random, v1


@pytest.fixture
def path(tmp_path):
    return frozen(
        tmp_path, lambda: tf.nn.relu(v1.placeholder(tf.float32, [1, 2], "x") @ random(2, 2), "y")
    )


def test_files_that_are_no_model(path, tmp_path):
    with pytest.raises(hr.errors.NotFoundError, match=r"absent.pb"):
        hr.load(tmp_path / "absent.pb")
    with pytest.raises(hr.errors.NotFoundError, match=r"load one of these.*graph.pb"):
        hr.load(tmp_path)
    for data in (path.read_bytes()[:-30], b"", b"no graph", bytes(range(256))):
        (tmp_path / "bad.pb").write_bytes(data)
        with pytest.raises(hr.errors.DataLossError, match=r"bad.pb"):
            hr.load(tmp_path / "bad.pb")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "yy"}, "no node named 'yy'; the closest names are y"),
        ({"outputs": "y:1"}, "no output"),
        ({"outputs": "^y"}, "no tensor|not the name of a tensor"),
        ({"outputs": [0]}, "must be names"),
        ({"outputs": 0}, "must be names"),
        ({"outputs": []}, "at least one"),
        ({"inputs": "x:1"}, "no output 1"),
        ({"inputs": "x:y"}, "node:index"),
        ({"inputs": []}, "also need these as inputs: x"),
        ({"signature": "serving_default"}, "no signature"),
        ({"tags": "serve"}, "is a GraphDef"),
        ({"allow": ["network"]}, "only 'files'"),
    ],
)
def test_bad_arguments(path, options, message):
    with pytest.raises(hr.errors.InvalidArgumentError, match=message):
        hr.load(path, **options)


def test_a_tensor_past_the_limit(tmp_path, mode):
    path = frozen(tmp_path, lambda: tf.fill(v1.placeholder(tf.int32, [2]), 1.0))
    with pytest.raises(hr.errors.ResourceExhaustedError, match="limit"):
        hr.load(path)([1 << 20, 1 << 20])


def test_a_model_reads_only_its_own_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "inside").write_bytes(b"mine")
    (outside := tmp_path / "model_outside").write_bytes(b"secret")
    (folder / "link").symlink_to(outside)
    path = frozen(folder, lambda: tf.io.read_file(v1.placeholder(tf.string, []), "y"))
    model, trusted = hr.load(path), hr.load(path, allow=["files"])
    assert model(str(folder / "inside"))["y:0"].numpy() == b"mine"
    for name in (outside, folder / "link", folder / ".." / outside.name):
        with pytest.raises(hr.errors.PermissionDeniedError, match=r'allow=\["files"\]'):
            model(str(name))
        with pytest.raises(hr.errors.PermissionDeniedError):
            hr.function(lambda name: model(name))(hr.constant(str(name)))
        assert trusted(str(name))["y:0"].numpy() == b"secret"


def test_a_model_writes_nothing(tmp_path):
    def build():
        x = v1.placeholder(tf.int32)
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "written"), "text")]):
            tf.identity(x, "y")

    path = frozen(tmp_path, build)
    with pytest.raises(hr.errors.PermissionDeniedError, match="may not write"):
        hr.load(path)(1)
    assert not (tmp_path / "written").exists()
    hr.load(path, allow="files")(1)
    assert (tmp_path / "written").read_text() == "text"


def test_an_initialiser_is_held_to_the_folder_too(tmp_path):
    (words := tmp_path / "words.txt").write_text("a\nb\n")
    (folder := tmp_path / "model").mkdir()

    def build():
        from_file = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        table = tf.lookup.StaticHashTable(from_file, -1)
        tf.identity(table.lookup(v1.placeholder(tf.string)), "y")

    path = frozen(folder, build)
    with pytest.raises(hr.errors.PermissionDeniedError, match=r"words.txt"):
        hr.load(path)
    assert hr.load(path, allow=["files"])("b")["y:0"].numpy() == 1


PROGRAM = """
import json, sys, headrace
stages = [list(sys.modules)]
model = headrace.load(sys.argv[1])
model([[1, 2]])
stages.append(list(sys.modules))
for _ in range(3):
    model([[1, 2]])
print(json.dumps([*stages, list(sys.modules)]))
"""


def test_loading_imports_only_what_the_model_needs(path):
    environment = os.environ | {"HEADRACE_COMPILE": "auto"}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, path], env=environment, capture_output=True, check=True
    )
    imported, called, compiled = map(set, json.loads(done.stdout))
    assert imported.isdisjoint({"google.protobuf", "headrace._src.core.op"})
    families = {name.rpartition(".")[2] for name in called if name.startswith("headrace._src.ops.")}
    assert (
        {"matmul", "activations"} <= families <= {"matmul", "activations", "basic", "control_flow"}
    )
    layers = {f"headrace._src.{name}" for name in ("api", "autodiff", "function", "structures")}
    libraries = {"tensorflow", "scipy", "PIL", "simplejpeg", "re2", "fsspec", "google_crc32c"}
    assert compiled.isdisjoint(layers | libraries)
    assert "llvmlite" in compiled - called
