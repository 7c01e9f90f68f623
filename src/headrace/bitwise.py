"""Functions of the bits of integers."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.maths.logic": "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift",
    },
)
