"""The lists of ops and kernels, libraries of ops, and descriptions of ops for code generators."""

import ctypes
import re
from collections.abc import Callable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import failed_precondition, invalid, not_found
from headrace._src.capi import boundary, tensors
from headrace._src.capi.native import ffi, lib
from headrace._src.capi.values import new_buffer, parse, present
from headrace._src.core import registry
from headrace._src.formats import messages
from headrace._src.formats.tensors import to_array
from headrace._src.session.library import GraphLibrary

_HERE_DOCUMENT = re.compile(r": *<<(\w+)\n(.*?)\n\1\b", re.DOTALL)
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


class ApiDefMap:
    def __init__(self, op_list: Any) -> None:
        self.definitions = {each.name: _described(each) for each in parse("OpList", op_list).op}
        self.is_read = False


def _described(op_def: Any) -> Any:
    def named(each: Any) -> dict[str, str]:
        return {"name": each.name, "rename_to": each.name, "description": each.description}

    made = messages.ApiDef(
        graph_op_name=op_def.name,
        visibility="VISIBLE",
        endpoint=[{"name": op_def.name}],
        in_arg=map(named, op_def.input_arg),
        out_arg=map(named, op_def.output_arg),
        arg_order=[each.name for each in op_def.input_arg],
        summary=op_def.summary,
        description=op_def.description,
    )
    for each in op_def.attr:
        default = each.default_value if each.HasField("default_value") else None
        made.attr.add(**named(each), default_value=default)
    return made


def _override(base: Any, given: Any) -> None:
    for side in ("in_arg", "out_arg", "attr"):
        known = {each.name: each for each in getattr(base, side)}
        for each in getattr(given, side):
            if each.name not in known:
                raise failed_precondition(
                    f"the op {base.graph_op_name} has no {side} {each.name!r}"
                )
            if side == "attr" and each.HasField("default_value"):
                known[each.name].ClearField("default_value")
            known[each.name].MergeFrom(each)
    if given.arg_order and sorted(given.arg_order) != sorted(base.arg_order):
        raise failed_precondition(f"arg_order must name each input of {base.graph_op_name} once")
    if given.endpoint:
        del base.endpoint[:]
        base.endpoint.extend(given.endpoint)
    base.arg_order[:] = given.arg_order or list(base.arg_order)
    base.visibility, base.summary = (
        given.visibility or base.visibility,
        given.summary or base.summary,
    )
    parts = (
        given.description_prefix,
        given.description or base.description,
        given.description_suffix,
    )
    base.description = "\n".join(filter(None, parts))


TF_NewApiDefMap = ApiDefMap


def TF_ApiDefMapPut(known: ApiDefMap, text: bytes) -> None:
    from google.protobuf import text_encoding, text_format

    if known.is_read:
        raise failed_precondition("an ApiDef map takes no overrides once it has been read")
    plain = _HERE_DOCUMENT.sub(
        lambda x: f': "{text_encoding.CEscape(x[2].encode(), False)}"', text.decode()
    )
    try:
        overrides = text_format.Parse(plain, messages.ApiDefs())
    except text_format.ParseError as error:
        raise invalid(f"the text is not a valid ApiDefs: {error}") from None
    for each in overrides.op:
        if each.graph_op_name in known.definitions:
            _override(known.definitions[each.graph_op_name], each)


def TF_ApiDefMapGet(known: ApiDefMap, name: bytes) -> Any:
    known.is_read = True
    found = known.definitions.get(name.decode())
    return ffi.NULL if found is None else new_buffer(found)
