import gzip
import io
import random
import tarfile
import zipfile

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from headrace import errors
from headrace._src.formats import messages, reading
from headrace._src.formats.reading import read_graph_file, read_message


def originals():
    with tf.Graph().as_default() as graph:
        tf.compat.v1.placeholder(tf.float32, [2], name="TFL3") + tf.constant([1.0, 2.0])
        meta = tf.compat.v1.train.export_meta_graph()
    meta.meta_info_def.meta_graph_version = "v1"
    # A packed message is compared as bytes, and a map has no fixed order: so one attribute.
    (node,) = (each for each in graph.as_graph_def().node if len(each.attr) == 1)
    meta.collection_def["assets"].any_list.value.add().Pack(node)
    return [
        graph.as_graph_def(),
        tf.compat.v1.GraphDef(versions={"producer": 20}),
        meta,
        type(meta)(graph_def=meta.graph_def),
        saved_model_pb2.SavedModel(saved_model_schema_version=1, meta_graphs=[meta]),
        saved_model_pb2.SavedModel(meta_graphs=[meta]),
    ]


def as_windows_text(message):
    text = "# A comment, née one.\n" + text_format.MessageToString(message)
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.fixture
def write(tmp_path):
    def written(data):
        (tmp_path / "model.pb").write_bytes(data)
        return str(tmp_path / "model.pb")

    return written


@pytest.mark.parametrize("encode", [lambda x: x.SerializeToString(), as_windows_text])
def test_the_kind_is_told_by_content(write, encode):
    for original in originals():
        path = write(encode(original))
        message_class = getattr(messages, original.DESCRIPTOR.name)
        for message in read_graph_file(path), read_message(path, message_class):
            assert type(message) is message_class
            assert type(original).FromString(message.SerializeToString()) == original


@pytest.mark.parametrize("seed", range(4))
def test_a_large_graph_is_read_in_parts_to_the_same_message(write, monkeypatch, seed):
    monkeypatch.setattr(reading, "FEWEST_BYTES_IN_PARTS", 0)
    draw, graph = random.Random(seed), messages.GraphDef(version=3)
    graph.versions.producer = 20
    for number in range(40):
        node = graph.node.add(name=f"node_{number}", op="Const")
        node.attr["value"].tensor.tensor_content = draw.randbytes(int(10 ** draw.uniform(0, 6.2)))
    data = graph.SerializeToString()
    assert reading._large_graph_def(write(data)) == graph
    with pytest.raises(errors.DataLossError, match="cut short"):
        read_graph_file(write(data[: len(data) // 2]))
    for original in originals():
        assert read_graph_file(write(original.SerializeToString())).DESCRIPTOR.name == (
            original.DESCRIPTOR.name
        )


def test_old_fields_load(write):
    text = b"""graph_def { library { function { node { ret: "y" op: "Neg" arg: "x" } } } }
    collection_def { key: "serving_signatures" value { any_list { value {
      [type.googleapis.com/tensorflow.serving.Signatures] { default_signature {} } } } } }"""
    assert read_graph_file(write(text)).graph_def.library.function[0].node[0].op == "Neg"


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return buffer.getvalue()


def nested(depth):
    graph = messages.GraphDef()
    value = graph.node.add(name="x", op="NoOp").attr["f"]
    for _ in range(depth):
        value = value.func.attr["f"]
    return graph.SerializeToString()


MISTAKES = [
    (b"", "empty"),
    (b"# Nothing.\n", "empty"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
    (b"\x89HDF\r\n\x1a\n" + bytes(20), "Keras .h5"),
    (zipped("metadata.json"), ".keras"),
    (zipped("saved_model.pb"), "zip"),
    (gzip.compress(b"node {}"), "gzip"),
    (tarfile.TarInfo("model.pb").tobuf(), "tar"),
    (b"\x1c\0\0\0TFL3" + bytes(20), "TFLite"),
    (b"\x08\x07\x3a\x08\x0a\x06\x22\x04Relu", "ONNX"),
    (b"\n<!DOCTYPE html><html>", "HTML"),
    ("node {}".encode("utf-16"), "UTF-16"),
    (b'node { name: "x"\n  opp: "y" }', '2:3.*"opp"'),
    (b'node { name: "\xff" }', "UTF-8"),
    (b"node { attr { value { " + b"func { attr { value { " * 2000, "deep"),
    (nested(50), "damaged"),
    (nested(1)[:-3], "cut short"),
    (bytes(100), "damaged"),
]


@pytest.mark.parametrize(("data", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_wrong_file_is_named_for_what_it_is(write, data, cause):
    for read in read_graph_file, lambda path: read_message(path, messages.GraphDef):
        with pytest.raises(errors.DataLossError, match=rf"model\.pb is not .*{cause}"):
            read(write(data))


def test_damage_gives_only_data_loss(write):
    chance = random.Random(0)
    refused = 0
    for original in originals():
        for data in original.SerializeToString(), as_windows_text(original):
            for _ in range(25):
                damaged = bytearray(data)
                damaged[chance.randrange(len(data))] = chance.randrange(256)
                try:
                    read_graph_file(write(damaged[: chance.randrange(2 * len(data))]))
                except errors.DataLossError:
                    refused += 1
    assert refused > 100
