from google.protobuf import text_format

from headrace._src.formats import messages

_NO_OP = 'node {{ name: "{}" op: "NoOp" input: [{}] }}'
GRAPHS = {
    "dangling": _NO_OP.format("a", '"^absent"'),
    "cycle": _NO_OP.format("a", '"^b"') + _NO_OP.format("b", '"^a"'),
    "illegal": _NO_OP.format("a b", ""),
    "later": _NO_OP.format("a", "") + "versions { producer: 9999 min_consumer: 9999 }",
    "unknown": _NO_OP.format("a", "") + 'node { name: "b" op: "NoSuchOp" }',
    "waiting": _NO_OP.format("a", "") + _NO_OP.format("b", '"^a"'),
}


def prepare(folder):
    for name, text in GRAPHS.items():
        (folder / name).write_bytes(
            text_format.Parse(text, messages.GraphDef()).SerializeToString()
        )
