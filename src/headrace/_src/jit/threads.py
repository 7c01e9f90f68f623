"""The pool of threads that share large steps. `runtime.ll` holds its native half.

Workers are Python threads that spin in native code while there is work, and otherwise sleep on a
Python lock, so that no call here is particular to one operating system's threads.
"""

import atexit
import ctypes
import functools
import os
import threading
import time
from pathlib import Path

import numpy as np

from headrace._src.base import forks, settings
from headrace._src.jit import native
from headrace._src.jit.memory import address_of, aligned_zeros
from headrace._src.jit.table import FUEL
from headrace._src.jit.target import Target

_OWNED, _THREADS, _MAY_CALL_BACK, _FIRST_TASKS, _WORDS_PER_THREAD = 32, 33, 37, 48, 16
_ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


def runtime_text(target: Target) -> str:
    text = Path(__file__).with_name("runtime.ll").read_text(encoding="utf-8")
    text = text.replace("FUEL", str(FUEL))
    if target.is_x86:
        pause, declaration = "@llvm.x86.sse2.pause()", "@llvm.x86.sse2.pause()"
    elif target.triple.startswith(("aarch64", "arm64")):
        pause, declaration = "@llvm.aarch64.isb(i32 15)", "@llvm.aarch64.isb(i32)"
    else:
        return text.replace("PAUSE", "")
    return f"{text.replace('PAUSE', f'call void {pause}')}\ndeclare void {declaration}"


class Pool:
    def __init__(self) -> None:
        self.size = settings.threads.started = settings.thread_count()
        self.enter = _ENTRY_TYPE(native.load(runtime_text(native.host()), native.host()))
        self._words = aligned_zeros(
            _FIRST_TASKS + _WORDS_PER_THREAD * self.size, np.dtype(np.int64)
        )
        self.address = address_of(self._words)
        library = ctypes.CDLL(None)
        self._system = [
            ctypes.cast(library.sched_yield, ctypes.c_void_p).value,
            ctypes.cast(library.clock_gettime, ctypes.c_void_p).value,
            time.CLOCK_MONOTONIC,
        ]
        self._reset()
        # A daemon thread may be in a call while the interpreter shuts down.
        atexit.register(self._words.__setitem__, _MAY_CALL_BACK, False)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """Start with no workers, as a forked child does too."""
        self._words[:] = 0
        self._words[_THREADS : _MAY_CALL_BACK + 1] = [self.size, *self._system, True]
        # What to call to get each resting worker going: first its start, later its lock's release.
        self.resting = [
            threading.Thread(target=self._serve, args=[n], name=f"headrace-{n}", daemon=True).start
            for n in range(1, self.size)
        ]

    def wake(self) -> None:
        try:
            while True:
                self.resting.pop()()
        except (IndexError, RuntimeError):  # None is left, or the system allows no more threads.
            return

    def _serve(self, number: int) -> None:
        bell = threading.Lock()
        bell.acquire()
        while True:
            self.enter(self.address, None, number)
            # A call may have begun while this thread waited for the interpreter.
            if not self._words[_OWNED]:
                self.resting.append(bell.release)
                bell.acquire()


_only_pool, _starting = functools.cache(Pool), forks.lock()


def pool() -> Pool:
    with _starting:
        return _only_pool()
