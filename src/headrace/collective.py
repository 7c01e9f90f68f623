"""Combining the components of a ParallelDevice."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__, {"api.collective": "all_gather all_reduce broadcast"}
)
