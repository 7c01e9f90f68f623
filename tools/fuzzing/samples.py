"""Small, sound files to spoil. Headrace writes them itself."""

import gzip
import io
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf import text_format
from PIL import Image

import headrace as tf
from headrace._src.formats import messages

v1 = tf.compat.v1
X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Model(NamedTuple):
    """`path` is what `load` gets, inside `folder`."""

    folder: Path
    path: str
    feeds: dict
    options: dict


class Network(tf.Module):
    def __init__(self, words):
        self.w, self.names = tf.Variable(X.T), [tf.Variable(["a", "bc"])]
        lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(lines, -1)

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32, "x")], autograph=False)
    def __call__(self, x):
        y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y + 1.0), (0, x @ self.w))[1]
        y = tf.cond(tf.reduce_sum(y) > 0, lambda: tf.nn.softmax(y), lambda: -y)
        return {"y": y, "ids": self.table.lookup(self.names[0])}


def _frames():
    """A TF1 loop around a branch, which only files from TensorFlow have."""
    graph = messages.GraphDef(versions={"producer": 27})

    def add(name, op, *inputs, **attrs):
        graph.node.add(name=name, op=op, input=inputs, attr=attrs or number)

    number, frame, two = {"T": {"type": 1}}, {"frame_name": {"s": b"loop"}}, {"N": {"i": 2}}
    add("x", "Placeholder", dtype={"type": 1}, shape={"shape": {}})
    add("end", "Const", dtype={"type": 1}, value={"tensor": {"dtype": 1, "float_val": [9]}})
    add("enter", "Enter", "x", **number, **frame)
    add("limit", "Enter", "end", **number, **frame, is_constant={"b": True})
    add("merge", "Merge", "enter", "next", **number, **two)
    add("less", "Less", "merge", "limit")
    graph.node.add(name="cond", op="LoopCond", input=["less"])
    add("switch", "Switch", "merge", "cond")
    add("small", "Less", "switch:1", "limit")
    add("branch", "Switch", "switch:1", "small")
    add("yes", "Exp", "branch:1")
    add("no", "Square", "branch")
    add("joined", "Merge", "no", "yes", **number, **two)
    add("next", "NextIteration", "joined")
    add("y", "Exit", "switch")
    return graph


def models(root):
    folders = [root / name for name in ("objects", "meta", "frozen", "text", "frames", "flat")]
    for folder in folders:
        folder.mkdir()
    objects, meta, frozen, text, frames, flat = folders
    (words := root / "words.txt").write_text("bc\nd\n", encoding="utf-8")
    tf.saved_model.save(Network(words), objects)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = tf.reshape(v1.placeholder(tf.float32, [None, 3], "x"), [1, -1, 3, 1])
        image = tf.nn.conv2d(x, tf.Variable(X.reshape(2, 1, 1, 3), name="w"), 1, "SAME")
        image = tf.nn.max_pool2d(tf.nn.relu(image + tf.Variable(X[0], name="b")), 2, 1, "VALID")
        tf.reduce_mean(
            tf.concat([image[0, :, 1:], tf.gather(image[0], [0], axis=1)], 1), 1, name="y"
        )
        session.run(v1.global_variables_initializer())
        v1.train.Saver(save_relative_paths=True).save(session, str(meta / "model"))
        constant = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["y"]
        )
    (frozen / "graph.pb").write_bytes(constant.SerializeToString())
    (text / "graph.pbtxt").write_text(text_format.MessageToString(constant), encoding="utf-8")
    (frames / "graph.pb").write_bytes(_frames().SerializeToString())
    tf.load(meta, trainable=True).save(flat)
    return [
        Model(objects, "", {"x": X}, {}),
        *(Model(folder, "", {"x:0": X}, {}) for folder in (meta, flat)),
        Model(frozen, "graph.pb", {"x:0": X}, {}),
        Model(text, "graph.pbtxt", {"x:0": X}, {}),
        Model(frames, "graph.pb", {"x:0": np.float32(1)}, {}),
    ]


def published(cases):
    """The small models in folders that each have a case.json and an inputs.npz."""
    for path in sorted(cases.rglob("case.json")):
        case, folder = json.loads(path.read_text(encoding="utf-8")), path.parent
        if sum(each.stat().st_size for each in folder.rglob("*")) < 100_000:
            keys = ["signature"] if case.get("signature") else ["inputs", "outputs"]
            keys += ["tags"] if case["kind"] == "saved_model" else []
            with np.load(folder / "inputs.npz") as arrays:
                feeds = {name: arrays[f"arr_{at}"] for at, name in enumerate(case["inputs"])}
            yield Model(folder, case["path"], feeds, {key: case[key] for key in keys})


