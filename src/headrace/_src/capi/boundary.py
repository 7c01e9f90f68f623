"""Makes, from a line of the table and its Python function, the callback that a trampoline calls."""

import gc
import importlib
import sys
import warnings
from collections.abc import Callable
from typing import Any

from headrace._src.base import errors, progress
from headrace._src.base.errors import OpError
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import HANDLE_TYPES, address_of, ffi, lib
from headrace._src.capi.prototypes import (
    Parameter,
    Prototype,
    parsed,
    plain_type,
    with_numbered_handles,
)
from headrace._src.capi.values import Texts, items_at, parse, present, text_at

# The runtime raises Python's own classes where TensorFlow's Python functions do.
_CODES = (
    (KeyboardInterrupt, errors.CANCELLED),
    (MemoryError, errors.RESOURCE_EXHAUSTED),
    (NotImplementedError, errors.UNIMPLEMENTED),
    (FileNotFoundError, errors.NOT_FOUND),
    (PermissionError, errors.PERMISSION_DENIED),
    ((ValueError, TypeError, LookupError, OverflowError), errors.INVALID_ARGUMENT),
)

_ALLOCATIONS_BETWEEN_COLLECTIONS = 5000

_callbacks: dict[str, Any] = {}
_lasting_texts = Texts()
log_listeners: list[Any] = []


def set_status(status: Any, error: BaseException) -> None:
    if isinstance(error, OpError):
        code, message = error.error_code, error.message
    elif isinstance(error, RuntimeError) and "null pointer" in str(error):  # cffi's own check.
        code, message = errors.INVALID_ARGUMENT, "a pointer that is needed is null"
    else:
        code = next((code for kind, code in _CODES if isinstance(error, kind)), errors.INTERNAL)
        message = repr(error) if code == errors.INTERNAL else str(error)
    lib.TF_SetStatus(status, code, message.encode(errors="backslashreplace"))


def _failed(error: BaseException, status: Any, owner: Any) -> None:
    """A call with no status leaves its error to its first argument, if that takes one."""
    error.__traceback__ = error.__context__ = None  # A kept error must not keep its call's objects.
    if status:
        set_status(status, error)
    elif hasattr(owner, "defer"):
        owner.defer(error)


def _one(kind: str, text: str, name: str) -> str:
    """The expression that converts one C value."""
    if kind.endswith("*") and kind[:-1] in HANDLE_TYPES:
        return f"{kind[:-1]}[{text}]"
    if kind in ("TF_Output", "TF_Input"):
        return f"(TF_Operation[{text}.oper], {text}.index)"
    if kind == "char*":
        return f"text_at({text}, {name!r})"
    return f"present({text}, {name!r})" if kind in ("TF_Tensor*", "TF_Buffer*") else text


def _converted(parameter: Parameter) -> str:
    kind, name = plain_type(parameter.type), f"{parameter.name}_"
    if parameter.mark == "!":
        return f"{kind[:-1]}.take({name})" if kind[:-1] in HANDLE_TYPES else name
    if parameter.length is None:
        # A `char*` that is not const is room for a result.
        text = name if parameter.type == "char*" else _one(kind, name, parameter.name)
        return f"({text} if {name} else None)" if parameter.mark == "?" else text
    length = f"{parameter.length}_"
    start = f'ffi.cast("char*", {name})' if kind == "void*" else name
    text = f"items_at({start}, {length}, {parameter.name!r})"
    if (member := _one(kind[:-1], "each", parameter.name)) != "each":
        text = f"[{member} for each in {text}]"
    if parameter.mark != "?":
        return text
    # With a count of its own, only a negative one leaves it out: null and 0 are a scalar's shape.
    is_own = parameter.length == f"num_{parameter.name}"
    return f"({text} if {f'{length} >= 0' if is_own else name} else None)"


def _returned(kind: str) -> str:
    if kind.endswith("*") and kind[:-1] in HANDLE_TYPES:
        return (
            f"0 if result is None else result if type(result) is int else {kind[:-1]}.add(result)"
        )
    if kind == "char*":
        return "texts[result] if type(result) is str else result"
    return "None" if kind == "void" else "result"


def _failure(function: Prototype, result_type: Any) -> Any:
    if function.failure == '""':
        return _lasting_texts[""]
    if result_type.kind == "struct":
        return ffi.new(f"{result_type.cname}*")[0]
    if result_type.kind == "pointer":
        return ffi.NULL
    return None if result_type.kind == "void" else int(function.failure or 0)


def _wrapper(function: Prototype, binding: Callable[..., Any], failure: Any) -> Any:
    """It is written out for each function, since a loop over the arguments costs as much again."""
    parameters = function.parameters
    lengths = {each.length for each in parameters}
    passed = [x for x in parameters if not x.is_status and x.name not in lengths]
    status = next((f"{each.name}_" for each in parameters if each.is_status), "None")
    first = plain_type(parameters[0].type)[:-1] if parameters else ""
    owner = f"{first}.get({parameters[0].name}_)" if first in HANDLE_TYPES else "None"
    source = (
        f"def {function.name}({', '.join(f'{each.name}_' for each in parameters)}):\n"
        "    try:\n"
        f"        result = binding({', '.join(map(_converted, passed))})\n"
        f"        return {_returned(plain_type(function.result))}\n"
        "    except BaseException as error:\n"
        f"        failed(error, {status}, {owner})\n"
        "        return failure\n"
    )
    names: dict[str, Any] = {"binding": binding, "failure": failure, "failed": _failed, **HANDLES}
    names |= {"ffi": ffi, "texts": _lasting_texts}
    names |= {"items_at": items_at, "present": present, "text_at": text_at}
    exec(source, names)
    return names[function.name]


def _callback(module: str, line: str) -> Any:
    function = parsed(line)
    bindings = importlib.import_module(f"headrace._src.capi.bindings.{module}")
    kind = ffi.typeof(with_numbered_handles(function.pointer_type, HANDLE_TYPES))
    # What only ends a handle needs no function of its own.
    is_plain_end = [each.mark for each in function.parameters] == ["!"]
    binding = getattr(bindings, function.name, *[lambda item: None] * is_plain_end)
    wrapper = _wrapper(function, binding, _failure(function, kind.result))
    return ffi.callback(kind, wrapper, onerror=lambda *fault: None)


@ffi.callback("void* (*)(const char*, const char*, TF_Status*)")  # type: ignore[untyped-decorator]
def _find(module: Any, prototype: Any, status: Any) -> Any:
    try:
        if (line := text_at(prototype, "prototype")) not in _callbacks:
            _callbacks.setdefault(line, _callback(text_at(module, "module"), line))
        return _callbacks[line]
    except BaseException as error:
        set_status(status, error)
        return ffi.NULL


def _log(message: Any, *details: Any) -> None:
    for listener in log_listeners:
        listener(str(message).encode(errors="backslashreplace"))


def connect(is_own_python: bool) -> int:
    """The address of the function that gives the shim its callbacks."""
    if is_own_python:  # The host's streams are not ours to write to.
        progress.is_allowed = False
        warnings.showwarning = _log  # type: ignore[assignment]
        sys.unraisablehook = lambda fault: _log(fault.exc_value)
        # What nearly every program needs, and no later collection has to walk over.
        importlib.import_module("headrace._src.capi.bindings.sessions")
        parse("GraphDef", b"")
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        gc.enable()
    return address_of(_find)
