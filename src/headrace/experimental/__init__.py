"""What TensorFlow calls experimental."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__, {"capi.plugins": "register_filesystem_plugin"}, submodules="dlpack"
)
