"""What gradient rules share. A rule is written in ops, so that it can be differentiated in turn."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.op import Rule
from headrace._src.core.registry import raw
from headrace._src.core.static import (
    dims_of,
    filled_like,
    full_dims,
    rank_of,
    shape_of,
    sizes_of,
    static_value,
)
from headrace._src.core.tensor import Tensor, literal

__all__ = [
    "IndexedSlices",
    "add_gradients",
    "aligned",
    "as_int",
    "as_int32",
    "broadcast_like",
    "conjugate",
    "convert",
    "count_of",
    "differentiates",
    "dims_of",
    "filled_like",
    "full_dims",
    "gather_gradient",
    "indicator",
    "no_gradients",
    "rank_of",
    "reshaped_like",
    "scattered_back",
    "shape_of",
    "sizes_of",
    "static_value",
    "unbroadcast",
    "vector",
]


def add_gradients(input_name: str, **rules: Callable[..., Any]) -> None:
    """Give each of these ops its rule for the input of this name."""
    for name, rule in rules.items():
        getattr(raw, name).gradient(input_name)(rule)


def differentiates(names: str, *inputs: str) -> Callable[[Rule], Rule]:
    """As `Op.gradient`, for all the ops of these names."""

    def add(rule: Rule) -> Rule:
        for name in names.split():
            getattr(raw, name).gradient(*inputs)(rule)
        return rule

    return add


def no_gradients(names: str) -> None:
    for name in names.split():
        getattr(raw, name).no_gradient()


@functools.lru_cache(1024)
def vector(values: tuple[int, ...]) -> Tensor:
    """An int32 constant. Eagerly, converting a list anew would cost more than most ops do."""
    return literal(np.array(values, np.int32), dtypes.int32)


def as_int32(x: Any) -> Any:
    return x if x.dtype is dtypes.int32 else raw.Cast(x, DstT=dtypes.int32)


def as_int(x: Any) -> Any:
    """A tensor's one element: an int where it is known, else an int32 scalar."""
    known = static_value(x)
    return as_int32(raw.Reshape(x, vector(()))) if known is None else known.item()


def count_of(like: Any, start: Any = None, stop: Any = None) -> Any:
    """The product of `shape[start:stop]`: an int where it is known, else an int32 scalar."""
    dims: Any = dims_of(like)
    is_plain = dims is not None and not isinstance(start, Tensor) and not isinstance(stop, Tensor)
    if is_plain and None not in dims[start:stop]:
        return math.prod(dims[start:stop])
    return raw.Prod(shape_of(like)[start:stop], 0)


def _shape(like: Any) -> Tensor:
    return shape_of(like) if (dims := full_dims(like)) is None else vector(dims)


def reshaped_like(x: Any, like: Any) -> Any:
    dims = full_dims(like)
    return x if dims is not None and dims == dims_of(x) else raw.Reshape(x, _shape(like))


def broadcast_like(x: Any, like: Any) -> Any:
    dims = full_dims(like)
    return x if dims is not None and dims == dims_of(x) else raw.BroadcastTo(x, _shape(like))


def aligned(x: Any, like: Any) -> Any:
    """`x` with axes of size 1 added at the end, up to the rank of `like`."""
    extra = rank_of(like) - rank_of(x)
    if isinstance(extra, int):
        return x[(..., *[None] * extra)] if extra else x
    return raw.Reshape(x, raw.ConcatV2([shape_of(x), raw.Fill([extra], 1)], 0))


def indicator(x: Any, y: Any) -> Any:
    """1 where the two are equal and 0 elsewhere, in their dtype."""
    return raw.Cast(raw.Equal(x, y), DstT=x.dtype)


def conjugate(x: Any) -> Any:
    return raw.Conj(x) if x.dtype._kind == "complex" else x


def unbroadcast(gradient: Any, like: Any) -> Any:
    """The gradient of an operand shaped `like`, from that of what it was broadcast to."""
    wide, narrow = gradient._dims, like._dims
    if wide == narrow and narrow is not None and None not in narrow:
        return gradient
    if wide is None or narrow is None or (axes := _summed_axes(wide, narrow)) is None:
        shape = shape_of(like)
        found, _ = raw.BroadcastGradientArgs(shape, shape_of(gradient))
        return raw.Reshape(raw.Sum(gradient, found), shape)
    if not axes:
        return gradient
    if len(wide) == len(narrow):
        return raw.Sum(gradient, vector(axes), keep_dims=True)
    total = raw.Sum(gradient, vector(axes))
    return total if len(wide) - len(axes) == len(narrow) else reshaped_like(total, like)


@functools.lru_cache(1024)
def _summed_axes(wide: tuple[Any, ...], narrow: tuple[Any, ...]) -> tuple[int, ...] | None:
    """None if only the running program can tell."""
    if None in narrow or len(narrow) > len(wide):
        return None
    extra = len(wide) - len(narrow)
    pairs = enumerate(zip(wide[extra:], narrow, strict=True), extra)
    return (*range(extra), *(axis for axis, (big, small) in pairs if small == 1 and big != 1))


def gather_gradient(grad: Any, indices: Any, like: Any, axis: Any = 0, batch_dims: int = 0) -> Any:
    """The gradient of what a gather read from. `axis` is as `as_int` gives it."""
    if not isinstance(axis, int) or axis:
        axis = axis % rank_of(like)
        batch = batch_dims + rank_of(indices) if batch_dims < 0 else batch_dims
        return scattered_back(grad, indices, like, axis, batch)
    shape = _shape(like)
    if indices.ndim != 1:
        count, dims = count_of(indices), full_dims(like)
        rows = [count, *dims[1:]] if dims else raw.ConcatV2([[count], shape[1:]], 0)
        grad, indices = raw.Reshape(grad, rows), raw.Reshape(indices, vector((-1,)))
    return IndexedSlices(grad, indices, shape)


def scattered_back(grad: Any, indices: Any, like: Any, axis: Any, batch_dims: Any) -> Any:
    """The dense gradient of a gather. Both positions count from the front."""
    batch, before = count_of(like, 0, batch_dims), count_of(like, batch_dims, axis)
    length, after = count_of(like, axis, axis + 1), count_of(like, axis + 1)
    chosen = count_of(indices, batch_dims)
    rows = as_int32(raw.Reshape(indices, [batch, chosen]))
    if not isinstance(batch, int) or batch != 1:
        rows = rows + (raw.Range(0, batch, 1) * length)[:, None]
    swap = vector((0, 2, 1, 3))
    slices = raw.Transpose(raw.Reshape(grad, [batch, before, chosen, after]), swap)
    sums = raw.UnsortedSegmentSum(slices, rows, batch * length)
    return reshaped_like(
        raw.Transpose(raw.Reshape(sums, [batch, length, before, after]), swap), like
    )
