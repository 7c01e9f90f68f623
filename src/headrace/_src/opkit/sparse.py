"""Sparse tensors (indices, values, dense shape) and ragged ones (values, row splits)."""

import numpy as np

from headrace._src.base import limits
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Dimension, Shape, Spec
from headrace._src.opkit import elements
from headrace._src.opkit.shapes import merge

_FEW = 256
_COUNTING = np.arange(_FEW, dtype=np.int64).tobytes()


def sparse_sizes(indices: Spec, values: Spec | None, shape: Spec) -> tuple[Dimension, Dimension]:
    """The number of entries and the rank, which the three parts must agree on."""
    count, rank = indices.dims(2, "the indices")
    if values is not None:
        count = merge(count, values.dims(1, "the values")[0], "the counts of indices and values")
    (length,) = shape.dims(1, "the dense shape")
    return count, merge(rank, length, "the lengths of an index and of the dense shape")


def sparse_result(rank: Dimension, count: Dimension = None) -> tuple[Shape, Shape, Shape]:
    """The shapes of a sparse tensor's three parts."""
    return (count, rank), (count,), (rank,)


def count_in(count: Spec, what: str) -> Dimension:
    """The number of bins or segments that a scalar asks for."""
    if (value := count.scalar(what)) is not None and value < 0:
        raise invalid(f"{what} must not be negative, got {value}")
    return value


def check_bounds(indices: Array, shape: Array) -> None:
    outside = (indices < 0) | (indices >= shape)
    if np.count_nonzero(outside):
        index = indices[outside.any(axis=1).argmax()]
        raise invalid(f"indices must be inside the shape {shape.tolist()}, got {index.tolist()}")


def check_order(indices: Array) -> None:
    """Indices must ascend in row-major order, with none repeated."""
    later, earlier = indices[1:], indices[:-1]
    ascends = np.zeros(len(later), bool)
    for axis in reversed(range(indices.shape[1])):
        after, before = later[:, axis], earlier[:, axis]
        ascends = (after > before) | (ascends & (after == before))
    if not ascends.all():
        at = ascends.argmin()
        raise invalid(
            "indices must be in order and not repeated, "
            f"got {later[at].tolist()} after {earlier[at].tolist()}"
        )


def is_counting(vector: Array) -> bool:
    """Whether integers are 0, 1, 2 and so on: the row ids of a batch with a value in each row."""
    if vector.itemsize == 8 and len(vector) <= _FEW:
        return _COUNTING.startswith(vector.tobytes())
    return vector.tobytes() == np.arange(len(vector), dtype=vector.dtype).tobytes()


def row_major_order(indices: Array) -> Array:
    """The stable permutation that sorts the rows of `indices`."""
    return np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))


def run_starts(keys: Array) -> Array:
    """Where each run of equal elements, or of equal rows, begins."""
    is_start = np.ones(len(keys), bool)
    differs = keys[1:] != keys[:-1]
    is_start[1:] = differs if keys.ndim == 1 else differs.any(axis=1)
    return is_start.nonzero()[0]


def run_lengths(starts: Array, count: int) -> Array:
    return np.concatenate((starts[1:], (count,)))[: len(starts)] - starts


def splits_of(lengths: Array) -> Array:
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=splits[1:])
    return splits


def row_lengths(splits: Array, count: int) -> Array:
    """The lengths of the rows into which `splits` must divide `count` values."""
    if not len(splits) or splits[0] != 0 or splits[-1] != count:
        ends = f"{splits[0]} to {splits[-1]}" if len(splits) else "none"
        raise invalid(f"row splits must run from 0 to the number of values, {count}, got {ends}")
    if (descends := splits[1:] < splits[:-1]).any():
        at = descends.argmax()
        raise invalid(f"row splits must not decrease, got {splits[at + 1]} after {splits[at]}")
    return (splits[1:] - splits[:-1]).astype(np.int64, copy=False)


def row_ids(lengths: Array) -> Array:
    """For each value in rows of these lengths, its row."""
    return np.arange(len(lengths)).repeat(lengths)


def positions(lengths: Array) -> Array:
    """For each value in rows of these lengths, its place in its row."""
    splits = splits_of(lengths)
    limits.check_tensor_size((int(splits[-1]),), 8)
    return np.arange(splits[-1]) - splits[:-1].repeat(lengths)


def longest(lengths: Array) -> int:
    return int(np.maximum.reduce(lengths, initial=0))


def nested_indices(*levels: Array) -> tuple[Array, Array]:
    """The sparse indices and dense shape of rows with these lengths, outermost level first."""
    columns = [np.arange(len(levels[0]))]
    for lengths in levels:
        columns = [*(column.repeat(lengths) for column in columns), positions(lengths)]
    indices = np.empty((len(columns[0]), len(columns)), np.int64)
    for axis, column in enumerate(columns):
        indices[:, axis] = column
    return indices, np.array([len(levels[0]), *map(longest, levels)], np.int64)


def filled(shape: tuple[int, ...], fill: Array) -> Array:
    """A new dense array whose shape came from data."""
    if min(shape, default=0) < 0:
        raise invalid(f"the dense shape must not be negative, got {list(shape)}")
    limits.check_tensor_size(shape, fill.itemsize)
    return elements.filled(shape, fill)


def flat_indices(indices: Array, shape: tuple[int, ...]) -> Array:
    """Each index as a row-major offset."""
    flat = indices[:, 0].astype(np.int64) if shape else np.zeros(len(indices), np.int64)
    for axis in range(1, len(shape)):
        flat *= shape[axis]
        flat += indices[:, axis]
    return flat
