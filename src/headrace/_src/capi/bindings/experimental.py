"""Debug text, named queues and the checkpoint reader."""

from typing import Any

from headrace._src.base.errors import internal, invalid, not_found
from headrace._src.capi.bindings.graphs import GraphHandle
from headrace._src.capi.bindings.sessions import SessionHandle, fed_arrays
from headrace._src.capi.callbacks import freed_by_caller
from headrace._src.capi.tensors import new_tensor
from headrace._src.capi.values import Texts, fill, new_buffer
from headrace._src.formats import messages
from headrace._src.formats.checkpoint import Entry, open_checkpoint
from headrace._src.session.editing import output_of
from headrace._src.session.library import GraphLibrary
from headrace._src.session.operation import Operation
from headrace._src.session.steps import Step


def TF_CreateConfig(compiles: int, allows_growth: int, cpu_count: int) -> Any:
    config = messages.ConfigProto(device_count={"CPU": cpu_count}, inter_op_parallelism_threads=1)
    config.graph_options.optimizer_options.global_jit_level = 1 if compiles else -1
    config.gpu_options.allow_growth = bool(allows_growth)
    return new_buffer(config)


def TF_CreateRunOptions(traces: int) -> Any:
    return new_buffer(messages.RunOptions(trace_level="FULL_TRACE" if traces else "NO_TRACE"))


def TF_GraphDebugString(graph: GraphHandle, length: Any) -> Any:
    return freed_by_caller(str(graph.graph.as_graph_def()), length)


def TF_FunctionDebugString(function: Any, length: Any) -> Any:
    return freed_by_caller(str(function.definition), length)


def TF_MakeInternalErrorStatus(message: str) -> None:
    raise internal(message)


def TF_GetNumberAttrForOpListInput(name: str, index: int) -> str:
    inputs = GraphLibrary().op_def(name).input_arg
    if not 0 <= index < len(inputs):
        raise invalid(f"{name} has {len(inputs)} inputs, so none at {index}")
    if not inputs[index].number_attr:
        raise not_found(f"no attribute holds the length of input {index} of {name}")
    return inputs[index].number_attr


def TF_OpIsStateful(name: str) -> bool:
    return GraphLibrary().op_def(name).is_stateful


def _queue_node(handle: SessionHandle, name: str) -> Operation:
    if (found := handle.graph.graph._by_name.get(name)) is None:
        raise internal(f"the graph has no node named {name!r}")
    return found


def TF_DequeueNamedTensor(handle: SessionHandle, number: int) -> Any:
    """It waits while the queue is empty, but no longer than the session's timeout."""
    fetch = output_of(_queue_node(handle, f"fifo_queue_dequeue_{number}"), 0)
    return new_tensor(Step(handle.session, [], [fetch], [])([])[0], fetch.dtype)


def TF_EnqueueNamedTensor(handle: SessionHandle, number: int, tensor: Any) -> None:
    target = _queue_node(handle, f"fifo_queue_enqueue_{number}")
    feed = output_of(_queue_node(handle, f"arg_tensor_enqueue_{number}"), 0)
    step = Step(handle.session, [feed], [], [target])
    step(fed_arrays(step, [tensor]))


class CheckpointReader:
    def __init__(self, prefix: str) -> None:
        self.checkpoint = open_checkpoint(prefix)
        self.names, self.texts = sorted(self.checkpoint.entries), Texts()

    def entry(self, name: str) -> Entry:
        if name not in self.checkpoint.entries:
            raise not_found(f"{name!r} was not found in the checkpoint {self.checkpoint.prefix}")
        return self.checkpoint.entries[name]


TF_NewCheckpointReader = CheckpointReader


def TF_CheckpointReaderHasTensor(reader: CheckpointReader, name: str) -> bool:
    return name in reader.checkpoint.entries


def TF_CheckpointReaderSize(reader: CheckpointReader) -> int:
    return len(reader.names)


def TF_CheckpointReaderGetVariable(reader: CheckpointReader, index: int) -> Any:
    if not 0 <= index < len(reader.names):
        raise invalid(f"the checkpoint has {len(reader.names)} tensors, so none at {index}")
    return reader.texts[reader.names[index]]


def TF_CheckpointReaderGetVariableDataType(reader: CheckpointReader, name: str) -> int:
    return reader.entry(name).dtype.as_datatype_enum


def TF_CheckpointReaderGetVariableNumDims(reader: CheckpointReader, name: str) -> int:
    return len(reader.entry(name).shape)


def TF_CheckpointReaderGetVariableShape(
    reader: CheckpointReader, name: str, dims: Any, rank: int
) -> None:
    if rank != len(shape := reader.entry(name).shape):
        raise invalid(f"{name!r} has the shape {list(shape)}, not one of rank {rank}")
    fill(dims, shape)


def TF_CheckpointReaderGetTensor(reader: CheckpointReader, name: str) -> Any:
    return new_tensor(reader.checkpoint.read(name), reader.entry(name).dtype)
