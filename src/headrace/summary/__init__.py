"""Writing numbers, histograms, images, text and audio for TensorBoard."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.summary.kinds": "audio histogram image scalar text",
        "api.summary.writing": """SummaryWriter create_file_writer create_noop_writer flush graph
            record_if should_record_summaries write""",
    },
    submodules="experimental",
)
