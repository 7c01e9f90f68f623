"""SavedModels: objects with their variables and functions, in a folder."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.saved_model_constants": """ASSETS_DIRECTORY ASSETS_KEY CLASSIFY_INPUTS
            CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES DEBUG_DIRECTORY
            DEBUG_INFO_FILENAME_PB DEFAULT_SERVING_SIGNATURE_DEF_KEY GPU PREDICT_INPUTS
            PREDICT_METHOD_NAME PREDICT_OUTPUTS REGRESS_INPUTS REGRESS_METHOD_NAME REGRESS_OUTPUTS
            SAVED_MODEL_FILENAME_PB SAVED_MODEL_FILENAME_PBTXT SAVED_MODEL_SCHEMA_VERSION SERVING
            TPU TRAINING VARIABLES_DIRECTORY VARIABLES_FILENAME""",
        "saved.objects.asset": "Asset",
        "saved.objects.saving": "SaveOptions save",
        "saved.reviving.loading": "LoadOptions contains_saved_model load",
    },
)
