"""Finds an op by name, importing only its family."""

import functools
import importlib
import json
from pathlib import Path
from typing import Any

from headrace._src.base.errors import not_found

INDEX_PATH = Path(__file__).parent.parent / "ops" / "index.json"

# These have no rules: a tape differentiates the functions that they call.
DIFFERENTIATED_FUNCTIONS = {"PartitionedCall", "StatefulPartitionedCall"} | {
    prefix + name for prefix in ("", "Stateless") for name in ("If", "Case", "While")
}

_OPS: dict[str, Any] = {}


@functools.cache
def families() -> dict[str, str]:
    """The module below `ops` that defines each op."""
    index = json.loads(INDEX_PATH.read_bytes())
    return {name: family for family, names in index.items() for name in names.split()}


def register(op: Any) -> None:
    _OPS[op.name] = op


def unregister(op: Any) -> None:
    """Forget an op that a user added. Functions that hold it keep working."""
    del _OPS[op.name]
    vars(raw).pop(op.name, None)


def names() -> list[str]:
    """Those of all ops, users' too."""
    return sorted({*families(), *_OPS})


def find(name: str) -> Any:
    """The op with this name, or None."""
    if name not in _OPS and name in families():
        importlib.import_module(f"headrace._src.ops.{families()[name]}")
    return _OPS.get(name)


def find_public(name: str) -> Any:
    """The same, but None for an op of the runtime's own."""
    return None if not isinstance(name, str) or name.startswith("_") else find(name)


def gradient_of(name: str) -> Any:
    """The op's gradient rules, or None if no gradient flows through it."""
    op = find(name)
    return op.gradient_rules or name in DIFFERENTIATED_FUNCTIONS or None


class _Raw:
    """Every op as an attribute. This is how lower layers and sibling families reach one."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if (op := find(name)) is None:
            raise not_found(f"there is no op named {name!r}")
        setattr(self, name, op)
        return op


raw = _Raw()
