"""Runs a plan's table a step at a time, and notes how long each step takes."""

import ctypes
import re
import time
from collections.abc import Sequence

from headrace._src.executor.recording import NativeStep, Recorder
from headrace._src.jit import threads
from headrace._src.jit.steps import Nest, Step

_FIRST, _STOP = 2, 3  # A call's layout is in `runtime.ll`.


class Stopwatch:
    """Stands in for the pool of threads in one call of a plan."""

    def __init__(self, steps: Sequence[Step], recorder: Recorder) -> None:
        self._pool, self._steps, self._recorder = threads.pool(), steps, recorder
        self.address = self._pool.address
        self.resting, self.wake = self._pool.resting, self._pool.wake

    def enter(self, pool: int, call: int, patience: int) -> int:
        words = (ctypes.c_int64 * (_STOP + 1)).from_address(call)
        first, stop, has_failed, moments = words[_FIRST], words[_STOP], 0, [time.perf_counter()]
        for number in range(first, stop):
            words[_FIRST], words[_STOP] = number, number + 1
            if self._steps[number].is_shared and self.resting:
                self.wake()
            has_failed = self._pool.enter(pool, call, patience)
            moments.append(time.perf_counter())
            if has_failed:
                break
        words[_FIRST], words[_STOP] = first, stop
        for step, start, end in zip(self._steps[first:], moments, moments[1:], strict=False):
            described = NativeStep(id(step), step.name, _kind(step), step.multiply_adds)
            self._recorder.add(described, start, end - start)
        return has_failed


def _kind(step: Step) -> str:
    """A kernel goes by its class, and a nest by its rounds and the kernels in it."""
    if isinstance(step.kernel, Nest):
        return f"{step.tasks} x ({', '.join(dict.fromkeys(map(_kind, step.kernel.steps)))})"
    return " ".join(re.findall("[A-Z][a-z]+", type(step.kernel).__name__)[:-1]).lower()
