"""Ops that make summaries for TensorBoard, and ops that write them to event files.

A summary is often built and never run, so its kernel, not its shape rule, judges the values' shape.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base.errors import data_loss, not_found
from headrace._src.formats import messages, summaries
from headrace._src.formats.events import EventFile, Writer
from headrace._src.opkit import (
    Array,
    Context,
    DType,
    Op,
    Shape,
    Spec,
    Types,
    box,
    dtypes,
    invalid,
    op,
    raw,
    unbox,
)
from headrace._src.opkit.types import ANY, REALS

_PIXELS = Types(dtypes.uint8, dtypes.float16, dtypes.float32, dtypes.float64)
_PIXELS = _PIXELS.default(dtypes.float32)
_RED = np.array([255, 0, 0, 255], np.uint8)


@op("tags: string, values: T -> summary: string", T=REALS)
def ScalarSummary(tags: Array, values: Array) -> bytes:
    return summaries.scalars(tags, values).SerializeToString()


@op("tag: string, values: T -> summary: string", T=REALS.default(dtypes.float32))
def HistogramSummary(tag: Array, values: Array) -> bytes:
    return summaries.histogram(tag.item(), values).SerializeToString()


@op("tag: string, tensor: T -> summary: string", T=_PIXELS)
def ImageSummary(
    tag: Array, tensor: Array, *, max_images: int = 3, bad_color: Array = _RED
) -> bytes:
    return summaries.images(tag.item(), tensor, max_images, bad_color).SerializeToString()


def _sounds(tag: Array, tensor: Array, rate: Any, most: int) -> Any:
    return summaries.sounds(tag.item(), tensor, float(rate), most, raw.EncodeWav.kernel)


@op("tag: string, tensor: float32 -> summary: string")
def AudioSummary(tag: Array, tensor: Array, *, sample_rate: float, max_outputs: int = 3) -> bytes:
    return _sounds(tag, tensor, sample_rate, max_outputs).SerializeToString()


@op("tag: string, tensor: float32, sample_rate: float32 -> summary: string")
def AudioSummaryV2(tag: Array, tensor: Array, rate: Array, *, max_outputs: int = 3) -> bytes:
    return _sounds(tag, tensor, rate, max_outputs).SerializeToString()


@op("tensor: T -> summary: string", T=ANY)
def TensorSummary(
    tensor: Array,
    *,
    T: DType,
    description: bytes = b"",
    labels: tuple[bytes, ...] = (),
    display_name: bytes = b"",
    context: Context,
) -> bytes:
    """Its attributes are for whoever reads the graph."""
    summary = summaries.tensor(b"", tensor, T, b"")
    summary.value[0].node_name = context.node
    return summary.SerializeToString()


@op("tag: string, tensor: T, serialized_summary_metadata: string -> summary: string", T=ANY)
def TensorSummaryV2(tag: Array, tensor: Array, metadata: Array, *, T: DType) -> bytes:
    return summaries.tensor(tag.item(), tensor, T, metadata.item()).SerializeToString()


@op("inputs: N * string -> summary: string")
def MergeSummary(inputs: list[Array]) -> bytes:
    return summaries.merged([each for array in inputs for each in array.flat]).SerializeToString()


def _file(handle: Array) -> EventFile:
    if (file := unbox(handle, Writer).file) is None:
        raise not_found("the summary writer is closed, or was never initialised")
    return file


@op("-> writer: resource", stateful=True, removable=True)
def SummaryWriter(*, shared_name: str = "", container: str = "", context: Context) -> Array:
    return box(context.shared("summary writer", container, shared_name, Writer))


@op(
    "writer: resource, logdir: string, max_queue: int32, flush_millis: int32, "
    "filename_suffix: string ->",
    stateful=True,
)
def CreateSummaryFileWriter(
    handle: Array, logdir: Array, most: Array, millis: Array, suffix: Array, *, context: Context
) -> None:
    if (writer := unbox(handle, Writer)).file is None:
        folder = context.files.writable(logdir.item())
        writer.file = EventFile(folder, os.fsdecode(suffix.item()), int(most), int(millis) / 1000)


@op("writer: resource ->", stateful=True)
def FlushSummaryWriter(writer: Array) -> None:
    _file(writer).flush()


@op("writer: resource ->", stateful=True)
def CloseSummaryWriter(writer: Array) -> None:
    _file(writer).close()
    unbox(writer, Writer).file = None


def _writing(inputs: str, **options: Any) -> Callable[[Callable[..., Any]], Op]:
    return op(f"writer: resource, step: int64, {inputs} ->", stateful=True, **options)


@_writing("tensor: T, tag: string, summary_metadata: string", T=ANY)
def WriteSummary(
    writer: Array, step: Array, tensor: Array, tag: Array, metadata: Array, *, T: DType
) -> None:
    summary = summaries.tensor(tag.item(), tensor, T, metadata.item())
    _file(writer).add_now(int(step), summary=summary)


@_writing("tag: string, value: T", T=REALS)
def WriteScalarSummary(writer: Array, step: Array, tag: Array, value: Array) -> None:
    _file(writer).add_now(int(step), summary=summaries.scalars(tag, value))


@_writing("tag: string, values: T", T=(REALS | dtypes.bool_).default(dtypes.float32))
def WriteHistogramSummary(writer: Array, step: Array, tag: Array, values: Array) -> None:
    _file(writer).add_now(int(step), summary=summaries.histogram(tag.item(), values))


@_writing("tag: string, tensor: T, bad_color: uint8", T=_PIXELS)
def WriteImageSummary(
    writer: Array, step: Array, tag: Array, tensor: Array, bad_color: Array, *, max_images: int = 3
) -> None:
    summary = summaries.images(tag.item(), tensor, max_images, bad_color)
    _file(writer).add_now(int(step), summary=summary)


@_writing("tag: string, tensor: float32, sample_rate: float32")
def WriteAudioSummary(
    writer: Array, step: Array, tag: Array, tensor: Array, rate: Array, *, max_outputs: int = 3
) -> None:
    _file(writer).add_now(int(step), summary=_sounds(tag, tensor, rate, max_outputs))


@_writing("tensor: string")
def WriteGraphSummary(writer: Array, step: Array, graph: Array) -> None:
    summaries.parsed("GraphDef", graph.item(), data_loss)
    _file(writer).add_now(int(step), graph_def=graph.item())


@_writing("tensor: string")
def WriteRawProtoSummary(writer: Array, step: Array, tensor: Array) -> None:
    found = [summaries.parsed("Summary", each, data_loss) for each in tensor.flat]
    values = [value for summary in found for value in summary.value]
    _file(writer).add_now(int(step), summary=messages.Summary(value=values))


@op("writer: resource, event: string ->", stateful=True)
def ImportEvent(writer: Array, event: Array) -> None:
    _file(writer).add(summaries.parsed("Event", event.item(), data_loss))


def _finish(each: Op, of_any_shape: tuple[str, ...]) -> None:
    def shape(*inputs: Spec) -> Shape:
        for argument, given in zip(each.signature.inputs, inputs, strict=True):
            if argument.name not in of_any_shape:
                given.dims(0, argument.name)
        return ()

    each.shape(shape)
    each.no_gradient()


for _op in (
    *(ScalarSummary, HistogramSummary, ImageSummary, AudioSummary, AudioSummaryV2, TensorSummary),
    *(TensorSummaryV2, MergeSummary, SummaryWriter, CreateSummaryFileWriter, FlushSummaryWriter),
    *(CloseSummaryWriter, WriteSummary, WriteScalarSummary, WriteHistogramSummary),
    *(WriteImageSummary, WriteAudioSummary, WriteRawProtoSummary, ImportEvent),
):
    _finish(_op, ("tags", "values", "tensor", "inputs", "bad_color"))
_finish(WriteGraphSummary, ())


def _check_count(count: int) -> None:
    if count < 1:
        raise invalid(f"the number of outputs must be at least 1, got {count}")


for _op in (ImageSummary, WriteImageSummary):
    _op.check(lambda *, max_images: _check_count(max_images))
for _op in (AudioSummary, AudioSummaryV2, WriteAudioSummary):
    _op.check(lambda *, max_outputs: _check_count(max_outputs))
