"""Random numbers: seeded, stateless, or from a generator."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.random.seeds": "set_seed",
    },
    submodules="experimental",
)
