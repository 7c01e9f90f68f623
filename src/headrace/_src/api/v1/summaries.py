"""TF1's summaries: string tensors that a session runs, and that a FileWriter is then given."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.api import raw_ops
from headrace._src.api.casts import cast
from headrace._src.api.scopes import name_scope
from headrace._src.api.summary import kinds
from headrace._src.api.summary.writing import state
from headrace._src.api.v1.assigning import get_global_step
from headrace._src.api.v1.collecting import GraphKeys, add_to_collections, get_collection
from headrace._src.api.v1.programs import executing_eagerly_outside_functions
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current, current_trace
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.session.defaults import current_graph
from headrace._src.session.library import copy_of

NAMES_ITS_NODES = True

Keys = Sequence[str] | None


def _cleaned(name: str) -> str:
    return re.sub(r"[^-/\w.]", "_", name).lstrip("/")


def _summary(
    op_name: str,
    name: str,
    family: str | None,
    collections: Keys,
    inputs: Callable[[str], dict[str, Any]],
    successor: Callable[[str, Any], object] | None = None,
) -> Tensor:
    """`inputs(tag)` are the op's. `successor(name, step)` writes the same through a TF2 writer."""
    prefix = "" if family is None else f"{_cleaned(family)}/"
    if successor and state.writer is not None and executing_eagerly_outside_functions():
        step = get_global_step() if state.step is None else state.step
        if step is not None:
            if op_name == "ScalarSummary":  # As in TensorFlow, only this one keeps its old tag.
                tag = f"{prefix}{current.scope}{prefix}{_cleaned(name)}"
                with name_scope(""):
                    successor(tag, step)
            else:
                successor(prefix + name, step)
            return convert(b"")
    with name_scope(prefix + _cleaned(name)) as scope:
        result = raw_ops.find(op_name)(**inputs(prefix + scope.rstrip("/")), name=_node(scope))
    if current_graph() is not None:
        add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, result)
    return result


def _node(scope: str) -> str | None:
    """In a Graph, the node takes the scope's own name."""
    return None if current_graph() is None else scope


def scalar(name: str, tensor: Any, collections: Keys = None, family: str | None = None) -> Tensor:
    """The summary of one number. Like the others, it joins the collection that merge_all reads."""
    return _summary(
        *("ScalarSummary", name, family, collections),
        lambda tag: {"tags": tag, "values": convert(tensor)},
        lambda name, step: kinds.scalar(name, tensor, step),
    )


def histogram(
    name: str, values: Any, collections: Keys = None, family: str | None = None
) -> Tensor:
    """The summary of how values are spread. They must be finite."""
    return _summary(
        *("HistogramSummary", name, family, collections),
        lambda tag: {"tag": tag, "values": convert(values)},
        lambda name, step: kinds.histogram(name, values, step),
    )


def image(
    name: str,
    tensor: Any,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    """The summary of the first images of a batch. Each float image is stretched to full range."""
    return _summary(
        *("ImageSummary", name, family, collections),
        lambda tag: {"tag": tag, "tensor": convert(tensor), "max_images": max_outputs},
        lambda name, step: kinds.image(name, tensor, step, max_outputs),
    )


def audio(
    name: str,
    tensor: Any,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    """The summary of the first clips of a batch, [count, samples] or [count, samples, channels]."""
    clips = convert(tensor)

    def successor(name: str, step: Any) -> Tensor:
        batch = clips[..., None] if clips.shape.rank == 2 else clips
        return kinds.audio(name, batch, cast(sample_rate, dtypes.int32), step, max_outputs)

    def inputs(tag: str) -> dict[str, Any]:
        rate = convert(sample_rate, dtypes.float32)
        return {"tag": tag, "tensor": clips, "sample_rate": rate, "max_outputs": max_outputs}

    return _summary("AudioSummaryV2", name, family, collections, inputs, successor)


def _of_tensor(tensor: Any, metadata: Any) -> Callable[[str], dict[str, Any]]:
    described = {"serialized_summary_metadata": metadata.SerializeToString()}
    return lambda tag: {"tag": tag, "tensor": convert(tensor)} | described


def text(name: str, tensor: Any, collections: Keys = None) -> Tensor:
    """The summary of strings, which TensorBoard shows as Markdown."""
    if (strings := convert(tensor)).dtype is not dtypes.string:
        raise ValueError(f"a text summary needs strings, got {strings.dtype.name}")
    return _summary(
        *("TensorSummaryV2", name, None, collections),
        _of_tensor(strings, kinds.metadata_for("text")),
        lambda name, step: kinds.text(name, strings, step),
    )


def tensor_summary(
    name: str,
    tensor: Any,
    summary_description: str | None = None,
    collections: Keys = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    """The summary of any tensor. Its metadata says which dashboard shows it."""
    metadata = messages.SummaryMetadata()
    if summary_metadata is not None:
        metadata.CopyFrom(copy_of(summary_metadata, "SummaryMetadata"))
    metadata.MergeFrom(
        messages.SummaryMetadata(summary_description=summary_description, display_name=display_name)
    )
    return _summary("TensorSummaryV2", name, family, collections, _of_tensor(tensor, metadata))


def _refuse_eager() -> None:
    if current_trace() is None:
        raise RuntimeError("summaries are merged only in a Graph; use summary.create_file_writer")


def merge(inputs: Sequence[Any], collections: Keys = None, name: str | None = None) -> Tensor:
    """One summary with the values of all these. No tag may occur twice."""
    _refuse_eager()
    name = name and _cleaned(name)
    with name_scope(name or "Merge"):
        result = raw_ops.find("MergeSummary")(inputs=list(inputs), name=name or "MergeSummary")
    add_to_collections(collections or [], result)
    return result


def merge_all(
    key: str = "summaries", scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """The merge of a collection's summaries, or None if it has none."""
    _refuse_eager()
    return merge(found, name=name) if (found := get_collection(key, scope)) else None
