"""Variables, by resource and by TF1 reference: making, reading and writing them.

A variable may change shape, so the checks against its shape are made by the kernels.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.base.errors import not_found, out_of_range
from headrace._src.core.variable import ANONYMOUS, VariableState
from headrace._src.opkit import (
    Array,
    Context,
    DType,
    Shape,
    Spec,
    describe,
    dtypes,
    indexing,
    invalid,
    numpy_dtype,
    op,
    raw,
    slicing,
    unbox,
)
from headrace._src.opkit.elements import zeros
from headrace._src.opkit.gradients import IndexedSlices, no_gradients
from headrace._src.opkit.reducing import divide_toward_zero
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.types import ANY, INDEX_32, INDICES, NUMBERS, REALS
from headrace._src.opkit.variables import (
    ReferenceVariable,
    current,
    kept,
    rounds,
    sealed,
    shaped,
    variable_of,
)

_READS: dict[str, Any] = {"stateful": True, "removable": True}


def _scalar(*inputs: Spec) -> Shape:
    return ()


def _unknown(*inputs: Spec) -> None:
    """The rule of an op with no output, or with one that is shaped by a variable."""


@op("-> resource: resource", dtype=ANY, hints={"debug_name": ""}, **_READS)
def VarHandleOp(
    *,
    container: str = "",
    shared_name: str = "",
    dtype: DType,
    shape: Shape,
    allowed_devices: tuple[str, ...] = (),
    context: Context,
) -> VariableState:
    if shared_name == ANONYMOUS:
        return VariableState(context.node, dtype)
    name = shared_name or context.node
    return context.shared("variable", container, name, lambda: VariableState(name, dtype))


def _reference(
    *, shape: Shape, dtype: DType, container: str = "", shared_name: str = "", context: Context
) -> VariableState:
    name = shared_name or context.node
    return context.shared(
        "reference variable", container, name, lambda: ReferenceVariable(name, dtype, shape)
    )


VarHandleOp.shape(_scalar)
for _name in ("Variable", "VariableV2"):
    op("-> ref: Ref(dtype)", name=_name, dtype=ANY, **_READS)(_reference).shape(_scalar)


@op("-> ref: Ref(dtype)", dtype=ANY, **_READS)
def TemporaryVariable(*, shape: Shape, dtype: DType, var_name: str = "") -> VariableState:
    sizes = Spec(dtype, shape).static
    limits.check_tensor_size(sizes, dtype.size)
    variable = ReferenceVariable(var_name, dtype, shape)
    variable.array = zeros(sizes, numpy_dtype(dtype))
    return variable


@TemporaryVariable.shape
def _temporary_shape(*, shape: Shape) -> Shape:
    if shape is None or None in shape:
        raise invalid(f"the shape must be fully known, got {describe(shape)}")
    return ()


@op("ref: Ref(T) -> value: T", T=ANY, **_READS)
def DestroyTemporaryVariable(ref: Array, *, T: DType, var_name: str) -> Array:
    return variable_of(ref, T).read()


@op("resource: resource -> value: dtype", dtype=ANY, **_READS)
def ReadVariableOp(handle: Array, *, dtype: DType) -> Array:
    if dtype is dtypes.string and not isinstance(handle.item(), VariableState):
        return handle  # A TF1 handle is a reference to a string, and its value is still a handle.
    return variable_of(handle, dtype).read()


DestroyTemporaryVariable.shape(_unknown)
ReadVariableOp.shape(_unknown)
ReadVariableOp.gradient("resource", takes_slices=True)(lambda grad: grad)


def _has_value(handle: Array) -> bool:
    variable = handle.item()
    return isinstance(variable, VariableState) and variable.array is not None


for _define in (
    op("resource: resource -> is_initialized: bool", name="VarIsInitializedOp", **_READS),
    op(
        "ref: Ref(dtype) -> is_initialized: bool", name="IsVariableInitialized", dtype=ANY, **_READS
    ),
):
    _define(_has_value).shape(_scalar)


@op("input: resource -> output: out_type", out_type=INDEX_32, **_READS)
def VariableShape(handle: Array) -> Array:
    return np.array(current(unbox(handle, VariableState)).shape, np.int64)


VariableShape.shape(lambda handle: (None,))


@op("resource: resource ->", **_READS)
def DisableCopyOnRead(handle: Array) -> None:
    """Reads here never copy."""


@op("resource: resource ->", stateful=True)
def DestroyResourceOp(handle: Array, *, ignore_lookup_error: bool = True, context: Context) -> None:
    target, objects = handle.item(), context.resources.objects
    if isinstance(target, VariableState):  # Plans hold on to it, so only its value goes.
        existed = target.array is not None
        target.write(None)
    else:
        keys = [key for key, each in objects.copy().items() if each is target]
        existed = bool([objects.pop(key, None) for key in keys])
    if not existed and not ignore_lookup_error:
        raise not_found("the resource does not exist")


DisableCopyOnRead.shape(_unknown)
DestroyResourceOp.shape(_unknown)


@op(
    "resource: resource, indices: Tindices -> output: dtype",
    dtype=ANY,
    Tindices=INDICES,
    hints={"validate_indices": True},
    **_READS,
)
def ResourceGather(handle: Array, indices: Array, *, dtype: DType, batch_dims: int = 0) -> Array:
    params = current(variable_of(handle, dtype))
    shape = indexing.gather_shape(params.shape, indices.shape, batch_dims, batch_dims)
    limits.check_tensor_size(Spec(dtype, shape).static, params.itemsize)
    return indexing.gather(params, indices, batch_dims, batch_dims)


@ResourceGather.check
def _check_batch_dims(*, batch_dims: int) -> None:
    if batch_dims < 0:
        raise invalid(f"batch_dims must not be negative, got {batch_dims}")


@op("resource: resource, indices: Tindices -> output: dtype", dtype=ANY, Tindices=INDICES, **_READS)
def ResourceGatherNd(handle: Array, indices: Array, *, dtype: DType) -> Array:
    params = current(variable_of(handle, dtype))
    shape = indexing.gather_nd_shape(Spec(dtype, params.shape), _integers(indices))
    limits.check_tensor_size(Spec(dtype, shape).static, params.itemsize)
    return indexing.gather_nd(params, indices)


ResourceGather.shape(_unknown)
ResourceGatherNd.shape(_unknown)


@ResourceGather.gradient("resource")
def _gather_gradient(grad: Any, resource: Any, indices: Any, *, batch_dims: int) -> Any:
    shape = VariableShape(resource)
    rows = raw.Reshape(grad, raw.ConcatV2([[raw.Size(indices)], shape[batch_dims + 1 :]], 0))
    if not batch_dims:
        return IndexedSlices(rows, raw.Reshape(indices, [-1]), shape)
    batches, size = raw.Prod(shape[:batch_dims], 0), shape[batch_dims]
    starts = raw.Cast(raw.Range(0, batches, 1) * size, DstT=indices.dtype)
    flat = raw.Reshape(raw.Reshape(indices, [batches, -1]) + starts[:, None], [-1])
    return raw.Reshape(raw.UnsortedSegmentSum(rows, flat, batches * size), shape)


@ResourceGatherNd.gradient("resource")
def _gather_nd_gradient(grad: Any, resource: Any, indices: Any) -> Any:
    return raw.ScatterNd(indices, grad, VariableShape(resource, out_type=indices.dtype))


def _integers(array: Array) -> Spec:
    return Spec(dtypes.int64, array.shape, array)


def _assign(variable: VariableState, value: Array, validate_shape: bool) -> None:
    with variable.lock:
        if validate_shape:
            old = variable.array
            shape = getattr(variable, "declared", None) if old is None else old.shape
            merge_shapes(shape, value.shape, what=f"the old and new shapes of {variable.name!r}")
        variable.write(kept(value))


@op("resource: resource, value: dtype ->", dtype=ANY, stateful=True)
def AssignVariableOp(
    handle: Array, value: Array, *, dtype: DType, validate_shape: bool = False
) -> None:
    _assign(variable_of(handle, dtype), value, validate_shape)


@op(
    "ref: Ref(T), value: T -> output_ref: Ref(T)", T=ANY, hints={"use_locking": True}, stateful=True
)
def Assign(ref: Array, value: Array, *, T: DType, validate_shape: bool = True) -> Array:
    _assign(variable_of(ref, T), value, validate_shape)
    return ref


AssignVariableOp.shape(_unknown)
Assign.shape(_scalar)
for _op in (AssignVariableOp, Assign):
    _op.update(lambda old, value: [value])


def _update(handle: Array, dtype: DType, change: Callable[..., Array], *inputs: Array) -> Any:
    """Replace the value with the new array that `change` makes of it. Gives the op's output."""
    variable = variable_of(handle, dtype)
    with variable.lock:
        variable.write_locked(sealed(change(current(variable), *inputs)))
    return handle if isinstance(variable, ReferenceVariable) else None


