"""Reading and writing the slices of a tensor that another tensor's indices name."""

import math
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, Types, dtypes, invalid, op, raw
from headrace._src.opkit.elements import carry, zeros
from headrace._src.opkit.gradients import (
    IndexedSlices,
    add_gradients,
    as_int,
    as_int32,
    differentiates,
    filled_like,
    gather_gradient,
    indicator,
    reshaped_like,
    shape_of,
)
from headrace._src.opkit.indexing import (
    all_below,
    check_policy,
    check_scatter,
    check_scatter_nd,
    gather,
    gather_nd,
    gather_nd_shape,
    gather_shape,
    scatter,
    scatter_nd,
)
from headrace._src.opkit.shapes import shape_from
from headrace._src.opkit.slicing import trace_along
from headrace._src.opkit.types import ANY, INDICES, NUMBERS, REALS

_SHORT_INDICES = INDICES | dtypes.int16
_SUMMABLE = NUMBERS | dtypes.bool_


@op(
    "params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams",
    Tparams=ANY,
    Tindices=_SHORT_INDICES,
    Taxis=INDICES,
    reads=["axis"],
)
def GatherV2(params: Array, indices: Array, axis: Array, *, batch_dims: int = 0) -> Array:
    return gather(params, indices, axis.item(), batch_dims)


@op(
    "params: Tparams, indices: Tindices -> output: Tparams",
    Tparams=ANY,
    Tindices=INDICES,
    hints={"validate_indices": True},
)
def Gather(params: Array, indices: Array) -> Array:
    return gather(params, indices)


def _gathered(params: Spec, indices: Spec, axis: int | None, batch_dims: int) -> Spec | Shape:
    shape = gather_shape(params.shape, indices.shape, axis, batch_dims)
    chosen = indices.constant
    # A bad index is left for the kernel, as this node may never run.
    if chosen is None or params.rank != 1 or not all_below(chosen, params.size or 0):
        return shape
    return carry(shape, [params], lambda known: gather(known, chosen))


@GatherV2.shape
def _gather_axis_shape(params: Spec, indices: Spec, axis: Spec, *, batch_dims: int) -> Spec | Shape:
    return _gathered(params, indices, axis.scalar("the axis"), batch_dims)


@Gather.shape
def _gather_shape(params: Spec, indices: Spec) -> Spec | Shape:
    return _gathered(params, indices, 0, 0)


@Gather.expand
def _gather_expand(params: Any, indices: Any) -> Any:
    return raw.GatherV2(params, indices, 0)


def _checked_offsets(indices: Any, limit: int, step: int) -> Any:
    """`indices * step`, as a gather, so that each index is checked against its own axis."""
    return raw.GatherV2(np.arange(limit, dtype=np.int64) * step, indices, 0)


@GatherV2.expand
def _batched_expand(params: Any, indices: Any, axis: Any, *, batch_dims: int) -> Any:
    if not batch_dims:
        return None
    shape, chosen = params.static, axis.scalar() % params.rank
    batch_dims += indices.rank if batch_dims < 0 else 0
    batch, limit, after = math.prod(shape[:batch_dims]), shape[chosen], shape[chosen + 1 :]
    starts = np.arange(math.prod(shape[:chosen]), dtype=np.int64).reshape(batch, -1, 1) * limit
    rows = _checked_offsets(raw.Reshape(indices, [batch, 1, -1]), limit, 1) + starts
    found = raw.GatherV2(raw.Reshape(params, [-1, *after]), rows, 0)
    return raw.Reshape(found, [*shape[:chosen], *indices.static[batch_dims:], *after])


@op("params: Tparams, indices: Tindices -> output: Tparams", Tparams=ANY, Tindices=_SHORT_INDICES)
def GatherNd(params: Array, indices: Array, *, bad_indices_policy: str = "") -> Array:
    return gather_nd(params, indices, bad_indices_policy)


GatherNd.shape(gather_nd_shape)
GatherNd.check(check_policy)


@GatherNd.expand
def _gather_nd_expand(params: Any, indices: Any, *, bad_indices_policy: str) -> Any:
    if bad_indices_policy == "IGNORE":
        return None
    *outer, depth = indices.static
    sizes = params.static[:depth]
    rows = None
    for axis, size in enumerate(sizes):
        column = raw.Reshape(trace_along(indices, -1, range(axis, axis + 1)), outer)
        if depth > 1:
            column = _checked_offsets(column, size, math.prod(sizes[axis + 1 :]))
        rows = column if rows is None else rows + column
    return raw.GatherV2(raw.Reshape(params, [-1, *params.static[depth:]]), rows, 0)


@op(
    "indices: Tindices, updates: T, shape: Tindices -> output: T",
    T=_SUMMABLE | dtypes.string,
    Tindices=_SHORT_INDICES,
    reads=["shape"],
)
def ScatterNd(
    indices: Array, updates: Array, shape: Array, *, bad_indices_policy: str = ""
) -> Array:
    result = zeros(shape.tolist(), updates.dtype)
    scatter_nd(result, indices, updates, np.add, bad_indices_policy)
    return result


ScatterNd.check(check_policy)


def _scattered_shape(shape: Shape, indices: Spec, updates: Spec) -> Shape:
    # Only the ops made for variables take a vector of indices, but an empty one passes here too.
    if indices.rank != 1 or indices.size:
        indices.at_least(2, "indices")
    check_scatter_nd(shape, indices, updates)
    return shape


@ScatterNd.shape
def _scatter_nd_shape(indices: Spec, updates: Spec, shape: Spec) -> Shape:
    return _scattered_shape(shape_from(shape), indices, updates)


