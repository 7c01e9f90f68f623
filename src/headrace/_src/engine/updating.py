"""Runs a function whose updates of variables are left to its caller. See `passes/updates.py`."""

import functools
from collections.abc import Callable, Sequence

from headrace._src.base.dtypes import Array
from headrace._src.core.context import Context
from headrace._src.core.signature import Body
from headrace._src.opkit.core_ops import ELEMENTWISE
from headrace._src.opkit.variables import kept, sealed
from headrace._src.passes.updates import Deferred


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
        self._locks = [variable.lock for variable in deferred.locked]

    def __call__(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        held = 0
        try:
            for lock in self._locks:
                lock.acquire()
                held += 1
            return self._run(context, arguments)
        finally:
            for lock in self._locks[:held]:
                lock.release()

    def _run(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        old = [variable.array for variable in self._variables]
        if [array if array is None else array.shape for array in old] != self._shapes:
            return self._otherwise()(context, arguments)
        results = self._body(context, [*arguments, *old])  # type: ignore[list-item]
        own, new = results[: self._first], results[self._first :]
        # Arithmetic may have been simplified away, and a caller may write to what it has.
        others = {*map(id, arguments), *map(id, own)}
        for variable, array, is_new in zip(self._variables, new, self._is_new, strict=True):
            is_ours = is_new and type(array.base) is not type(array) and id(array) not in others
            variable.write_locked(sealed(array) if is_ours else kept(array))
        return own
