"""Loads libraries that were written for the C API into a Python program.

They call that API, so the shim is built for them, once, in the cache. Its symbols are not made
global, where they would also take the place of a real TensorFlow's in the same process.
"""

import ctypes
import functools
import hashlib
import inspect
import os
import re
import sys
import tempfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import headrace
from headrace._src.base import settings
from headrace._src.base.errors import failed_precondition, not_found, unimplemented
from headrace._src.capi import generating, installing

_ALIASES = ("libtensorflow_framework.so.2", "libtensorflow_cc.so.2")
_loaded: dict[str, ctypes.CDLL] = {}
_modules: dict[str, types.ModuleType] = {}


def _fingerprint() -> str:
    facts = headrace.__headrace_version__, os.uname().machine, os.environ.get("CFLAGS")
    digest, folder = hashlib.sha256(repr(facts).encode()), generating.SHIM.parent
    for path in sorted(x for part in ("*.py", "shim/*.*", "tables/*") for x in folder.glob(part)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _shim(scratch: Path) -> Path:
    """If the cache cannot be written to, it is built anew in each process."""
    cached = settings.cache_folder() / "capi" / f"{_fingerprint()}.so"
    if cached.is_file():
        return cached
    # It joins the Python that is running, so it needs no libpython.
    built = installing.build(installing.find_compiler(), Path(), scratch)
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cached.parent, delete=False) as copy:
            copy.write(built.read_bytes())
        os.replace(copy.name, cached)
    except OSError:
        return built
    return cached


def _linked(target: Path, *flags: Any) -> Path:
    """A library with no code."""
    empty = "-shared", "-nostdlib", "-x", "c", os.devnull, "-x", "none", "-Wl,--no-as-needed"
    arguments = map(str, [*empty, *flags, "-o", target])
    installing.run_compiler([*installing.find_compiler(), *arguments])
    return target


def _open(path: Path, scratch: Path) -> ctypes.CDLL:
    shim = _shim(scratch)
    started = ctypes.CDLL(str(shim))
    started.TF_NewStatus.restype = ctypes.c_void_p
    started.TF_Message.restype = ctypes.c_char_p
    status = ctypes.c_void_p(started.TF_NewStatus())
    started.TF_OpIsStateful(b"NoOp", status)  # Any first call connects it to this Python.
    if message := started.TF_Message(status):
        raise failed_precondition(message.decode(errors="replace"))
    started.TF_DeleteStatus(status)
    # The real libraries that it was linked with are met by empty ones of the same names.
    content, needs = path.read_bytes(), [shim]
    (versions := scratch / "alias-versions").write_text(generating.EMPTY_VERSIONS)
    for name in (each for each in _ALIASES if each.encode() in content):
        flags = f"-Wl,-soname,{name}", "-Xlinker", f"--version-script={versions}"
        ctypes.CDLL(str(_linked(scratch / name, *flags)))
    # What is loaded with this library finds its symbols in those that come before it here. The
    # stand-in gives it the plugin's path, whatever name the plugin has for itself.
    needs.append(_linked(scratch / "stand-in.so", "-Xlinker", f"-soname={path}"))
    ctypes.CDLL(str(_linked(scratch / "loader.so", *needs)))
    return ctypes.CDLL(str(path))


def _library(location: str | os.PathLike[str]) -> ctypes.CDLL:
    if not (path := Path(location).absolute()).is_file():
        raise not_found(f"there is no library at {location}")
    if not sys.platform.startswith("linux"):
        raise unimplemented(f"{location} can be loaded only on Linux, not {sys.platform}")
    if str(path) not in _loaded:
        try:
            with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
                _loaded[str(path)] = _open(path, Path(scratch))
        except OSError as error:
            if re.search(r"undefined symbol: _Z\w*(tensorflow|tsl|absl)", str(error)):
                raise unimplemented(
                    f"{location} is built on TensorFlow's C++ classes, which Headrace lacks; only "
                    "a library that keeps to the C API can be loaded"
                ) from None
            raise not_found(f"{location} cannot be loaded: {error}") from None
    return _loaded[str(path)]


def register_filesystem_library(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Add the schemes of a C library with `TF_InitPlugin`, and give a handle for each.

    The handles are those of `register_filesystem`. If any scheme is refused, none is added.
    """
    handles, error = _registered(path)
    if error is not None:
        for each in handles:
            each.undo()
        raise error
    return {each._filesystem.scheme: each for each in handles}


def _registered(path: str | os.PathLike[str]) -> Any:
    library = _library(path)
    from headrace._src.capi.bindings import filesystems  # Bindings need the shim to be loaded.

    return filesystems.register_library(library, str(path))


def register_filesystem_plugin(plugin_location: str | os.PathLike[str]) -> None:
    """Add the schemes of a C library with `TF_InitPlugin`. A bad one does not stop the others."""
    if not os.path.exists(plugin_location):
        raise FileNotFoundError(f"there is no library at {plugin_location}")
    if (error := _registered(plugin_location)[1]) is not None:
        raise error


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^_])(?=[A-Z][a-z])", "_", name).lower()


def _with_positionals(function: Callable[..., Any]) -> Callable[..., Any]:
    given = inspect.signature(function).parameters.values()
    in_order = sorted(given, key=lambda each: each.default is not each.empty)
    signature = inspect.Signature([x.replace(kind=x.POSITIONAL_OR_KEYWORD) for x in in_order])

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(**signature.bind(*arguments, **keywords).arguments)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def load_op_library(library_filename: str | os.PathLike[str]) -> types.ModuleType:
    """Load a library that defines ops through the C API. The result has a function for each."""
    from headrace._src.api import raw_ops
    from headrace._src.core import registry

    if (key := os.path.realpath(library_filename)) not in _modules:
        before = set(registry.names())
        library = _library(library_filename)
        from headrace._src.capi.bindings import kernels  # Bindings need the shim to be loaded.

        kernels.initialise(library, str(library_filename))
        module = _modules[key] = types.ModuleType(Path(key).stem)
        for name in set(registry.names()) - before:
            function = raw_ops.find(name)
            vars(module).update({name: function, _snake_case(name): _with_positionals(function)})
    return _modules[key]


def load_library(library_location: str | os.PathLike[str]) -> None:
    """Load a library of ops, or each `libtfkernel*.so` in a folder."""
    if not (path := Path(library_location)).exists():
        raise FileNotFoundError(f"there is no file or folder at {library_location}")
    for each in sorted(path.glob("libtfkernel*.so")) if path.is_dir() else [path]:
        load_op_library(each)
