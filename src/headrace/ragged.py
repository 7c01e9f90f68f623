"""Functions of tensors whose rows may differ in length."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.composites.crossing": "cross=ragged_cross cross_hashed=ragged_cross_hashed",
        "api.composites.joining": "stack",
        "api.composites.ragged": """constant map_flat_values range row_splits_to_segment_ids
            segment_ids_to_row_splits""",
        "api.composites.selecting": "boolean_mask stack_dynamic_partitions",
    },
)
