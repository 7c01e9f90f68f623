"""TensorFlow 2's API, which is the top level, for programs that name the version."""

import headrace as _top
from headrace._src.base.lazy import lazy_exports as _lazy_exports
from headrace._src.base.mirrors import extend_with as _extend_with

__getattr__, __dir__, __all__ = _extend_with(
    __name__, _top, _lazy_exports(__name__, {"api.v1.switches": "enable_v2_behavior"})
)
