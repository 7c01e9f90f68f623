"""Describing tensors."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.saved_models": "build_tensor_info",
        "api.v1.signatures": "get_tensor_from_tensor_info",
    },
)