def _define_update(
    names: tuple[str, str],
    inputs: str,
    change: Callable[..., Array],
    allowed: Any,
    locks: bool = False,
    **types: Any,
) -> None:
    """An op on a reference and its twin on a resource, from `change(old, *inputs)`."""

    def by_reference(ref: Array, *arrays: Array, T: DType) -> Any:
        return _update(ref, T, change, *arrays)

    def by_resource(handle: Array, *arrays: Array, dtype: DType) -> None:
        _update(handle, dtype, change, *arrays)

    text, hints = f"ref: Ref(T), {inputs}: T -> output_ref: Ref(T)", {"use_locking": locks}
    define = op(text, name=names[0], T=allowed, hints=hints, stateful=True, **types)
    define(by_reference).shape(_scalar)
    text = f"resource: resource, {inputs}: dtype ->"
    op(text, name=names[1], dtype=allowed, stateful=True, **types)(by_resource).shape(_unknown)


def _elementwise(combine: np.ufunc) -> Callable[..., Array]:
    def change(old: Array, value: Array) -> Any:
        if old.shape != value.shape:
            raise invalid(
                f"the value must have the shape {describe(old.shape)}, got {describe(value.shape)}"
            )
        return combine(old, value)

    return change


def _scattering(combine: np.ufunc | None) -> Callable[..., Array]:
    def change(old: Array, indices: Array, updates: Array) -> Array:
        indexing.check_scatter(old.shape, indices.shape, updates.shape)
        new = old.copy()
        if combine is np.divide and new.dtype.kind in "iu":
            _divide_integer_rows(new, indices, updates)
        else:
            indexing.scatter(new, indices, updates, combine)
        return new

    return change


