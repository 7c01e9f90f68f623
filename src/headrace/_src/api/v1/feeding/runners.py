"""Threads that keep a queue full."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.api.v1.collecting import add_to_collection
from headrace._src.base import errors
from headrace._src.formats import messages
from headrace._src.session.defaults import get_default_session
from headrace._src.session.graph import get_default_graph


class QueueRunner:
    """Runs each operation again and again in a thread, and closes the queue when all have ended."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        self._raised: list[Exception] = []
        self._running: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        if queue_runner_def is not None:
            if queue or enqueue_ops:
                raise ValueError("give a queue_runner_def, or a queue with its operations")
            graph, prefix = get_default_graph(), f"{import_scope}/" if import_scope else ""
            queue, enqueue_ops, close_op, cancel_op, queue_closed_exception_types = parts_of(
                queue_runner_def, lambda name: graph.as_graph_element(prefix + name)
            )
        if not queue or not enqueue_ops:
            raise ValueError("a QueueRunner needs a queue and at least one operation")
        given = queue_closed_exception_types
        self._ends = (errors.OutOfRangeError,) if given is None else given
        if not (isinstance(self._ends, tuple) and self._ends) or not all(
            issubclass(each, errors.OpError) for each in self._ends
        ):
            raise TypeError(f"the exception types must be a tuple of OpErrors, got {given!r}")
        self._queue, self._enqueue_ops = queue, enqueue_ops
        self._close_op = queue.close() if close_op is None else close_op
        self._cancel_op = queue.close(True) if cancel_op is None else cancel_op

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> "QueueRunner":
        """The runner that a QueueRunnerDef describes, whose nodes are in the default graph."""
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)

    def to_proto(self, export_scope: str | None = None) -> Any:
        """A QueueRunnerDef with the names of its nodes."""
        if export_scope:
            raise errors.unimplemented("a runner cannot be described relative to an export_scope")
        return messages.QueueRunnerDef(
            queue_name=self.name,
            enqueue_op_name=[each.name for each in self._enqueue_ops],
            close_op_name=self._close_op.name,
            cancel_op_name=self._cancel_op.name,
            queue_closed_exception_types=[each(None, None, "").error_code for each in self._ends],
        )

    @property
    def queue(self) -> Any:
        """The queue that it fills."""
        return self._queue

    @property
    def name(self) -> str:
        """The name of that queue."""
        return self._queue.name

    @property
    def enqueue_ops(self) -> Any:
        """The operation of each thread."""
        return self._enqueue_ops

    @property
    def close_op(self) -> Any:
        """What closes the queue once the input has ended."""
        return self._close_op

    @property
    def cancel_op(self) -> Any:
        """What closes the queue when a stop is asked for."""
        return self._cancel_op

    @property
    def queue_closed_exception_types(self) -> Any:
        """The errors that mean the end of the input."""
        return self._ends

    @property
    def exceptions_raised(self) -> list[Exception]:
        """What went wrong in the threads that had no coordinator to tell."""
        return self._raised

    def create_threads(
        self, sess: Any, coord: Any = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """A thread for each operation, and one that waits for a stop. None while others run."""
        with self._lock:
            if self._running.get(sess):
                return []
            self._running[sess], self._raised = len(self._enqueue_ops), []
        jobs: list[Any] = [(self._fill, (sess, each, coord)) for each in self._enqueue_ops]
        if coord:
            jobs.append((self._cancel_at_stop, (sess, coord)))
        threads = [threading.Thread(target=x, args=given, daemon=daemon) for x, given in jobs]
        for each in threads:
            if coord:
                coord.register_thread(each)
            if start:
                each.start()
        return threads

    def _fill(self, session: Any, operation: Any, coordinator: Any) -> None:
        has_ended = False
        try:
            while not (coordinator and coordinator.should_stop()):
                session.run(operation)
        except self._ends:
            has_ended = True
        except Exception as error:
            if coordinator:
                coordinator.request_stop(error)
            elif not getattr(session, "_closed", False):
                self._raised.append(error)
                raise
        finally:
            with self._lock:
                self._running[session] -= 1
                is_last = not self._running[session]
        if has_ended and is_last:
            _run_if_open(session, self._close_op)

    def _cancel_at_stop(self, session: Any, coordinator: Any) -> None:
        coordinator.wait_for_stop()
        _run_if_open(session, self._cancel_op)


def _run_if_open(session: Any, operation: Any) -> None:
    """Another thread may have closed the queue, or the session, first."""
    with contextlib.suppress(errors.CancelledError, RuntimeError):
        session.run(operation)


def parts_of(described: Any, find: Callable[[str], Any]) -> tuple[Any, ...]:
    """The arguments for a runner in an imported graph, whose nodes may have new names."""
    names = [described.queue_name, *described.enqueue_op_name]
    names += [described.close_op_name, described.cancel_op_name]
    queue, *steps, close, cancel = map(find, names)
    codes = described.queue_closed_exception_types or [errors.OUT_OF_RANGE]
    ends = tuple(each for each in errors._CodedError.__subclasses__() if each._code in codes)
    return queue, steps, close, cancel, ends


def add_queue_runner(qr: QueueRunner, collection: str = "queue_runners") -> None:
    """Put the runner where `start_queue_runners` looks."""
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Any = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = "queue_runners",
) -> list[threading.Thread]:
    """The threads of all the runners in the session's graph."""
    if (sess := sess or get_default_session()) is None:
        raise ValueError("there is no default session: pass sess=, or use `with sess:`")
    if hasattr(sess, "should_stop"):  # A monitored session has started them.
        return []
    runners = sess.graph.get_collection(collection)
    return [x for each in runners for x in each.create_threads(sess, coord, daemon, start)]
