"""Summary writers, and what decides whether a summary is written, where, and at which step."""

import abc
import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.api.control_flow import cond
from headrace._src.api.scopes import (
    control_dependencies,
    gives_operation,
    name_scope,
    no_op,
)
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.context import box
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current, current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.formats.events import Writer
from headrace._src.session.defaults import current_graph

NAMES_ITS_NODES = True  # A summary's name is any text, which a node's name is not.

_COLLECTION = "_SUMMARY_COLLECTION"
_NOT_IN_NAMES = re.compile(r"[^-/\w.]", re.ASCII)


class _State(threading.local):
    writer: "_FileWriter | None" = None
    step: Any = None
    condition: Any = True


state = _State()


class SummaryWriter(abc.ABC):
    """Where summaries go. `create_file_writer` makes one."""

    @abc.abstractmethod
    def as_default(self, step: Any = None) -> contextlib.AbstractContextManager[Any]:
        """Within it, this thread's summaries come here, and `step`, if given, is their default."""

    @abc.abstractmethod
    def set_as_default(self, step: Any = None) -> None:
        """From now on, this thread's summaries come here."""

    @abc.abstractmethod
    def init(self) -> Any:
        """A writer is ready when it is made, so in a Graph this gives an op that does nothing."""

    @abc.abstractmethod
    def flush(self) -> Any:
        """Write the summaries that are waiting. In a Graph, give the op that does."""

    @abc.abstractmethod
    def close(self) -> Any:
        """Flush, and take no more. In a Graph, give the op that does."""


class _NoWriter(SummaryWriter):
    def as_default(self, step: Any = None) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def set_as_default(self, step: Any = None) -> None:
        return None

    def init(self) -> None:
        return None

    flush = close = init


class _FileWriter(SummaryWriter):
    def __init__(self, *settings: Any) -> None:
        self._writer = Writer()
        self._handle = Tensor(box(self._writer), dtypes.resource)
        with handled_by(None):
            raw.CreateSummaryFileWriter(self._handle, *settings)

    def as_default(self, step: Any = None) -> contextlib.AbstractContextManager[Any]:
        self._check_open()
        return _AsDefault(self, step)

    def set_as_default(self, step: Any = None) -> None:
        self.as_default(step).__enter__()

    def init(self) -> Any:
        self._check_open()
        return no_op()

    def flush(self) -> Any:
        return self._run(raw.FlushSummaryWriter)

    def close(self) -> Any:
        return self._run(raw.CloseSummaryWriter)

    def _run(self, op: Any) -> Any:
        return None if self._writer.file is None else gives_operation(op.__call__)(self._handle)

    def _check_open(self) -> None:
        if self._writer.file is None:
            raise RuntimeError("the summary writer is closed")


class _AsDefault:
    """No generator: one that is dropped half way would undo what `set_as_default` did."""

    def __init__(self, writer: _FileWriter, step: Any) -> None:
        self._writer, self._step = writer, step
        self._outer: list[tuple[Any, Any]] = []

    def __enter__(self) -> SummaryWriter:
        self._outer.append((state.writer, state.step))
        state.writer = self._writer
        if self._step is not None:
            state.step = self._step
        return self._writer

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        state.writer, step = self._outer.pop()
        if self._step is not None:
            state.step = step
        if kind is None or current_trace() is None:
            self._writer.flush()


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: Any = None,
) -> SummaryWriter:
    """A writer to a new event file in `logdir`.

    It writes once more than `max_queue` summaries wait (10), or one has for `flush_millis` (two
    minutes).
    """
    if logdir is None:
        raise ValueError("logdir must be a path, got None")
    if experimental_trackable or experimental_mesh is not None:
        raise unimplemented("a summary writer cannot be trackable, or have a mesh")
    return _FileWriter(
        os.fsencode(logdir) if isinstance(logdir, str | os.PathLike) else logdir,
        10 if max_queue is None else max_queue,
        120_000 if flush_millis is None else flush_millis,
        ".v2" if filename_suffix is None else filename_suffix,
    )


