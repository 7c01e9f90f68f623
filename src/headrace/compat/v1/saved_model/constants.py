"""The names of a SavedModel's files and collections."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.saved_model_constants": """ASSETS_DIRECTORY ASSETS_KEY SAVED_MODEL_FILENAME_PB
            SAVED_MODEL_FILENAME_PBTXT SAVED_MODEL_SCHEMA_VERSION VARIABLES_DIRECTORY
            VARIABLES_FILENAME""",
        "api.v1.saved_models": "LEGACY_INIT_OP_KEY MAIN_OP_KEY",
    },
)
