"""Lets a timeout, a cancellation or Ctrl-C end a long native call.

Now and then the calling thread calls back into Python, which runs any signal handlers that are
due. If nothing raises, the native code goes on. No signal handler of ours is needed.
"""

import ctypes
from collections.abc import Iterator

from headrace._src.base.dtypes import Array
from headrace._src.core.context import Context

# Nanoseconds between two looks. Each may wait 5 ms for the interpreter, if other threads are busy.
PATIENCE = 50_000_000
_CALLBACK, _PATIENCE = 4, 5  # A call's layout is in `runtime.ll`.
_CALLBACK_TYPE = ctypes.CFUNCTYPE(None)


def patience(context: Context) -> int:
    """Nanoseconds until the next look. Raises if the call has to end."""
    left = context.remaining()
    return PATIENCE if left is None else int(min(left * 1e9 + 1, PATIENCE))


class Lookout:
    """For one table of steps, until a call of it is stopped. Its user sets `context`."""

    __slots__ = ("context", "error")
    context: Context

    def __init__(self) -> None:
        self.error: BaseException = KeyboardInterrupt()  # Only a second Ctrl-C leaves it so.

    def attach(self, call: Array) -> object:
        """Have the call look up. The result must be kept for as long as the call is."""
        looks = self._looks(call)
        next(looks)
        callback = _CALLBACK_TYPE(looks.__next__)
        # `ctypes.cast` would put the callback in a cycle, and so keep the context alive.
        call[_CALLBACK] = ctypes.c_void_p.from_address(ctypes.addressof(callback)).value
        return callback

    def _looks(self, call: Array) -> Iterator[None]:
        # A generator resumes inside its `try`. A function would meet a pending Ctrl-C as it starts,
        # before any `try`, and ctypes would print the exception and drop it.
        try:
            yield
            while True:
                call[_PATIENCE] = patience(self.context)
                yield
        except GeneratorExit:
            raise
        except BaseException as error:
            call[_PATIENCE], self.error = 0, error
        yield

    def cause(self) -> BaseException:
        """What stopped the call. Its traceback leads here, so keeping it would make a cycle."""
        try:
            return self.error
        finally:
            del self.error
