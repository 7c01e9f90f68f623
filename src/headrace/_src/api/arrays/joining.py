"""Joining tensors, taking them apart, repeating and padding them."""

from typing import Any

import numpy as np

from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import (
    integers,
    is_integer,
    joined,
    ones_for,
    part_of,
    positive_axis,
    shape_parts,
)
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, static_value
from headrace._src.core.tensor import Tensor


@overridable
def concat(values: Any, axis: Any, name: str = "concat") -> Tensor:
    """The tensors joined along an axis that they have."""
    if not isinstance(values, list | tuple):
        values = [values]
    if len(values) == 1:
        return raw.Identity(convert(values[0]))
    return raw.ConcatV2(values, integers(axis))


@overridable
def stack(values: Any, axis: int = 0, name: str = "stack") -> Tensor:
    """The tensors joined along a new axis."""
    if axis == 0 and not (isinstance(values, list | tuple) and dtype_within(values)):
        return convert(values)
    if axis != 0 and (rank := convert(values[0]).ndim) is not None:
        positive_axis(axis, rank + 1)
    return raw.Pack(values, axis=axis)


def parallel_stack(values: Any, name: str = "parallel_stack") -> Tensor:
    """The tensors joined along a new first axis."""
    return raw.Pack(values)


def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str = "unstack"
) -> list[Tensor]:
    """The slices along an axis, each without that axis."""
    value = convert(value)
    if num is None and (dims := value._dims) is not None:
        num = dims[positive_axis(axis, len(dims))]
    if num is None:
        raise ValueError(f"num must be given, as the shape {value.shape} does not tell it")
    return raw.Unpack(value, num=num, axis=axis)


@overridable
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str = "split"
) -> list[Tensor]:
    """The tensor cut along an axis into so many equal parts, or into parts of these sizes."""
    if is_integer(num_or_size_splits):
        return raw.Split(integers(axis), value, num_split=num_or_size_splits)
    sizes = convert(integers(num_or_size_splits))
    if sizes.ndim == 0:
        raise ValueError("the number of parts must be a Python integer, not a scalar tensor")
    if num is None and (num := sizes.shape[0]) is None:
        raise ValueError("num must be given, as the number of sizes is unknown")
    return raw.SplitV(value, sizes, integers(axis), num_split=num)


@overridable
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """The whole tensor repeated so many times along each axis."""
    return raw.Tile(input, integers(multiples))


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Each slice along an axis repeated in place. With no axis, the tensor is flattened first."""
    input, counts = convert(input), convert(integers(repeats))
    if not counts.dtype.is_integer:
        raise TypeError(f"repeats must be integers, got {counts.dtype.name}")
    if (counts.ndim or 0) > 1:
        raise ValueError(f"repeats must be a scalar or a vector, got the shape {counts.shape}")
    if (values := static_value(counts)) is not None and (values < 0).any():
        raise invalid(f"repeats must not be negative, got {values.min()}")
    if axis is None or input.ndim == 0:
        input = raw.Reshape(input, integers([-1]))
    rank, shape, counts = rank_of(input), shape_parts(input), cast_dense(counts, dtypes.int32)
    axis = positive_axis(0 if axis is None else axis, rank)
    length = part_of(shape, axis, axis + 1)[0]
    if counts._dims in ((), (1,)):
        count = raw.Reshape(counts, integers([]))
        multiples = joined(ones_for(axis + 1), [count], ones_for(rank - axis - 1))
        tiled = raw.Tile(raw.ExpandDims(input, axis + 1), multiples)
        before, after = part_of(shape, 0, axis), part_of(shape, axis + 1)
        return raw.Reshape(tiled, joined(before, [length * count], after))
    if type(length) is int and not counts.shape.is_compatible_with([length]):
        raise ValueError(f"repeats must have 1 or {length} elements, got {counts.shape[0]}")
    counts = raw.BroadcastTo(counts, [length])
    ends, positions = raw.Cumsum(counts, 0), raw.Range(0, raw.Sum(counts, 0), 1)
    input = raw.Reshape(input, joined(shape))  # This makes the gather's gradient a dense one.
    return raw.GatherV2(input, raw.UpperBound(ends[None], positions[None])[0], axis)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Tensor:
    """The tensor with a border on each axis: a constant, or a REFLECT or SYMMETRIC mirror image."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        return raw.MirrorPad(tensor, paddings, mode=mode)
    if mode != "CONSTANT":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, got {mode!r}")
    tensor = convert(tensor)
    if isinstance(constant_values, int | float | np.number) and constant_values == 0:
        return raw.Pad(tensor, paddings)
    return raw.PadV2(tensor, paddings, constant_values)


@overridable
def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """The slices of the data, sorted into the parts that `partitions` names."""
    return raw.DynamicPartition(data, partitions, num_partitions=num_partitions)


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """One tensor, in which each slice of each part of the data is at its index."""
    return raw.DynamicStitch(indices, data)
