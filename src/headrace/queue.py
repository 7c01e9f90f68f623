"""Queues of tensors."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__, {"api.v1.feeding.queues": "FIFOQueue PaddingFIFOQueue QueueBase RandomShuffleQueue"}
)
