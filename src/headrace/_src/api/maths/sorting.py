"""Sorting, searching and finding distinct elements."""

from typing import Any, NamedTuple

from headrace._src.api.idioms import by_default
from headrace._src.api.integers import (
    integers,
    joined,
    known,
    positive_axis,
    product_of,
    shape_parts,
    swap_with_last,
)
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, shape_of
from headrace._src.core.tensor import Tensor


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


class ApproxTopK(NamedTuple):
    values: Tensor
    indices: Tensor


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def top_k(
    input: Any,
    k: Any = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> TopKV2:
    """The k greatest elements of the last axis, and their indices. A tie goes to the first."""
    return TopKV2(*raw.TopKV2(input, integers(k), sorted=sorted, index_type=index_type))


def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Tensor:
    """For each row of predictions, whether its target class is among the k greatest."""
    return raw.InTopKV2(predictions, targets, k)


def approx_top_k(
    input: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    is_max_k: bool = True,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> ApproxTopK:
    """The k greatest or least elements along an axis, and their indices."""
    found = raw.ApproxTopK(
        input,
        k=k,
        reduction_dimension=reduction_dimension,
        recall_target=recall_target,
        is_max_k=is_max_k,
        reduction_input_size_override=reduction_input_size_override,
        aggregate_to_topk=aggregate_to_topk,
    )
    return ApproxTopK(*found)


def approx_max_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> ApproxTopK:
    """The k greatest elements along an axis, and their indices."""
    rest = reduction_input_size_override, aggregate_to_topk
    return approx_top_k(operand, k, reduction_dimension, recall_target, True, *rest)


def approx_min_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> ApproxTopK:
    """The k least elements along an axis, and their indices."""
    rest = reduction_input_size_override, aggregate_to_topk
    return approx_top_k(operand, k, reduction_dimension, recall_target, False, *rest)


def _sorted(values: Any, axis: Any, direction: str, wants_indices: bool) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, got {direction!r}")
    if type(axis := known(axis)) is not int:
        raise ValueError("the axis of a sort must be known while tracing")
    values = convert(values)
    rank, order = rank_of(values), None
    if axis != -1 and not (type(rank) is int and axis == rank - 1):
        order = swap_with_last(positive_axis(axis, rank), rank)
    keys = values if order is None else raw.Transpose(values, order)
    # Flipping an integer's bits reverses the order, and unlike negation it cannot overflow.
    flip = raw.Invert if values.dtype.is_integer else raw.Neg
    is_flipped = direction == "ASCENDING"
    found = top_k(flip(keys) if is_flipped else keys, shape_of(keys)[-1])
    result = found.indices if wants_indices else flip(found.values) if is_flipped else found.values
    if order is not None:
        result = raw.Transpose(result, order)
    result.set_shape(values.shape)
    return result


def sort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """The elements in order along an axis."""
    return _sorted(values, axis, direction, wants_indices=False)


def argsort(
    values: Any,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The indices that sort along an axis. Equal elements always keep their order."""
    return _sorted(values, axis, direction, wants_indices=True)


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in the sorted last axis: left or right of its equals."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', got {side!r}")
    sequence, values = convert(sorted_sequence), convert(values)
    op = raw.LowerBound if side == "left" else raw.UpperBound
    found = op(_as_rows(sequence), _as_rows(values), out_type=out_type)
    return raw.Reshape(found, shape_of(values))


def _as_rows(x: Tensor) -> Tensor:
    shape = shape_parts(x)
    return raw.Reshape(x, joined([product_of(shape[:-1])], shape[-1:]))


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """A vector's distinct elements as they first appear, and each element's index among them."""
    return Unique(*raw.Unique(x, out_idx=out_idx))


def unique_with_counts(
    x: Any, out_idx: Any = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    """What `unique` gives, and how often each distinct element appears."""
    return UniqueWithCounts(*raw.UniqueWithCounts(x, out_idx=out_idx))


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation that undoes this one."""
    return raw.InvertPermutation(by_default(x, dtypes.int32))
