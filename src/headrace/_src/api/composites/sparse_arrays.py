"""Making sparse tensors, and moving their entries about."""

from collections.abc import Callable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like, static_value
from headrace._src.structures import nest
from headrace._src.structures.ragged import axis_within
from headrace._src.structures.row_partition import (
    cast,
    count_up,
    pick,
    require,
    size_along,
    zero_of,
)
from headrace._src.structures.sparse import SparseTensor

Name = str | None


def parts_of(value: Any) -> list[Any]:
    """The indices, values and shape."""
    if not isinstance(value, SparseTensor):
        raise TypeError(f"a SparseTensor is needed, got a {type(value).__name__}")
    return value._components


def _rank(x: SparseTensor) -> int:
    if (rank := x.shape.rank) is None:
        raise ValueError("the rank of the sparse tensor must be known; state it with set_shape")
    return rank


def _shaped(result: Any, shape: Any) -> Any:
    result.set_shape(shape)
    return result


def from_dense(tensor: Any, name: Name = None) -> SparseTensor:
    """The elements that are not zero, false or empty."""
    tensor = convert(tensor)
    indices = raw.Where(raw.NotEqual(tensor, zero_of(tensor.dtype)))
    shape = raw.Shape(tensor, out_type=dtypes.int64)
    return SparseTensor(indices, raw.GatherNd(tensor, indices), shape)


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: Name = None
) -> Any:
    """A dense tensor with the default, or zero, in the gaps. The entries must be in order."""
    indices, values, shape = parts_of(sp_input)
    default = zero_of(values.dtype) if default_value is None else default_value
    dense = raw.SparseToDense(indices, shape, values, default, validate_indices=validate_indices)
    return _shaped(dense, sp_input.shape)


def to_indicator(sp_input: Any, vocab_size: Any, name: Name = None) -> Any:
    """For each row of ids along the last axis, whether each possible id is among them."""
    indices, ids, shape = parts_of(sp_input)
    places = raw.ConcatV2([indices[:, :-1], cast(ids, dtypes.int64)[:, None]], 1)
    shape = raw.ConcatV2([shape[:-1], [cast(vocab_size, dtypes.int64)]], 0)
    return raw.SparseToDense(places, shape, True, False, validate_indices=False)


def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: Name = None
) -> SparseTensor:
    """Ones on the diagonal."""
    sizes = [
        cast(x, dtypes.int64) for x in (num_rows, num_rows if num_columns is None else num_columns)
    ]
    diagonal = count_up(raw.Minimum(*sizes))
    ones = cast(filled_like(diagonal, 1), dtypes.as_dtype(dtype))
    return SparseTensor(raw.Pack([diagonal, diagonal], axis=1), ones, sizes)


def reorder(sp_input: Any, name: Name = None) -> SparseTensor:
    """The same tensor with its entries in row-major order."""
    indices, values = raw.SparseReorder(*parts_of(sp_input))
    return _shaped(SparseTensor(indices, values, sp_input.dense_shape), sp_input.shape)


def reshape(sp_input: Any, shape: Any, name: Name = None) -> SparseTensor:
    """The same elements in row-major order, in a shape where one size may be -1."""
    indices, values, old = parts_of(sp_input)
    new = cast(shape, dtypes.int64)
    sizes = static_value(new)
    indices, new = raw.SparseReshape(indices, old, new)
    known = None if sizes is None else [None if size < 0 else size for size in sizes.tolist()]
    return _shaped(SparseTensor(indices, values, new), known)


def transpose(sp_input: Any, perm: Any = None, name: Name = None) -> SparseTensor:
    """The tensor with its axes in the order `perm`, by default reversed."""
    indices, values, shape = parts_of(sp_input)
    order = count_up(size_along(shape))[::-1] if perm is None else convert(perm)
    raw.InvertPermutation(order)  # It refuses what is no permutation.
    return reorder(SparseTensor(raw.GatherV2(indices, order, 1), values, pick(shape, order)))


def expand_dims(sp_input: Any, axis: Any = None, name: Name = None) -> SparseTensor:
    """The tensor with one more axis of size 1, by default the last."""
    indices, values, shape = parts_of(sp_input)
    at = axis_within(-1 if axis is None else axis, _rank(sp_input) + 1)
    zeros = raw.Fill([size_along(indices), 1], zero_of(dtypes.int64))
    indices = raw.ConcatV2([indices[:, :at], zeros, indices[:, at:]], 1)
    return SparseTensor(indices, values, raw.ConcatV2([shape[:at], [1], shape[at:]], 0))


