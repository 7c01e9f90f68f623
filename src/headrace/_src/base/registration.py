"""What every way of extending Headrace returns."""

from collections.abc import Callable
from typing import Any, Self


class Registration:
    """Undoes one registration when told to, or at the end of a `with` block; not when dropped."""

    def __init__(self, undo: Callable[[], Any]) -> None:
        self._undo: Callable[[], Any] | None = undo

    def undo(self) -> None:
        """Take the registration back. A second call does nothing."""
        undo, self._undo = self._undo, None
        if undo is not None:
            undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        self.undo()
