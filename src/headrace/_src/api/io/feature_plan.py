"""From features to what the parsing ops are asked for, and from their answers to tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.api.idioms import listed
from headrace._src.api.io.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.structures import ragged_making
from headrace._src.structures.nested_rows import Nested
from headrace._src.structures.ragged import wrapped
from headrace._src.structures.row_partition import (
    Partition,
    cast,
    pick,
    require,
    size_along,
    zero_of,
)
from headrace._src.structures.sparse import SparseTensor


class Plan:
    """The keys to read, by kind. `is_steps` is for the feature lists of a SequenceExample."""

    def __init__(self, features: Any, kinds: Sequence[type], is_steps: bool = False) -> None:
        self.features = dict(sorted((features or {}).items()))
        self.sparse: dict[str, Any] = {}
        self.dense: dict[str, Any] = {}
        self.ragged: dict[str, Any] = {}
        self.shapes: list[Any] = []
        self.defaults: list[Any] = []
        self.splits_dtypes: list[Any] = []
        for key, feature in self.features.items():
            if not isinstance(feature, tuple(kinds)):
                known = ", ".join(kind.__name__ for kind in kinds)
                raise ValueError(f"the feature {key!r} must be one of {known}, got {feature!r:.80}")
            self._add(key, feature, is_steps)

    def _add(self, key: str, feature: Any, is_steps: bool) -> None:
        if feature.dtype is None:
            raise ValueError(f"the feature {key!r} needs a dtype")
        if isinstance(feature, VarLenFeature):
            _ask(self.sparse, key, feature.dtype)
        elif isinstance(feature, SparseFeature):
            for index_key in listed(feature.index_key):
                _ask(self.sparse, index_key, dtypes.int64)
            _ask(self.sparse, feature.value_key, feature.dtype)
        elif isinstance(feature, RaggedFeature):
            _ask(self.ragged, feature.value_key or key, feature.dtype)
            for each in feature.partitions:
                if not isinstance(each, RaggedFeature.UniformRowLength):
                    _ask(self.ragged, each.key, dtypes.int64)
            self.splits_dtypes = [dtypes.int64] * len(self.ragged)
        else:
            _ask(self.dense, key, feature.dtype)
            self._add_dense(key, feature, is_steps)

    def _add_dense(self, key: str, feature: Any, is_steps: bool) -> None:
        shape, dtype, default = TensorShape(feature.shape), self.dense[key], feature.default_value
        if not shape.is_fully_defined():
            raise ValueError(
                f"the shape of {key!r} must be fully known, got {shape}; "
                "a FixedLenSequenceFeature takes any number of blocks"
            )
        sizes: list[Any] = shape.as_list()
        if isinstance(feature, FixedLenFeature):
            empty = np.empty(0, dtypes.numpy_dtype(dtype))
            given = convert(empty if default is None else default, dtype)
            if default is not None and given.shape.num_elements() not in (None, math.prod(sizes)):
                raise ValueError(f"the default of {key!r} must fill {shape}, got {given.shape}")
            self.defaults.append(given if default is None else raw.Reshape(given, sizes))
        elif is_steps:
            if default is not None:
                raise ValueError(f"the feature list {key!r} cannot have a default_value")
        elif not feature.allow_missing:
            raise ValueError(f"the FixedLenSequenceFeature {key!r} needs allow_missing=True here")
        else:
            padding = zero_of(dtype) if default is None else convert(default, dtype)
            self.defaults.append(raw.Reshape(padding, []))
            sizes.insert(0, None)
        self.shapes.append(sizes)

    @property
    def keys(self) -> list[Any]:
        return [np.array(list(each), object) for each in (self.sparse, self.dense, self.ragged)]

    def results(
        self, sparse: Sequence[Any], dense: Sequence[Any], ragged: Sequence[Any]
    ) -> dict[str, Any]:
        """`sparse` and `ragged` hold a list of tensors for each component, as the ops give them."""
        sparse_of = dict(zip(self.sparse, map(SparseTensor, *sparse), strict=True))
        ragged_of = {
            key: Nested(flat, tuple(Partition(each) for each in splits if each is not None))
            for key, flat, *splits in zip(self.ragged, *ragged, strict=True)
        }
        found = dict(zip(self.dense, dense, strict=True))
        for key, feature in self.features.items():
            if isinstance(feature, VarLenFeature):
                found[key] = sparse_of[key]
            elif isinstance(feature, SparseFeature):
                found[key] = _sparse(feature, sparse_of)
            elif isinstance(feature, RaggedFeature):
                found[key] = _ragged(feature, ragged_of[feature.value_key or key], ragged_of)
        return found


def _ask(asked: dict[str, Any], key: str, dtype: Any) -> None:
    if asked.setdefault(key, dtypes.as_dtype(dtype)) is not dtypes.as_dtype(dtype):
        raise ValueError(f"the key {key!r} is asked for as both {asked[key]!r} and {dtype!r}")


def _sparse(feature: SparseFeature, parsed: dict[str, SparseTensor]) -> SparseTensor:
    values, sizes = parsed[feature.value_key], listed(feature.size)
    columns = [parsed[key].values[:, None] for key in listed(feature.index_key)]
    if len(columns) != len(sizes):
        raise ValueError(f"there must be a size for each of {len(columns)} index keys, got {sizes}")
    indices = raw.ConcatV2([values.indices[:, :-1], *columns], 1)
    shape = raw.ConcatV2([values.dense_shape[:-1], sizes], 0)
    if feature.already_sorted:
        return SparseTensor(indices, values.values, shape)
    indices, ordered = raw.SparseReorder(indices, values.values, shape)
    return SparseTensor(indices, ordered, shape)


def _ragged(feature: RaggedFeature, values: Nested, parsed: dict[str, Nested]) -> Any:
    """The partitions of all the records are joined, and each record counts its own rows."""
    records, inside = _records(values), Nested(values.flat)
    for each in reversed(feature.partitions):
        if isinstance(each, RaggedFeature.UniformRowLength):
            require(records.splits % each.length == 0, "each record must hold whole rows")
            records = Partition(records.splits // each.length)
            if inside.partitions:
                inside = ragged_making.by_width(inside, each.length, None, True)
            else:
                shape = [records.total(), each.length, *inside.flat.shape[1:]]
                inside = Nested(raw.Reshape(inside.flat, shape))
            continue
        inside, rows = _divided(inside, records, type(each), parsed[each.key])
        starts = pick(inside.partitions[0].splits, rows.splits)
        require(starts == records.splits, f"{each.key!r} must account for each record's values")
        records = rows
    if values.partitions:
        inside = inside.under(*values.partitions[:-1], records)
    return wrapped(inside.in_dtype(feature.row_splits_dtype))


def _records(values: Nested) -> Partition:
    if values.partitions:
        return values.partitions[-1]
    return Partition(raw.Pack([0, size_along(values.flat)]))


def _divided(
    inside: Nested, records: Partition, kind: type, given: Nested
) -> tuple[Nested, Partition]:
    """The values in rows, and those rows by record."""
    own, numbers = _records(given), given.flat
    ids = own.row_ids()
    if kind is RaggedFeature.RowLengths:
        return ragged_making.by_lengths(inside, numbers, True), own
    if kind is RaggedFeature.ValueRowIds:
        counts = raw.Maximum(raw.UnsortedSegmentMax(numbers + 1, ids, own.rows()), 0)
        rows = Partition.of_lengths(counts)
        numbers += pick(rows.splits, ids)
        return ragged_making.by_row_ids(inside, numbers, rows.total(), True), rows
    numbers += pick(records.splits, ids)
    if kind is RaggedFeature.RowStarts:
        return ragged_making.by_starts(inside, numbers, True), own
    if kind is RaggedFeature.RowSplits:  # Without each record's first, they are limits.
        numbers = raw.GatherNd(numbers, raw.Where(own.positions(ids) > 0))
        own = Partition.of_lengths(own.lengths() - cast(own.lengths() > 0, own.dtype))
    return ragged_making.by_limits(inside, numbers, True), own


CONTEXT_KINDS = VarLenFeature, FixedLenFeature, RaggedFeature
EXAMPLE_KINDS = *CONTEXT_KINDS, SparseFeature, FixedLenSequenceFeature
STEP_KINDS = VarLenFeature, FixedLenSequenceFeature, RaggedFeature
