"""Second names for a tree of modules. An import by such a name gives the module, not a copy."""

import functools
import importlib.machinery
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any


def stand_aside(name: str, module: types.ModuleType) -> None:
    """Make the import of `name` that is under way give `module`."""
    vars(module).setdefault("__path__", [])  # Python looks for submodules only in a package.
    # Another thread's import may hold the module that is replaced.
    vars(sys.modules[name])["__getattr__"] = functools.partial(getattr, module)
    sys.modules[name] = module


class _Mirror:
    def __init__(self, root: str, as_module: Callable[[Any], Any]) -> None:
        self._prefix, self._as_module = f"{root}.", as_module

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if not name.startswith(self._prefix):
            return None
        parent, _, last = name.rpartition(".")
        found = self._as_module(getattr(sys.modules.get(parent), last, None))
        if not isinstance(found, types.ModuleType):
            return None
        return importlib.machinery.ModuleSpec(name, self, loader_state=found, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None  # Python would write the second name into a module that is returned here.

    def exec_module(self, module: Any) -> None:
        stand_aside(module.__name__, module.__spec__.loader_state)


def mirror(root: str, as_module: Callable[[Any], Any]) -> None:
    """From now on, import `root.a.b` by taking the attributes `a` and `b` of the module `root`.

    `as_module` may turn an attribute that is no module into one.
    """
    # First, or Python would find our files through `__path__`, and run them again.
    sys.meta_path.insert(0, _Mirror(root, as_module))


def extend_with(
    module_name: str, other: types.ModuleType, exports: tuple[Any, Any, list[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A module's `lazy_exports`, with all the names and submodules of `other` as well."""
    find_own, _, own = exports
    exported = sorted({*own, *other.__all__})
    sys.modules[module_name].__path__ = []
    mirror(module_name, lambda found: found)

    def find(name: str) -> Any:
        return find_own(name) if name in own else getattr(other, name)

    return find, lambda: exported, exported