def create_noop_writer() -> SummaryWriter:
    """A writer that does nothing, and leaves the default writer as it is."""
    return _NoWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> Any:
    """Write the summaries that wait in this writer, or in the default one."""
    if (writer := state.writer if writer is None else writer) is None:
        return no_op()
    if not isinstance(writer, SummaryWriter):
        raise ValueError(f"writer must be a SummaryWriter, got {writer!r:.80}")
    return writer.flush()


def get_step() -> Any:
    """This thread's default step, or None."""
    return state.step


def set_step(step: Any) -> None:
    """Set this thread's default step. A traced function keeps a number, but follows a variable."""
    state.step = step


@contextlib.contextmanager
def record_if(condition: Any) -> Iterator[None]:
    """Within it, summaries are written only if a bool, a tensor or a function's result holds."""
    outer, state.condition = state.condition, condition
    try:
        yield
    finally:
        state.condition = outer


def should_record_summaries() -> Tensor:
    """Whether there is a default writer, and `record_if` lets it write."""
    if state.writer is None:
        return convert(False)
    condition = state.condition() if callable(state.condition) else state.condition
    return convert(False if condition is None else condition, dtypes.bool_)


@contextlib.contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """Enter a name scope for a summary. Gives the summary's tag, and the scope."""
    name = name or default_name
    tag = current.scope + name
    with name_scope(_NOT_IN_NAMES.sub("", name).lstrip("-_/") or default_name) as scope:
        yield tag, scope


def _recorded(step: Any, add: Callable[[Tensor, Tensor], object]) -> Tensor:
    """Call `add(writer's handle, step)` if summaries are on, and say whether they are."""
    if (writer := state.writer) is None:
        return convert(False)
    step = state.step if step is None else step

    def record() -> Tensor:
        if step is None:
            raise ValueError("a summary needs a step: pass one, or call experimental.set_step")
        done = gives_operation(add)(writer._handle, convert(step, dtypes.int64))  # type: ignore[arg-type]
        with control_dependencies([done]):
            return convert(True)

    is_due = should_record_summaries()
    if is_due._static_value is not None:
        result = record() if is_due._static_value else convert(False)
    else:
        result = cond(is_due, record, lambda: convert(False))
    if (graph := current_graph()) is not None:
        graph.add_to_collection(_COLLECTION, result)
    return result


def write(
    tag: Any, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """Write any tensor, and say whether it was written.

    tensor: may be a function, which is called only if the summary is to be written.
    metadata: a SummaryMetadata, serialized or not.
    """
    if hasattr(metadata, "SerializeToString"):
        metadata = metadata.SerializeToString()

    def add(handle: Tensor, step: Tensor) -> None:
        value = convert(tensor() if callable(tensor) else tensor)
        raw.WriteSummary(handle, step, value, tag, b"" if metadata is None else metadata)

    return _recorded(step, add)


def write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Tensor:
    """Write serialized Summary messages, and say whether they were written."""
    return _recorded(step, lambda handle, step: raw.WriteRawProtoSummary(handle, step, tensor))


def graph(graph_data: Any) -> Tensor:
    """Write a Graph or a GraphDef, and say whether it was written."""
    if current_trace() is not None:
        raise ValueError("summary.graph works only eagerly")
    found = graph_data.as_graph_def() if hasattr(graph_data, "as_graph_def") else graph_data
    if type(found).__name__ != "GraphDef":
        raise ValueError(f"graph_data must be a Graph or a GraphDef, got {graph_data!r:.80}")
    return _recorded(
        0, lambda handle, step: raw.WriteGraphSummary(handle, step, found.SerializeToString())
    )


def all_v2_summary_ops() -> list[Tensor] | None:
    """In a Graph, what to run to write all of its TF2 summaries. Elsewhere, None."""
    graph = current_graph()
    return None if graph is None else graph.get_collection(_COLLECTION)
