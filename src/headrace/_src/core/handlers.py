"""Who receives a call to an op. With no handler, the op runs at once."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from headrace._src.base.dtypes import Array, DType


class Handler(Protocol):
    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        """The op's outputs, flat, for flat inputs and complete attributes."""

    def constant(self, array: Array, dtype: DType) -> Any:
        """A tensor of the handler's kind with this value."""


class _Current(threading.local):
    handler: Handler | None = None


current = _Current()


@contextlib.contextmanager
def handled_by(handler: Handler | None) -> Iterator[None]:
    """Send this thread's op calls to `handler`."""
    outer, current.handler = current.handler, handler
    try:
        yield
    finally:
        current.handler = outer
