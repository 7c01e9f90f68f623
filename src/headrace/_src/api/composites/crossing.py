"""Every combination of the features that each row of several tensors holds."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.structures.nested_rows import splits_dtype
from headrace._src.structures.ragged import RaggedTensor, nested
from headrace._src.structures.row_partition import cast
from headrace._src.structures.sparse import SparseTensor

Name = str | None
_HASH_KEY = 0xDECAFCAFFE


def _feature(values: Any) -> Any:
    values = convert(values)
    if values.dtype is not dtypes.string and not values.dtype.is_integer:
        raise ValueError(f"a feature must hold strings or integers, got {values.dtype.name}")
    return values if values.dtype is dtypes.string else cast(values, dtypes.int64)


def _columns(inputs: Any) -> list[list[Any]]:
    """The indices, values and shapes of the sparse inputs, and the dense inputs."""
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"the inputs must be in a list, got a {type(inputs).__name__}")
    sparse = [each for each in inputs if isinstance(each, SparseTensor)]
    return [
        [each.indices for each in sparse],
        [_feature(each.values) for each in sparse],
        [each.dense_shape for each in sparse],
        [_feature(each) for each in inputs if not isinstance(each, SparseTensor)],
    ]


def sparse_cross(inputs: Any, name: Name = None, separator: Any = None) -> SparseTensor:
    """The combinations as strings, joined by "_X_". Sparse inputs come before dense ones."""
    separator = "_X_" if separator is None else separator
    return SparseTensor(*raw.SparseCrossV2(*_columns(inputs), separator))


def sparse_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: Any = None, name: Name = None
) -> SparseTensor:
    """The hash of each combination, modulo `num_buckets` unless that is 0."""
    return SparseTensor(
        *raw.SparseCross(
            *_columns(inputs),
            hashed_output=True,
            num_buckets=num_buckets,
            hash_key=hash_key or _HASH_KEY,
            out_type=dtypes.int64,
            internal_type=dtypes.int64,
        )
    )


def _ragged_cross(inputs: Any, out_type: Any, num_buckets: int, hash_key: int) -> Any:
    ragged = [nested(each) for each in inputs if isinstance(each, RaggedTensor)]
    if any(each.rank != 2 for each in ragged):
        raise ValueError("each ragged input must have rank 2")
    kinds = {RaggedTensor: "R", SparseTensor: "S"}
    values, splits = raw.RaggedCross(
        [_feature(each.flat) for each in ragged],
        [each.partitions[0].splits for each in ragged],
        *_columns([each for each in inputs if not isinstance(each, RaggedTensor)]),
        input_order="".join(kinds.get(type(each), "D") for each in inputs),
        hashed_output=out_type is dtypes.int64,
        num_buckets=num_buckets,
        hash_key=(int(hash_key) + 2**63) % 2**64 - 2**63,
        out_values_type=out_type,
        out_row_splits_type=splits_dtype(ragged),
    )
    return RaggedTensor.from_row_splits(values, splits, validate=False)


def ragged_cross(inputs: Any, name: Name = None) -> Any:
    """The combinations as strings, joined by "_X_"."""
    return _ragged_cross(inputs, dtypes.string, 0, _HASH_KEY)


def ragged_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: Any = None, name: Name = None
) -> Any:
    """The hash of each combination, modulo `num_buckets` unless that is 0."""
    return _ragged_cross(
        inputs, dtypes.int64, num_buckets, _HASH_KEY if hash_key is None else hash_key
    )
