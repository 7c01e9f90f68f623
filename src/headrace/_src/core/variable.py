"""The storage behind a variable, whether a graph reaches it by resource or by TF1 reference."""

from collections.abc import Callable
from typing import Any

from headrace._src.base import forks
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import failed_precondition

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # The shared name that means "not shared".


class _Writes:
    count = 0


# Lets a caller see with one comparison that no variable anywhere has changed.
writes = _Writes()


class _Fetched:
    """Gives `array` where a variable has none of its own, as an accelerator wrote it last."""

    def __get__(self, variable: Any, kind: Any = None) -> Any:
        if variable is None:
            return self
        with variable.lock:
            if "array" not in vars(variable):
                variable.array = variable._fetch(variable._resident[2])
            return vars(variable)["array"]


class VariableState:
    """Holds an array that is replaced, never changed, so a value once read stays as it was."""

    array: Array | None = _Fetched()  # type: ignore[assignment]
    _resident: tuple[int, Any, Any] = (-1, None, None)  # A version, an accelerator, and its copy.

    def __init__(self, name: str, dtype: DType) -> None:
        self.name = name
        self.dtype = dtype
        self.array = None
        self.version = 0
        self.lock = forks.reentrant_lock()  # Held across a read and the write that depends on it.

    def read(self) -> Array:
        if (array := self.array) is None:
            raise failed_precondition(f"the variable {self.name!r} has no value yet")
        return array

    def write(self, array: Array | None) -> None:
        """Take `array`, which nobody may change afterwards. None leaves the variable unset."""
        with self.lock:
            self.write_locked(array)

    def write_locked(self, array: Array | None) -> None:
        """The same, for a caller that holds the lock."""
        self.array = array
        self.version += 1
        writes.count += 1

    @property
    def shape(self) -> tuple[int, ...] | None:
        """That of the value, wherever it is, or None if there is none."""
        version, _, copy = self._resident
        held = copy if version == self.version else self.array
        return None if held is None else held.shape

    def resident_on(self, accelerator: Any, send: Callable[[Array], Any]) -> Any:
        """The value in an accelerator's memory. It is sent there only if it has changed."""
        version, holder, copy = self._resident
        if version != self.version or holder is not accelerator:
            version = self.version  # First, so that a write meanwhile makes the copy stale.
            copy = send(self.read())
            if self.lock.acquire(blocking=False):  # A caller may hold other variables' locks.
                if version == self.version:
                    self._resident = version, accelerator, copy
                self.lock.release()
        return copy

    def write_resident(self, accelerator: Any, copy: Any, fetch: Callable[[Any], Array]) -> None:
        """Take a value in an accelerator's memory. The host fetches it when it next looks."""
        with self.lock:
            self._resident, self._fetch = (self.version + 1, accelerator, copy), fetch
            vars(self).pop("array", None)
            self.version += 1
            writes.count += 1
