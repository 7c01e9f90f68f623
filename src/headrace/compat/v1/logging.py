"""Messages to the logger named `headrace`."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.logs": """DEBUG ERROR FATAL INFO WARN debug error fatal flush get_verbosity info log
            log_every_n log_first_n log_if set_verbosity vlog=log warn=warning warning""",
    },
)
