"""Damaged files and files past a limit are refused, with the file and the cause."""

import gzip
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

import headrace as hr
from headrace._src.formats import messages
from tests.trust import refusals
from tests.trust.refusals import FLOATS, constant, function, graph

ROOT = Path(__file__).parents[2]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it caps a child's memory")


def output_of(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@on_linux
def test_each_limit_holds_within_6_gb(tmp_path):
    found = json.loads(output_of(refusals.__file__, tmp_path, HEADRACE_CACHE=str(tmp_path)))
    for case, cause in refusals.CAUSES.items():
        assert re.search(cause, found.get(case.__name__, "it passed"), re.DOTALL), case.__name__


@on_linux
def test_a_short_run_of_the_fuzzer():
    families = "convolution,gathering,strings,tables"  # Their rows need no TensorFlow.
    flags = ["--count", "25", "--compiled", "0"]
    report = output_of(ROOT / "tools/fuzz.py", *flags, FAMILIES=families)
    assert re.fullmatch(r"225 inputs: [1-9]\d* ran, [1-9]\d* were refused, 0 faults.*\n", report)


def test_a_cycle(tmp_path):
    nodes = [{"name": x, "op": "Neg", "input": [y], "attr": FLOATS} for x, y in ("yz", "zy")]
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"(?s)a cycle.*graph.pb"):
        graph(tmp_path, *nodes)


def test_a_recursive_function(tmp_path):
    call = {"name": "y", "op": "f", "input": ["x"]}
    with pytest.raises(hr.errors.UnimplementedError, match=r"(?s)f calls itself.*graph.pb"):
        graph(tmp_path, call, functions=[function("f", "g"), function("g", "f")])


def test_an_index_of_any_length(tmp_path):
    node = {"name": "y", "op": "Neg", "input": [f"x:{'9' * 5000}"], "attr": FLOATS}
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"(?s)not the name of a.*graph.pb"):
        graph(tmp_path, node)


def test_the_closest_of_many_names_is_offered(tmp_path):
    names = [f"encoder/layer_{n}/{part}" for n in range(1000) for part in ("query", "output")]
    node = {"name": "y", "op": "Neg", "input": ["encoder/layer_731/ouptut"], "attr": FLOATS}
    with pytest.raises(hr.errors.InvalidArgumentError, match="are encoder/layer_731/output,"):
        graph(tmp_path, node, *({"name": name, "op": "NoOp"} for name in names))


def test_loading_builds_no_long_string(tmp_path):
    nodes = [constant("0", [], 7, string_val=[b"ab"])] + [
        {"name": str(n + 1), "op": "Add", "input": [str(n)] * 2, "attr": {"T": {"type": 7}}}
        for n in range(26)
    ]
    (path := tmp_path / "graph.pb").write_bytes(messages.GraphDef(node=nodes).SerializeToString())
    assert hr.load(path, [], "21")()["21"].numpy() == b"ab" * 2**21
    tracemalloc.start()
    try:
        hr.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_a_constant_of_another_dtype(tmp_path):
    node = constant("y", [2], dtype=7)
    node["attr"]["value"]["tensor"]["dtype"] = 21  # Both are arrays of objects.
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"(?s)string, got variant.*graph.pb"):
        graph(tmp_path, node)


@pytest.mark.parametrize("load", [hr.load, hr.saved_model.load])
@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda path: path.write_bytes(b""), hr.errors.DataLossError),
        (lambda path: path.write_bytes(path.read_bytes()[:3]), hr.errors.DataLossError),
        (lambda path: path.write_bytes(path.read_bytes()[::-1]), hr.errors.DataLossError),
        (Path.unlink, hr.errors.NotFoundError),
    ],
)
def test_damaged_weights(tmp_path, load, name, change, error):
    folder = shutil.copytree(ROOT / "tests/saving/stored/model", tmp_path / "model")
    change(folder / "variables" / name)
    with pytest.raises(error, match=re.escape(name)):
        load(folder)


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_weights_that_git_lfs_has_not_fetched(tmp_path, name):
    folder = shutil.copytree(ROOT / "tests/saving/stored/model", tmp_path / "model")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 315\n"
    (folder / "variables" / name).write_text(pointer)
    with pytest.raises(hr.errors.DataLossError, match=rf"{name}.*Git LFS pointer"):
        hr.load(folder)


