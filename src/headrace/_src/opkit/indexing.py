"""Gathering and scattering with checked indices, for tensors and variables alike.

The scatters write to their target, which must be C-contiguous. They check every index first.
`combine` is a ufunc such as `np.add`, which sees repeated indices in order, or None to overwrite.
"""

import math
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Dimension, Shape, Spec, describe
from headrace._src.opkit.elements import zeros
from headrace._src.opkit.shapes import merge_shapes, normal_axis
from headrace._src.opkit.slicing import along

_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
_FEW = 24  # Up to this many elements, Python's min and max beat a NumPy reduction.


def all_below(indices: Array, limit: int) -> bool:
    """Whether every index is in [0, limit)."""
    if indices.size <= _FEW:
        listed = indices.ravel().tolist()
        return not listed or (min(listed) >= 0 and max(listed) < limit)
    # Read as unsigned, a negative index is larger than any other, so one pass finds both faults.
    greatest = int(np.maximum.reduce(indices.view(_UNSIGNED[indices.itemsize]), None))
    return greatest < limit and (
        indices.dtype.kind == "u" or not greatest >> 8 * indices.itemsize - 1
    )


def check_indices(indices: Array, limit: int, what: str = "indices") -> None:
    """Refuse an index outside [0, limit); NumPy would wrap a negative one."""
    if not all_below(indices, limit):
        wide = indices.astype(np.int64)
        place = np.argwhere((wide < 0) | (wide >= limit))[0].tolist()
        found = indices[tuple(place)]
        raise invalid(f"{what} must be in [0, {limit}), got {found} at {place}")


def check_policy(*, bad_indices_policy: str) -> None:
    """The attribute check of the ops that can ignore indices out of range."""
    if bad_indices_policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise invalid(
            f"bad_indices_policy must be DEFAULT, ERROR or IGNORE, got {bad_indices_policy!r}"
        )


def gather_shape(params: Shape, indices: Shape, axis: int | None, batch_dims: int = 0) -> Shape:
    """The shape rule of `gather`."""
    if params == ():
        raise invalid("params must have rank 1 or more, got a scalar")
    if params is None or indices is None:
        return None
    if abs(batch_dims) > len(indices):
        raise invalid(f"batch_dims must be in [{-len(indices)}, {len(indices)}], got {batch_dims}")
    batch_dims += len(indices) if batch_dims < 0 else 0
    if axis is None:
        return (None,) * (len(params) + len(indices) - 1 - batch_dims)
    axis = normal_axis(axis, len(params))
    if axis < batch_dims:
        raise invalid(f"batch_dims must not exceed the axis, got {batch_dims} and {axis}")
    batch = merge_shapes(params[:batch_dims], indices[:batch_dims], what="batch shapes") or ()
    return (*batch, *params[batch_dims:axis], *indices[batch_dims:], *params[axis + 1 :])


def gather(params: Array, indices: Array, axis: int = 0, batch_dims: int = 0) -> Array:
    """A copy of the slices at `indices` along an axis. `axis` and `batch_dims` may be negative."""
    shape = params.shape
    axis %= len(shape)
    batch_dims += indices.ndim if batch_dims < 0 else 0
    before, limit, after = shape[:axis], shape[axis], shape[axis + 1 :]
    result_shape = (*before, *indices.shape[batch_dims:], *after)
    if 0 in result_shape:  # TensorFlow looks at no index then.
        return np.empty(result_shape, params.dtype)
    check_indices(indices, limit)
    if batch_dims:
        batch = math.prod(shape[:batch_dims])
        starts = np.arange(0, math.prod(before) * limit, limit).reshape(batch, -1, 1)
        rows = starts + indices.reshape(batch, 1, -1)
        return params.reshape(-1, *after).take(rows, 0).reshape(result_shape)
    if indices.ndim and params.flags.c_contiguous:
        return params.take(indices, axis)
    # `take` would copy all of a strided array first, and gives no array for one element.
    return params[along(axis, indices.reshape(-1))].reshape(result_shape)


def _rows_of(indices: Array, shape: tuple[int, ...], policy: str) -> tuple[Array, Array | None]:
    """The flat row of each good index among [n, depth] ones, and their mask if any is bad."""
    columns = list(zip(indices.T, shape, strict=False))
    if not all(all_below(column, size) for column, size in columns):
        good: Any = ((indices >= 0) & (indices < np.array(shape[: len(columns)]))).all(1)
        if policy != "IGNORE":
            found = indices[good.argmin()].tolist()
            raise invalid(f"indices must lie within the shape {describe(shape)}, got {found}")
        return _rows_of(indices[good], shape, policy)[0], good
    rows = np.zeros(len(indices), np.intp)
    for column, size in columns:
        rows = rows * size + column
    return rows, None


