"""The many ways to state a ragged tensor's rows, each checked and turned into row splits."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.structures.nested_rows import Nested
from headrace._src.structures.row_partition import (
    Partition,
    cast,
    count_up,
    index_tensor,
    known_int,
    longest,
    pick,
    require,
    size_along,
    zero_of,
)


def _stated(values: Nested, given: Any, what: str, rank: int = 1) -> Any:
    if values.flat.ndim == 0:
        raise ValueError("the values of a ragged tensor must have rank 1 or more, got a scalar")
    hint = values.partitions[0].dtype if values.partitions else dtypes.int64
    return index_tensor(given, what, rank, hint)


def _divided(values: Nested, partition: Partition, what: str, validate: bool) -> Nested:
    if not isinstance(validate, bool):
        raise TypeError(f"validate must be True or False, got {validate!r:.60}")
    if validate:
        require(partition.splits[0] == 0, f"{what} must make the first row start at 0")
        require(partition.lengths() >= 0, f"{what} must not give a row a negative length")
        count = values.rows(partition.dtype)
        require(partition.total() == count, f"{what} must account for exactly all the values")
    if values.partitions and values.partitions[0].dtype is not partition.dtype:
        return values.under(partition).in_dtype(dtypes.int64)
    return values.under(partition)


def by_splits(values: Nested, splits: Any, validate: bool) -> Nested:
    if isinstance(splits, list | tuple) and not splits:
        raise ValueError("row_splits must not be empty")
    splits = _stated(values, splits, "row_splits")
    return _divided(values, Partition(splits), "row_splits", validate)


def by_lengths(values: Nested, lengths: Any, validate: bool) -> Nested:
    partition = Partition.of_lengths(_stated(values, lengths, "row_lengths"))
    return _divided(values, partition, "row_lengths", validate)


def by_starts(values: Nested, starts: Any, validate: bool) -> Nested:
    starts = _stated(values, starts, "row_starts")
    splits = raw.ConcatV2([starts, [values.rows(starts.dtype)]], 0)
    return _divided(values, Partition(splits), "row_starts", validate)


def by_limits(values: Nested, limits: Any, validate: bool) -> Nested:
    splits = raw.ConcatV2([[0], _stated(values, limits, "row_limits")], 0)
    return _divided(values, Partition(splits), "row_limits", validate)


def by_row_ids(values: Nested, ids: Any, rows: Any, validate: bool) -> Nested:
    ids = _stated(values, ids, "value_rowids")
    if (have := values.flat.shape[0]) is not None and not values.partitions:
        ids.shape.assert_is_compatible_with([have])
    needed = longest(ids + 1)
    rows = needed if rows is None else cast(index_tensor(rows, "nrows", 0), ids.dtype)
    known, least = known_int(rows), known_int(needed)
    if known is not None and known < (least or 0):
        raise ValueError(f"nrows must be at least {least or 0}, got {known}")
    if validate:
        require(ids[:1] >= 0, "value_rowids must not be negative")
        require(ids[1:] >= ids[:-1], "value_rowids must be sorted")
    return _divided(values, Partition.of_row_ids(ids, rows), "value_rowids", validate)


def by_width(values: Nested, width: Any, rows: Any, validate: bool) -> Nested:
    width = _stated(values, width, "uniform_row_length", 0)
    if rows is None:
        rows = values.rows(width.dtype) // raw.Maximum(width, 1)
    partition = Partition.uniform(rows, width, width.dtype)
    held, count = known_int(partition.total()), known_int(values.rows())
    if None not in (held, count) and held != count:
        raise ValueError(f"the rows of uniform_row_length hold {held} values, got {count}")
    return _divided(values, partition, "uniform_row_length", validate)


def from_dense(tensor: Any, lengths: Any, padding: Any, depth: int, dtype: DType) -> Nested:
    """The tensor with `depth` partitions, and its innermost rows cut to their lengths."""
    if lengths is not None and padding is not None:
        raise ValueError("give either lengths or padding, not both")
    if not isinstance(depth, int):
        raise TypeError(f"ragged_rank must be an int, got {depth!r:.60}")
    is_nested = isinstance(lengths, list | tuple) and lengths and convert(lengths[0]).ndim != 0
    if is_nested and depth not in (1, len(lengths)):
        raise ValueError(f"ragged_rank must be the number of length vectors, got {depth}")
    depth = len(lengths) if is_nested else depth
    if depth < 1 or (tensor.ndim is not None and tensor.ndim <= depth):
        raise ValueError(f"ragged_rank must be from 1 to below the rank {tensor.ndim}, got {depth}")
    whole = Nested(tensor).deepened(depth, dtype)
    if is_nested:
        return _cut(whole, lengths)
    if padding is not None:
        lengths = _unpadded_lengths(whole, convert(padding, tensor.dtype))
    if lengths is None:
        return whole
    return _cut(whole.inner(depth - 1), [lengths]).under(*whole.partitions[:-1])


def _cut(whole: Nested, nested_lengths: Sequence[Any]) -> Nested:
    partitions, places = [], count_up(whole.partitions[0].rows())
    for full, lengths in zip(whole.partitions, nested_lengths, strict=True):
        lengths = cast(index_tensor(lengths, "lengths", 1), full.dtype)
        require(size_along(lengths) == size_along(places), "there must be a length for each row")
        partitions.append(Partition.of_lengths(raw.Minimum(raw.Maximum(lengths, 0), full.width)))
        places = partitions[-1].spread(pick(full.splits, places))
    return Nested(pick(whole.flat, places), tuple(partitions))


def _unpadded_lengths(whole: Nested, padding: Any) -> Any:
    flat, last = whole.flat, whole.partitions[-1]
    if not flat.shape[1:].is_compatible_with(padding.shape):
        raise ValueError(f"the padding must have the shape {flat.shape[1:]}, got {padding.shape}")
    is_real = raw.Any(raw.NotEqual(flat, padding), raw.Range(1, raw.Rank(flat), 1))
    width = cast(last.width, last.dtype)
    is_real = raw.Reshape(cast(is_real, last.dtype), [last.rows(), width])
    return raw.Maximum(raw.Max(is_real * (count_up(width) + 1), 1), 0)


def from_entries(indices: Any, values: Any, dense_shape: Any, dtype: DType) -> Nested:
    """From a sparse matrix whose rows are filled from the left."""
    ids = cast(indices[:, 0], dtype)
    result = by_row_ids(Nested(values), ids, dense_shape[0], True)
    is_packed = result.partitions[0].positions(ids) == cast(indices[:, 1], dtype)
    require(is_packed, "the rows of the sparse tensor must be filled from the left, with no gaps")
    return result


def to_dense(x: Nested, default: Any, shape: Any) -> Any:
    """Padded or cut to `shape`. A size of None there, or no shape, fits the longest row."""
    flat = x.flat
    default = zero_of(flat.dtype) if default is None else convert(default, flat.dtype)
    natural = [-1, *map(_full_width, x.partitions)]
    if shape is None and flat.ndim is None:
        inner_shape = raw.Shape(flat, out_type=dtypes.int64)[1:]
        wanted = raw.ConcatV2([_vector(natural), inner_shape], 0)
    else:
        wanted = _vector(natural + [-1] * (x.rank - x.depth - 1))
    if shape is not None:
        given = _vector(shape)
        if given.shape[0] not in (None, x.rank):
            raise ValueError(f"the shape must have {x.rank} sizes, got {given.shape[0]}")
        wanted = raw.SelectV2(given < 0, wanted, given)
    splits = [each.splits for each in x.partitions]
    kinds = ["ROW_SPLITS"] * x.depth
    dense = raw.RaggedTensorToTensor(wanted, flat, default, splits, row_partition_types=kinds)
    if shape is None and flat.ndim:
        edges = splits[0].shape[0]
        widths = [each.static_width for each in x.partitions]
        dense.set_shape([edges and edges - 1, *widths, *flat.shape[1:]])
    return dense


def _full_width(partition: Partition) -> Any:
    """A spec may state a width that the rows do not have, and nothing must be cut for that."""
    if partition.width is None:
        return -1
    return raw.Maximum(longest(partition.lengths()), partition.width)


def _vector(sizes: Any) -> Any:
    if hasattr(sizes, "dtype"):
        return cast(sizes, dtypes.int64)
    return raw.Pack([cast(-1 if size is None else size, dtypes.int64) for size in sizes])
