"""Rewrite the index that says which family defines each op.

index_ops.py [FAMILY...]      With no family, all of them.
"""

import fcntl
import importlib
import json
import os
import sys

from headrace._src.core import registry


def defined_by(family):
    """The ops that running the family's module registers."""
    names = []
    module = importlib.import_module(f"headrace._src.ops.{family}")
    code = compile(module.__loader__.get_source(module.__name__), module.__file__, "exec")
    register, registry.register = registry.register, lambda op: names.append(op.name)
    try:
        exec(code, {"__name__": module.__name__})
    finally:
        registry.register = register
    return " ".join(sorted(names))


def all_families():
    return sorted(path.stem for path in registry.INDEX_PATH.parent.glob("[a-z]*.py"))


def main():
    fresh = {family: defined_by(family) for family in sys.argv[1:] or all_families()}
    fcntl.flock(os.open(registry.INDEX_PATH.parent, os.O_RDONLY), fcntl.LOCK_EX)
    index = json.loads(registry.INDEX_PATH.read_bytes()) | fresh
    kept = {family: index[family] for family in all_families() if family in index}
    scratch = registry.INDEX_PATH.with_suffix(".new")
    scratch.write_text(json.dumps(kept, indent=1) + "\n")
    scratch.replace(registry.INDEX_PATH)


if __name__ == "__main__":
    main()
