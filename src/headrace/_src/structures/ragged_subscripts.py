"""`ragged[...]`. A slice applies to each row by itself, as it would to a list."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import static_value
from headrace._src.structures.nested_rows import Nested
from headrace._src.structures.row_partition import (
    Partition,
    cast,
    count_up,
    known_int,
    require,
    size_along,
)


def subscript(x: Nested, key: Any) -> Nested:
    keys = list(key) if isinstance(key, tuple | list) else [key]
    ellipses = [at for at, each in enumerate(keys) if each is Ellipsis]
    if len(ellipses) > 1:
        raise ValueError("an index may have only one ellipsis")
    named = sum(each is not None and each is not Ellipsis for each in keys)
    if x.flat.ndim is not None and named > x.rank:
        raise IndexError(f"a ragged tensor of rank {x.rank} cannot take {named} indices")
    for at in ellipses:
        keys[at : at + 1] = [slice(None)] * (x.rank - named)
    return _outer(x, keys)


def _scalar(value: Any, dtype: dtypes.DType) -> Any:
    if type(value) is int:  # Python allows any size in a slice, and sys.maxsize is common.
        bound = 2 ** (8 * dtype.size - 2)
        return convert(max(-bound, min(value, bound)), dtype)
    tensor = convert(value)
    if not tensor.dtype.is_integer or tensor.ndim not in (0, None):
        raise TypeError(f"an index must be an integer, a slice, ... or None, got {value!r:.80}")
    return cast(tensor, dtype)


def _is_whole(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _within(index: Any, size: Any, what: str) -> Any:
    """The index counted from the start."""
    index = _scalar(index, size.dtype)
    is_inside = (index >= -size) & (index < size)
    if (known := static_value(is_inside)) is not None and not known:
        raise IndexError(f"the index {known_int(index)} is outside the {known_int(size)} {what}")
    require(is_inside, f"an index is outside the {what} of a ragged tensor")
    return raw.SelectV2(index < 0, index + size, index)


def _outer(x: Nested, keys: list[Any]) -> Nested:
    if not keys:
        return x
    if not x.partitions:
        return Nested(x.flat[tuple(keys)])
    key, rest, top = keys[0], keys[1:], x.partitions[0]
    if key is None:
        return _outer(x, rest).with_new_axis(0, top.dtype)
    if isinstance(key, slice):
        return _inner(x if _is_whole(key) else x.taken(count_up(top.rows())[key]), rest)
    row = _within(key, top.rows(), "rows")
    return _outer(x.inner().between(top.splits[row], top.splits[row + 1]), rest)


def _inner(x: Nested, keys: list[Any]) -> Nested:
    """The keys apply from the second axis on."""
    if not keys:
        return x
    if not x.partitions:
        return Nested(x.flat[(slice(None), *keys)])
    key, rest, top = keys[0], keys[1:], x.partitions[0]
    if key is None:
        return _inner(x, rest).with_new_axis(1, top.dtype)
    if not isinstance(key, slice):
        if top.width is None:
            raise ValueError("a ragged dimension takes only slices, as a row may lack the index")
        column = _within(key, cast(top.width, top.dtype), "columns")
        return _inner(x.inner().taken(top.splits[:-1] + column), rest)
    if _is_whole(key):
        return _inner(x.inner(), rest).under(top)
    offsets, counts, step = _sliced(top.lengths(), key)
    width = None if top.width is None else _sliced(cast(top.width, top.dtype), key)[1]
    kept = Partition.of_lengths(counts, width)
    starts = top.splits[:-1] + raw.BroadcastTo(offsets, [size_along(counts)])
    return _inner(x.inner().taken(kept.spread(starts, step)), rest).under(kept)


def _sliced(lengths: Any, key: slice) -> tuple[Any, Any, Any]:
    """The first offset, the count and the step of the slice, in rows of these lengths."""
    dtype = lengths.dtype
    step = _scalar(1 if key.step is None else key.step, dtype)
    require(step != 0, "the step of a slice must not be zero")
    is_backward = step < 0
    low = -cast(is_backward, dtype)
    high = lengths + low

    def bound(value: Any, forward: Any, backward: Any) -> Any:
        if value is None:
            return raw.SelectV2(is_backward, backward, forward)
        value = _scalar(value, dtype)
        value = value + lengths * cast(value < 0, dtype)
        return raw.Minimum(raw.Maximum(value, low), high)

    start, stop = bound(key.start, low, high), bound(key.stop, high, low)
    return start, raw.Maximum(-((start - stop) // step), 0), step