def _divide_integer_rows(target: Array, indices: Array, updates: Array) -> None:
    indexing.check_indices(indices, len(target))
    if indices.size and not updates.all():
        raise invalid("the updates must not hold 0")
    rows, inner = indices.ravel(), target.shape[1:]
    divisors = np.broadcast_to(updates, (*indices.shape, *inner)).reshape(rows.size, *inner)
    for chosen in rounds(rows):
        target[rows[chosen]] = divide_toward_zero(target[rows[chosen]], divisors[chosen])


_COMBINATIONS: dict[str, tuple[np.ufunc | None, Any]] = {
    "Update": (None, ANY),
    "Add": (np.add, NUMBERS),
    "Sub": (np.subtract, NUMBERS),
    "Mul": (np.multiply, NUMBERS),
    "Div": (np.divide, NUMBERS),
    "Min": (np.minimum, REALS),
    "Max": (np.maximum, REALS),
}

for _name, _ufunc in (("AssignAdd", np.add), ("AssignSub", np.subtract)):
    _define_update((_name, f"{_name}VariableOp"), "value", _elementwise(_ufunc), NUMBERS)
for _suffix in ("", "VariableOp"):
    getattr(raw, f"AssignAdd{_suffix}").update(lambda old, value: [old + shaped(value, old.shape)])
    getattr(raw, f"AssignSub{_suffix}").update(lambda old, value: [old - shaped(value, old.shape)])