def test_a_failure_inside_an_archive_names_the_archive(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "model").mkdir()
    (folder / "saved_model.pb").write_bytes(b"\x08")
    with pytest.raises(hr.errors.DataLossError, match=r"(?s)saved_model.pb.*model.zip"):
        hr.load(shutil.make_archive(folder, "zip", folder))


def test_many_members_in_one_compressed_string():
    data = gzip.compress(b"ab") * 3000 + gzip.compress(bytes(range(256)) * 99, 0)
    assert hr.io.decode_compressed(data, "GZIP").numpy() == gzip.decompress(data)


def test_a_vocabulary_that_git_lfs_has_not_fetched(tmp_path):
    (path := tmp_path / "words").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    with pytest.raises(hr.errors.DataLossError, match="words is a Git LFS pointer"):
        hr.lookup.StaticHashTable(
            hr.lookup.TextFileInitializer(str(path), hr.string, -2, hr.int64, -1), -1
        )


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_text_graph_with_any_line_ending(tmp_path, start, ending):
    lines = [
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }',
        "# größer",
        'node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }',
    ]
    assert refusals.loading(tmp_path / "my graph.pbtxt", (start + ending.join(lines)).encode()) == {
        "y": -1
    }


def test_objects_that_are_described_wrongly(tmp_path):
    folder = shutil.copytree(ROOT / "tests/saving/stored/model", tmp_path / "model")
    model = messages.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    for node in model.meta_graphs[0].object_graph_def.nodes:
        if node.HasField("function"):
            node.function.function_spec.fullargspec.int64_value = 1
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(hr.errors.DataLossError, match=r"(?s)not described rightly.*saved_model.pb"):
        hr.saved_model.load(folder)


@pytest.mark.parametrize("suffix", [None, "", ".meta", ".data-00000-of-00001"])
def test_a_lost_index_never_gives_way_to_another_checkpoint(tmp_path, suffix):
    folder = shutil.copytree(ROOT / "tests/saving/stored/tf1_checkpoint", tmp_path / "model")
    for path in list(folder.glob("model.ckpt-1.*")):
        shutil.copy(path, folder / path.name.replace("ckpt-1", "ckpt-0"))
    (folder / "model.ckpt-1.index").unlink()
    with pytest.raises(hr.errors.NotFoundError, match=r"model.ckpt-1.index is missing"):
        hr.load(folder if suffix is None else folder / f"model.ckpt-1{suffix}")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("model.zip", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("model.tar.gz", b"\n<!DOCTYPE html>", "an HTML page"),
        ("model.tar.gz", b"", "it is empty"),
        ("model.pb.gz", gzip.compress(bytes(range(99))), "one compressed file, unpack it"),
        ("model.pbtxt", '# größer\nnode { name: "x" }'.encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_mistaken_file_is_named(tmp_path, monkeypatch, name, data, cause):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    with pytest.raises(hr.errors.DataLossError, match=f"{name}.*{cause}"):
        refusals.loading(tmp_path / name, data)


@pytest.mark.parametrize(
    ("name", "kind"), [("model.weights.h5", "Keras"), ("1.tflite", "TFLite"), ("m.onnx", "ONNX")]
)
def test_another_format_in_a_folder_or_an_archive_is_named(tmp_path, monkeypatch, name, kind):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "model").mkdir()
    (folder / name).touch()
    for path in (folder, shutil.make_archive(folder, "gztar", folder)):
        with pytest.raises(hr.errors.NotFoundError, match=f"{name} is an? {kind} model"):
            hr.load(path)


def test_wrong_options_are_refused_by_name():
    folder = ROOT / "tests/saving/stored/model"
    for name, value in [("allow", True), ("allow", None), ("tags", 3)]:
        with pytest.raises(hr.errors.InvalidArgumentError, match=f"{name} must be"):
            hr.load(folder, **{name: value})
    model = hr.load(folder)
    with pytest.raises(hr.errors.InvalidArgumentError, match="timeout must be"):
        model.with_options(timeout="1")
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(model)


def test_the_folder_above_a_model_names_it():
    with pytest.raises(hr.errors.NotFoundError, match=r"one of these: .*/model, .*/tf1_checkpoint"):
        hr.load(ROOT / "tests/saving/stored")
