"""Hints for TensorFlow's graph optimiser."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.hints": "get_experimental_options get_jit set_experimental_options set_jit",
    },
)
