"""Sets along the last axis of dense and sparse tensors."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.sets": "difference intersection size union",
    },
)
