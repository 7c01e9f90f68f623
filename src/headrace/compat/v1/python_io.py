"""TFRecord files, by TF1's names."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {"api.io.records": "TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator"},
)
