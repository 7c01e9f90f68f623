"""Where the participants of a collective find each other.

A meeting that ends, well or badly, leaves nothing behind, so the next one starts afresh.
"""

import itertools
import threading
import time
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

from headrace._src.base import forks
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import (
    OpError,
    UnavailableError,
    cancelled,
    deadline_exceeded,
    invalid,
)
from headrace._src.core.context import Context

DEFAULT_TIMEOUT = 60.0  # Seconds for which a participant waits, unless its op says otherwise.
_PATIENCE = 0.02  # Seconds between two looks at whether a wait has been cancelled.


class _Meeting:
    def __init__(self, key: Hashable, size: int) -> None:
        self.key, self.size = key, size
        self.present: dict[int, Any] = {}
        self.parties: dict[int, str] = {}  # By ticket.
        self.failure: tuple[type[Any], str] | None = None
        self.is_over = threading.Event()


class Board:
    """The meetings that this process holds. One in another process has the same methods."""

    def __init__(self) -> None:
        self._lock = forks.lock()
        self._open: dict[Hashable, _Meeting] = {}
        self._tickets: dict[int, _Meeting] = {}
        self._numbers = itertools.count()

    def arrive(
        self, key: Hashable, size: int, brought: Any, party: str = "", lost: Collection[str] = ()
    ) -> tuple[int, dict[int, Any] | None]:
        """A ticket, and what `wait` gives for it. The parties in `lost` will never leave."""
        with self._lock:
            if lost and key in self._open:
                self._dismiss(self._open[key], lost)
            ticket = next(self._numbers)
            meeting = self._tickets[ticket] = self._open.setdefault(key, _Meeting(key, size))
            meeting.present[ticket], meeting.parties[ticket] = brought, party
            if size != meeting.size:
                sizes = f"got {meeting.size} and {size}"
                self._end(meeting, invalid(f"all participants must give one group size, {sizes}"))
            elif len(meeting.present) == size:
                self._end(meeting, None)
        return ticket, self.wait(ticket)

    def wait(self, ticket: int) -> dict[int, Any] | None:
        """What each has brought, by ticket; or None if some are still missing after a moment."""
        meeting = self._tickets[ticket]
        # Each look may be a call from another process, so a crowd has to look less often.
        if not meeting.is_over.wait(_PATIENCE * min(max(meeting.size / 4, 1), 16)):
            return None
        return self.leave(ticket, None)

    def leave(self, ticket: int, timeout: float | None) -> dict[int, Any]:
        """Stop waiting, as the timeout is over or else by choice. That fails an open meeting."""
        with self._lock:
            meeting = self._tickets.pop(ticket)
            if not meeting.is_over.is_set():
                came = f"only {len(meeting.present)} of {meeting.size} participants came"
                late = deadline_exceeded(f"{came} within {timeout or 0:g} seconds")
                self._end(meeting, late if timeout else cancelled("a participant was cancelled"))
        if meeting.failure:
            raise meeting.failure[0](None, None, meeting.failure[1])
        return meeting.present

    def _dismiss(self, meeting: _Meeting, lost: Collection[str]) -> None:
        """What a dead worker has brought must not count in the next collective with its key."""
        if stale := [ticket for ticket, party in meeting.parties.items() if party in lost]:
            for ticket in stale:
                del self._tickets[ticket]
            self._end(meeting, UnavailableError(None, None, "a participant's task has been lost"))

    def _end(self, meeting: _Meeting, error: OpError | None) -> None:
        del self._open[meeting.key]
        meeting.failure = None if error is None else (type(error), error.message)
        meeting.is_over.set()

    def count(self) -> int:
        """How many meetings wait for somebody."""
        return len(self._open)

    def share(self, array: Array) -> Any:
        """What to bring to a meeting, so that the others can `fetch` the array."""
        return array

    def fetch(self, shared: Any) -> Array:
        """The array. It may be a view of memory that should soon be given back."""
        return shared


LOCAL_BOARD = Board()


class Member(NamedTuple):
    """One component of a parallel device, for the length of one op or call."""

    call: Hashable
    rank: int
    size: int
    board: Any
    refusal: str = ""  # Why these components can never meet.


class _Here(threading.local):
    member: Member | None = None
    device = ""  # The full name, if the thread runs ops for another device than the host.
    board: Any = LOCAL_BOARD  # For groups that are known by a key. A cluster sets the class's.


here = _Here()


def meet(
    board: Any, key: Hashable, size: int, brought: Any, timeout: float, context: Context
) -> tuple[list[Any], int]:
    """What everybody has brought, in the order of arrival, and this participant's place in it."""
    context.remaining()
    timeout = timeout or DEFAULT_TIMEOUT
    end = time.monotonic() + timeout
    ticket, present = board.arrive(key, size, brought)
    while present is None:
        try:
            context.remaining()
        except BaseException as reason:
            try:
                present = board.leave(ticket, None)  # The others may have come at that moment.
            except OpError:
                raise reason from None
            if not isinstance(reason, OpError):
                raise
        else:
            present = board.wait(ticket) if time.monotonic() < end else board.leave(ticket, timeout)
    return list(present.values()), list(present).index(ticket)
