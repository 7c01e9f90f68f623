"""The usual tags."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.saved_model_constants": "GPU SERVING TPU TRAINING",
    },
)
