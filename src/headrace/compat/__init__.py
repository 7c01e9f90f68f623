"""The API of other major versions of TensorFlow."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.text": """as_bytes as_str=as_text as_str_any as_text bytes_or_text_types complex_types
            integral_types path_to_str real_types""",
        "api.v1.arrays": "dimension_at_index dimension_value",
        "api.v1.remainders": "forward_compatible",
    },
    submodules="v1 v2",
)
