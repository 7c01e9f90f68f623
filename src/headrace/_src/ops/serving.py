"""Ops that tell a runtime how to place, batch or watch the work, and change no value."""

from typing import Any

from headrace._src.opkit import Array, Body, Context, Shape, Spec, dtypes, integer_spec, invalid, op
from headrace._src.opkit.types import ANY

_LIST = ANY.listed()


@op(
    "in_tensors: Tin, captured_tensors: Tcaptured -> out_tensors: Tout",
    Tin=_LIST,
    Tcaptured=_LIST,
    Tout=_LIST,
    hints={
        "max_enqueued_batches": 10,
        "container": "",
        "shared_name": "",
        "batching_queue": "",
        "low_priority_max_batch_size": 0,
        "low_priority_batch_timeout_micros": 0,
        "low_priority_max_enqueued_batches": 0,
        "mixed_priority_policy": "low_priority_padding_with_max_batch_size",
        "batch_padding_policy": "PAD_UP",
        "enable_large_batch_splitting": False,
        "enable_priority_aware_batch_scheduler": False,
        "enable_priority_aware_batch_scheduler_resplit": False,
        "enable_batching_task_lazy_cancellation": False,
        "num_warmup_batch_threads": 0,
    },
)
def BatchFunction(
    inputs: list[Array],
    captured: list[Array],
    *,
    f: Body,
    num_batch_threads: int,
    max_batch_size: int,
    batch_timeout_micros: int,
    allowed_batch_sizes: tuple[int, ...] = (),
    low_priority_allowed_batch_sizes: tuple[int, ...] = (),
    per_criticality_batch_timeout_micros: tuple[int, ...] = (),
    context: Context,
) -> list[Array]:
    """Runs each call as a batch of its own, without waiting for others."""
    return f(context, [*inputs, *captured])


@BatchFunction.shape
def _batch_shape(inputs: list[Spec], captured: list[Spec], *, f: Any, Tout: Any) -> list[Shape]:
    wanted = [each.dtype for each in (*inputs, *captured)], list(Tout)
    found = [each.dtype for each in f.parameters], [each.dtype for each in f.results]
    if found != wanted:
        raise invalid(f"the function {f.name} must map {wanted[0]} to {wanted[1]}")
    return [value.shape for value in f.results]


@op("-> index: int32")
def DeviceIndex(*, device_names: tuple[str, ...]) -> int:
    """The place of this kind of device among the names, or their count if it has none."""
    return (*device_names, "CPU").index("CPU")


@DeviceIndex.shape
def _device_index_shape(*, device_names: tuple[str, ...]) -> Spec:
    # As a constant, it lets a Case drop the branches for other devices.
    return integer_spec(dtypes.int32, (), (DeviceIndex.kernel(device_names=device_names),))


def _unchanged(x: Any) -> Any:
    return x


def _sharded(x: Array, *, unspecified_dims: tuple[int, ...] = ()) -> Array:
    return x


def _copied(x: Array, *, debug_ops_spec: tuple[str, ...] = ()) -> Array:
    return x


def _identity(name: str, kernel: Any = _unchanged, kinds: Any = ANY, **hints: Any) -> Any:
    defined = op("input: T -> output: T", name=name, T=kinds, hints=hints)(kernel)
    defined.shape(_unchanged)
    defined.expand(_unchanged)
    return defined


_identity("XlaSharding", _sharded, sharding=b"").gradient("input")(_unchanged)
_identity("XlaOptimizationBarrier", kinds=_LIST)
_identity("Copy", _copied, tensor_name="")
_identity("CopyHost", _copied, tensor_name="")
