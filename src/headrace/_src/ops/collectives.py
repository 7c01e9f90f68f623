"""TensorFlow's ops that several devices run together. They find their group by its key."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from headrace._src.opkit import (
    Array,
    Context,
    DType,
    Op,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    numpy_dtype,
    op,
    unbox,
    unimplemented,
)
from headrace._src.opkit.exchanges import Group, described, merged
from headrace._src.opkit.types import FLOATS, INDEX_32, INDICES

Merge = Literal["Min", "Max", "Mul", "Add"]
Final = Literal["Id", "Div"]

_REDUCED = FLOATS | INDICES
_GATHERED = _REDUCED - dtypes.bfloat16
_SENT = _GATHERED | dtypes.bool_
_HINTS: dict[str, Any] = {"communication_hint": "auto"}
_ORDERED_HINTS = _HINTS | {"is_stateless": False}
_SUBDIVIDED_HINTS = _ORDERED_HINTS | {"max_subdivs_per_device": -1}
_KEYS = "group_size: int32, group_key: int32, instance_key: int32"
_ORDERED = f"input: T, {_KEYS}, ordering_token: Nordering_token * resource -> data: T"


def _collective(signature: str, shape: Any, **options: Any) -> Callable[[Any], Op]:
    def define(kernel: Any) -> Op:
        defined = op(signature, stateful=True, **options)(kernel)
        defined.is_communication = True
        defined.shape(shape)
        attributes = defined.signature.attributes
        if "Nordering_token" in attributes:
            attributes["Nordering_token"] = attributes["Nordering_token"]._replace(default=0)
        return defined

    return define


def _same(x: Spec, *others: Any) -> Shape:
    return x.shape


def _more_rows(x: Spec, *others: Any) -> Shape:
    return None if x.shape is None else (None, *x.shape[1:])


def _group(size: Any, group_key: Any, instance_key: Any, timeout: float, context: Context) -> Group:
    if any(np.ndim(each) for each in (size, group_key, instance_key)):
        raise invalid("the group size, the group key and the instance key must be scalars")
    return Group.by_key(size, (int(group_key), int(instance_key)), timeout, context)


def _sent(group: Group, array: Array) -> Array:
    return group.broadcast(f"a broadcast of {described(array)}", array)


def _received(group: Group, dtype: DType, shape: Shape) -> Array:
    return group.broadcast(f"a broadcast of {numpy_dtype(dtype).name}{describe(shape)}", None)


@_collective("input: T -> data: T", _same, T=_REDUCED, hints=_HINTS, widen=True)
def CollectiveReduce(
    x: Array,
    *,
    group_size: int,
    group_key: int,
    instance_key: int,
    merge_op: Merge,
    final_op: Final,
    subdiv_offsets: tuple[int, ...],
    wait_for: tuple[int, ...] = (),
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    group = _group(group_size, group_key, instance_key, timeout_seconds, context)
    return group.reduced([x], merge_op, final_op == "Div")[0]


@_collective(_ORDERED, _same, T=_REDUCED, hints=_SUBDIVIDED_HINTS, widen=True)
def CollectiveReduceV2(
    x: Array,
    size: Array,
    group_key: Array,
    instance_key: Array,
    tokens: list[Array],
    *,
    merge_op: Merge,
    final_op: Final,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    group = _group(size, group_key, instance_key, timeout_seconds, context)
    return group.reduced([x], merge_op, final_op == "Div")[0]


@_collective(_ORDERED, _more_rows, T=_REDUCED, hints=_SUBDIVIDED_HINTS, widen=True)
def CollectiveReduceScatterV2(
    x: Array,
    size: Array,
    group_key: Array,
    instance_key: Array,
    tokens: list[Array],
    *,
    merge_op: Merge,
    final_op: Final,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    group = _group(size, group_key, instance_key, timeout_seconds, context)
    parts = group.scattered(f"a scattering {merge_op} and {final_op}", x)
    return merged(parts, merge_op, final_op == "Div")


@_collective("input: T -> data: T", _more_rows, T=_GATHERED, hints=_HINTS)
def CollectiveGather(
    x: Array,
    *,
    group_size: int,
    group_key: int,
    instance_key: int,
    shape: Shape,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    return _group(group_size, group_key, instance_key, timeout_seconds, context).gathered(x)


@_collective(_ORDERED, _more_rows, T=_GATHERED, hints=_ORDERED_HINTS)
def CollectiveGatherV2(
    x: Array,
    size: Array,
    group_key: Array,
    instance_key: Array,
    tokens: list[Array],
    *,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    return _group(size, group_key, instance_key, timeout_seconds, context).gathered(x)


@_collective(_ORDERED, _same, T=_REDUCED, hints=_ORDERED_HINTS)
def CollectiveAllToAllV2(
    x: Array,
    size: Array,
    group_key: Array,
    instance_key: Array,
    tokens: list[Array],
    *,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    group = _group(size, group_key, instance_key, timeout_seconds, context)
    return np.concatenate(group.scattered("an all-to-all", x))


@_collective("input: T -> data: T", _same, T=_SENT, hints=_HINTS)
def CollectiveBcastSend(
    x: Array,
    *,
    group_size: int,
    group_key: int,
    instance_key: int,
    shape: Shape,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    return _sent(_group(group_size, group_key, instance_key, timeout_seconds, context), x)


@_collective(f"input: T, {_KEYS} -> data: T", _same, T=_SENT, hints=_HINTS)
def CollectiveBcastSendV2(
    x: Array,
    size: Array,
    group_key: Array,
    instance_key: Array,
    *,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    return _sent(_group(size, group_key, instance_key, timeout_seconds, context), x)


@_collective("-> data: T", lambda *, shape: shape, T=_SENT, hints=_HINTS)
def CollectiveBcastRecv(
    *,
    T: DType,
    group_size: int,
    group_key: int,
    instance_key: int,
    shape: Shape,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    group = _group(group_size, group_key, instance_key, timeout_seconds, context)
    return _received(group, T, shape)


def _given_shape(size: Spec, group_key: Spec, instance_key: Spec, shape: Spec) -> Shape:
    shape.dims(1, "the shape")
    return None if shape.constant is None else tuple(shape.constant.tolist())


@_collective(
    f"{_KEYS}, shape: Tshape -> data: T",
    _given_shape,
    T=_SENT,
    Tshape=INDEX_32,
    hints=_HINTS,
    reads=["shape"],
)
def CollectiveBcastRecvV2(
    size: Array,
    group_key: Array,
    instance_key: Array,
    shape: Array,
    *,
    T: DType,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    group = _group(size, group_key, instance_key, timeout_seconds, context)
    return _received(group, T, tuple(shape.tolist()))


def _communicator_shape(*scalars: Spec) -> Shape:
    for each in scalars:
        each.dims(0, "each input")
    return ()


class _Communicator(NamedTuple):
    key: int
    rank: int
    size: int
    timeout: float


@_collective(
    "group_key: int32, rank: int32, group_size: int32 -> communicator: resource",
    _communicator_shape,
    hints=_HINTS,
)
def CollectiveInitializeCommunicator(
    key: Array, rank: Array, size: Array, *, timeout_seconds: float = 0.0
) -> _Communicator:
    if not 0 <= rank < size:
        raise invalid(f"the rank must be from 0 to below the group size {size}, got {rank}")
    return _Communicator(int(key), int(rank), int(size), timeout_seconds)


def _group_of(handle: Array, assignment: Array, timeout: float, context: Context) -> Group:
    if assignment.size:
        raise unimplemented("the group assignment must be empty")
    key, rank, size, usual = unbox(handle, _Communicator)
    return Group.by_key(size, key, timeout or usual, context, rank)


_BY_COMMUNICATOR = "input: T, communicator: resource, group_assignment: int32 -> data: T"


@_collective(_BY_COMMUNICATOR, _same, T=_REDUCED, widen=True)
def CollectiveReduceV3(
    x: Array,
    handle: Array,
    assignment: Array,
    *,
    reduction: Merge,
    timeout_seconds: float = 0.0,
    context: Context,
) -> Array:
    return _group_of(handle, assignment, timeout_seconds, context).reduced([x], reduction, False)[0]


@_collective(_BY_COMMUNICATOR, _same, T=_REDUCED)
def CollectiveAllToAllV3(
    x: Array, handle: Array, assignment: Array, *, timeout_seconds: float = 0.0, context: Context
) -> Array:
    """As in TensorFlow, parts are dealt in the devices' order, and joined in the ranks'."""
    group = _group_of(handle, assignment, timeout_seconds, context)
    parts = group.scattered("an all-to-all", x)
    ranks = group.gathered(np.array(unbox(handle, _Communicator).rank))
    return np.concatenate([parts[index] for index in np.argsort(ranks)])


@op(
    "group_assignment: int32, device_index: int32, base_key: int32"
    " -> group_size: int32, group_key: int32",
    stateful=True,
)
def CollectiveAssignGroupV2(assignment: Array, index: Array, base_key: Array) -> tuple[int, int]:
    """The size and the key of the group, a row of the assignment, that has this index."""
    if not len(rows := np.nonzero(assignment == index)[0]):
        raise invalid(f"the device index {index} is in no row of the group assignment")
    return assignment.shape[1], int(base_key) + int(rows[0])


@CollectiveAssignGroupV2.shape
def _assign_group_shape(assignment: Spec, index: Spec, base_key: Spec) -> tuple[Shape, Shape]:
    assignment.dims(2, "the group assignment")
    return index.dims(0, "the device index"), base_key.dims(0, "the base key")
