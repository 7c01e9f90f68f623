"""Stopping a group of threads together."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.base.errors import OutOfRangeError


class Coordinator:
    """Any thread can ask all to stop. `join` raises the first exception that one reported."""

    def __init__(self, clean_stop_exception_types: Any = None) -> None:
        given = clean_stop_exception_types
        self._clean = (OutOfRangeError,) if given is None else tuple(given)
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._threads: set[threading.Thread] = set()
        self._failure: BaseException | None = None
        self._joined = False

    @property
    def joined(self) -> bool:
        """Whether `join` has ended."""
        return self._joined

    def request_stop(self, ex: Any = None) -> None:
        """Ask the threads to stop. `ex` is the cause: an exception, or `sys.exc_info()`."""
        cause = ex[1] if isinstance(ex, tuple) else ex
        with self._lock:
            if cause is not None and not isinstance(cause, self._clean):
                if self._joined:
                    raise cause
                if not self._stop.is_set():
                    self._failure = cause
            self._stop.set()

    def clear_stop(self) -> None:
        """Start afresh."""
        with self._lock:
            self._failure, self._joined = None, False
            self._stop.clear()

    def should_stop(self) -> bool:
        """Whether a stop has been asked for."""
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        """Wait until a stop is asked for. False if the time ran out first."""
        return self._stop.wait(timeout)

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """Turn an exception in the block into a request to stop."""
        try:
            yield
        except BaseException:
            self.request_stop(sys.exc_info())

    def register_thread(self, thread: threading.Thread) -> None:
        """Make `join` wait for this thread too."""
        with self._lock:
            self._threads.add(thread)

    def raise_requested_exception(self) -> None:
        """Raise the exception that was reported, if one was."""
        if self._failure is not None:
            raise self._failure

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Wait for the threads. After a stop, one that outlives the grace period is an error."""
        with self._lock:
            waited = {*self._threads, *(threads or ())}
        while any(each.is_alive() for each in waited) and not self.wait_for_stop(0.05):
            pass
        deadline = time.monotonic() + stop_grace_period_secs
        for each in filter(threading.Thread.is_alive, waited):
            each.join(max(deadline - time.monotonic(), 0))
        with self._lock:
            self._joined, self._threads = True, set()
        self.raise_requested_exception()
        if (left := sorted(x.name for x in waited if x.is_alive())) and not ignore_live_threads:
            raise RuntimeError(f"these threads did not stop in time: {', '.join(left)}")
