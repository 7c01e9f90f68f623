"""Starts, finds and ends the worker of one task."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import ray

from headrace._src.devices.cluster import worker
from headrace._src.devices.cluster.boards import gone
from headrace._src.devices.cluster.channel import Channel
from headrace._src.devices.cluster.ray_runtime import NAMESPACE, gate
from headrace._src.devices.cluster.remote import RemoteDevice

_LONGEST_PING = 5.0  # Seconds.
_PAUSE = 0.02  # Seconds.
_GROUPS = {"control": 1, "meetings": 64}  # Threads.
_OPTIONS: dict[str, Any] = {"allow_out_of_order_execution": False, "enable_task_events": False}
_OPTIONS |= {"scheduling_strategy": "SPREAD"}


class Worker:
    """The process of one task.

    name: such as "/job:worker/replica:0/task:0", which `device` takes.
    pid: its process id on its own machine.
    """

    def __init__(self, name: str, actor: Any, is_ours: bool) -> None:
        self.name, self.pid = name, 0
        self._channel = Channel(actor, name)
        self._is_ours = is_ours

    def _introduce(self, pid: int, token: str) -> None:
        self.pid, self._device = pid, RemoteDevice(self._channel, token)

    def is_alive(self) -> bool:
        """Whether it answers. A worker that is busy with an op still does."""
        if self._channel.lost is None:
            try:
                with gate:
                    ray.get(self._channel.actor.identify.remote(), timeout=_LONGEST_PING)
            except ray.exceptions.GetTimeoutError:
                return False
            except ray.exceptions.RayError as error:
                self._channel.lose(error)
        return self._channel.lost is None

    def _end(self, reason: str) -> None:
        """A worker that another client started only forgets this one's tensors."""
        channel = self._channel
        with channel.lock:
            channel.lose(reason)
            if self._is_ours:
                ray.kill(channel.actor)
            else:
                channel.actor.forget.remote(channel.name)
        channel.settle()

    def __repr__(self) -> str:
        return f"<Worker {self.name}, pid {self.pid}>"


def _living(name: dict[str, Any]) -> Any:
    """The actor of this name, or None. A dead one keeps its name until a moment after a kill."""
    end = time.monotonic() + _LONGEST_PING
    while True:
        try:
            actor = ray.get_actor(**name)
        except ValueError:
            return None
        if time.monotonic() > end or not _is_dead(actor):
            return actor
        time.sleep(_PAUSE)


def _is_dead(actor: Any) -> bool:
    try:
        with gate:
            ray.get(actor.identify.remote(), timeout=_LONGEST_PING)
    except ray.exceptions.RayError as error:
        if isinstance(error, ray.exceptions.ActorDiedError):
            ray.kill(actor)
        return not isinstance(error, ray.exceptions.GetTimeoutError)
    return False


def _found_or_made(task: str, prefix: str | None, resources: Mapping[str, float]) -> Worker:
    options: dict[str, Any] = {}
    if prefix is not None:
        options = {"name": prefix + task, "namespace": NAMESPACE}
        if (found := _living(options)) is not None:
            return Worker(task, found, is_ours=False)
    needs = dict(resources)
    options |= {"num_cpus": needs.pop("CPU", 0), "num_gpus": needs.pop("GPU", 0)}
    options |= {"memory": needs.pop("memory", None), "resources": needs}
    remote: Any = ray.remote
    actor = remote(concurrency_groups=_GROUPS)(worker.Worker).options(**_OPTIONS, **options)
    return Worker(task, actor.remote(task), is_ours=True)


def started(
    tasks: Mapping[str, Mapping[str, float]], prefix: str | None, timeout: float
) -> list[Worker]:
    """A worker for each task, with the resources that it needs. If any fails, none is left."""
    workers: list[Worker] = []
    try:
        workers.extend(_found_or_made(task, prefix, needs) for task, needs in tasks.items())
        _introduce(workers, timeout)
    except BaseException:
        for each in workers:
            each._end("it never started")
        raise
    return workers


def _introduce(workers: Sequence[Worker], timeout: float) -> None:
    end = time.monotonic() + timeout
    replies = [each._channel.actor.identify.remote() for each in workers]
    for each, reply in zip(workers, replies, strict=True):
        try:
            each._introduce(*ray.get(reply, timeout=max(end - time.monotonic(), 0)))
        except ray.exceptions.GetTimeoutError:
            reason = f"it did not start within {timeout:g} seconds; has a machine its resources?"
            raise gone(each.name, reason) from None
        except ray.exceptions.RayError as error:
            raise gone(each.name, f"it could not start: {error}") from None
