"""cffi's view of the table, and the shim's own functions."""

import sys
from typing import Any

ffi: Any
lib: Any
HANDLE_TYPES: frozenset[str]

if (_given := sys.modules.get("_headrace_types")) is not None:
    ffi, lib, HANDLE_TYPES = _given.ffi, _given.lib, _given.handles
else:  # No shim is loaded: a tool or a test imports the bindings.
    from cffi import FFI

    from headrace._src.capi import table

    ffi, lib, HANDLE_TYPES = FFI(), None, table.handle_types()
    ffi.cdef(table.declarations())


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))
