"""Choosing elements and rows, where the tensor or the choice is ragged."""

from typing import Any

from headrace._src.api.composites.reductions import known_axes
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.structures.nested_rows import Nested, broadcast, splits_dtype
from headrace._src.structures.ragged import nested, wrapped
from headrace._src.structures.row_partition import Partition, cast, count_up, pick, require

_OUTSIDE = "each index must be within its own row"


def _indices(indices: Any) -> Nested:
    parts = nested(indices, dtypes.int64)
    if not parts.flat.dtype.is_integer:
        raise TypeError(f"the indices must be integers, got {parts.flat.dtype.name}")
    return parts


def _rows_at(source: Nested, indices: Nested) -> Nested:
    """The rows that the indices name, in the indices' shape."""
    if not source.partitions:
        return indices._replace(flat=pick(source.flat, indices.flat))
    if indices.rank == 0:
        return source.taken(indices.flat[None]).inner()
    flat, partitions = indices.deepened(indices.rank - 1, source.partitions[0].dtype)
    return source.taken(flat).under(*partitions)


def _require_prefix(whole: Nested, prefix: Nested, rank: int, message: str) -> None:
    require(whole.rows() == prefix.rows(), message)
    for mine, theirs in zip(whole.partitions[: rank - 1], prefix.partitions, strict=False):
        mine.require_same(theirs, message)


def _owners(count: Any, partitions: tuple[Partition, ...]) -> Any:
    """For each entry beneath the partitions, which of the `count` outermost rows it is in."""
    owners = count_up(count)
    for each in partitions:
        owners = pick(owners, each.row_ids())
    return owners


def gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: int = 0
) -> Any:
    source, at = nested(params), _indices(indices)
    batch = batch_dims + at.rank if batch_dims < 0 else batch_dims
    (axis,) = known_axes(batch if axis is None else axis, source.rank)
    if not 0 <= batch <= min(axis, at.rank):
        raise ValueError(f"batch_dims must be at most the axis and the indices' rank, got {batch}")
    if axis > source.depth and not batch and not at.partitions:
        return params.with_flat_values(raw.GatherV2(source.flat, at.flat, axis - source.depth))
    dtype = splits_dtype([source, at])
    source, at = source.deepened(axis, dtype), at.deepened(batch - 1, dtype)
    if axis == 0:
        return wrapped(_rows_at(source, at))
    # Give each row of the axis its own indices, and count those from the start of all the rows.
    rows = source.partitions[axis - 1]
    if batch:
        _require_prefix(source, at, batch, "params and indices must have the same batch shape")
        at = at.inner(batch - 1)
        at = at.taken(_owners(at.rows(), source.partitions[batch - 1 : axis - 1]))
    else:
        at = at.with_new_axis(0, dtype).taken(raw.Fill([rows.rows()], 0))
    owners = raw.Reshape(_owners(at.rows(), at.partitions), [-1] + [1] * (at.flat.ndim - 1))
    places = _places(rows, owners, cast(at.flat, dtype))
    found = _rows_at(source.inner(axis), at._replace(flat=places))
    return wrapped(found.under(*source.partitions[: axis - 1]))


def _places(partition: Partition, rows: Any, columns: Any) -> Any:
    require((columns >= 0) & (columns < pick(partition.lengths(), rows)), _OUTSIDE)
    return pick(partition.splits, rows) + columns


def gather_nd(params: Any, indices: Any, batch_dims: int = 0, bad_indices_policy: str = "") -> Any:
    if batch_dims or bad_indices_policy not in ("", "DEFAULT", "ERROR"):
        raise unimplemented("gather_nd on ragged tensors takes no batch_dims, and ignores no index")
    source, at = nested(params), _indices(indices)
    if at.rank <= at.depth + bool(at.depth) or not (width := at.flat.shape[-1]):
        raise ValueError("the last dimension of the indices must have one known, positive size")
    if width > source.rank:
        raise ValueError(f"an index of {width} numbers is too long for the rank {source.rank}")
    dtype = splits_dtype([source, at])
    source, columns = source.deepened(width - 1, dtype), cast(at.flat, dtype)
    places = columns[..., 0]
    for axis, each in enumerate(source.partitions[: width - 1], 1):
        places = _places(each, places, columns[..., axis])
    return wrapped(_rows_at(source.inner(width - 1), at._replace(flat=places)))


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if (x is None) != (y is None):
        raise ValueError("give both x and y, or neither")
    if x is None:
        entries = condition.to_sparse()
        return raw.GatherNd(entries.indices, raw.Where(entries.values))
    hint = dtype_within([x, y])
    partitions, flats = broadcast([nested(condition), nested(x, hint), nested(y, hint)])
    return wrapped(Nested(raw.SelectV2(*flats), partitions))


def _with_prefix(data: Any, marks: Any, what: str) -> tuple[Nested, Nested]:
    """Both with a partition for each of the marks' dimensions after the first."""
    source, at = nested(data), nested(marks)
    if not 0 < at.rank <= source.rank:
        raise ValueError(f"{what} must have a rank from 1 to {source.rank}, got {at.rank}")
    dtype = splits_dtype([source, at])
    source, at = source.deepened(at.rank - 1, dtype), at.deepened(at.rank - 1, dtype)
    _require_prefix(source, at, at.rank, f"the shape of data must begin with that of {what}")
    return source, at


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """The entries where the mask is true. Unlike in `tf.boolean_mask`, each stays in its row."""
    source, marks = _with_prefix(data, mask, "the mask")
    kept = source.inner(marks.depth).taken(raw.Where(convert(marks.flat, dtypes.bool_))[:, 0])
    if not marks.partitions:
        return wrapped(kept)
    *outer, last = marks.partitions
    before = Partition.of_lengths(cast(marks.flat, last.dtype)).splits
    outer = [Partition(each.splits) for each in outer]
    return wrapped(kept.under(*outer, Partition(pick(before, last.splits))))


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: Any, name: str | None = None
) -> Any:
    """A row for each partition, holding the entries that have its number, in order."""
    if nested(partitions).rank == 0:
        data, partitions = (
            wrapped(nested(data).with_new_axis(0, splits_dtype([nested(data)]))),
            [partitions],
        )
    source, marks = _with_prefix(data, partitions, "partitions")
    is_dense = not nested(data).partitions and not nested(partitions).partitions
    dtype = marks.flat.dtype if is_dense else splits_dtype([source, marks])
    ids, count = cast(marks.flat, dtype), cast(num_partitions, dtype)
    require((ids >= 0) & (ids < count), "each partition must be from 0 to below num_partitions")
    negated, order = raw.TopKV2(-ids, raw.Size(ids))
    rows = source.inner(marks.depth).in_dtype(dtype).taken(order)
    return wrapped(rows.under(Partition.of_row_ids(-negated, count)))


def dynamic_partition(data: Any, partitions: Any, num_partitions: int) -> list[Any]:
    stacked = stack_dynamic_partitions(data, partitions, num_partitions)
    return [stacked[number] for number in range(num_partitions)]
