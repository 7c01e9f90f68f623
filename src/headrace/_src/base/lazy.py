"""Public modules that import nothing until a name is used."""

import importlib
import operator
import sys
import types
from collections.abc import Callable
from typing import Any


def picklable(found: Any, module_name: str, name: str) -> Any:
    """Pickle finds a function by its module and name, which for one from a factory lead nowhere."""
    is_function = isinstance(found, types.FunctionType)
    if (
        is_function
        and getattr(sys.modules.get(found.__module__), found.__qualname__, 0) is not found
    ):
        found.__module__, found.__qualname__ = module_name, name
    return found


def lazy_exports(
    module_name: str, sources: dict[str, str], submodules: str = "", unlisted: str = ""
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A module's `__getattr__`, `__dir__` and `__all__`.

    `sources` maps a module below `headrace._src` to the names it provides, separated by spaces.
    `public=private` exports a name under another. `unlisted` has entries `name=a.b`, for names
    that only lead to the attribute `a.b` of the module.
    """
    homes = {}
    for source, names in sources.items():
        for entry in names.split():
            public, _, private = entry.partition("=")
            homes[public] = (f"headrace._src.{source}", private or public)
    exported = sorted([*homes, *submodules.split()])
    paths = dict(entry.split("=") for entry in unlisted.split())

    def find(name: str) -> Any:
        if name in paths:
            return operator.attrgetter(paths[name])(sys.modules[module_name])
        if name not in exported:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        if name not in homes:
            return importlib.import_module(f"{module_name}.{name}")
        home, private = homes[name]
        found = getattr(importlib.import_module(home), private)
        setattr(sys.modules[module_name], name, picklable(found, home, private))
        return found

    return find, lambda: exported, exported
