"""What to take from an Example, and in which form."""

from typing import Any, NamedTuple

from headrace._src.base import dtypes


class FixedLenFeature(NamedTuple):
    """A dense tensor of one shape. With no default, every example must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of blocks of one shape, padded to the longest in the batch."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor whose indices and values are stored under keys of their own."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class _Keyed(NamedTuple):
    key: str


class _Uniform(NamedTuple):
    length: int


class _RaggedFields(NamedTuple):
    dtype: Any
    value_key: str | None
    partitions: Any
    row_splits_dtype: Any
    validate: bool


class RaggedFeature(_RaggedFields):
    """Any number of values, as a RaggedTensor, divided further by the `partitions`."""

    class RowSplits(_Keyed):
        """The feature with this key holds row splits."""

    class RowLengths(_Keyed):
        """The feature with this key holds row lengths."""

    class RowStarts(_Keyed):
        """The feature with this key holds where each row starts."""

    class RowLimits(_Keyed):
        """The feature with this key holds where each row ends."""

    class ValueRowIds(_Keyed):
        """The feature with this key holds the row of each value."""

    class UniformRowLength(_Uniform):
        """Every row has this length."""

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Any = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> "RaggedFeature":
        dtype, row_splits_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
        if value_key is not None and not (isinstance(value_key, str) and value_key):
            raise ValueError(f"value_key must be a string that is not empty, got {value_key!r}")
        if dtype not in (dtypes.int64, dtypes.float32, dtypes.string):
            raise ValueError(f"a feature must be int64, float32 or string, got {dtype.name}")
        if row_splits_dtype not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"row splits must be int32 or int64, got {row_splits_dtype.name}")
        is_listed = isinstance(partitions, list | tuple)
        if not is_listed or not all(isinstance(each, _Keyed | _Uniform) for each in partitions):
            raise TypeError(f"partitions must list RowSplits and its like, got {partitions!r:.80}")
        return super().__new__(cls, dtype, value_key, partitions, row_splits_dtype, validate)
