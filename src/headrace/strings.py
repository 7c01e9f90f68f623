"""Functions of strings."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.strings.each": """as_string join length lower regex_full_match regex_replace strip
            substr to_hash_bucket to_hash_bucket_fast to_hash_bucket_strong to_number
            unicode_script unicode_transcode upper""",
        "api.strings.joining": "format ngrams reduce_join unicode_encode unsorted_segment_join",
        "api.strings.splitting": """bytes_split split unicode_decode unicode_decode_with_offsets
            unicode_split unicode_split_with_offsets""",
    },
)
