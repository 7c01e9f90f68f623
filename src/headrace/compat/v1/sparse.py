"""Sparse tensors, with TF1's parameters."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.programs": "placeholder=sparse_placeholder",
        "api.v1.remainders": "concat=sparse_concat split=sparse_split",
    },
)
