"""Ops among the components of a parallel device: packing, unpacking and collectives."""

from typing import Any, Literal

import numpy as np

from headrace._src.base.errors import not_found
from headrace._src.opkit import Array, Context, Shape, Spec, dtypes, invalid, op, raw
from headrace._src.opkit.exchanges import Group, described, merged
from headrace._src.opkit.gradients import conjugate
from headrace._src.opkit.shapes import common_shape
from headrace._src.opkit.types import ANY, NUMBERS

_VALUES = ANY - dtypes.resource - dtypes.variant
_PACKING_HINTS = {"is_mirrored_variable": False, "index": -1, "is_packed": False}


def _only_parallel(*inputs: Any) -> Any:
    raise not_found("this op runs only on a ParallelDevice")


op("inputs: N * T -> output: T", name="TPUReplicatedInput", T=ANY, hints=_PACKING_HINTS)(
    _only_parallel
).shape(lambda inputs: common_shape(*(each.shape for each in inputs)) if inputs else None)
op("input: T -> outputs: num_replicas * T", name="TPUReplicatedOutput", T=ANY)(
    _only_parallel
).shape(lambda x, *, num_replicas: [x.shape] * num_replicas)


@op("inputs: T -> outputs: T", T=NUMBERS.listed(), stateful=True, widen=True)
def _AllReduce(
    arrays: list[Array],
    *,
    merge: Literal["Add", "Mul", "Min", "Max"],
    divides: bool,
    timeout: float,
    context: Context,
) -> list[Array]:
    # As in Mean, the sum of narrow integers need not fit their type.
    is_narrow = [divides and x.dtype.kind in "iu" and x.itemsize < 8 for x in arrays]
    wide = [
        x.astype(np.int64) if narrow else x for x, narrow in zip(arrays, is_narrow, strict=True)
    ]
    totals = Group.of_components(timeout, context).reduced(wide, merge, divides)
    return [total.astype(x.dtype, copy=False) for total, x in zip(totals, arrays, strict=True)]


_AllReduce.shape(lambda inputs: [each.shape for each in inputs])


@_AllReduce.gradient("inputs")
def _reduce_gradient(
    grad: Any, inputs: Any, result: Any, *, merge: str, divides: bool, timeout: float
) -> Any:
    """Each component's result counts, so an input gets its share of the sum of all gradients."""

    def summed(tensors: list[Any]) -> Any:
        return _AllReduce(tensors, merge="Add", divides=divides, timeout=timeout)

    totals = summed(grad)
    if merge == "Add":
        return totals
    if merge == "Mul":
        return [total * _others(x, timeout) for total, x in zip(totals, inputs, strict=True)]
    chosen = [raw.Cast(raw.Equal(x, y), DstT=x.dtype) for x, y in zip(inputs, result, strict=True)]
    triples = zip(totals, chosen, summed(chosen), strict=True)
    return [total * is_chosen / count for total, is_chosen, count in triples]


def _others(x: Any, timeout: float) -> Any:
    """The product of the other components. A division would fail on zeros."""
    stacked = _AllGather(raw.ExpandDims(x, 0), axis=0, timeout=timeout)
    before = raw.Cumprod(stacked, 0, exclusive=True)
    after = raw.Cumprod(stacked, 0, exclusive=True, reverse=True)
    return conjugate(raw.GatherV2(before * after, _Rank(), 0))


@op("-> rank: int32", stateful=True, removable=True)
def _Rank(*, context: Context) -> int:
    return Group.of_components(0, context).rank


_Rank.shape(lambda: ())


@op("input: T -> output: T", T=_VALUES, stateful=True)
def _AllGather(x: Array, *, axis: int, timeout: float, context: Context) -> Array:
    """The components' sizes may differ along the axis."""
    rest = [None if index == axis % x.ndim else size for index, size in enumerate(x.shape)]
    task = f"a gather of {x.dtype.name}{rest}"
    return np.concatenate(Group.of_components(timeout, context).collected(task, x), axis)


