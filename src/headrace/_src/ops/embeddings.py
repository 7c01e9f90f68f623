"""The op that a pass puts in place of a feature column's lookup."""

from typing import Literal

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, op, raw
from headrace._src.opkit.indexing import gather
from headrace._src.opkit.sparse import sparse_sizes


@op("table: float32, indices: int64, ids: int64, dense_shape: int64 -> output: float32")
def _EmbedRows(
    table: Array,
    indices: Array,
    ids: Array,
    dense_shape: Array,
    *,
    combiner: Literal["Sum", "Mean", "SqrtN"],
) -> Array:
    """Combines the table's rows for each row of sparse ids. A negative id is none."""
    kept = (ids >= 0).nonzero()[0]
    indices, ids, is_empty, _ = raw.SparseFillEmptyRows.kernel(
        gather(indices, kept), ids[kept], dense_shape, np.zeros((), np.int64)
    )
    combined = getattr(raw, f"SparseSegment{combiner}").kernel(table, ids, indices[:, 0])
    combined[is_empty] = 0
    return combined


@_EmbedRows.shape
def _embedded_shape(table: Spec, indices: Spec, ids: Spec, dense_shape: Spec) -> Shape:
    sparse_sizes(indices, None, dense_shape)
    ids.dims(1, "the ids")
    return None, table.dims(2, "the table")[1]
