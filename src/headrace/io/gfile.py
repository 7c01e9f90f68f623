"""Files and folders."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.io.gfile": """copy exists get_registered_schemes glob isdir join listdir makedirs mkdir
            remove rename rmtree stat walk""",
        "api.io.open_files": "GFile",
    },
)
