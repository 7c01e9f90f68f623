"""Joining, repeating, dividing and reshaping ragged tensors."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from headrace._src.api.composites.reductions import known_axes
from headrace._src.api.idioms import listed
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.structures.nested_rows import Nested, splits_dtype
from headrace._src.structures.ragged import RaggedTensor, nested, wrapped
from headrace._src.structures.row_partition import (
    Partition,
    cast,
    count_up,
    index_tensor,
    pick,
    require,
    size_along,
)


def _alike(values: Any) -> list[Nested]:
    """The inputs, with one number of partitions if they have a rank of 2 or more."""
    if not values:
        raise ValueError("there must be at least one tensor to join")
    parts = [nested(each, dtype_within(values)) for each in values]
    if len(ranks := {each.rank for each in parts}) > 1:
        raise ValueError(f"the tensors must have one rank, got {sorted(ranks)}")
    depth = max(*(each.depth for each in parts), int(parts[0].rank > 1))
    return [each.deepened(depth, splits_dtype(parts)) for each in parts]


def _concatenated(tensors: Sequence[Any], axis: int = 0) -> Any:
    return raw.ConcatV2(list(tensors), axis) if len(tensors) > 1 else tensors[0]


def _end_to_end(parts: Sequence[Nested]) -> Nested:
    levels = zip(*(each.partitions for each in parts), strict=True)
    partitions = (
        Partition.of_lengths(_concatenated([x.lengths() for x in level])) for level in levels
    )
    return Nested(_concatenated([each.flat for each in parts]), tuple(partitions))


def _shared(parts: Sequence[Nested], levels: int) -> tuple[Partition, ...]:
    """The outer partitions, in which the inputs must agree, as in their numbers of rows."""
    message = "the tensors must have the same rows outside the axis"
    for other in parts[1:]:
        require(parts[0].rows() == other.rows(), message)
        for mine, theirs in zip(parts[0].partitions[:levels], other.partitions, strict=False):
            mine.require_same(theirs, message)
    return parts[0].partitions[:levels]


def _in_turn(parts: Sequence[Nested], axis: int) -> Nested:
    """The first row of each input, then the second of each, and so on, just outside the axis."""
    rows = [each.inner(axis - 1) for each in parts]
    count = rows[0].rows()
    order = count_up(count)[:, None] + count * count_up(convert(len(rows), dtypes.int64))
    return _end_to_end(rows).taken(raw.Reshape(order, [-1]))


def concat(values: Any, axis: Any) -> Any:
    parts = _alike(listed(values))
    (axis,), depth = known_axes(axis, parts[0].rank), parts[0].depth
    if axis == 0:
        return wrapped(_end_to_end(parts))
    if axis > depth:
        outer = _shared(parts, depth)
        return wrapped(Nested(_concatenated([each.flat for each in parts], axis - depth), outer))
    outer, rows = _shared(parts, axis - 1), _in_turn(parts, axis)
    return wrapped(rows.inner().under(*outer, Partition(rows.partitions[0].splits[:: len(parts)])))


def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """The tensors along a new axis, which is ragged: their sizes may differ."""
    parts = _alike(values := listed(values))
    (axis,), depth = known_axes(axis, parts[0].rank + 1), parts[0].depth
    is_dense = not any(isinstance(each, RaggedTensor) for each in values)
    if is_dense and (axis or parts[0].rank == 0):
        return raw.Pack(values, axis=axis)
    if axis > depth:
        outer = _shared(parts, depth)
        return wrapped(Nested(raw.Pack([each.flat for each in parts], axis=axis - depth), outer))
    dtype = splits_dtype(parts) if depth else dtypes.int32
    if axis == 0:
        rows = Partition.of_lengths(raw.Pack([each.rows(dtype) for each in parts]))
        return wrapped(_end_to_end(parts).under(rows))
    outer = _shared(parts, axis - 1)
    groups = Partition.uniform(parts[0].inner(axis - 1).rows(), len(parts), dtype)
    return wrapped(_in_turn(parts, axis).under(*outer, Partition(groups.splits)))


def tile(input: Any, multiples: Any) -> Any:
    x = nested(input)
    times = cast(index_tensor(multiples, "multiples", 1), x.partitions[0].dtype)
    require(size_along(times) == x.rank, "there must be a multiple for each dimension")
    require(times >= 0, "the multiples must not be negative")
    partitions, places = [], raw.Tile(count_up(x.partitions[0].rows()), times[:1])
    for axis, each in enumerate(x.partitions, 1):
        lengths = pick(each.lengths(), places)
        partitions.append(rows := Partition.of_lengths(lengths * times[axis]))
        ids = rows.row_ids()
        places = pick(pick(each.splits, places), ids) + rows.positions(ids) % pick(lengths, ids)
    flat = raw.Tile(pick(x.flat, places), raw.ConcatV2([[1], times[x.depth + 1 :]], 0))
    return wrapped(Nested(flat, tuple(partitions)))


def expand_dims(input: Any, axis: Any) -> Any:
    x = nested(input)
    (axis,) = known_axes(axis, x.rank + 1)
    return wrapped(x.with_new_axis(axis, x.partitions[0].dtype))


def squeeze(input: Any, axis: Any = None) -> Any:
    if axis is None:
        raise ValueError("to squeeze a ragged tensor, name the axes")
    x, message = nested(input), "an axis must have size 1 to be squeezed"
    for along in sorted(set(known_axes(axis, x.rank)), reverse=True):
        if along > x.depth or not x.partitions:
            x = x._replace(flat=raw.Squeeze(x.flat, squeeze_dims=[along - x.depth]))
        else:
            require((x.partitions[along - 1].lengths() if along else x.rows()) == 1, message)
            x = x.inner(max(along, 1)).under(*x.partitions[: max(along - 1, 0)])
    return wrapped(x)


def reverse(tensor: Any, axis: Any) -> Any:
    axes = known_axes(axis, rank := nested(tensor).rank)
    return tensor[tuple(slice(None, None, -1 if at in axes else None) for at in range(rank))]


def reshape(tensor: Any, shape: Any) -> Any:
    return raw.Reshape(nested(tensor).flat, shape)


def split(value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None) -> list[Any]:
    x = nested(value)
    (axis,) = known_axes(axis, x.rank)
    if axis > x.depth:
        total = size_along(x.flat, axis - x.depth)
    elif (total := x.partitions[axis - 1].width if axis else x.rows()) is None:
        raise ValueError("a ragged dimension cannot be split")
    total, sizes = cast(total, dtypes.int64), cast(num_or_size_splits, dtypes.int64)
    if sizes.ndim == 0:
        sizes = raw.Fill([operator.index(num_or_size_splits)], total // sizes)
    sizes = raw.SelectV2(sizes == -1, total - raw.Sum(sizes, 0) - 1, sizes)
    require((sizes >= 0) & (raw.Sum(sizes, 0) == total), "the parts must add up to the whole axis")
    if (count := sizes.shape[0] or num) is None or num not in (None, count):
        raise ValueError(f"num must be the number of sizes, got {num}")
    edges = raw.Unpack(Partition.of_lengths(sizes).splits, num=count + 1)
    return [value[(*[slice(None)] * axis, slice(*pair))] for pair in itertools.pairwise(edges)]
