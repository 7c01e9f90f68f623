"""Threads that keep a queue full."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.feeding.runners": "QueueRunner add_queue_runner start_queue_runners",
    },
)
