"""Dropout with other sources of noise."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.nn.dropout": "general_dropout stateless_dropout",
    },
)