for _name, (_combine, _allowed) in _COMBINATIONS.items():
    _define_update(
        (f"Scatter{_name}", f"ResourceScatter{_name}"),
        "indices: Tindices, updates",
        _scattering(_combine),
        _allowed,
        locks=_combine is None,
        Tindices=INDICES,
    )


def _define_scatter_nd(name: str, combine: np.ufunc | None, allowed: Any) -> None:
    def kernel(
        ref: Array, indices: Array, updates: Array, *, T: DType, bad_indices_policy: str = ""
    ) -> Any:
        def change(old: Array) -> Array:
            indexing.check_scatter_nd(old.shape, _integers(indices), Spec(T, updates.shape))
            new = old.copy()
            chosen = np.logical_xor if T.is_bool and combine is np.subtract else combine
            indexing.scatter_nd(new, indices, updates, chosen, bad_indices_policy)
            return new

        return _update(ref, T, change)

    for defined in _twins(
        name, "indices: Tindices, updates: T", kernel, combine is None, T=allowed, Tindices=INDICES
    ):
        defined.check(indexing.check_policy)


def _twins(name: str, inputs: str, kernel: Any, locks: bool | None, **types: Any) -> list[Any]:
    """An op on a reference, and the one on a resource that takes the same attributes."""

    hints = {} if locks is None else {"use_locking": locks}
    text = f"ref: Ref(T), {inputs} -> output_ref: Ref(T)"
    first = op(text, name=name, hints=hints, stateful=True, **types)(kernel)
    hints = dict.fromkeys(hints, True)
    text = f"ref: resource, {inputs} ->"
    second = op(text, name=f"Resource{name}", hints=hints, stateful=True, **types)(kernel)
    first.shape(_scalar)
    second.shape(_unknown)
    return [first, second]


for _name in ("Update", "Add", "Sub", "Min", "Max"):
    _combine, _allowed = _COMBINATIONS[_name]
    _define_scatter_nd(f"ScatterNd{_name}", _combine, _allowed | dtypes.bool_)


def _assign_slice(
    ref: Array,
    begin: Array,
    end: Array,
    strides: Array,
    value: Array,
    *,
    T: DType,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Any:
    masks = slicing.Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)

    def change(old: Array) -> Array:
        bounds = _integers(begin), _integers(end), _integers(strides)
        slicing.check_assignable(value.shape, slicing.sliced_shape(old.shape, *bounds, masks))
        new = old.copy()
        slicing.assign_slice(new, slicing.numpy_index(begin, end, strides, masks), value)
        return new

    return _update(ref, T, change)


_SLICE_INPUTS = "begin: Index, end: Index, strides: Index, value: T"
_twins("StridedSliceAssign", _SLICE_INPUTS, _assign_slice, None, T=ANY, Index=INDICES)


def _count_up_to(handle: Array, *, T: DType, limit: int) -> Array:
    variable = variable_of(handle, T)
    with variable.lock:
        count = current(variable)
        if count.ndim:
            raise invalid(f"the variable must be a scalar, got shape {describe(count.shape)}")
        if int(count) >= limit:
            raise out_of_range(f"the count has reached its limit of {limit}")
        variable.write(sealed(count + count.dtype.type(1)))
    return count


for _name, _input in (("CountUpTo", "ref: Ref(T)"), ("ResourceCountUpTo", "resource: resource")):
    op(f"{_input} -> output: T", name=_name, T=INDICES, stateful=True)(_count_up_to).shape(_scalar)

no_gradients("Assign AssignAdd AssignSub ScatterAdd ScatterSub ScatterMul ScatterDiv")
no_gradients("ScatterNdAdd ScatterNdSub ScatterNdUpdate")
