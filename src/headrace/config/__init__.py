"""Settings of the whole process."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__, {"function.polymorphic": "functions_run_eagerly run_functions_eagerly"}
)
