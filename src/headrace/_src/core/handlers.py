"""Who receives a call to an op. With no handler, the op runs at once."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._src.base.dtypes import Array, DType


class Handler:
    """A link in the chain that a user's ops go down: tapes first, and last a trace or the host.

    Passes set the IR's builder as the handler instead. It is no link, and works on IR values.
    """

    parent: "Handler"
    trace: Any = None  # The trace at the end of the chain, if there is one.

    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        """The op's outputs, flat, for flat inputs and complete attributes."""
        return self.parent.apply(op, inputs, attrs)

    def constant(self, array: Array, dtype: DType) -> Any:
        """A tensor of the handler's kind with this value."""
        return self.parent.constant(array, dtype)

    def accessed(self, variable: Any) -> None:
        """Hear that a variable is about to be read."""
        self.parent.accessed(variable)

    def _value_of(self, variable: Any) -> Any:
        """A short cut to a variable's value, for tapes on the host. None asks for the op."""


class _Current(threading.local):
    handler: Any = None
    # What stands for no handler: None, or the host while an executor must get every op.
    idle: Any = None
    scope = ""  # The name scope: empty, or ending in a slash.


current = _Current()


def current_trace() -> Any:
    """The trace that this thread's ops go to, or None if they run."""
    return getattr(current.handler, "trace", None)


@contextlib.contextmanager
def handled_by(handler: Any) -> Iterator[None]:
    """Send this thread's op calls to `handler`."""
    outer, current.handler = current.handler, handler or current.idle
    try:
        yield
    finally:
        current.handler = outer
