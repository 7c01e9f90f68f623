"""The Python objects that C holds.

A handle is a number that is never used twice, so a stale or wrong pointer is an error, not a crash.
"""

import itertools
from collections.abc import Callable
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi.native import HANDLE_TYPES

# Aligned and far from zero, as Go's collector wants of anything that is typed as a pointer.
_next_handle = itertools.count(1 << 52, 16).__next__


class Handles(dict[int, Any]):
    """The live objects of one C type."""

    def __init__(self, type_name: str) -> None:
        self._type_name = type_name
        self.find_elsewhere: Callable[[int], Any] = lambda handle: None

    def __missing__(self, handle: int) -> Any:
        if (found := self.find_elsewhere(handle)) is not None:
            return found
        cause = "has been deleted, or is none" if handle else "is null"
        raise invalid(f"the {self._type_name} {cause}")

    def add(self, item: Any) -> int:
        self[handle := _next_handle()] = item
        return handle

    def take(self, handle: int) -> Any:
        """The object, whose handle ends here."""
        return self.pop(handle) if handle in self else self[handle]


HANDLES = {name: Handles(name) for name in HANDLE_TYPES}
# As in TensorFlow, one object may go by either of two types.
HANDLES["TFE_OpAttrs"] = HANDLES["TFE_Op"]
HANDLES["TF_AbstractTensor"] = HANDLES["TFE_TensorHandle"]
HANDLES["TF_ExecutionContext"] = HANDLES["TFE_Context"]