def archives(root, model):
    kinds = ("zip", "tar", "gztar", "bztar", "xztar")
    return [Path(shutil.make_archive(root / "packed", kind, model.folder)) for kind in kinds]


def records(root):
    for compression in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(str(path := root / f"records{compression}"), compression) as file:
            for record in (b"first", b"", b"third" * 9):
                file.write(record)
        yield path, compression


def _picture(kind, mode="RGB", **options):
    image = Image.fromarray(np.arange(60, dtype=np.uint8).reshape(4, 5, 3) * 4).convert(mode)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def input_files():
    """What `headrace run` reads, by name."""
    np.save(plain := io.BytesIO(), X)
    np.savez_compressed(packed := io.BytesIO(), x=X)
    exif = Image.Exif()
    exif[274] = 6  # The orientation.
    return {
        "x.npy": plain.getvalue(),
        "x.npz": packed.getvalue(),
        "x.csv": b'a,b,c\r\n1,2.5,"3"\r\n4,5e1,-6\r\n',
        "x.jpg": _picture("JPEG", exif=exif),
        "palette.png": _picture("PNG", "P"),
        **{f"x.{kind}": _picture(kind) for kind in ("png", "bmp", "gif", "webp")},
    }


def decoders():
    """Graphs in which an op parses the constant `data`."""
    example = tf.train.Example()
    example.features.feature["a"].int64_list.value.extend([1, 300])
    example.features.feature["b"].bytes_list.value.append(b"text")
    sequence = tf.train.SequenceExample(context=example.features)
    sequence.feature_lists.feature_list["c"].feature.add().float_list.value.append(1.5)
    features = {"a": tf.io.FixedLenFeature([2], tf.int64), "b": tf.io.VarLenFeature(tf.string)}
    steps = {"c": tf.io.FixedLenSequenceFeature([], tf.float32)}
    rows = [
        (tf.audio.encode_wav(X / 9, 8000).numpy(), tf.audio.decode_wav),
        (b'1,"a""b",2.5,', lambda x: tf.io.decode_csv(x, [0, "", 0.0, 7])),
        (tf.io.serialize_tensor(X).numpy(), lambda x: tf.io.parse_tensor(x, tf.float32)),
        (gzip.compress(b"text" * 9, mtime=0), lambda x: tf.io.decode_compressed(x, "GZIP")),
        (b"dGV4dA==", tf.io.decode_base64),
        (b"-12.5e3", tf.strings.to_number),
        ("größe €".encode(), lambda x: tf.strings.unicode_decode(x, "UTF-8")),
        (example.SerializeToString(), lambda x: tf.io.parse_single_example(x, features)),
        (
            sequence.SerializeToString(),
            lambda x: tf.io.parse_single_sequence_example(x, features, steps),
        ),
        *(
            (data, lambda x: tf.raw_ops.DecodeImage(contents=x))
            for name, data in input_files().items()
            if not name.endswith((".npy", ".npz", ".csv"))
        ),
    ]
    for data, decode in rows:
        with tf.Graph().as_default() as graph:
            results = tf.nest.flatten(decode(tf.constant(data, name="data")), True)
        yield data, graph.as_graph_def().SerializeToString(), [each.name for each in results]


def steps_of(scenario):
    """A scenario of that table as a graph, and the names that each of its steps runs."""
    with tf.Graph().as_default() as graph:
        steps = [[each.name for each in step] for step in scenario.build(tf)]
    return messages.GraphDef.FromString(graph.as_graph_def().SerializeToString()), steps


def graph_of(case, dtype):
    """A row of the tests' table of ops as a graph, and the names of its outputs."""
    with tf.Graph().as_default() as graph:
        inputs = {
            argument.name: list(map(tf.constant, entry)) if argument.is_list else tf.constant(entry)
            for argument, entry in zip(case.op.signature.inputs, case.arrays(dtype), strict=True)
        }
        getattr(tf.raw_ops, case.name)(**inputs, **case.attrs)
    outputs = [each.name for each in graph.get_operations()[-1].outputs]
    return messages.GraphDef.FromString(graph.as_graph_def().SerializeToString()), outputs
