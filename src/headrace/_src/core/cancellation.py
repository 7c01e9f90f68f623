"""Ending calls that are under way."""

import math
import threading
from typing import Any, Self

from headrace._src.base.errors import cancelled


class _Entered(threading.local):
    managers: tuple["CancellationManager", ...] = ()


entered = _Entered()


def check() -> None:
    """Raise if this thread's work has been cancelled."""
    for manager in entered.managers:
        if manager._is_cancelled:
            raise cancelled("the call was cancelled")


def endless_deadline() -> float | None:
    """For a call that starts with no timeout. With any deadline, it looks up between its steps."""
    if not entered.managers:
        return None
    check()
    return math.inf


class CancellationManager:
    """Lets any thread end the function calls that are made inside `with manager:`.

    They raise CancelledError, even from within a loop or a wait on a queue. A single op that does
    not wait takes no notice.
    """

    def __init__(self) -> None:
        self._is_cancelled = False

    @property
    def is_cancelled(self) -> bool:
        """Whether `start_cancel` has been called."""
        return self._is_cancelled

    def start_cancel(self) -> None:
        """Cancel the calls that are under way, and all later ones. It does not wait for them."""
        self._is_cancelled = True

    def __enter__(self) -> Self:
        entered.managers += (self,)
        return self

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        entered.managers = entered.managers[:-1]
