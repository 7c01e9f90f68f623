"""What a strided slice's vectors and masks select: in arrays, in shapes and in expansions."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.registry import raw
from headrace._src.core.spec import Dimension, Shape, Spec, describe
from headrace._src.opkit.shapes import merge

# Entries of an index whose numbers are not known yet.
_SOME_POSITION = object()
_SOME_RANGE = object()


class Masks(NamedTuple):
    """The five attributes of a strided slice, in TensorFlow's order."""

    begin_mask: int
    end_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    shrink_axis_mask: int

    @classmethod
    def of(cls, attrs: Mapping[str, Any]) -> "Masks":
        return cls(*(attrs[name] for name in cls._fields))


def _entries(
    begins: Sequence[Any], ends: Sequence[Any], strides: Sequence[Any], masks: Sequence[int]
) -> list[Any]:
    """A NumPy index. It always has an ellipsis, so that one element stays an array."""
    open_begin, open_end, ellipsis, new_axis, shrink = masks
    entries: list[Any] = []
    bit = 1
    for begin, end, stride in zip(begins, ends, strides, strict=True):
        if ellipsis & bit:
            entries.append(...)
        elif new_axis & bit:
            entries.append(None)
        elif stride == 0:
            raise invalid("strides must not be 0")
        elif shrink & bit:
            if stride is not None and stride < 0:
                raise invalid(f"a single index must have a positive stride, got {stride}")
            entries.append(_SOME_POSITION if begin is None else begin)
        elif None in (stride, open_begin & bit or begin, open_end & bit or end):
            entries.append(_SOME_RANGE)
        else:
            start = None if open_begin & bit else begin
            entries.append(slice(start, None if open_end & bit else end, stride))
        bit <<= 1
    if not ellipsis & (bit - 1):
        entries.append(...)
    return entries


def numpy_index(begin: Array, end: Array, strides: Array, masks: Sequence[int]) -> tuple[Any, ...]:
    """The basic index for a slice that `sliced_shape` has passed; `masks` is ordered as Masks."""
    bounds = tuple(begin.tolist()), tuple(end.tolist()), tuple(strides.tolist())
    return _remembered_index(*bounds, tuple(masks))


@functools.lru_cache(1024)
def _remembered_index(*arguments: Any) -> tuple[Any, ...]:
    return tuple(_entries(*arguments))


def spelled_out(
    rank: int | None, begin: Spec, end: Spec, strides: Spec, masks: Masks
) -> list[Any] | None:
    """An index with one entry for each axis and each new axis, or None if too little is known."""
    count = None
    for vector in (begin, end, strides):
        (length,) = vector.dims(1, "begin, end and strides")
        count = merge(count, length, "the lengths of begin, end and strides")
    if masks.ellipsis_mask & (masks.ellipsis_mask - 1):
        raise invalid(f"a slice may have one ellipsis, got the mask {masks.ellipsis_mask}")
    if count is None or rank is None:
        return None
    if count >= 32:
        raise invalid(f"a slice must have fewer than 32 entries, got {count}")
    begins, ends, steps = (each.ints() or (None,) * count for each in (begin, end, strides))
    entries = _entries(begins, ends, steps, masks)
    indexed = sum(entry is not None and entry is not ... for entry in entries)
    if indexed > rank:
        raise invalid(f"a slice may index at most the input's {rank} axes, got {indexed}")
    place = entries.index(...)
    entries[place : place + 1] = [slice(None)] * (rank - indexed)
    return entries


def is_known(index: Sequence[Any]) -> bool:
    """Whether NumPy can apply an index from `spelled_out`."""
    return _SOME_POSITION not in index and _SOME_RANGE not in index


def sliced_shape(shape: Shape, begin: Spec, end: Spec, strides: Spec, masks: Masks) -> Shape:
    """Check a slice of a tensor with this shape, and give the shape of what it selects."""
    index = spelled_out(None if shape is None else len(shape), begin, end, strides, masks)
    if index is None or shape is None:
        return None
    result: list[Dimension] = []
    sizes = iter(shape)
    for entry in index:
        size = 1 if entry is None else next(sizes)
        if entry is None:
            result.append(1)
        elif entry is _SOME_RANGE:
            result.append(None)
        elif isinstance(entry, slice):
            result.append(None if size is None else len(range(size)[entry]))
        elif entry is not _SOME_POSITION and size is not None and not -size <= entry < size:
            raise invalid(f"a slice index must be in [{-size}, {size}), got {entry}")
    return tuple(result)


def check_assignable(value: Shape, target: Shape) -> None:
    """Check that a value broadcasts to a slice. Nothing is asked of one for an empty slice."""
    if value is None or target is None or 0 in target or None in target:
        return
    padded = (1,) * (len(value) - len(target)) + target
    if any(
        got not in (1, None, want) for got, want in zip(value[::-1], padded[::-1], strict=False)
    ):
        raise invalid(f"the value must broadcast to {describe(target)}, got {describe(value)}")


def assign_slice(target: Array, index: tuple[Any, ...], value: Array) -> None:
    """Write a value that `check_assignable` has passed into a slice of `target`."""
    if (view := target[index]).size:
        view[...] = value


def along(axis: int, entry: Any) -> tuple[Any, ...]:
    """The NumPy index that applies `entry` to one axis, counted from the front."""
    return (*(slice(None),) * axis, entry, ...)


def trace_ranges(x: Any, ranges: Sequence[range]) -> Any:
    """In core ops, the elements of `x` in one range for each axis. No range may be empty."""
    rising = [each if each.step > 0 else each[::-1] for each in ranges]
    if tuple(map(len, ranges)) != x.static:
        steps = [each.step if len(each) > 1 else 1 for each in rising]
        x = raw.StridedSlice(x, [each[0] for each in rising], [e[-1] + 1 for e in rising], steps)
    falling = [axis for axis, each in enumerate(ranges) if each.step < 0 and len(each) > 1]
    return raw.ReverseV2(x, falling) if falling else x


def trace_along(x: Any, axis: int, chosen: range) -> Any:
    """In core ops, the elements of `x` in a range of one axis."""
    ranges = [range(size) for size in x.static]
    ranges[axis] = chosen
    return trace_ranges(x, ranges)
