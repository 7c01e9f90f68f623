"""Parsing, decoding and files, with TF1's parameters."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.io.records": "TFRecordCompressionType tf_record_iterator",
        "api.v1.feeding.producers": "match_filenames_once",
    },
)
