"""Making ragged tensors, and working on their flat values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.structures import nest
from headrace._src.structures.nested_rows import Nested, splits_dtype
from headrace._src.structures.ragged import RaggedTensor, nested, wrapped
from headrace._src.structures.row_partition import Partition, cast, index_tensor, longest

Name = str | None
_MOST_DIMENSIONS = 64  # As in NumPy. It also stops a list that holds itself.


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _levels(pylist: Any) -> list[list[Any]]:
    """The entries at each depth, down to the scalars, or to nothing if there are none."""
    levels = [[pylist]]
    while any(are_rows := list(map(_is_row, levels[-1]))):
        if not all(are_rows):
            raise ValueError("all the scalars must be nested equally deep")
        if len(levels) > _MOST_DIMENSIONS:
            raise ValueError(f"the lists must be nested at most {_MOST_DIMENSIONS} deep")
        levels.append([entry for row in levels[-1] for entry in row])
    if any(isinstance(entry, Tensor | RaggedTensor) for entry in levels[-1]):
        raise ValueError("ragged.constant takes lists and arrays; tf.ragged.stack joins tensors")
    return levels


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: Name = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """A tensor from nested lists. The dimensions after the first `ragged_rank + 1` are dense."""
    if isinstance(pylist, RaggedTensor):
        raise TypeError("ragged.constant takes lists and arrays, got a RaggedTensor")
    levels = _levels(pylist)
    rank, scalars = len(levels) - 1, levels[-1]
    depth = max(rank - 1 - len(inner_shape or ()), 0) if ragged_rank is None else ragged_rank
    if depth < 0 or (scalars and depth >= max(rank, 1)):
        raise ValueError(
            f"ragged_rank must be from 0 to below the lists' depth {rank}, got {depth}"
        )
    levels += [[]] * (depth + 1 - rank)
    sizes = [set(map(len, level)) for level in levels[depth + 1 : rank]]
    if any(len(each) > 1 for each in sizes):
        raise ValueError(f"the dimensions after ragged_rank {depth} must not be ragged")
    inner = [each.pop() for each in sizes]
    if inner_shape is not None:
        if inner != list(inner_shape)[: len(inner) if not scalars else None]:
            raise ValueError(f"the values must have the inner shape {inner_shape}, got {inner}")
        inner = list(inner_shape)
    if rank == 0:
        return convert(pylist, dtype)
    flat = raw.Reshape(convert(scalars, dtype), [len(levels[depth + 1]), *inner])
    held = dtypes.numpy_dtype(dtypes.as_dtype(row_splits_dtype))
    splits = [np.cumsum([0, *map(len, level)], dtype=held) for level in levels[1 : depth + 1]]
    return wrapped(Nested(flat, tuple(Partition(convert(each)) for each in splits)))


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`op` on the flat values of its ragged arguments, which must all have the same rows."""
    leaves = nest.flatten((args, kwargs))
    ragged = [nested(each) for each in leaves if isinstance(each, RaggedTensor)]
    if not ragged:
        return op(*args, **kwargs)
    for other in ragged[1:]:
        counts = {each.flat.shape[0] for each in (ragged[0], other)} - {None}
        if other.depth != ragged[0].depth or len(counts) > 1:
            raise ValueError("the ragged arguments must have one ragged_rank and number of values")
        for mine, theirs in zip(ragged[0].partitions, other.partitions, strict=True):
            mine.require_same(theirs, "the ragged arguments must have the same rows")
    flats = [each.flat_values if isinstance(each, RaggedTensor) else each for each in leaves]
    args, kwargs = nest.pack_sequence_as((args, kwargs), flats)
    return wrapped(ragged[0].in_dtype(splits_dtype(ragged))).with_flat_values(op(*args, **kwargs))


_WIDENING = dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64


def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: Name = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """A row for each start, limit and step. With no limits, the rows run from 0 to `starts`."""
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    bounds = [convert(each, dtype) for each in given]
    widest = max((each.dtype for each in bounds), key=_WIDENING.index)
    splits, values = raw.RaggedRange(*(cast(x, widest) for x in bounds), Tsplits=row_splits_dtype)
    return wrapped(Nested(values, (Partition(splits),)))


def row_splits_to_segment_ids(splits: Any, name: Name = None, out_type: Any = None) -> Any:
    """The row of each value."""
    splits = index_tensor(splits, "splits", 1)
    if splits.shape[0] == 0:
        raise ValueError("the splits must not be empty")
    return cast(Partition(splits).row_ids(), dtypes.as_dtype(out_type or splits.dtype))


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: Name = None
) -> Any:
    """The row splits for values with these sorted ids."""
    ids = index_tensor(segment_ids, "segment_ids", 1)
    typed = [each.dtype for each in (segment_ids, num_segments) if isinstance(each, Tensor)]
    dtype = dtypes.as_dtype(out_type or next(iter(typed), dtypes.int64))
    count = longest(ids + 1) if num_segments is None else cast(num_segments, ids.dtype)
    lengths = raw.Bincount(cast(ids, dtypes.int32), cast(count, dtypes.int32), convert([], dtype))
    return Partition.of_lengths(lengths).splits
