"""Published models, by the handles that `tensorflow_hub` takes."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(__name__, {"api.hub": "load resolve"})
