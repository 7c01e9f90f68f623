"""Directives for Python's control flow in traced functions."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "function.python_flow.conversion": "do_not_convert",
        "function.python_flow.looping": "set_loop_options",
    },
)
