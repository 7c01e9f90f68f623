"""The default step, and the parts for new kinds of summary."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__, {"api.summary.writing": "get_step set_step summary_scope write_raw_pb"}
)
