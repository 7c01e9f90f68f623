"""A cluster: which tasks there are, and the workers behind them."""

import atexit
import importlib
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

from headrace._src.base.errors import failed_precondition, invalid, not_found
from headrace._src.core import device_names, device_registry
from headrace._src.core.meetings import LOCAL_BOARD, here
from headrace._src.core.tensor import HOST
from headrace._src.devices.cluster import ray_runtime

Jobs = Mapping[str, int | Sequence[int]]

_JOB_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_ADDRESS = re.compile(r"auto|local|[^/]+:\d{1,5}")
_MOST_TASKS = 4096
_TICK = 0.05  # Seconds for which an op that nobody waits for may stay unsent.

_open: list["Cluster"] = []  # Device names mean the last one's workers.
_lock = threading.RLock()


def _task_name(job: Any, index: Any) -> str:
    if not isinstance(job, str) or not _JOB_NAME.fullmatch(job):
        raise invalid(f"a job's name must be a letter and then letters, digits or _; got {job!r}")
    if type(index) is not int or index < 0:
        raise invalid(f"a task's number must be an integer from 0, got {index!r}")
    return f"/job:{job}/replica:0/task:{index}"


def _tasks(jobs: Jobs) -> dict[str, str]:
    """Each task's job."""
    if not isinstance(jobs, Mapping):
        raise invalid(f'the jobs must be a dict such as {{"worker": 2}}, got {jobs!r:.80}')
    tasks: dict[str, str] = {}
    for job, wanted in jobs.items():
        is_count = type(wanted) is int and wanted >= 0
        if not is_count and not isinstance(wanted, list | tuple | range | set):
            raise invalid(
                f"the job {job!r} needs a count or a list of task numbers, got {wanted!r}"
            )
        indices: Any = range(wanted) if isinstance(wanted, int) else wanted
        if len(tasks) + len(indices) > _MOST_TASKS:
            raise invalid(f"a cluster may have at most {_MOST_TASKS} tasks")
        tasks.update({_task_name(job, index): job for index in indices})
    return tasks


def _publish() -> None:
    """Make the newest cluster's devices the ones that names mean."""
    with _lock:
        devices = [each._device for each in _open[-1].workers] if _open else []
        task = _open[-1]._local if _open else device_names.task_of(HOST)
        device_registry.set_cluster(task, devices)
        _choose_board()


def _choose_board() -> None:
    """Collectives that are known by a key meet at the first worker that is not known to be lost."""
    with _lock:
        workers = _open[-1].workers if _open else []
        living = (each._device.board for each in workers if each._channel.lost is None)
        type(here).board = next(living, LOCAL_BOARD)


