"""Headrace runs TensorFlow models without TensorFlow."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__version__ = "2.22.0"  # The TensorFlow version that we match: packages test it.
__headrace_version__ = "0.1.0"

__getattr__, __dir__, __all__ = _lazy_exports(__name__, {"model.loading": "load"}, submodules="errors train")
