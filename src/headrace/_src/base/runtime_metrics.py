"""The metrics that the runtime reports about itself.

A call may take only microseconds, so it does no more than note its time and tick a tally. The
counters are worked out from those when someone reads them.
"""

import collections
import functools
import itertools
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from headrace._src.base.histograms import LOCK, ExponentialBuckets
from headrace._src.base.monitoring import Counter, Key, Sampler

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SECONDS = ExponentialBuckets(1e-6, 2, 28)  # Up to 134 s.
_FEWEST_TO_SWEEP = 256


class _CountOf(Counter):
    """How many values a sampler has seen."""

    def __init__(self, name: str, description: str, sampler: Sampler) -> None:
        self._sampler = sampler
        super().__init__(name, description, *sampler._labels)

    def _snapshot(self) -> dict[Key, Any]:
        return {key: histogram.num for key, histogram in self._sampler._snapshot().items()}


class _Tally:
    def __init__(self, owner: object, ops: Iterable[str]) -> None:
        self.owner, self.ops = weakref.ref(owner), collections.Counter(ops)
        self.ticks = itertools.count()  # `next` on it is atomic.
        self.settled = 0


class _OpCounter(Counter):
    def __init__(self, name: str, description: str) -> None:
        self._tallies: collections.deque[_Tally] = collections.deque()
        self._sweep_at = _FEWEST_TO_SWEEP
        super().__init__(name, description, "op")

    def ticker(self, owner: object, ops: Iterable[str]) -> Callable[[], int]:
        """A function that counts each of `ops` once more, for as long as `owner` lives."""
        tally = _Tally(owner, ops)
        self._tallies.append(tally)
        if len(self._tallies) >= self._sweep_at:
            self._snapshot()  # It drops the tallies of the dead.
        return tally.ticks.__next__

    def _snapshot(self) -> dict[Key, Any]:
        with LOCK:
            for _ in range(len(self._tallies)):
                tally = self._tallies.popleft()
                if tally.owner() is not None:
                    self._tallies.append(tally)
                if runs := next(tally.ticks) - tally.settled:
                    for op, count in tally.ops.items():
                        self.get_cell(op).increase_by(runs * count)
                tally.settled += runs + 1  # Reading it was a tick too.
            self._sweep_at = max(_FEWEST_TO_SWEEP, 2 * len(self._tallies))
            return super()._snapshot()


def _adder(sampler: Sampler, *labels: str) -> Callable[[float], None]:
    return sampler._values[sampler._opened(labels)].add


def _timing(
    add: Callable[[float], None],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator that adds the time of each call that succeeds."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def timed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            add(time.perf_counter() - start)
            return result

        return timed

    return decorate


_load_seconds = Sampler("/headrace/load_seconds", _SECONDS, "The time to load a model.")
_loads = _CountOf("/headrace/loads", "Models loaded.", _load_seconds)
_call_seconds = Sampler("/headrace/call_seconds", _SECONDS, "The time of a call.", "kind")
_calls = _CountOf("/headrace/calls", "Calls of models, functions and sessions.", _call_seconds)
_compile_seconds = Sampler(
    "/headrace/compile_seconds", _SECONDS, "The time to compile a part for one set of shapes."
)
_kernel_cache = Counter(
    "/headrace/kernel_cache", "Look-ups of native code in the cache on disk.", "result"
)

# Each of these is given a time, in seconds.
model_called = _adder(_call_seconds, "model")
function_called = _adder(_call_seconds, "function")
session_called = _adder(_call_seconds, "session")

counted_as_load = _timing(_adder(_load_seconds))
counted_as_compiling = _timing(_adder(_compile_seconds))

traces = Counter("/headrace/traces", "Traces of Python functions.").get_cell()
cache_hits = _kernel_cache.get_cell("hit")
cache_misses = _kernel_cache.get_cell("miss")
uncompiled_ops = _OpCounter(
    "/headrace/uncompiled_ops", "Ops of graphs that ran outside native plans."
)