class Cluster:
    """Workers whose devices this process can use. `connect` makes one."""

    def __init__(
        self,
        jobs: Jobs,
        address: str | None,
        name: str | None,
        resources: Mapping[str, Mapping[str, float]],
        local: str,
        timeout: float,
    ) -> None:
        self._name, self._resources, self._local, self._timeout = name, resources, local, timeout
        self._jobs = _tasks(jobs)
        self._workers: dict[str, Any] = {}
        self._closed = threading.Event()
        self._changing = threading.RLock()
        ray_runtime.acquire(address, len(self._jobs), timeout)
        self._address = ray_runtime.current_address()
        self._ticker = threading.Thread(target=self._tick, name="headrace-cluster", daemon=True)
        self._ticker.start()
        atexit.register(self.close)
        try:
            self.update(jobs)
        except BaseException:
            self.close()
            raise
        with _lock:
            _open.append(self)
            _publish()

    @property
    def workers(self) -> list[Any]:
        """One for each task but this process. Each has `name`, `pid` and `is_alive()`."""
        return list(self._workers.values())

    @property
    def address(self) -> str:
        """That of the Ray cluster, by which another process can `connect` to it."""
        return self._address

    def update(
        self,
        jobs: Jobs,
        *,
        resources: Mapping[str, Mapping[str, float]] | None = None,
        timeout: float | None = None,
    ) -> None:
        """Have these tasks from now on: start those that are new or dead, and end the others.

        Workers that stay keep their state. If one cannot start, nothing changes.
        """
        wanted = _tasks(jobs)
        needs = self._resources if resources is None else resources
        with self._changing:
            kept = {x: each for x, each in self._workers.items() if x in wanted and each.is_alive()}
            self._change(wanted, kept, needs, self._timeout if timeout is None else timeout)
            self._jobs, self._resources = wanted, needs

    def replace(self, worker: Any) -> Any:
        """End a worker, given as itself or by its name, and give the new one in its place."""
        with self._changing:
            asked = getattr(worker, "name", worker)
            parts = device_names.parts_of(asked) if isinstance(asked, str) else {}
            name = f"/job:{parts.get('job')}/replica:0/task:{parts.get('task')}"
            if name not in self._workers:
                raise not_found(f"the cluster has no worker {asked!r}")
            self._workers[name]._end("it has been replaced")
            kept = {x: each for x, each in self._workers.items() if x != name}
            self._change(self._jobs, kept, self._resources, self._timeout)
            return self._workers[name]

    def _change(
        self, wanted: dict[str, str], kept: dict[str, Any], resources: Any, timeout: float
    ) -> None:
        if self._closed.is_set():
            raise failed_precondition("the cluster has been closed")
        # Found by name: it imports Ray, which may be absent until `acquire` has checked.
        tasks = importlib.import_module("headrace._src.devices.cluster.tasks")
        names = [name for name in wanted if name != self._local]
        missing = {name: resources.get(wanted[name], {}) for name in names if name not in kept}
        found = kept | {each.name: each for each in tasks.started(missing, self._name, timeout)}
        before, self._workers = self._workers, {name: found[name] for name in names}
        _publish()
        for name, each in before.items():
            if name not in kept:
                each._end("it has been removed from the cluster")

    def _tick(self) -> None:
        while not self._closed.wait(_TICK):
            for each in self.workers:
                each._channel.tick()
            _choose_board()

    def close(self) -> None:
        """End the workers, and Ray if it was started for them. Calls under way fail."""
        with self._changing:
            if self._closed.is_set():
                return
            self._closed.set()
            atexit.unregister(self.close)
            self._ticker.join()
            with _lock:
                if self in _open:
                    _open.remove(self)
                _publish()
            try:
                for each in self.workers:
                    each._end("its cluster has been closed")
            finally:
                ray_runtime.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Cluster of {len(self._workers)} workers at {self._address}>"


def connect(
    jobs: Jobs,
    address: str | None = None,
    *,
    name: str | None = None,
    resources: Mapping[str, Mapping[str, float]] | None = None,
    job_name: str = "localhost",
    task_index: int = 0,
    timeout: float = 120.0,
) -> Cluster:
    """Start a worker for each task, and make their devices usable by name.

    jobs: for each job's name, its count of tasks or a list of their numbers.
    address: of a Ray cluster to join. With None, a Ray is started that only this machine can reach.
    name: clients that give the same name share workers, and so resources with a `shared_name`.
    resources: for a job's name, the Ray resources that each of its workers reserves.
    job_name, task_index: this process's own task, for which no worker is started.
    timeout: the seconds that workers may take to start.

    Until it is closed, its tasks take the place of those of any cluster that is open already.
    """
    if address is not None and not (isinstance(address, str) and _ADDRESS.fullmatch(address)):
        raise invalid(f'the address must be "auto" or "host:port", got {address!r}')
    if not timeout > 0:
        raise invalid(f"the timeout must be above 0 seconds, got {timeout}")
    address = None if address == "local" else address
    return Cluster(jobs, address, name, resources or {}, _task_name(job_name, task_index), timeout)
