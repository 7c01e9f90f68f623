"""The form in which ragged tensors are computed on. A dense tensor is the case of no partitions."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.registry import raw
from headrace._src.structures.row_partition import (
    Partition,
    cast,
    count_up,
    pick,
    require,
    size_along,
)


class Nested(NamedTuple):
    """Flat values, and the partitions above them from the outermost inwards."""

    flat: Any
    partitions: tuple[Partition, ...] = ()

    @property
    def depth(self) -> int:
        return len(self.partitions)

    @property
    def rank(self) -> int:
        if (rank := self.flat.shape.rank) is None:
            raise ValueError("the rank of the values must be known; state it with set_shape")
        return self.depth + rank

    def rows(self, dtype: DType = dtypes.int64) -> Any:
        if self.partitions:
            return cast(self.partitions[0].rows(), dtype)
        return size_along(self.flat, 0, dtype)

    def inner(self, levels: int = 1) -> "Nested":
        return Nested(self.flat, self.partitions[levels:])

    def under(self, *partitions: Partition) -> "Nested":
        return Nested(self.flat, (*partitions, *self.partitions))

    def in_dtype(self, dtype: DType) -> "Nested":
        return Nested(self.flat, tuple(each.in_dtype(dtype) for each in self.partitions))

    def deepened(self, depth: int, dtype: DType) -> "Nested":
        """The same tensor with dense dimensions turned into partitions, until there are `depth`."""
        flat, partitions = self.in_dtype(dtype)
        while len(partitions) < depth:
            rows, width = size_along(flat, 0, dtype), size_along(flat, 1, dtype)
            partitions += (Partition.uniform(rows, width, dtype),)
            flat = merged_axes(flat, 0, 1)
        return Nested(flat, partitions)

    def with_new_axis(self, axis: int, dtype: DType) -> "Nested":
        if axis > self.depth or not self.partitions:
            return Nested(raw.ExpandDims(self.flat, axis - self.depth), self.partitions)
        if axis == 0:
            return self.under(Partition.uniform(1, self.rows(), dtype))
        below = self.inner(axis - 1)
        return below.under(*self.partitions[: axis - 1], Partition.uniform(below.rows(), 1, dtype))

    def between(self, start: Any, stop: Any) -> "Nested":
        """The rows from `start` to `stop`, which must be in order and in range."""
        partitions = []
        for each in self.partitions:
            splits = each.splits[start : stop + 1]
            start, stop = splits[0], splits[-1]
            partitions.append(Partition(splits - start, each.width))
        return Nested(self.flat[start:stop], tuple(partitions))

    def taken(self, indices: Any) -> "Nested":
        """The rows at a vector of indices."""
        partitions = []
        for each in self.partitions:
            partitions.append(Partition.of_lengths(pick(each.lengths(), indices), each.width))
            indices = partitions[-1].spread(pick(each.splits, indices))
        return Nested(pick(self.flat, indices), tuple(partitions))

    def merged(self, first: int, last: int) -> "Nested":
        """The axes from `first` to `last` as one."""
        if first == last:
            return self
        if first > self.depth or not self.partitions:
            flat = merged_axes(self.flat, first - self.depth, last - self.depth)
            return Nested(flat, self.partitions)
        whole = self.deepened(last, self.partitions[0].dtype)
        if first == 0:
            return whole.inner(last)
        parts = whole.partitions[first - 1 : last]
        splits = functools.reduce(lambda at, x: pick(x.splits, at), parts[1:], parts[0].splits)
        return whole.inner(last).under(*whole.partitions[: first - 1], Partition(splits))


def merged_axes(x: Any, first: int, last: int) -> Any:
    """A dense tensor with the axes from `first` to `last` as one."""
    if x.ndim is None:
        shape = raw.Shape(x, out_type=dtypes.int64)
        size = raw.Prod(shape[first : last + 1], 0, keep_dims=True)
        return raw.Reshape(x, raw.ConcatV2([shape[:first], size, shape[last + 1 :]], 0))
    sizes = [size_along(x, axis) for axis in range(x.ndim)]
    size = functools.reduce(operator.mul, sizes[first : last + 1])
    return raw.Reshape(x, [*sizes[:first], size, *sizes[last + 1 :]])


def splits_dtype(operands: Sequence[Nested]) -> DType:
    """int32 if every partition has it."""
    found = {each.dtype for operand in operands for each in operand.partitions}
    return dtypes.int32 if found == {dtypes.int32} else dtypes.int64


def broadcast(operands: Sequence[Nested]) -> tuple[tuple[Partition, ...], list[Any]]:
    """Common partitions, and flat values for each operand that broadcast as dense tensors do.

    Only a dimension that is not ragged can stretch: a row of one value stays a row of one value.
    """
    first = next(each for each in operands if each.partitions)
    if all(_needs_no_gather(each, first) for each in operands):
        return first.partitions, [each.flat for each in operands]
    dtype, rank = splits_dtype(operands), max(each.rank for each in operands)
    depth = max(each.depth + rank - each.rank for each in operands if each.partitions)
    aligned = {}
    for number, each in enumerate(operands):
        if each.partitions or each.rank >= rank - depth:
            while each.rank < rank:
                each = each.with_new_axis(0, dtype)
            aligned[number] = each.deepened(depth, dtype)
    counts = [each.rows(dtype) for each in aligned.values()]
    places = count_up(_common_size(counts))
    # For each entry of the result's current level, the entry of each operand that it comes from.
    sources = [places * cast(count != 1, dtype) for count in counts]
    partitions = []
    for level in zip(*(each.partitions for each in aligned.values()), strict=True):
        partition, sources = _broadcast_level(level, sources)
        partitions.append(partition)
    flats = [each.flat for each in operands]
    for number, source in zip(aligned, sources, strict=True):
        flats[number] = pick(aligned[number].flat, source)
    return tuple(partitions), flats


def _needs_no_gather(operand: Nested, other: Nested) -> bool:
    rank, other_rank = operand.flat.ndim, other.flat.ndim
    if not operand.partitions:
        return rank is not None and rank < (other_rank or 1)
    is_alike = rank == other_rank and operand.depth == other.depth
    return is_alike and all(map(Partition.is_surely, operand.partitions, other.partitions))


_MISMATCH = "the shapes do not broadcast: rows must have equal lengths, or a fixed length of 1"


def _common_size(sizes: Sequence[Any]) -> Any:
    common = functools.reduce(lambda found, size: raw.SelectV2(found == 1, size, found), sizes)
    for size in sizes:
        require((size == common) | (size == 1), _MISMATCH)
    return common


def _broadcast_level(level: Sequence[Partition], sources: list[Any]) -> tuple[Partition, list[Any]]:
    dtype, pairs = level[0].dtype, list(zip(level, sources, strict=True))
    ragged = [pick(each.lengths(), source) for each, source in pairs if each.width is None]
    widths = [cast(each.width, dtype) for each in level if each.width is not None]
    if ragged:
        result = Partition.of_lengths(ragged[0])
        for lengths in ragged[1:]:
            require(lengths == ragged[0], _MISMATCH)
        for width in widths:
            require((ragged[0] == width) | (width == 1), _MISMATCH)
    else:
        result = Partition.uniform(size_along(sources[0]), _common_size(widths), dtype)
    steps = [1 if each.width is None else cast(each.width != 1, dtype) for each in level]
    return result, [
        result.spread(pick(each.splits, source), step)
        for (each, source), step in zip(pairs, steps, strict=True)
    ]
