"""Executors, which choose when a thread's eager ops run."""

import collections
import threading
from collections.abc import Sequence
from typing import Any, NoReturn, Self

from headrace._src.base import forks
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import OpError, failed_precondition
from headrace._src.core import cancellation, eager
from headrace._src.core.devices import DeviceTensor
from headrace._src.core.handlers import current
from headrace._src.core.spec import Shape, Spec
from headrace._src.core.tensor import Tensor, new_identity

_MOST_QUEUED = 1024  # Ops. Each holds its inputs, so a caller that runs far ahead has to wait.
_LONGEST_WAIT = 0.1  # Seconds. On some systems a wait does not wake for Ctrl-C.
_IDLE_LIFE = 1.0  # Seconds for which a worker with nothing to do stays.

_slot: Any = vars(Tensor)["_array"]


class _Entered(threading.local):
    def __init__(self) -> None:
        self.outer: list[_Queue | None] = []


_entered = _Entered()


class _Job:
    __slots__ = ("attrs", "error", "inputs", "managers", "op", "outputs", "queue", "run")

    def __init__(
        self, queue: "_Queue", op: Any, inputs: Sequence[Tensor], attrs: Any, run: Any
    ) -> None:
        self.queue, self.op, self.inputs, self.attrs = queue, op, tuple(inputs), attrs
        self.run = run
        self.managers = cancellation.entered.managers
        self.error: BaseException | None = None
        self.outputs: Sequence[Tensor] = [
            _Pending(self, dtype, shape)
            for dtype, shape in zip(attrs.dtypes, _foreseen(op, inputs, attrs), strict=True)
        ]


class _Pending(Tensor):
    """Holds its job where a tensor holds its array. When that is done, it becomes a plain one."""

    __slots__ = ()

    def __init__(self, job: _Job, dtype: DType, shape: Shape) -> None:
        _slot.__set__(self, (job, shape))
        self._dtype = dtype
        self._identity = new_identity()

    @property
    def _array(self) -> Array:  # type: ignore[override]
        if type(held := _slot.__get__(self)) is tuple:
            held[0].queue.finish(held[0])
        return _slot.__get__(self)

    @property
    def _dims(self) -> Shape:
        if type(held := _slot.__get__(self)) is tuple:
            job, shape = held
            if job.error is None and shape is not None and None not in shape:
                return shape
        return self._array.shape


def _foreseen(op: Any, inputs: Sequence[Tensor], attrs: Any) -> list[Shape]:
    """What is known of the outputs' shapes, so that asking for one need not wait."""
    specs = []
    for position, tensor in enumerate(inputs):
        if type(held := _slot.__get__(tensor)) is tuple:
            specs.append(Spec(tensor._dtype, held[1]))
        else:
            specs.append(Spec(tensor._dtype, held.shape, held if position in attrs.reads else None))
    try:
        return [spec.shape for spec in op.infer(specs, attrs)]
    except eager.KERNEL_FAULTS:
        return [None] * len(attrs.dtypes)  # It fails again when it runs.


