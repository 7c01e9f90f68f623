"""Workers in other processes and on other machines. It needs the extra `cluster`."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__, {"devices.cluster.connecting": "connect", "devices.packing": "pack"}
)
