"""Writes the table of the TF1 names that are TF2's functions, by looking at TensorFlow's.

Run `python tools/index_v1.py` after adding a public name.
"""

import functools
import inspect
from pathlib import Path

import generated
import tensorflow

import headrace
from headrace._src.api.v1 import spelling

TARGET = Path(spelling.__file__).with_name("names.txt")
MODULES = """math nn linalg image strings io random signal debugging sets sparse ragged lookup
    dtypes train saved_model"""
V1_MODULES = ["gfile", "graph_util", "manip", "spectral"]
# These hold nothing of ours that TF1 spells another way.
WHOLE = """audio autograph bitwise config data distribute errors estimator experimental keras
    lite nest raw_ops signal compat io.gfile math.special quantization sysconfig types version"""


def member(root, path):
    return functools.reduce(
        lambda x, name: getattr(x, name, None), filter(None, path.split(".")), root
    )


def core(value):
    """The function under the wrappers that each exported name adds."""
    return inspect.unwrap(value) if inspect.isfunction(value) else value


def paths(root, modules):
    for module in modules:
        for name in dir(member(root, module)):
            if not name.startswith("_"):
                yield f"{module}.{name}".lstrip(".")


def parameters(function):
    words = [
        each.name if each.default is each.empty else f"{each.name}={each.default!r}"
        for each in inspect.signature(function).parameters.values()
    ]
    return f"({', '.join(words)})".replace("=tf.", "=")


def lines():
    v1, shared, respelled = tensorflow.compat.v1, {}, {}
    for path in paths(headrace, ["", *MODULES.split(), "io.gfile", "errors", "quantization"]):
        if (theirs := member(tensorflow, path)) is not None and not inspect.ismodule(theirs):
            shared.setdefault(id(core(theirs)), []).append(path)
    for path in spelling.RESPELLED:
        respelled[id(core(member(v1, path)))] = path
    yield from (f"{path} {path}" for path in [*WHOLE.split(), "newaxis"])
    for path in paths(v1, ["", *(set(MODULES.split()) - set(WHOLE.split())), *V1_MODULES]):
        theirs = member(v1, path)
        if found := shared.get(id(core(theirs))):
            if path in found or not isinstance(theirs, int | str):
                yield f"{path} {path if path in found else found[0]}"
        elif target := respelled.get(id(core(theirs))):
            yield f"{path} {target} {parameters(theirs)}"


if __name__ == "__main__":
    generated.main(__doc__, TARGET, lambda: "".join(f"{line}\n" for line in sorted(lines())))
