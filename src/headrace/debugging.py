"""Assertions about values, shapes and dtypes."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.checks.assertions": """Assert assert_all_finite assert_equal assert_greater
            assert_greater_equal assert_less assert_less_equal assert_near assert_negative
            assert_non_negative assert_non_positive assert_none_equal assert_positive
            check_numerics""",
        "api.checks.shapes": """assert_integer assert_proper_iterable assert_rank
            assert_rank_at_least assert_rank_in assert_same_float_dtype assert_scalar assert_shapes
            assert_type is_numeric_tensor""",
        "api.diagnostics": """disable_traceback_filtering get_log_device_placement
            is_traceback_filtering_enabled set_log_device_placement""",
    },
)
