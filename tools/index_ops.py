"""Rewrite the index that says which family defines each op."""

import fcntl
import importlib
import json
import os

from generated import parser_for, write_or_check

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
    parser = parser_for(__doc__)
    parser.add_argument("families", nargs="*", help="with none, all of them")
    options = parser.parse_args()
    fresh = {family: defined_by(family) for family in options.families or all_families()}
    fcntl.flock(os.open(registry.INDEX_PATH.parent, os.O_RDONLY), fcntl.LOCK_EX)
    index = json.loads(registry.INDEX_PATH.read_bytes()) | fresh
    kept = {family: index[family] for family in all_families() if family in index}
    write_or_check(registry.INDEX_PATH, json.dumps(kept, indent=1) + "\n", options.check)


if __name__ == "__main__":
    main()
