"""Reading files, and parsing and decoding what they hold."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.graphs": "write_graph",
        "api.io.decoding": """decode_base64 decode_compressed decode_csv decode_json_example
            decode_raw deserialize_many_sparse encode_base64 matching_files parse_tensor read_file
            serialize_many_sparse serialize_sparse serialize_tensor write_file""",
        "api.io.features": """FixedLenFeature FixedLenSequenceFeature RaggedFeature SparseFeature
            VarLenFeature""",
        "api.io.images": """decode_and_crop_jpeg decode_bmp decode_gif decode_image decode_jpeg
            decode_png decode_webp encode_jpeg encode_png extract_jpeg_shape is_jpeg""",
        "api.io.parsing": """parse_example parse_sequence_example parse_single_example
            parse_single_sequence_example""",
        "api.io.records": "TFRecordOptions TFRecordWriter",
    },
    submodules="gfile",
)
