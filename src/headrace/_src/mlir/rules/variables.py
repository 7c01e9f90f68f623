"""Variables. Their handles are constants, and their values are part of the state."""

from collections.abc import Callable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.context import unbox
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.variable import ANONYMOUS, VariableState
from headrace._src.core.weights import Weight
from headrace._src.mlir import hlo
from headrace._src.mlir.lowering import UPDATE, active, rule
from headrace._src.mlir.rules import indexing
from headrace._src.mlir.terms import Refusal, Term
from headrace._src.opkit.indexing import check_scatter, check_scatter_nd
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.slicing import Masks
from headrace._src.opkit.variables import current, variable_of


@rule("VarHandleOp Variable VariableV2", is_structural=True)
def _handle(*, op: Op, **attrs: Any) -> Term:
    if attrs["shared_name"] == ANONYMOUS:
        raise Refusal("it makes a new variable on each call")
    return active().constant(op.run([], attrs, active().context)[0], dtypes.resource)


@rule("_Weight", is_structural=True)
def _weight(*, weight: Weight, result: Spec) -> Term:
    """What a loaded model has made of its constants, and of the variables that it only reads."""
    lowering = active()
    if not weight.variables or lowering.is_fixed(weight):
        for variable in weight.variables:
            lowering.seen[variable] = variable.shape, variable.read()
        return lowering.constant(weight.get(), result.dtype)
    if weight not in lowering.initial:
        lowering.initial[weight] = lowering.given(weight, result)
    return lowering.initial[weight]


@rule("ReadVariableOp", is_structural=True)
def read(handle: Term, *, dtype: DType) -> Term:
    variable = variable_of(handle.known(), dtype)
    if (value := active().value_of(variable)) is None:
        variable.read()  # It says that there is no value.
        raise Refusal(f"the variable {variable.name!r} got its first value just now")
    return value


def write(handle: Term, value: Term) -> None:
    active().state[variable_of(handle.known(), value.dtype)] = value


def _old(handle: Term, dtype: DType) -> Term:
    variable = variable_of(handle.known(), dtype)
    if active().value_of(variable) is None:
        current(variable)  # To these ops, a variable without a value does not exist.
    return read(handle, dtype=dtype).usable()


@rule("VarIsInitializedOp IsVariableInitialized", is_structural=True)
def _has_value(handle: Term) -> Term:
    return hlo.constant(active().value_of(handle.known().item()) is not None, dtypes.bool_)


@rule("VariableShape", is_structural=True)
def _shape(handle: Term, *, out_type: DType) -> Term:
    return hlo.constant(_old(handle, unbox(handle.known(), VariableState).dtype).static, out_type)


rule("DisableCopyOnRead", is_structural=True)(lambda handle: [])


@rule("ResourceGather", is_structural=True)
def _gather(handle: Term, indices: Term, *, dtype: DType, batch_dims: int) -> Term:
    return raw.GatherV2(_old(handle, dtype), indices, batch_dims, batch_dims=batch_dims)


@rule("ResourceGatherNd", is_structural=True)
def _gather_nd(handle: Term, indices: Term, *, dtype: DType) -> Term:
    return raw.GatherNd(_old(handle, dtype), indices)


@rule("AssignVariableOp Assign", is_structural=True)
def _assign(handle: Term, value: Term, *, validate_shape: bool, result: Any) -> list[Term]:
    if validate_shape:
        variable = variable_of(handle.known(), value.dtype)
        old = active().value_of(variable)
        shape = getattr(variable, "declared", None) if old is None else old.shape
        merge_shapes(shape, value.shape, what=f"the old and new shapes of {variable.name!r}")
    write(handle, value.usable())
    return [] if result is None else [handle]


@rule(UPDATE, is_structural=True)
def _traced_update(*inputs: Term, op: Op, result: Any, **attrs: Any) -> list[Term]:
    """Such as a sum or an optimiser's step. As in the kernels, half precision is rounded once."""
    handles = [term for term in inputs if term.dtype is dtypes.resource]
    dtype = attrs.get("T") or attrs["dtype"]
    given = [
        *(_old(handle, dtype) for handle in handles),
        *map(Term.usable, inputs[len(handles) :]),
    ]
    if len({id(handle.known().item()) for handle in handles}) < len(handles):
        raise Refusal("it is given one variable twice")
    if dtype.is_floating and dtype.size < 4:
        given = [raw.Cast(term, DstT=dtypes.float32) for term in given]
    new = op.updated(given[: len(handles)], given[len(handles) :], attrs)
    for handle, old, value in zip(handles, given, new, strict=False):
        merge_shapes(old.shape, value.shape, what="the old and new shapes of a variable")
        write(handle, raw.Cast(value, DstT=dtype))
    return [] if result is None else handles[:1]


def _update(names: str, change: Callable[..., Term]) -> None:
    """Ops that replace a value with `change(old, *inputs, attrs)`. One on a reference gives it."""

    def lower(handle: Term, *inputs: Term, result: Any, **attrs: Any) -> list[Term]:
        write(handle, change(_old(handle, inputs[-1].dtype), *map(Term.usable, inputs), attrs))
        return [] if result is None else [handle]

    rule(names, is_structural=True)(lower)


def _scattering(combine: str | None) -> Callable[..., Term]:
    def change(old: Term, indices: Term, updates: Term, attrs: Any) -> Term:
        check_scatter(old.shape, indices.shape, updates.shape)
        return indexing.scatter(old, indices, updates, combine)

    return change


def _scattering_nd(combine: str | None) -> Callable[..., Term]:
    def change(old: Term, indices: Term, updates: Term, attrs: Any) -> Term:
        check_scatter_nd(old.shape, indices, updates)
        return indexing.scatter_nd(old, indices, updates, combine, attrs["bad_indices_policy"])

    return change


def _assign_slice(*given: Any) -> Term:
    return raw.TensorStridedSliceUpdate(*given[:-1], **Masks.of(given[-1])._asdict())


_update("ScatterMul ResourceScatterMul", _scattering("multiply"))
_update("StridedSliceAssign ResourceStridedSliceAssign", _assign_slice)
for _name, _combine in indexing.COMBINATIONS.items():
    _update(f"Scatter{_name} ResourceScatter{_name}", _scattering(_combine))
    _update(f"ScatterNd{_name} ResourceScatterNd{_name}", _scattering_nd(_combine))
