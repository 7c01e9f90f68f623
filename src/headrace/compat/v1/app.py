"""Running a program's `main`, after its flags are parsed."""

from headrace._src.api.v1.spelling import v1_exports as _exports
from headrace.compat.v1 import flags as flags

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.command_line": "run",
    },
)
__all__.append("flags")
