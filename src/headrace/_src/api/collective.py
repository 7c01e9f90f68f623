"""Collectives among the components of the ParallelDevice that runs them."""

import math
import operator
from collections.abc import Callable
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.structures import nest

_MERGES = {"sum": "Add", "mean": "Add", "prod": "Mul", "min": "Min", "max": "Max"}
_MERGES |= {"add": "Add", "mul": "Mul"}  # As TensorFlow's ops call them.


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not 0 < timeout <= math.inf:
        raise invalid(f"the timeout must be above 0 seconds, got {timeout}")
    return max(timeout, 1e-6) if timeout else 0.0


def _on_leaves(value: Any, change: Callable[[list[Tensor]], list[Tensor]]) -> Any:
    """A leaf of None stays. Sparse gradients are made dense."""
    leaves = [value] if isinstance(value, IndexedSlices) else nest.flatten(value)
    tensors = [convert(leaf) for leaf in leaves if leaf is not None]
    results = iter(change(tensors) if tensors else ())
    return nest.pack_sequence_as(value, [None if x is None else next(results) for x in leaves])


def all_reduce(value: Any, op: str = "sum", timeout: float | None = None) -> Any:
    """In every component, the "sum", "mean", "prod", "min" or "max" of all components.

    The tensors of a nest are exchanged together, which is much faster than one by one. After
    `timeout` seconds, 60 by default, a wait for the others ends in DeadlineExceededError.
    """
    kind = op.lower() if isinstance(op, str) else None
    if kind not in _MERGES:
        raise invalid(f"op must be one of sum, mean, prod, min, max; got {op!r}")
    attrs = {"merge": _MERGES[kind], "divides": kind == "mean", "timeout": _seconds(timeout)}

    def reduced(tensors: list[Tensor]) -> list[Tensor]:
        if kind in ("min", "max") and any(tensor.dtype.is_complex for tensor in tensors):
            raise invalid(f"complex numbers have no {kind}")
        return raw._AllReduce(tensors, **attrs)

    return _on_leaves(value, reduced)


def all_gather(value: Any, axis: int = 0, timeout: float | None = None) -> Any:
    """In every component, all components joined along an axis, in which they may differ in size.

    Scalars are joined into a vector.
    """
    attrs = {"axis": operator.index(axis), "timeout": _seconds(timeout)}

    def gathered(tensor: Tensor) -> Tensor:
        return raw._AllGather(raw.ExpandDims(tensor, 0) if tensor.ndim == 0 else tensor, **attrs)

    return _on_leaves(value, lambda tensors: list(map(gathered, tensors)))


def broadcast(value: Any, source: int = 0, timeout: float | None = None) -> Any:
    """In every component, the value of the one whose number is `source`."""
    attrs = {"source": operator.index(source), "timeout": _seconds(timeout)}
    return _on_leaves(value, lambda tensors: [raw._Broadcast(x, **attrs) for x in tensors])
