"""Summaries as tensors of a graph, and the writer that takes their values."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.summary.file_writer": "FileWriter FileWriterCache",
        "api.summary.writing": "all_v2_summary_ops",
        "api.v1.summaries": "audio histogram image merge merge_all scalar tensor_summary text",
        "formats.messages": "Event SessionLog Summary SummaryDescription TaggedRunMetadata",
    },
)
