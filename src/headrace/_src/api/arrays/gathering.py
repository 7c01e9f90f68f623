"""Reading and writing a tensor at indices."""

from typing import Any

from headrace._src.api.casts import cast_dense
from headrace._src.api.idioms import pair_by_default
from headrace._src.api.integers import (
    integers,
    joined,
    known,
    ones_for,
    positive_axis,
    product_of,
    shape_parts,
)
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, static_value
from headrace._src.core.tensor import Tensor


@overridable
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices at `indices` along an axis. The first `batch_dims` axes are shared by both."""
    if axis is None:
        axis = batch_dims
    indices = integers(indices)
    if not isinstance(indices, Tensor):
        indices = convert(indices)  # So that a mask is refused, not read as zeros and ones.
    value = axis if type(axis) is int else static_value(axis)
    if value is None or value != 0:
        return raw.GatherV2(params, indices, integers(axis), batch_dims=batch_dims)
    if hasattr(params, "sparse_read"):
        return params.sparse_read(indices)
    return raw.GatherV2(params, indices, integers(0))


@overridable
def gather_nd(
    params: Any,
    indices: Any,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """The elements or slices whose coordinates lie along the last axis of `indices`."""
    if (batch_dims := known(batch_dims)) != 0:
        params = convert(params)
        indices = _with_batch_coordinates(params, convert(indices), batch_dims)
    return raw.GatherNd(params, indices, bad_indices_policy=bad_indices_policy)


def _with_batch_coordinates(params: Tensor, indices: Tensor, count: int) -> Tensor:
    if count < 0 or any(x.ndim is not None and count >= x.ndim for x in (params, indices)):
        raise ValueError(
            f"batch_dims must be at least 0 and less than the ranks of the shapes {params.shape} "
            f"and {indices.shape}, got {count}"
        )
    if not params.shape[:count].is_compatible_with(indices.shape[:count]):
        raise invalid(f"the batches of the shapes {params.shape} and {indices.shape} must agree")
    sizes, rank = shape_parts(params), rank_of(indices)
    column, columns = joined(shape_parts(indices)[:-1], [1]), []
    for axis in range(count):
        along_axis = joined([sizes[axis]], ones_for(rank - axis - 1))
        positions = cast_dense(raw.Range(0, sizes[axis], 1), indices.dtype)
        columns.append(raw.BroadcastTo(raw.Reshape(positions, along_axis), column))
    return raw.ConcatV2([*columns, indices], integers(-1))


def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str = "boolean_mask") -> Tensor:
    """The slices where the mask is true. The mask's axes, from `axis` on, become one."""
    tensor, mask = convert(tensor), convert(mask)
    if not mask.ndim:
        raise ValueError("the mask must have a known rank of 1 or more")
    start = positive_axis(0 if axis is None else axis, rank_of(tensor))
    stop = start + mask.ndim
    if type(start) is int:
        tensor.shape[start:stop].assert_is_compatible_with(mask.shape)
    shape = shape_parts(tensor) if type(start) is int else raw.Shape(tensor)
    merged = joined(shape[:start], [product_of(shape[start:stop])], shape[stop:])
    chosen = raw.Squeeze(raw.Where(raw.Reshape(mask, integers([-1]))), squeeze_dims=(1,))
    return raw.GatherV2(raw.Reshape(tensor, merged), chosen, integers(start))


@overridable
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """x where the condition holds and y elsewhere; without them, the coordinates where it holds."""
    if x is None and y is None:
        return raw.Where(convert(condition))
    if x is None or y is None:
        raise ValueError("x and y must both be given, or neither")
    return raw.SelectV2(condition, x, y)


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates, one row for each axis, of positions in a flattened tensor."""
    return raw.UnravelIndex(*pair_by_default(indices, dims, dtypes.int32))


def scatter_nd(
    indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A tensor of zeros with the updates added at their coordinates."""
    if not isinstance(indices, Tensor) and not hasattr(shape, "dtype"):
        indices = convert(indices, hint=None if hasattr(indices, "dtype") else dtypes.int32)
    return raw.ScatterNd(indices, updates, shape, bad_indices_policy=bad_indices_policy)


def tensor_scatter_nd_update(
    tensor: Any, indices: Any, updates: Any, name: str | None = None
) -> Tensor:
    """A copy of the tensor with the updates at their coordinates."""
    return raw.TensorScatterUpdate(tensor, indices, updates)


def tensor_scatter_nd_add(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy of the tensor with the updates added at their coordinates."""
    return raw.TensorScatterAdd(tensor, indices, updates, bad_indices_policy=bad_indices_policy)


def tensor_scatter_nd_sub(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy of the tensor with the updates subtracted at their coordinates."""
    return raw.TensorScatterSub(tensor, indices, updates, bad_indices_policy=bad_indices_policy)


def tensor_scatter_nd_max(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy of the tensor that takes each update that is greater than its own element."""
    return raw.TensorScatterMax(tensor, indices, updates, bad_indices_policy=bad_indices_policy)


def tensor_scatter_nd_min(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy of the tensor that takes each update that is less than its own element."""
    return raw.TensorScatterMin(tensor, indices, updates, bad_indices_policy=bad_indices_policy)
