"""Meetings that a worker holds. Large arrays go by Ray's object store, not through that worker."""

import collections
from collections.abc import Hashable
from typing import Any

import numpy as np
import ray

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError, UnavailableError
from headrace._src.core.meetings import LOCAL_BOARD
from headrace._src.core.tensor import local_task
from headrace._src.devices.cluster import wire
from headrace._src.devices.cluster.ray_runtime import gate

_INLINE = 1 << 16  # Bytes. Up to this, an array is cheaper to bring along than to store.


class _Own:
    token = ""  # That of the worker in this process, if there is one.


own = _Own()
# The names of this client's last channels to be lost. What came by one may still be at a meeting.
lost_channels: collections.deque[str] = collections.deque(maxlen=64)


def gone(task: str, reason: Any) -> OpError:
    """The error for a task that cannot be reached."""
    if isinstance(reason, ray.exceptions.RayActorError):
        reason = "its process has died or cannot be reached"
    error = UnavailableError(None, None, f"the task {task} is unavailable: {reason}")
    error._located = True
    return error


class RemoteBoard:
    def __init__(self, actor: Any, task: str, token: str, party: str = "") -> None:
        self._actor, self._task, self._token, self._party = actor, task, token, party
        self._lost = tuple(lost_channels)

    def sent_by(self, channel: str) -> "RemoteBoard":
        """The same board, for one call on the worker at the end of that channel."""
        return RemoteBoard(self._actor, self._task, self._token, channel)

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._token == own.token:
            return getattr(LOCAL_BOARD, method)(*arguments)
        try:
            with gate:
                result = ray.get(self._actor.meet.remote(method, arguments))
        except ray.exceptions.RayError as error:
            raise gone(self._task, error) from None
        if isinstance(result, OpError):
            raise result
        return result

    def arrive(self, key: Hashable, size: int, brought: Any) -> Any:
        lost = self._lost if self._party else tuple(lost_channels)
        return self._call("arrive", key, size, brought, self._party, lost)

    def wait(self, ticket: int) -> Any:
        return self._call("wait", ticket)

    def leave(self, ticket: int, timeout: float | None) -> Any:
        return self._call("leave", ticket, timeout)

    def share(self, array: Array) -> Any:
        if array.nbytes <= _INLINE or array.dtype.hasobject:
            return wire.packed(array)
        with gate:
            return ray.put(array), local_task.name

    def fetch(self, shared: Any) -> Array:
        if type(shared) is not tuple:
            return wire.unpacked(shared)
        try:
            with gate:
                return np.asarray(ray.get(shared[0]))
        except ray.exceptions.RayError as error:
            raise gone(shared[1], type(error).__name__) from None
