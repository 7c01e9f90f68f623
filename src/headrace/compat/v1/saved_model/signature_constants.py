"""The usual keys of signatures."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.saved_model_constants": """CLASSIFY_INPUTS CLASSIFY_METHOD_NAME
            CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES DEFAULT_SERVING_SIGNATURE_DEF_KEY
            PREDICT_INPUTS PREDICT_METHOD_NAME PREDICT_OUTPUTS REGRESS_INPUTS REGRESS_METHOD_NAME
            REGRESS_OUTPUTS""",
    },
)