def concat(
    axis: int, sp_inputs: Any, expand_nonconcat_dims: bool = False, name: Name = None
) -> SparseTensor:
    """The tensors joined along an axis. Their other sizes must agree, or may be expanded."""
    if not isinstance(sp_inputs, list):
        raise TypeError(f"the inputs must be in a list, got a {type(sp_inputs).__name__}")
    indices, values, shapes = zip(*map(parts_of, sp_inputs), strict=True)
    if len(sp_inputs) == 1:
        return sp_inputs[0]
    if expand_nonconcat_dims:
        largest, rank = raw.Max(raw.Pack(shapes), 0), size_along(shapes[0])
        is_joined = count_up(rank) == cast(axis, dtypes.int64) % rank
        shapes = tuple(raw.SelectV2(is_joined, each, largest) for each in shapes)
    return SparseTensor(*raw.SparseConcat(indices, values, shapes, concat_dim=axis))


def split(
    sp_input: Any = None, num_split: Any = None, axis: Any = None, name: Name = None
) -> list[SparseTensor]:
    """So many parts along an axis. The first ones are larger, if it does not divide evenly."""
    if sp_input is None or num_split is None or axis is None:
        raise ValueError("sp_input, num_split and axis must all be given")
    parts = raw.SparseSplit(cast(axis, dtypes.int64), *parts_of(sp_input), num_split=num_split)
    return list(map(SparseTensor, *parts))


def slice(sp_input: Any, start: Any, size: Any, name: Name = None) -> SparseTensor:
    """The block of up to `size` that begins at `start`."""
    return SparseTensor(*raw.SparseSlice(*parts_of(sp_input), start, size))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """The entries whose marks are true."""
    (indices, values, shape), marks = parts_of(sp_input), convert(to_retain, dtypes.bool_)
    if not marks.shape.is_compatible_with([values.shape[0]]):
        raise ValueError(f"there must be a mark for each entry, got the shape {marks.shape}")
    kept = raw.Where(marks)[:, 0]
    return _shaped(SparseTensor(pick(indices, kept), pick(values, kept), shape), sp_input.shape)


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same entries in a larger shape, or by default in the smallest that holds them."""
    indices, values, old = parts_of(sp_input)
    if new_shape is None:
        return SparseTensor(indices, values, raw.Maximum(raw.Max(indices, 0), -1) + 1)
    result = SparseTensor(indices, values, cast(new_shape, dtypes.int64))
    is_larger, message = result.dense_shape >= old, "no size of the new shape may be smaller"
    if (known := static_value(is_larger)) is not None and not known.all():
        raise ValueError(message)
    require(is_larger, message)
    return result


def fill_empty_rows(
    sp_input: Any, default_value: Any, name: Name = None
) -> tuple[SparseTensor, Any]:
    """The matrix with the default at the start of each empty row, and which rows were empty."""
    indices, values, was_empty, _ = raw.SparseFillEmptyRows(*parts_of(sp_input), default_value)
    return SparseTensor(indices, values, sp_input.dense_shape), was_empty


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """`op` on the values of its sparse arguments, which must have their entries in one place."""
    leaves = nest.flatten((args, kwargs))
    if not (sparse := [each for each in leaves if isinstance(each, SparseTensor)]):
        raise ValueError("at least one argument must be a SparseTensor")
    message = "the sparse arguments must have the same indices and shape"
    for other in sparse[1:]:
        require(raw.Shape(other.indices) == raw.Shape(sparse[0].indices), message)
        require(other.indices == sparse[0].indices, message)
        require(other.dense_shape == sparse[0].dense_shape, message)
    values = [each.values if isinstance(each, SparseTensor) else each for each in leaves]
    args, kwargs = nest.pack_sequence_as((args, kwargs), values)
    return sparse[0].with_values(op(*args, **kwargs))


def mask(a: Any, mask_indices: Any, name: Name = None) -> IndexedSlices:
    """The IndexedSlices without the rows at these indices."""
    indices, kept = raw.ListDiff(a.indices, mask_indices)
    return IndexedSlices(pick(a.values, kept), indices, a.dense_shape)
