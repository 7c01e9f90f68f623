"""Starts or joins Ray for as long as any cluster needs it.

By default Ray reports its use, finds its own address by connecting towards a public one, and asks
a cloud's metadata server about the machine. A Ray that is started here does none of that.
"""

import contextlib
import importlib
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

from headrace._src.base.errors import UnavailableError, failed_precondition, unimplemented

NAMESPACE = "headrace"
_LOCAL_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback only.
}
_LONGEST_USE = 10.0  # Seconds for which the end of Ray waits for other threads.
_lock = threading.Lock()


class _State:
    users = 0
    is_ours = False  # Or the program has called `ray.init` itself.
    folder: str | None = None  # The logs and sockets of a Ray that was started here.


_state = _State()


class _Gate:
    """Around a use of Ray that may meet its end. After that, Ray would crash or start anew."""

    def __init__(self) -> None:
        self.is_shut = False
        self.inside: list[None] = []

    def __enter__(self) -> None:
        self.inside.append(None)
        if self.is_shut:
            self.inside.pop()
            raise UnavailableError(None, None, "the cluster has been closed")

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        self.inside.pop()


gate = _Gate()


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """Ray's processes inherit these."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _own_signal_handler() -> Iterator[None]:
    """`ray.init` replaces the program's handler of SIGTERM."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _imported() -> Any:
    try:
        return importlib.import_module("ray")
    except ModuleNotFoundError as error:
        if error.name != "ray":
            raise
        raise unimplemented("a cluster needs Ray: pip install 'headrace[cluster]'") from None


@contextlib.contextmanager
def _loopback_only() -> Iterator[None]:
    with _environment(_LOCAL_SWITCHES):
        # Ray reads a switch when it is imported, which the program may have done already.
        constants = importlib.import_module("ray._private.ray_constants")
        with _replaced(constants, "ENABLE_RAY_CLUSTER", False):
            yield


def _join(ray: Any, address: str, timeout: float) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto":  # Ray itself would go on trying for minutes.
        socket.create_connection((host.strip("[]"), int(port)), timeout).close()
    is_local = host in ("127.0.0.1", "localhost", "[::1]")
    with _loopback_only() if is_local else contextlib.nullcontext():
        ray.init(address=address, log_to_driver=False, logging_level="ERROR")


def _start_local(ray: Any, workers: int) -> None:
    node = importlib.import_module("ray._private.node").Node
    _state.folder = tempfile.mkdtemp(prefix="hr")  # Short, as the paths of sockets must be.
    with contextlib.ExitStack() as stack:
        stack.enter_context(_loopback_only())
        # The API server asks for the cloud's metadata. The monitors serve nothing that is used.
        for name in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(_replaced(node, name, lambda *args, **kwargs: None))
        # With the dashboard's packages installed, the node's agent would serve HTTP and probe too.
        utilities = importlib.import_module("ray._private.utils")
        stack.enter_context(_replaced(utilities, "get_dashboard_dependency_error", ImportError))
        ray.init(
            address="local",
            num_cpus=workers,  # So many processes are started ahead. A worker reserves none.
            num_gpus=0,
            resources={"TPU": 0},
            include_dashboard=False,
            log_to_driver=False,
            logging_level="ERROR",
            _temp_dir=_state.folder,
            # Both only feed the dashboard, and they slow every call.
            _system_config={
                "enable_metrics_collection": False,
                "task_events_report_interval_ms": 0,
            },
        )


def acquire(address: str | None, workers: int, timeout: float) -> None:
    with _lock:
        ray = _imported()
        if not ray.is_initialized():
            try:
                with _own_signal_handler():
                    if address is None:
                        _start_local(ray, workers)
                    else:
                        _join(ray, address, timeout)
            except BaseException as error:
                _stop(ray)
                if address is not None and isinstance(error, OSError):
                    message = f"no Ray cluster answers at {address!r}: {error}"
                    raise UnavailableError(None, None, message) from None
                raise
            _state.is_ours = True
        elif address not in (None, "auto", current_address()) and _state.is_ours:
            raise failed_precondition(f"this process is using the Ray at {current_address()}")
        _state.users += 1
        gate.is_shut = False


def release() -> None:
    with _lock:
        _state.users -= 1
        if not _state.users and _state.is_ours:
            _stop(_imported())


def _stop(ray: Any) -> None:
    gate.is_shut, end = True, time.monotonic() + _LONGEST_USE
    while gate.inside and time.monotonic() < end:
        time.sleep(0.01)
    ray.shutdown(wait_for_processes=True)
    if _state.folder is not None:
        shutil.rmtree(_state.folder, ignore_errors=True)
    _state.is_ours, _state.folder = False, None


def current_address() -> str:
    return _imported().get_runtime_context().gcs_address
