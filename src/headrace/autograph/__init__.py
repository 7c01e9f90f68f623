"""Python's control flow in traced functions."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.converting": "to_graph",
        "api.hints": "set_verbosity",
    },
    submodules="experimental",
)
