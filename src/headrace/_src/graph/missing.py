"""Says why a graph with ops that Headrace lacks cannot run."""

import functools
from collections.abc import Mapping
from pathlib import Path

from headrace._src.base.errors import unimplemented

# TensorFlow's own ops that have no kernel here. Any other unknown op comes from someone's library.
LACKING_PATH = Path(__file__).with_name("lacking_ops.txt")

_PYTHON_CALLBACKS = ("PyFunc", "EagerPyFunc", "GeneratorDataset")
_INPUT_PIPELINE = ("Dataset", "Iterator", "Reader", "Stage", "Unstage", "TensorsMap")


@functools.cache
def _lacking() -> set[str]:
    return set(LACKING_PATH.read_text(encoding="utf-8").split())


def _cause(op: str) -> str:
    if op not in _lacking():
        return (
            "An op that TensorFlow 2.22 lacks too comes from a custom op library, such as "
            "tensorflow-text or tf.contrib, or from a later version, and cannot be loaded."
        )
    if op.startswith(_PYTHON_CALLBACKS):
        return "The model calls back into the Python program that made it, which no file holds."
    if op.startswith("Xla"):
        return (
            "The model holds code for TensorFlow's XLA compiler; if it comes from jax2tf, "
            "convert it with enable_xla=False."
        )
    if any(word in op for word in _INPUT_PIPELINE):
        return "The model reads its data through an input pipeline of TensorFlow's."
    return "TensorFlow has kernels that Headrace does not implement."


def refuse_missing(missing: Mapping[str, str], can_cut: bool = True) -> None:
    """`missing` has a node for each op. `can_cut`: whether the user chooses inputs and outputs."""
    if not missing:
        return
    listed = ", ".join(f'{op} (node "{node}")' for op, node in sorted(missing.items()))
    causes = " ".join(dict.fromkeys(map(_cause, sorted(missing))))
    remedy = " To leave these nodes out, choose inputs after them or outputs before them."
    raise unimplemented(
        f"the outputs need ops that Headrace lacks: {listed}. {causes}{remedy if can_cut else ''}"
    )
