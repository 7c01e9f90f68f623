"""Remote workers through a ServerDef.

The process has one cluster, with a worker for each task that any context names. The addresses are
never contacted: they only tell whether a task is still the same one.
"""

import collections
import contextlib
import ctypes
import functools
import signal
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from headrace._src.base.errors import UnavailableError, invalid, unimplemented
from headrace._src.capi.bindings.eager_contexts import Context
from headrace._src.capi.bindings.servers import Server
from headrace._src.capi.bindings.sessions import served
from headrace._src.capi.native import ffi, lib
from headrace._src.capi.values import new_buffer, parse
from headrace._src.core import device_names, device_registry
from headrace._src.core.tensor import HOST
from headrace._src.devices.cluster import connecting
from headrace._src.devices.cluster.connecting import Cluster
from headrace._src.devices.cluster.connecting import _task_name as task_name
from headrace._src.formats import messages

_PATIENCE = 120.0  # Seconds that workers may take to start, whatever shorter time is asked for.
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class _View(NamedTuple):
    """What one context's ServerDef says."""

    local: str
    addresses: dict[tuple[str, int], str]  # Of the other tasks, by job and number.
    is_isolated: bool


_lock = threading.RLock()
_views: dict[Context, _View] = {}  # The last one names this process.
_clusters: list[Cluster] = []  # One or none.
_picked = collections.deque[int](maxlen=256)
# Ray's processes are killed when the thread that started them ends, and a caller's may.
_starter = ThreadPoolExecutor(1, "headrace-cluster-start")


@contextlib.contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Ray installs its own, and Python knows nothing of a C program's."""
    sigaction = ctypes.CDLL(None).sigaction
    before = {int(each): ctypes.create_string_buffer(256) for each in signal.valid_signals()}
    for number, action in before.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, action in before.items():
            sigaction(number, action, None)


def _close() -> None:
    with _lock, _signal_handlers_kept():
        while _clusters:
            _clusters.pop().close()


@functools.cache
def _close_at_exit() -> Any:
    lib.headrace_at_exit(callback := ffi.callback("void (*)(void)", _close))
    return callback


def _follow(views: dict[Context, _View], timeout: float = _PATIENCE) -> None:
    """Give the process the workers of these views. If that fails, nothing changes."""
    jobs: dict[str, list[int]] = {}
    for job, index in sorted({task for view in views.values() for task in view.addresses}):
        jobs.setdefault(job, []).append(index)
    local = [*views.values()][-1].local if views else device_names.task_of(HOST)
    if not jobs:
        _close()
        if not connecting._open:  # With no workers, Ray is not needed.
            device_registry.set_cluster(local, ())
    elif _clusters:
        cluster = _clusters[0]
        before, cluster._local = cluster._local, local
        try:
            cluster.update(jobs, timeout=timeout)
        except BaseException:
            cluster._local = before
            raise
    else:
        with _signal_handlers_kept():
            _clusters.append(
                _starter.submit(Cluster, jobs, None, None, {}, local, timeout).result()
            )
        _close_at_exit()
    _views.clear()
    _views.update(views)


def _view_of(proto: bytes) -> _View:
    Server(proto)  # It checks the protocol and this process's own task.
    definition = parse("ServerDef", proto)
    own = definition.job_name, definition.task_index
    tasks = {(job.name, x): job.tasks[x] for job in definition.cluster.job for x in job.tasks}
    del tasks[own]
    for task, address in tasks.items():
        host, _, port = address.rpartition(":")
        # A program that runs its own servers means that a task without one is down.
        if served and host in _LOOPBACK and f"grpc://localhost:{port}" not in served:
            message = f"no server of this process has been started for {task_name(*task)}"
            raise UnavailableError(None, None, f"{message}, at {address}")
    return _View(task_name(*own), tasks, definition.default_session_config.isolate_session_state)


def _leave(context: Context) -> None:
    with _lock:
        _follow({each: view for each, view in _views.items() if each is not context})


def TFE_ContextSetServerDefWithTimeout(
    context: Context, keep_alive: int, proto: bytes, timeout_ms: int = 0, *retrying: Any
) -> None:
    view = _view_of(proto)
    context._executor.wait()
    with _lock:
        others = {each: x for each, x in _views.items() if each is not context}
        for other in others.values():
            if (view.is_isolated or other.is_isolated) and view.addresses.keys() & other.addresses:
                raise unimplemented("contexts that name the same task cannot isolate their state")
        before = {task: x for each in _views.values() for task, x in each.addresses.items()}
        is_new = context not in _views
        _follow(others | {context: view}, max(timeout_ms / 1000, _PATIENCE))
        for task, address in view.addresses.items():
            if before.get(task, address) != address:
                _clusters[0].replace(task_name(*task))
    if is_new:
        context.endings.append(functools.partial(_leave, context))
    context.cache.clear()


TFE_ContextSetServerDef = TFE_ContextSetServerDefWithTimeout
TFE_ContextSetServerDefWithTimeoutAndRetries = TFE_ContextSetServerDefWithTimeout


def _own_view(context: Context) -> _View:
    if (view := _views.get(context)) is None:
        raise invalid("the context has no ServerDef yet: call TFE_ContextSetServerDef first")
    return view


def TFE_ContextUpdateServerDefWithTimeout(context: Context, *arguments: Any) -> None:
    _own_view(context)
    TFE_ContextSetServerDefWithTimeout(context, *arguments)


TFE_ContextUpdateServerDef = TFE_ContextUpdateServerDefWithTimeout


def TFE_ContextCheckAlive(context: Context, name: str) -> bool:
    view, task = _own_view(context), device_names.merged("/replica:0", name)
    for worker in (each for cluster in _clusters for each in cluster.workers):
        if worker.name == task:
            return worker.is_alive()
    if task != view.local:
        raise invalid(f"the cluster has no worker {name!r}")
    return True


def TFE_GetServerDef(text: str) -> Any:
    from google.protobuf import text_format

    try:
        return new_buffer(text_format.Parse(text, messages.ServerDef()))
    except text_format.ParseError as error:
        raise invalid(f"the text is not a valid ServerDef: {error}") from None


def TF_PickUnusedPortOrDie() -> int:
    """It is none of the last few, which their takers may not have bound yet."""
    while True:
        with _lock, socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            if (port := probe.getsockname()[1]) not in _picked:
                _picked.append(port)
                return port
