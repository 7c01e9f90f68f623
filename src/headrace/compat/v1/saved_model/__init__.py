"""SavedModels, to and from a session."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.saved_models": """Builder LEGACY_INIT_OP_KEY MAIN_OP_KEY build_signature_def
            build_tensor_info contains_saved_model=maybe_saved_model_directory load
            maybe_saved_model_directory predict_signature_def simple_save""",
        "api.v1.signatures": """classification_signature_def get_tensor_from_tensor_info
            regression_signature_def""",
    },
    submodules="""builder constants loader signature_constants signature_def_utils tag_constants
        utils""",
)
