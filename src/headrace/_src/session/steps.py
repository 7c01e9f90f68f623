"""Runs of a session as TensorFlow's runtime checks them, beneath what its Python layer adds."""

import time
from collections.abc import Sequence
from typing import Any

from headrace._src.base import runtime_metrics
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import cancelled, invalid
from headrace._src.core import cancellation
from headrace._src.core.context import Context
from headrace._src.core.handlers import current, handled_by
from headrace._src.session.editing import check_member
from headrace._src.session.fetching import Fetches
from headrace._src.session.operation import GraphTensor, Operation
from headrace._src.session.session import Session

_MOST_SHAPES = 256


def _check_open(session: Session) -> None:
    if session._closed:
        raise cancelled("the session has been closed")


def _check_once(items: Sequence[Any], verb: str) -> None:
    if len(set(items)) < len(items):
        twice = next(each for each in items if items.count(each) > 1)
        raise invalid(f"{twice.name!r} is {verb} more than once")


class Step:
    """One set of feeds, fetches and targets. Whoever keeps it runs them again with little work."""

    def __init__(
        self,
        session: Session,
        feeds: Sequence[GraphTensor],
        fetches: Sequence[GraphTensor],
        targets: Sequence[Operation],
    ) -> None:
        _check_open(session)
        check_member(session.graph, *feeds, *fetches, *targets)
        _check_once(feeds, "fed")
        self.session = session
        self.feeds, self.fetches, self.targets = tuple(feeds), tuple(fetches), tuple(targets)
        self._managers = (session._closing,)
        self._context = Context(session._resources)
        # By the feeds' shapes, for the session's programs as they were.
        self._known: dict[Any, Any] = {}
        self._programs = session._programs

    def check_dtypes(self, found: Sequence[DType]) -> None:
        for tensor, dtype in zip(self.feeds, found, strict=True):
            if dtype is not tensor.dtype:
                raise invalid(f"{tensor.name!r} must be fed {tensor.dtype.name}, got {dtype.name}")

    def _check_whole(self) -> None:
        if not self.fetches and not self.targets:
            raise invalid("a run needs at least one fetch or target")
        for tensor in set(self.feeds).intersection(self.fetches):
            raise invalid(f"{tensor.name!r} is both fed and fetched")

    def _choose(self, shapes: Any) -> Any:
        """A feed need not have its placeholder's shape. Then no shape is counted on."""
        session = self.session
        _check_open(session)
        self._check_whole()
        fits = all(x.value.admits(shape) for x, shape in zip(self.feeds, shapes, strict=True))
        with handled_by(None):
            entry = session._program((self.feeds, self.fetches, self.targets, (), fits))
        if self._programs is not session._programs or len(self._known) >= _MOST_SHAPES:
            self._known, self._programs = {}, session._programs
        self._known[shapes] = entry
        return entry

    def __call__(self, arrays: list[Array], timeout_ms: int = 0) -> list[Array]:
        """The arrays have the feeds' dtypes. It keeps none, but a result may be a view of one."""
        return self.run(arrays, tuple([array.shape for array in arrays]), timeout_ms)

    def run(self, arrays: list[Array], shapes: Any, timeout_ms: int) -> list[Array]:
        """The same, for a caller who has the arrays' shapes at hand."""
        start, session = time.perf_counter(), self.session
        graph, entry = session._graph, self._known.get(shapes)
        if (
            entry is None
            or self._programs is not session._programs
            or session._edits != graph._edits
            or session._placed != len(graph._operations)
        ):
            entry = self._choose(shapes)
        program, keeps_feeds = entry
        if keeps_feeds:
            arrays = [array.copy() for array in arrays]
        context = self._context
        if (timeout_ms := timeout_ms or session._timeout_ms) > 0:
            context = Context(context.resources, time.monotonic() + timeout_ms / 1000)
        # What `with handled_by(None), session._closing:` does, in a fifth of the time.
        entered, handler = cancellation.entered, current.handler
        managers, entered.managers = entered.managers, self._managers
        if handler is not None:
            current.handler = current.idle
        try:
            results = program(context, arrays)
        finally:
            entered.managers = managers
            if handler is not None:
                current.handler = handler
        runtime_metrics.session_called(time.perf_counter() - start)
        return results

    def start_partial(self) -> str:
        """The handle of a partial run that declares all of these."""
        self._check_whole()
        return self.session.partial_run_setup([*self.fetches, *self.targets], self.feeds)

    def go_on(self, handle: str, arrays: Sequence[Array]) -> list[Array]:
        _check_once(self.fetches, "fetched")
        feeds = {tensor: array.copy() for tensor, array in zip(self.feeds, arrays, strict=True)}
        wanted = Fetches(self.session.graph, [*self.fetches, *self.targets])
        return self.session._go_on(handle, feeds, wanted)
