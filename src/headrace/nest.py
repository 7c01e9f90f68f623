"""Working on every leaf of nested lists, tuples and dicts."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {"structures.nest": "assert_same_structure flatten is_nested map_structure pack_sequence_as"},
)