def gather_nd_shape(params: Spec, indices: Spec) -> Shape:
    """The shape rule of `gather_nd`."""
    source, index_shape = params.at_least(1, "params"), indices.at_least(1, "indices")
    if source is None or index_shape is None or (depth := index_shape[-1]) is None:
        return None
    if depth > len(source):
        raise invalid(f"an index may have at most {len(source)} coordinates, got {depth}")
    if 0 in source and all(index_shape[:-1]):
        raise invalid(f"params must not be empty, got shape {describe(source)}")
    return (*index_shape[:-1], *source[depth:])


def gather_nd(params: Array, indices: Array, policy: str = "") -> Array:
    """A copy of the slices whose coordinates are along the last axis of `indices`."""
    *outer, depth = indices.shape
    count, inner = math.prod(outer), params.shape[depth:]
    rows, good = _rows_of(indices.reshape(count, depth), params.shape, policy)
    found = params.reshape(math.prod(params.shape[:depth]), *inner).take(rows, 0)
    if good is not None:
        spread = zeros((count, *inner), params.dtype)
        spread[good] = found
        found = spread
    return found.reshape((*outer, *inner))


def _has_repeats(rows: Array) -> bool:
    ordered = np.sort(rows)
    return bool((ordered[1:] == ordered[:-1]).any())


def _scatter_rows(target: Array, rows: Array, updates: Array, combine: np.ufunc | None) -> None:
    """`target` is a matrix, and `updates` has one of its rows for each of `rows`."""
    if combine is None:
        target[rows] = updates
        return
    if combine in (np.minimum, np.maximum) and target.dtype.kind not in "iub":
        # TensorFlow keeps the old value unless the new one compares better, so never takes a NaN.
        neutral = np.array(np.inf if combine is np.minimum else -np.inf, updates.dtype)
        updates = np.where(updates != updates, neutral, updates)
    width = target.shape[1]
    if width > 1 and not _has_repeats(rows):
        target[rows] = combine(target[rows], updates)
        return
    if width > 1:  # `at` is fast only on vectors.
        rows = (rows.astype(np.intp)[:, None] * width + np.arange(width)).ravel()
    combine.at(target.reshape(-1), rows, updates.reshape(-1))


def check_scatter(target: Shape, indices: Shape, updates: Shape) -> None:
    """The shape check of `scatter`."""
    if target == ():
        raise invalid("the target must have rank 1 or more, got a scalar")
    if target is not None and indices is not None and updates != ():
        what = "the shapes of the updates and of the indexed rows"
        merge_shapes(updates, (*indices, *target[1:]), what=what)


def scatter(target: Array, indices: Array, updates: Array, combine: np.ufunc | None) -> None:
    """Update the rows of `target` at `indices`. `updates` may be a scalar."""
    assert target.flags.c_contiguous
    check_indices(indices, len(target))
    if indices.size and target.size:
        matrix = target.reshape(len(target), -1)
        shape = (indices.size, matrix.shape[1])
        updates = updates.reshape(shape) if updates.ndim else np.broadcast_to(updates, shape)
        _scatter_rows(matrix, indices.reshape(-1), updates, combine)


def check_scatter_nd(target: Shape, indices: Spec, updates: Spec) -> None:
    """The shape check of `scatter_nd`."""
    index_shape = indices.at_least(1, "indices")
    if target == ():
        raise invalid("the target must have rank 1 or more, got a scalar")
    if target is None or index_shape is None:
        return
    if len(index_shape) == 1 and (index_shape[0] or 0) > 1:  # TensorFlow would use only the first.
        raise invalid(f"several indices must have rank 2 or more, got {describe(index_shape)}")
    depth: Dimension = index_shape[-1] if len(index_shape) > 1 else 1
    if depth is None:
        return
    if depth > len(target):
        raise invalid(f"an index may have at most {len(target)} coordinates, got {depth}")
    what = "the shapes of the updates and of the indexed slices"
    merge_shapes(updates.shape, (*(index_shape[:-1] or index_shape), *target[depth:]), what=what)
    if 0 in target and all(index_shape):
        raise invalid(f"an empty target takes no indices, got shape {describe(index_shape)}")


def scatter_nd(
    target: Array, indices: Array, updates: Array, combine: np.ufunc | None, policy: str = ""
) -> None:
    """Update the slices whose coordinates are along the last axis of `indices`.

    A vector of indices is one index with one coordinate, or none.
    """
    assert target.flags.c_contiguous
    if not updates.size:
        return
    depth = indices.shape[-1] if indices.ndim > 1 else 1
    width = math.prod(target.shape[depth:])
    updates = updates.reshape(-1, width)
    rows, good = _rows_of(indices.reshape(len(updates), depth), target.shape, policy)
    _scatter_rows(
        target.reshape(-1, width), rows, updates if good is None else updates[good], combine
    )
