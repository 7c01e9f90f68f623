"""The rows of sparse tensors, and sparse or ragged tensors that are put together row by row.

Each row gives some dense pieces. Like pieces of all rows are joined, and then make the whole.
"""

from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.structures.ragged import RaggedTensor, RaggedTensorSpec, nested
from headrace._src.structures.row_partition import cast, pick
from headrace._src.structures.sparse import SparseTensor, SparseTensorSpec


def sparse_row(sparse: SparseTensor, index: Any) -> SparseTensor:
    places = raw.Where(sparse.indices[:, 0] == cast(index, dtypes.int64))[:, 0]
    indices, values = pick(sparse.indices, places), pick(sparse.values, places)
    return SparseTensor(indices[:, 1:], values, sparse.dense_shape[1:])


def pieces_of(row: Any, index: Any, spec: Any) -> list[Tensor]:
    if type(spec) not in (RaggedTensorSpec, SparseTensorSpec):
        raise unimplemented(f"the results of a map cannot be stacked as a {type(spec).__name__}")
    is_sparse = isinstance(spec, SparseTensorSpec)
    parts: Any = row if isinstance(row, SparseTensor) else nested(row, spec.dtype)
    values = parts.values if isinstance(row, SparseTensor) else parts.flat
    if is_sparse != isinstance(row, SparseTensor) or values.dtype is not spec.dtype:
        raise ValueError(f"fn must give what {spec} describes, got {row!r:.80}")
    if is_sparse:
        indices = raw.PadV2(row.indices, [[0, 0], [1, 0]], cast(index, dtypes.int64))
        return [indices, values, row.dense_shape[None]]
    if values.ndim == 0:
        raise ValueError("a ragged tensor's row cannot be a scalar; give a fn_output_signature")
    lengths = [parts.rows()[None], *(each.lengths() for each in parts.partitions)]
    return [values, *(cast(each, spec.row_splits_dtype) for each in lengths)]


def whole_from(pieces: Sequence[Tensor], spec: Any) -> Any:
    if isinstance(spec, RaggedTensorSpec):
        return RaggedTensor.from_nested_row_lengths(pieces[0], pieces[1:], validate=False)
    indices, values, shapes = pieces
    count, largest = raw.Shape(shapes, out_type=dtypes.int64)[:1], raw.Max(shapes, 0)
    return SparseTensor(indices, values, raw.ConcatV2([count, raw.Maximum(largest, 0)], 0))
