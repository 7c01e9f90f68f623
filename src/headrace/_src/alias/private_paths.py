"""Makes the modules that `table` lists, each name when it is first used."""

import functools
import importlib
import importlib.machinery
import sys
import types
from typing import Any

import headrace
from headrace._src.alias.table import HOMES, TABLE

_MISSING = object()


@functools.cache
def rows() -> dict[str, list[str]]:
    """The entries of each module, with an empty row for each package that only holds others."""
    found: dict[str, list[str]] = {}
    for paths, entries in TABLE.items():
        for path in paths.split():
            found.setdefault(path, []).extend(entries.split())
            while path := path.rpartition(".")[0]:
                found.setdefault(path, [])
    return found


def _out_of_scope() -> Any:
    return importlib.import_module("headrace._src.api.out_of_scope")


def as_module(found: Any) -> Any:
    """A name that is left out can be imported as well."""
    is_absent = isinstance(found, type) and isinstance(found, _out_of_scope().Absent)
    return _out_of_scope().as_module(found) if is_absent else found


def resolved(target: str) -> Any:
    """What a target of the table stands for."""
    home, colon, path = target.rpartition(":")
    found: Any = headrace
    if colon:
        found = importlib.import_module(f"headrace._src.{home}")
    elif path.partition(".")[0] == "v1":
        found = headrace.compat
    return functools.reduce(getattr, filter(None, path.split(".")), found)


def _is_late(path: str) -> bool:
    return path.startswith("contrib") or "?" in rows()[path]


def _find(path: str, name: str) -> Any:
    if f"{path}.{name}" in rows():
        return module_at(f"{path}.{name}")
    for entry in rows()[path]:
        own, equals, target = entry.partition("=")
        if equals and own == name:
            return resolved(target)
    if not name.startswith("_"):
        for source in (entry[1:] for entry in rows()[path] if entry[0] == "*"):
            if (found := getattr(resolved(source), name, _MISSING)) is not _MISSING:
                return found
        if _is_late(path):
            return _out_of_scope().member(path, name)
    elif _is_late(path) and not name.endswith("_"):  # Tools ask for those, as `_repr_html_`.
        return _out_of_scope().absent(f"{path}.{name}")
    raise AttributeError(f"module 'tensorflow.{path}' has no attribute {name!r} in Headrace")


def _names(path: str) -> list[str]:
    names = set()
    for entry in rows()[path]:
        if entry[0] == "*":
            names.update(dir(resolved(entry[1:])))
        elif "=" in entry:
            names.add(entry.partition("=")[0])
    return sorted(name for name in names if not name.startswith("_"))


@functools.cache
def module_at(path: str) -> Any:
    """The module at this path below `tensorflow`."""
    entries = rows()[path]
    if entries and entries[0][0] == "=":
        return as_module(resolved(entries[0][1:]))
    module = types.ModuleType(f"tensorflow.{path}")
    module.__spec__ = importlib.machinery.ModuleSpec(module.__name__, None, is_package=True)

    def find(name: str) -> Any:
        if name == "__all__":
            return _names(path)
        return vars(module).setdefault(name, _find(path, name))

    vars(module).update(__getattr__=find, __dir__=lambda: _names(path), __path__=[])
    return module


@functools.cache
def rehome_classes() -> None:
    """Libraries with several backends tell whose tensor they have by its class's module."""
    for target, path in HOMES.items():
        resolved(target).__module__ = f"tensorflow.{path}"


def add_to(root: Any, has_contrib: bool) -> None:
    """Let the top-level module give the table's packages, after its own names."""
    find_own = root.__getattr__

    def find(name: str) -> Any:
        if not name.startswith("_"):
            rehome_classes()
        if name not in root.__all__ and name in rows() and (has_contrib or name != "contrib"):
            return module_at(name)
        return find_own(name)

    root.__getattr__ = find
    # Otherwise it waits for the first use of a name, so that the import needs no NumPy.
    if "headrace._src.core.tensor" in sys.modules:
        rehome_classes()