@_AllGather.shape
def _gather_shape(x: Spec, *, axis: int) -> Shape:
    if x.shape is None:
        return None
    if not -len(x.shape) <= axis < len(x.shape):
        raise invalid(f"the axis must be one of the input's {len(x.shape)}, got {axis}")
    return tuple(None if i == axis % len(x.shape) else size for i, size in enumerate(x.shape))


@_AllGather.gradient("input")
def _gather_gradient(grad: Any, input: Any, *, axis: int, timeout: float) -> Any:
    return _OwnPart(grad, raw.Shape(input), axis=axis, timeout=timeout)


@op("input: T, shape: int32 -> output: T", T=NUMBERS, stateful=True, reads=["shape"], widen=True)
def _OwnPart(x: Array, shape: Array, *, axis: int, timeout: float, context: Context) -> Array:
    """The sum over the components of the part that this one gave to a gather."""
    group = Group.of_components(timeout, context)
    ends = np.cumsum(group.gathered(shape[axis]))
    parts = np.split(x, ends[:-1], axis)
    return merged(group.swapped(f"a scattering Add of {described(x)}", parts), "Add", False)


@_OwnPart.shape
def _own_part_shape(x: Spec, shape: Spec) -> Shape:
    return None if shape.constant is None else tuple(shape.constant.tolist())


@_OwnPart.gradient("input")
def _own_part_gradient(grad: Any, *, axis: int, timeout: float) -> Any:
    return _AllGather(grad, axis=axis, timeout=timeout)


@op("input: T -> output: T", T=_VALUES, stateful=True)
def _Broadcast(x: Array, *, source: int, timeout: float, context: Context) -> Array:
    group = Group.of_components(timeout, context)
    if not 0 <= source < group.size:
        raise invalid(f"the source must be from 0 to {group.size - 1}, got {source}")
    task = f"a broadcast of {described(x)} from {source}"
    return group.broadcast(task, x if group.rank == source else None)


_Broadcast.shape(lambda x: x.shape)


@_Broadcast.gradient("input")
def _broadcast_gradient(grad: Any, *, source: int, timeout: float) -> Any:
    (total,) = _AllReduce([grad], merge="Add", divides=False, timeout=timeout)
    return raw.SelectV2(raw.Equal(_Rank(), source), total, raw.ZerosLike(total))


@op("input: T, source_target_pairs: int32 -> output: T", T=NUMBERS, stateful=True)
def CollectivePermute(x: Array, pairs: Array, *, context: Context) -> Array:
    """Each row sends one component's input to another. One that is no target gets zeros."""
    group = Group.of_components(0, context)
    if ((pairs < 0) | (pairs >= group.size)).any():
        raise invalid(
            f"the pairs must hold numbers from 0 to {group.size - 1}, got {pairs.tolist()}"
        )
    sources = {target: source for source, target in pairs.tolist()}
    if len(set(sources.values())) < len(pairs):
        raise invalid(f"no two pairs may share a source or a target, got {pairs.tolist()}")
    task = f"a permutation of {described(x)} by {sorted(pairs.tolist())}"
    found = group.taken(task, x, sources.get(group.rank))
    return np.zeros_like(x) if found is None else found


@CollectivePermute.shape
def _permute_shape(x: Spec, pairs: Spec) -> Shape:
    if (width := pairs.dims(2, "the pairs")[1]) not in (None, 2):
        raise invalid(f"each pair must have a source and a target, got {width} numbers")
    return x.shape


@CollectivePermute.gradient("input")
def _permute_gradient(grad: Any, source_target_pairs: Any) -> Any:
    return CollectivePermute(grad, raw.ReverseV2(source_target_pairs, [1]))


for _op in (_AllReduce, _AllGather, _OwnPart, _Broadcast, _Rank, CollectivePermute):
    _op.is_communication = True
