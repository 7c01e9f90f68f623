"""Functions of tensors that are zero except at listed places."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.composites.crossing": "cross=sparse_cross cross_hashed=sparse_cross_hashed",
        "api.composites.sparse_arrays": """concat expand_dims eye fill_empty_rows from_dense
            map_values mask reorder reset_shape reshape retain slice split to_dense to_indicator
            transpose""",
        "api.composites.sparse_maths": """add bincount maximum minimum reduce_max reduce_sum
            segment_mean segment_sqrt_n segment_sum softmax sparse_dense_matmul""",
        "structures.sparse": "SparseTensor",
    },
)