class _Queue:
    """Runs jobs in order on a thread of its own, which ends when there are none."""

    def __init__(self) -> None:
        self._changed = threading.Condition(forks.reentrant_lock())
        self._jobs: collections.deque[_Job] = collections.deque()  # The first one is running.
        self._worker: threading.Thread | None = None
        self.error: BaseException | None = None
        self.is_reported = False
        # Workers that have been sent ops of this queue. Each tells it if one of those fails.
        self.workers: set[Any] = set()
        self.epoch = new_identity()  # A worker drops the ops behind a failure in the same epoch.

    def submit(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        if type(attrs) is not eager.Attrs:
            attrs = eager.Attrs(op, attrs)
        if attrs.is_placed or any(isinstance(tensor, DeviceTensor) for tensor in inputs):
            return eager.placed(op, inputs, attrs)
        return self.add(op, inputs, attrs, eager.run)

    def constant(self, array: Array, dtype: DType) -> Tensor:
        return Tensor(array, dtype)

    def add(self, op: Any, inputs: Sequence[Tensor], attrs: Any, run: Any) -> Sequence[Tensor]:
        for tensor in inputs:
            if type(tensor) is not Tensor and not isinstance(tensor, _Pending):
                tensor._array  # noqa: B018  (One that escaped from a trace refuses here.)
        job = _Job(self, op, inputs, attrs, run)
        outputs = job.outputs
        with self._changed:
            while len(self._jobs) >= _MOST_QUEUED:
                self._wait()
            if self.error is not None:
                self.report(self.error)
            self._jobs.append(job)
            if self._worker is None or not self._worker.is_alive():  # A fork copies no threads.
                worker = threading.Thread(target=self._work, name="headrace-executor", daemon=True)
                worker.start()
                self._worker = worker
            self._changed.notify_all()
        return outputs

    def _wait(self) -> None:
        if threading.current_thread() is self._worker:
            raise failed_precondition("an op cannot wait for ops that are queued behind it")
        self._changed.wait(_LONGEST_WAIT)

    def finish(self, job: _Job) -> None:
        with self._changed:
            while job.outputs:
                self._wait()
            if job.error is not None:
                self.report(job.error)

    def drain_host(self) -> None:
        """Wait for the ops of this process, while those on workers go on."""
        with self._changed:
            while self._jobs:
                self._wait()

    def drain(self) -> None:
        self.drain_host()
        for worker in list(self.workers):
            self.workers.discard(worker)
            worker.settle()

    def wait(self) -> None:
        self.drain()
        if (error := self.error) is not None:
            self.report(error)

    def fail(self, error: BaseException, epoch: int) -> None:
        """Hear that an op failed on a worker."""
        with self._changed:
            if self.error is None and epoch == self.epoch:
                self.error, self.is_reported = error, False

    def clear(self) -> None:
        with self._changed:
            if self.error is not None:
                self.error, self.epoch = None, new_identity()

    def report(self, error: BaseException) -> NoReturn:
        self.is_reported |= error is self.error
        # One error is raised many times, and its traceback would grow with each.
        raise error.with_traceback(None) if isinstance(error, OpError) else error

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(self._jobs.__len__, _IDLE_LIFE):
                    self._worker = None
                    return
            self._run(self._jobs[0])

    def _run(self, job: _Job) -> None:
        cancellation.entered.managers = job.managers
        failure = None
        try:
            results = job.run(job.op, job.inputs, job.attrs)
            for tensor, result in zip(job.outputs, results, strict=True):
                _slot.__set__(tensor, result._array)
                tensor.__class__ = Tensor
        except BaseException as error:
            failure = error
        with self._changed:
            if failure is not None:
                self.error, self.is_reported = failure, False
            for _ in range(1 if failure is None else len(self._jobs)):
                ended = self._jobs.popleft()
                ended.error, ended.inputs, ended.outputs = failure, (), ()
            self._changed.notify_all()


class Executor:
    """Runs the eager ops and function calls of each thread that is inside `with executor:`.

    A synchronous one runs each at once, as with no executor. An asynchronous one returns at once
    and runs them in order on another thread; using a result's value waits for it. When one fails,
    those behind it are dropped, and new ones fail with the same error until `clear_error`.

    Leaving the block waits for all of them, and raises an error that has not been raised yet.
    """

    def __init__(self, asynchronous: bool = False) -> None:
        self._queue = _Queue() if asynchronous else None

    @property
    def asynchronous(self) -> bool:
        """Whether ops return before they have run."""
        return self._queue is not None

    def wait(self) -> None:
        """Return once every op has run, or raise the error that stopped them."""
        if self._queue is not None:
            self._queue.wait()

    def clear_error(self) -> None:
        """Accept ops again. The results of those that failed or were dropped keep the error."""
        if self._queue is not None:
            self._queue.clear()

    def __enter__(self) -> Self:
        if (outer := eager.thread.queue) is not None and outer is not self._queue:
            outer.drain()  # Its ops come first in the program.
        _entered.outer.append(outer)
        _switch_to(self._queue)
        return self

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        _switch_to(_entered.outer.pop())
        if (queue := self._queue) is None or (kind and not issubclass(kind, Exception)):
            return  # After Ctrl-C, the op that is running may be one that never ends.
        queue.drain()
        if kind is None and not queue.is_reported:
            self.wait()


def _switch_to(queue: _Queue | None) -> None:
    thread = eager.thread
    route(queue, None if thread.executor is thread.queue else thread.executor)


def route(queue: _Queue | None, placer: Any) -> None:
    """Send this thread's eager ops to the placer if there is one, or else to the queue."""
    eager.thread.queue, eager.thread.executor = queue, placer or queue
    was_idle = current.handler is current.idle
    current.idle = None if eager.thread.executor is None else eager.HOST
    if was_idle:
        current.handler = current.idle
