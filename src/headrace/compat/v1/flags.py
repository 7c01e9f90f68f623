"""Command-line flags, which are Abseil's."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.command_line": """DEFINE DEFINE_alias DEFINE_bool=DEFINE_boolean DEFINE_boolean
            DEFINE_enum DEFINE_enum_class DEFINE_flag DEFINE_float DEFINE_integer DEFINE_list
            DEFINE_multi DEFINE_multi_enum DEFINE_multi_float DEFINE_multi_integer
            DEFINE_multi_string DEFINE_spaceseplist DEFINE_string DuplicateFlagError Error FLAGS
            Flag FlagValues IllegalFlagValueError UnparsedFlagAccessError UnrecognizedFlagError
            ValidationError adopt_module_key_flags declare_key_flag mark_flag_as_required
            mark_flags_as_mutual_exclusive mark_flags_as_required multi_flags_validator
            register_multi_flags_validator register_validator validator""",
    },
)
