"""Runs a function whose updates of variables are left to its caller. See `passes/updates.py`."""

import functools
import itertools
import operator
import threading
from collections.abc import Callable, Sequence

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.core.context import Context
from headrace._src.core.signature import Body
from headrace._src.opkit.core_ops import ELEMENTWISE
from headrace._src.opkit.queues import wait_slice
from headrace._src.opkit.variables import kept, sealed
from headrace._src.passes.updates import Deferred

_acquire, _release = type(threading.RLock()).acquire, type(threading.RLock()).release
_array_of, _base_of = operator.attrgetter("array"), operator.attrgetter("base")


class Updater:
    """`body` runs the deferred function. `otherwise` makes what runs the original one."""

    def __init__(self, deferred: Deferred, body: Body, otherwise: Callable[[], Body]) -> None:
        self._body, self._otherwise = body, functools.cache(otherwise)
        self._variables = deferred.variables
        self._first = len(deferred.function.results) - len(self._variables)
        self._shapes = [
            each.shape for each in deferred.function.parameters[-len(self._variables) :]
        ]
        self._is_new = [each.op in ELEMENTWISE for each in deferred.function.results[self._first :]]
        self._are_new = all(self._is_new)
        self._locks = [variable.lock for variable in deferred.locked]

    def run(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        # Ctrl-C strikes between bytecodes, so each lock is taken and noted, or freed, within one.
        held: list[bool] = []
        releases = map(_release, itertools.compress(self._locks, held))
        try:
            if context.deadline is None:
                held += map(_acquire, self._locks)
            else:
                self._acquire_in_time(context, held)
            return self._run(context, arguments)
        finally:
            [*releases]  # noqa: B018

    def _acquire_in_time(self, context: Context, held: list[bool]) -> None:
        """Another thread's long step may hold them."""
        for count, lock in enumerate(self._locks):
            while len(held) == count:
                held += filter(None, map(_acquire, [lock], [True], [wait_slice(context)]))

    def _run(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        # Loops are left to `map`, since a step may have hundreds of variables and little else.
        old = [*map(_array_of, self._variables)]
        if [*map(getattr, old, itertools.repeat("shape"), itertools.repeat(None))] != self._shapes:
            return self._otherwise()(context, arguments)
        results = self._body(context, [*arguments, *old])
        own, values = results[: self._first], results[self._first :]
        # Arithmetic may have been simplified away, and a caller may write to what it has.
        others = {*map(id, arguments), *map(id, own)}
        are_views = np.ndarray in map(type, map(_base_of, values))
        if self._are_new and not are_views and others.isdisjoint(map(id, values)):
            for array in values:
                array.setflags(write=False)
        else:
            values = [
                sealed(x)
                if is_new and type(x.base) is not type(x) and id(x) not in others
                else kept(x)
                for x, is_new in zip(values, self._is_new, strict=True)
            ]
        try:
            self._write(values)
        except BaseException:  # Ctrl-C must not leave half of a step's updates.
            self._write(values)
            raise
        return own

    def _write(self, values: Sequence[Array]) -> None:
        for variable, array in zip(self._variables, values, strict=True):
            variable.write_locked(array)
