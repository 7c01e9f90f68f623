"""Distinct values, and those that one vector has and another lacks."""

from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    Shape,
    Spec,
    dtypes,
    invalid,
    op,
)
from headrace._src.opkit.shapes import normal_axis
from headrace._src.opkit.types import INDEX_32, INDEX_64, REALS

_COMPARABLE = REALS | dtypes.bool_ | dtypes.string
_FEW = 128  # Up to this many elements, setting up a cleverer method costs more than it saves.


def _numbered(keys: Array) -> tuple[Array, Array]:
    """Where each distinct key first occurs, and each key's number in that order.

    A NaN equals nothing, and the two zeros are one key.
    """
    if keys.dtype.kind == "O" or len(keys) <= _FEW:
        seen: dict[Any, int] = {}
        earliest = np.array(
            [seen.setdefault(key, i) for i, key in enumerate(keys.tolist())], np.intp
        )
    else:
        order = keys.argsort()
        ordered = keys[order]
        begins = np.concatenate(([True], ordered[1:] != ordered[:-1]))
        earliest = np.empty_like(order)
        earliest[order] = np.minimum.reduceat(order, begins.nonzero()[0])[begins.cumsum() - 1]
    is_first = earliest == np.arange(len(keys))
    return is_first.nonzero()[0], (is_first.cumsum() - 1)[earliest]


def _distinct(x: Array, axis: int) -> tuple[Array, Array]:
    keys = x
    if x.ndim > 1:  # A slice's key is the bytes of its elements' numbers.
        count = x.shape[axis]
        numbers = _numbered(x.swapaxes(0, axis).reshape(-1))[1]
        keys = numbers.view(f"V{numbers.nbytes // count}") if x.size else np.zeros(count)
    firsts, numbers = _numbered(keys)
    return x.take(firsts, axis), numbers


def _distinct_shapes(x: Spec, axis: Spec | None) -> tuple[Shape, Shape]:
    count = 0 if axis is None else axis.dims(1, "the axis")[0]
    if (count or 0) > 1:
        raise invalid(f"there may be at most one axis, got {count}")
    if axis is None or count == 0:
        return (None,), x.dims(1)
    if x.shape is None or (chosen := axis.known_ints()) is None:
        return x.shape and (None,) * len(x.shape), (None,)
    place = normal_axis(chosen[0], len(x.shape))
    return (*x.shape[:place], None, *x.shape[place + 1 :]), (x.shape[place],)


def _unique(name: str, *, has_axis: bool, has_counts: bool) -> None:
    def kernel(x: Array, axis: Array | None = None) -> tuple[Array, ...]:
        values, numbers = _distinct(x, 0 if axis is None or not axis.size else axis.item())
        return (values, numbers, np.bincount(numbers)) if has_counts else (values, numbers)

    def shape(x: Spec, axis: Spec | None = None) -> tuple[Shape, ...]:
        return (*_distinct_shapes(x, axis), *[(None,)] * has_counts)

    types: dict[str, Any] = {"Taxis": INDEX_64, "reads": ["axis"]} if has_axis else {}
    signature = (
        f"x: T{', axis: Taxis' * has_axis} -> y: T, idx: out_idx{', count: out_idx' * has_counts}"
    )
    op(signature, name=name, T=_COMPARABLE, out_idx=INDEX_32, widen=True, **types)(kernel).shape(
        shape
    )


_unique("Unique", has_axis=False, has_counts=False)
_unique("UniqueV2", has_axis=True, has_counts=False)
_unique("UniqueWithCounts", has_axis=False, has_counts=True)
_unique("UniqueWithCountsV2", has_axis=True, has_counts=True)


@op("x: T, y: T -> out: T, idx: out_idx", T=_COMPARABLE, out_idx=INDEX_32, widen=True)
def ListDiff(x: Array, y: Array) -> tuple[Array, Array]:
    """The elements of `x` that are not in `y`, and their positions."""
    if x.dtype.kind == "O" or len(x) + len(y) <= _FEW:
        excluded = set(y.tolist())
        kept = np.array([i for i, each in enumerate(x.tolist()) if each not in excluded], np.intp)
    else:
        kept = np.isin(x, y, invert=True).nonzero()[0]
    return x[kept], kept


@ListDiff.shape
def _difference_shape(x: Spec, y: Spec) -> tuple[Shape, Shape]:
    x.dims(1, "x")
    y.dims(1, "y")
    return (None,), (None,)
