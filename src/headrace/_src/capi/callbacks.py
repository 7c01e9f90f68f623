"""Calls from the library into a program's own C functions."""

import contextlib
from collections.abc import Iterator
from typing import Any

from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi, lib
from headrace._src.capi.values import error_of


def new_status() -> Any:
    return ffi.gc(lib.TF_NewStatus(), lib.TF_DeleteStatus)


def checked(function: Any, *arguments: Any, after: tuple[Any, ...] = ()) -> Any:
    """Its result, or the error in its status, which goes between `arguments` and `after`."""
    result = function(*arguments, status := new_status(), *after)
    if lib.TF_GetCode(status):
        raise error_of(status)  # type: ignore[misc]
    return result


@contextlib.contextmanager
def lent(type_name: str, item: Any) -> Iterator[int]:
    """A handle that is valid during one callback."""
    number = HANDLES[type_name].add(item)
    try:
        yield number
    finally:
        HANDLES[type_name].pop(number, None)


def c_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def freed_by_caller(data: str | bytes, length: Any = None) -> Any:
    """A copy from `malloc`, with a null at its end. `length` may point to room for its size."""
    data = c_text(data) if isinstance(data, str) else data
    if not (copy := lib.headrace_copy_text(data, len(data))):
        raise MemoryError
    if length:
        length[0] = len(data)
    return copy


def string_view(owner: Any, text: str) -> tuple[Any, int]:
    """A TF_StringView that lives as long as the owner's `texts`."""
    return (held := owner.texts[text]), len(held) - 1
