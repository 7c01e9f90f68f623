"""What the tests of the numbered behaviours share."""

import inspect

import numpy as np
from google.protobuf import text_format

import headrace as tf
from headrace._src.formats import messages

M = [[1.0, 2.0], [3.0, 4.0]]
M_SQUARED = [[7.0, 10.0], [15.0, 22.0]]
HOST = "/job:localhost/replica:0/task:0/device:CPU:0"
PATIENCE = 60  # Seconds after which a test that would hang fails instead.


def plain(value):
    """Python's own values for nested tensors."""
    return tf.nest.map_structure(lambda x: x if x is None else np.asarray(x).tolist(), value)


def stepping_engine(function):
    """An engine that knows only the public description, and calls one raw op for each node."""

    def run(*inputs):
        known = {spec.name: tensor for spec, tensor in zip(function.inputs, inputs, strict=True)}
        for node in function.nodes:
            outputs = _run_node(node, [known[name] for name in node.inputs])
            known |= {spec.name: x for spec, x in zip(node.outputs, outputs, strict=True)}
        return [known[spec.name] for spec in function.outputs]

    return run


def _run_node(node, inputs):
    op = getattr(tf.raw_ops, node.op)
    keywords = list(inspect.signature(op).parameters)[:-1]
    attrs = {name: node.attrs[name] for name in keywords if name in node.attrs}
    names = [name for name in keywords if name not in attrs]
    if len(names) != len(inputs) or "N" in node.attrs:  # The first argument is a list.
        count = len(inputs) - len(names) + 1
        inputs = [inputs[:count], *inputs[count:]]
    result = op(**dict(zip(names, inputs, strict=True)), **attrs)
    return [] if result is None else tf.nest.flatten(result)


def write_graph(path, text):
    path.write_bytes(text_format.Parse(text, messages.GraphDef()).SerializeToString())
    return path
