"""Describing signatures."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.saved_models": "build_signature_def predict_signature_def",
        "api.v1.signatures": "classification_signature_def regression_signature_def",
    },
)