def _tensor_scatter(name: str, combine: np.ufunc | None, types: Types, index_types: Types) -> None:
    def kernel(x: Array, indices: Array, updates: Array, *, bad_indices_policy: str = "") -> Array:
        result = x.copy()
        scatter_nd(result, indices, updates, combine, bad_indices_policy)
        return result

    signature = "tensor: T, indices: Tindices, updates: T -> output: T"
    defined = op(signature, name=name, T=types, Tindices=index_types)(kernel)
    defined.shape(lambda x, indices, updates: _scattered_shape(x.shape, indices, updates))
    defined.check(check_policy)


_tensor_scatter("TensorScatterUpdate", None, ANY, _SHORT_INDICES | dtypes.uint16)
_tensor_scatter("TensorScatterAdd", np.add, NUMBERS, INDICES)
_tensor_scatter("TensorScatterSub", np.subtract, NUMBERS, INDICES)
_tensor_scatter("TensorScatterMin", np.minimum, REALS, INDICES)
_tensor_scatter("TensorScatterMax", np.maximum, REALS, INDICES)


@op("input: T, indices: Tindices, updates: T -> output: T", T=_SUMMABLE, Tindices=INDICES)
def ScatterNdNonAliasingAdd(
    x: Array, indices: Array, updates: Array, *, bad_indices_policy: str = ""
) -> Array:
    result = x.copy()
    scatter_nd(result, indices, updates, np.add, bad_indices_policy)
    return result


ScatterNdNonAliasingAdd.check(check_policy)


@ScatterNdNonAliasingAdd.shape
def _non_aliasing_shape(x: Spec, indices: Spec, updates: Spec) -> Shape:
    check_scatter_nd(x.shape, indices, updates)
    return x.shape


@GatherV2.gradient("params")
def _gather_gradient(
    grad: Any, like_params: Any, indices: Any, axis: Any, *, batch_dims: int
) -> Any:
    return gather_gradient(grad, indices, like_params, as_int(axis), batch_dims)


Gather.gradient("params")(
    lambda grad, like_params, indices: gather_gradient(grad, indices, like_params)
)


@GatherNd.gradient("params")
def _gather_nd_gradient(
    grad: Any, like_params: Any, indices: Any, *, bad_indices_policy: str
) -> Any:
    if indices.dtype is dtypes.int16:
        indices = as_int32(indices)
    shape = shape_of(like_params, indices.dtype)
    if indices.ndim == 2 and indices.shape[1] == 1 and bad_indices_policy != "IGNORE":
        return IndexedSlices(grad, indices[:, 0], shape)
    # A lone index is a vector, which a scatter does not take.
    return ScatterNd(indices[None], grad[None], shape, bad_indices_policy=bad_indices_policy)


@differentiates("ScatterNd ScatterNdNonAliasingAdd TensorScatterUpdate TensorScatterAdd", "updates")
def _updates_gradient(
    grad: Any, indices: Any, like_updates: Any, *, bad_indices_policy: str
) -> Any:
    if indices.dtype is dtypes.uint16:
        indices = as_int32(indices)
    return reshaped_like(
        GatherNd(grad, indices, bad_indices_policy=bad_indices_policy), like_updates
    )


@differentiates("TensorScatterSub", "updates")
def _subtracted_gradient(grad: Any, indices: Any, *, bad_indices_policy: str) -> Any:
    return -GatherNd(grad, indices, bad_indices_policy=bad_indices_policy)


@differentiates("TensorScatterUpdate", "tensor")
def _overwritten_gradient(
    grad: Any, indices: Any, like_updates: Any, *, bad_indices_policy: str
) -> Any:
    nothing = filled_like(like_updates, 0)
    return raw.TensorScatterUpdate(grad, indices, nothing, bad_indices_policy=bad_indices_policy)


add_gradients("tensor", TensorScatterAdd=lambda grad: grad, TensorScatterSub=lambda grad: grad)
ScatterNdNonAliasingAdd.gradient("input")(lambda grad: grad)


@differentiates("TensorScatterMin TensorScatterMax", "tensor", "updates")
def _extreme_gradients(
    grad: Any, tensor: Any, indices: Any, updates: Any, result: Any, *, bad_indices_policy: str
) -> Any:
    """Elements that tie get equal shares."""
    policy = {"bad_indices_policy": bad_indices_policy}
    kept, written = (
        indicator(tensor, result),
        indicator(updates, GatherNd(result, indices, **policy)),
    )
    share = grad / raw.TensorScatterAdd(kept, indices, written, **policy)
    return share * kept, GatherNd(share, indices, **policy) * written


def _inplace_shape(x: Spec, rows: Spec, updates: Spec) -> Shape:
    check_scatter(x.shape, rows.dims(1, "i"), updates.at_least(1, "v"))
    if x.shape and x.shape[0] == 0 and updates.size:
        raise invalid("x must have a row to update, got none")
    return x.shape


def _inplace(name: str, combine: np.ufunc | None, types: Types) -> None:
    """TensorFlow also overwrites `x`, which no graph can rely on. Here tensors never change."""

    def kernel(x: Array, rows: Array, updates: Array) -> Array:
        result = x.copy()
        if updates.size:
            scatter(result, rows % len(x), updates, combine)  # These ops wrap their indices.
        return result

    op("x: T, i: int32, v: T -> y: T", name=name, T=types)(kernel).shape(_inplace_shape)


_inplace("InplaceUpdate", None, ANY)
_inplace("InplaceAdd", np.add, NUMBERS)
_inplace("InplaceSub", np.subtract, NUMBERS)
