"""The storage behind a variable, whether a graph reaches it by resource or by TF1 reference."""

import threading

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import failed_precondition

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # The shared name that means "not shared".


class _Writes:
    count = 0


# Lets a caller see with one comparison that no variable anywhere has changed.
writes = _Writes()


class VariableState:
    """Holds an array that is replaced, never changed, so a value once read stays as it was."""

    def __init__(self, name: str, dtype: DType) -> None:
        self.name = name
        self.dtype = dtype
        self.array: Array | None = None
        self.version = 0
        self.lock = threading.RLock()  # Held across a read and the write that depends on it.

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
