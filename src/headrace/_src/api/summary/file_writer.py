"""TF1's writer of event files, and the reader."""

import os
import threading
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from headrace._src.base.errors import unimplemented
from headrace._src.core.handlers import current_trace
from headrace._src.formats import messages, records
from headrace._src.formats.events import EventFile
from headrace._src.session.graph import Graph, get_default_graph
from headrace._src.session.library import copy_of


class FileWriter:
    """Writes the summaries that a session has computed to a new event file in `logdir`."""

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        if current_trace() is None:
            raise RuntimeError("FileWriter works only in a Graph; use summary.create_file_writer")
        if session is not None:
            raise unimplemented("a FileWriter cannot share a session's writer; leave `session` out")
        self._settings = os.fsdecode(logdir), filename_suffix or "", max_queue, flush_secs
        self._file = EventFile(*self._settings)
        self._described: set[str] = set()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, unused_type: Any, unused_value: Any, unused_traceback: Any) -> None:
        self.close()

    def get_logdir(self) -> str:
        """The folder that it writes to."""
        return self._settings[0]

    def _is_open(self) -> bool:
        if not self._file.is_open:
            warnings.warn(
                "the FileWriter is closed: it writes nothing until reopen()", stacklevel=3
            )
        return self._file.is_open

    def _add(self, step: Any, **content: Any) -> None:
        if self._is_open():
            self._file.add_now(None if step is None else int(step), **content)

    def add_event(self, event: Any) -> None:
        """Write an Event as it is."""
        if self._is_open():
            self._file.add(copy_of(event, "Event"))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Write a Summary, serialized or not."""
        data = summary if isinstance(summary, bytes) else summary.SerializeToString()
        found = messages.Summary.FromString(data)
        for value in found.value:  # TensorBoard keeps the first metadata of a tag.
            if value.tag in self._described:
                value.ClearField("metadata")
            elif value.HasField("metadata"):
                self._described.add(value.tag)
        self._add(global_step, summary=found)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        """Write a Graph or a GraphDef."""
        if graph is not None and graph_def is not None:
            raise ValueError("give either graph or graph_def, not both")
        given = graph_def if graph is None else graph
        if isinstance(given, Graph):
            given = given.as_graph_def(add_shapes=True)
        self._add(global_step, graph_def=copy_of(given, "GraphDef").SerializeToString())

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        """Write a MetaGraphDef."""
        data = copy_of(meta_graph_def, "MetaGraphDef").SerializeToString()
        self._add(global_step, meta_graph_def=data)

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        """Write a RunMetadata."""
        tagged = {"tag": tag, "run_metadata": run_metadata.SerializeToString()}
        self._add(global_step, tagged_run_metadata=tagged)

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        """Write a SessionLog."""
        self._add(global_step, session_log=copy_of(session_log, "SessionLog"))

    def flush(self) -> None:
        """Write the events that are waiting."""
        self._file.flush()

    def close(self) -> None:
        """Flush, and take no more events until `reopen`."""
        self._file.close()

    def reopen(self) -> None:
        """After `close`, go on in a new file."""
        if not self._file.is_open:
            self._file, self._described = EventFile(*self._settings), set()


class FileWriterCache:
    """One FileWriter for each folder."""

    _writers: ClassVar[dict[Any, FileWriter]] = {}
    _lock = threading.RLock()

    @staticmethod
    def get(logdir: Any) -> FileWriter:
        """The folder's writer. A new one is given the default graph."""
        with FileWriterCache._lock:
            if logdir not in (writers := FileWriterCache._writers):
                writers[logdir] = FileWriter(logdir, get_default_graph())
            return writers[logdir]

    @staticmethod
    def clear() -> None:
        """Close and forget them all."""
        with FileWriterCache._lock:
            while FileWriterCache._writers:
                FileWriterCache._writers.popitem()[1].close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """The Event messages in an event file."""
    return map(messages.Event.FromString, records.RecordIterator(os.fsdecode(path)))
