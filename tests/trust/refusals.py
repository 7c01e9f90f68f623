"""Small files that ask for too much. As a script, it takes in each with only 6 GB to use."""

import gzip
import json
import resource
import struct
import sys
import tarfile
import zlib
from pathlib import Path

import headrace as hr
from headrace._src.base import limits
from headrace._src.formats import messages, wire

FLOATS = {"T": {"type": 1}}
ZEROS = gzip.compress(bytes(1 << 22))


def loading(path, data):
    path.write_bytes(data)
    return hr.load(path, ["x"], ["y"])(1.0)


def graph(folder, *nodes, functions=()):
    x = {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": 1}}}
    made = messages.GraphDef(node=[x, *nodes], library={"function": functions})
    return loading(folder / "graph.pb", made.SerializeToString())


def constant(name, shape, dtype=1, **values):
    tensor = {"dtype": dtype, "tensor_shape": {"dim": [{"size": x} for x in shape]}, **values}
    attributes = {"dtype": {"type": dtype}, "value": {"tensor": tensor}}
    return {"name": name, "op": "Const", "attr": attributes}


def function(name, *calls):
    """It calls each of the other functions in turn."""
    edges = ["a", *(f"n{at}:r:0" for at in range(len(calls)))]
    arguments = {"input_arg": [{"name": "a", "type": 1}], "output_arg": [{"name": "r", "type": 1}]}
    return {
        "signature": {"name": name, **arguments},
        "node_def": [
            {"name": f"n{at}", "op": x, "input": [edges[at]]} for at, x in enumerate(calls)
        ],
        "ret": {"r": edges[-1]},
    }


def tower(folder, height, width, calls_each=False):
    functions = [function(f"f{at + 1}", *[f"f{at}"] * width) for at in range(height)]
    names = [f"f{at + 1}" for at in range(height)][0 if calls_each else -1 :]
    top = {"name": "y", "op": "top", "input": ["x"]}
    return graph(folder, top, functions=[function("f0"), *functions, function("top", *names)])


def terabyte_constant(folder):
    graph(folder, constant("y", [1 << 38], float_val=[1]))


def constant_that_a_tensor_could_hold(folder):
    graph(folder, constant("y", [5 << 30], float_val=[1]))


def many_constants(folder):
    names = list("abcdefgh")
    total = {"name": "y", "op": "AddN", "input": names, "attr": {**FLOATS, "N": {"i": 8}}}
    graph(folder, *(constant(name, [1 << 28]) for name in names), total)


def terabyte_result(folder):
    fill = {"name": "y", "op": "Fill", "input": ["size", "x"], "attr": FLOATS}
    graph(folder, constant("size", [2], 3, int_val=[1 << 19]), fill)


def terabyte_input(folder):
    shape = {"shape": {"dim": [{"size": 1 << 40}] * 2}}
    unused = {"name": "x", "op": "PlaceholderV2", "attr": {"dtype": {"type": 1}, "shape": shape}}
    made = messages.GraphDef(node=[unused, constant("y", [])])
    loading(folder / "graph.pb", made.SerializeToString())


def many_outputs(folder):
    attributes = [{**FLOATS, "num": {"i": count}} for count in (5000, 1 << 20)]
    pairs = zip(("xz", "zy"), attributes, strict=True)
    graph(folder, *({"name": y, "op": "Unpack", "input": [x], "attr": a} for (x, y), a in pairs))


def many_arguments(folder):
    called = function("f")
    called["signature"]["attr"] = [{"name": "N", "type": "int"}]
    called["signature"]["input_arg"][0]["number_attr"] = "N"
    call = {"name": "y", "op": "f", "input": ["x"], "attr": {"N": {"i": 10**9}}}
    graph(folder, call, functions=[called])


def calls_that_double(folder):
    tower(folder, 40, 2)


def deep_calls(folder):
    tower(folder, 500, 1)


def deep_calls_from_the_bottom_up(folder):
    tower(folder, 500, 1, calls_each=True)


def many_nodes(folder):
    one = messages.GraphDef(node=[{"op": "NoOp"}]).SerializeToString()
    loading(folder / "graph.pb", one * (limits.NODE_COUNT + 1))


def many_nodes_as_text(folder):
    loading(folder / "graph.pbtxt", b"node { }\n" * (limits.NODE_COUNT + 1))


def archive_of_zeros(folder):
    (member := tarfile.TarInfo("zeros")).size = 1 << 30
    loading(folder / "model.tar.gz", gzip.compress(member.tobuf()) + ZEROS * 256)


def deep_archive(folder):
    loading(folder / "model.tar", tarfile.TarInfo("a/" * 1500 + "model.pb").tobuf() + bytes(1024))


def record_of_zeros(folder):
    length = struct.pack("<Q", 1 << 40)
    header = length + struct.pack("<I", wire.checksum(length))
    (path := folder / "records").write_bytes(gzip.compress(header) + ZEROS * 2000)
    next(hr.compat.v1.io.tf_record_iterator(str(path), "GZIP"))


def string_of_zeros(folder):
    hr.io.decode_compressed(ZEROS * 2000, "GZIP")


def large_image(folder):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    chunks = [header, b"IDAT" + zlib.compress(bytes(99)), b"IEND"]
    hr.io.decode_png(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))


# What each message must say.
CAUSES = {
    terabyte_constant: r"1,099,511,627,776 bytes; the limit.*graph.pb",
    constant_that_a_tensor_could_hold: r"21,474,836,480 bytes; the limit.*graph.pb",
    many_constants: r"the constants up to here.*the limit.*graph.pb",
    terabyte_result: r"1,099,511,627,776 bytes; the limit",
    terabyte_input: r"bytes; the limit.*graph.pb",
    many_outputs: r"1,053,576 tensors in lists.*the limit.*graph.pb",
    many_arguments: r"tensors in lists.*the limit.*graph.pb",
    calls_that_double: r"once calls are inlined; the limit.*graph.pb",
    deep_calls: r"nest more than 48 deep.*graph.pb",
    deep_calls_from_the_bottom_up: r"nest over 48 deep.*graph.pb",
    many_nodes: r"2,000,001 nodes; the limit.*graph.pb",
    many_nodes_as_text: r"2,000,001 nodes in .*graph.pbtxt; the limit",
    archive_of_zeros: r"model.tar.gz unpacks to over 32 times",
    deep_archive: r"model.tar has folders over 100 deep",
    record_of_zeros: r"records: record 1 .* the limit",
    string_of_zeros: r"1,073,741,824 bytes, which is the limit",
    large_image: r"an image must have under",
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))
    found = {}
    for case in CAUSES:
        try:
            case(Path(sys.argv[1]))
        except hr.errors.ResourceExhaustedError as error:
            found[case.__name__] = error.message
    print(json.dumps(found))
