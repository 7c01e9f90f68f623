"""The lists of ops and kernels, and libraries that add to them."""

import ctypes
from collections.abc import Callable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import not_found
from headrace._src.capi import boundary, tensors
from headrace._src.capi.native import ffi, lib
from headrace._src.capi.values import new_buffer, parse, present
from headrace._src.core import registry
from headrace._src.formats import messages
from headrace._src.formats.tensors import to_array
from headrace._src.session.library import GraphLibrary

_libraries: dict[Any, tuple[Any, bytes]] = {}  # Each stays loaded, with the ops that it added.


def headrace_forget_tensor(data: Any, length: int, argument: Any) -> None:
    tensors.forget(data)


def TF_TensorFromProto(data: Any, target: Any) -> None:
    proto = parse("TensorProto", data)
    made = tensors.owned(tensors.new_tensor(to_array(proto), dtypes.from_number(proto.dtype)))
    if not lib.headrace_assign_tensor(target, made):
        raise MemoryError


def TF_RegisterLogListener(listener: Any) -> None:
    boundary.log_listeners.append(present(listener, "listener"))


def _public_names() -> list[str]:
    return [name for name in registry.names() if not name.startswith("_")]


def _op_list(names: list[str]) -> Any:
    return messages.OpList(op=list(map(GraphLibrary().op_def, names)))


def TF_GetAllOpList() -> Any:
    return new_buffer(_op_list(_public_names()))


def opened_library(path: str) -> ctypes.CDLL:
    try:
        # cffi holds the GIL while it loads, and so would the library's calls back into Python.
        return ctypes.CDLL(path)
    except OSError as error:
        hint = " Ops that are built on TensorFlow's C++ classes cannot be loaded."
        raise not_found(f"{error}.{hint * ('undefined symbol: _Z' in str(error))}") from None


def loaded_ops(load: Callable[[], ctypes.CDLL]) -> Any:
    """The TF_Library. A library adds its ops, through this API, while it is being loaded."""
    before = set(registry.names())
    library = load()
    added = _op_list([name for name in registry.names() if name not in before]).SerializeToString()
    return _libraries.setdefault(library._handle, (ffi.from_buffer(added), added))


def TF_LoadLibrary(path: str) -> Any:
    return loaded_ops(lambda: opened_library(path))


def TF_GetOpList(library: tuple[Any, bytes]) -> tuple[Any, ...]:
    return library[0], len(library[1]), ffi.NULL


def _kernel_list(names: list[str]) -> Any:
    kernels = messages.KernelList()
    for name in names:
        # Only users' ops list their own, and looking at any other would import its family.
        own = (
            None
            if name in registry.families()
            else getattr(registry.find(name), "kernel_defs", None)
        )
        kernels.kernel.extend(
            [messages.KernelDef(op=name, device_type="CPU")] if own is None else own
        )
    return new_buffer(kernels)


def TF_GetAllRegisteredKernels() -> Any:
    return _kernel_list(_public_names())


def TF_GetRegisteredKernelsForOp(name: str) -> Any:
    return _kernel_list([name] if registry.find_public(name) else [])
