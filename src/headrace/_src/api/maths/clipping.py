"""Limiting values and lengths, of tensors and of IndexedSlices."""

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.api.arrays.filling import element
from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import integers, reduced_axes
from headrace._src.api.maths.reductions import root_of_sum
from headrace._src.api.overrides import elementwise
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def _values(t: Any) -> Tensor:
    return t.values if isinstance(t, IndexedSlices) else convert(t)


def _like(t: Any, values: Tensor) -> Any:
    if isinstance(t, IndexedSlices):
        return IndexedSlices(values, t.indices, t.dense_shape)
    return values


@elementwise
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Each element moved into a range. The bounds must broadcast to the tensor's shape."""
    values = _values(t)
    clipped = raw.Maximum.pair(raw.Minimum.pair(values, clip_value_max), clip_value_min)
    if clipped._dims != values._dims:
        values.shape.assert_is_compatible_with(clipped.shape)
    return _like(t, clipped)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """The tensor scaled down, if need be, so that its length along the axes is at most this."""
    values = _values(t)
    length = root_of_sum(values * values, reduced_axes(values, axes), keepdims=True)
    limit = raw.Maximum(cast_dense(convert(clip_norm, hint=values.dtype), values.dtype), 0)
    is_unlimited, limit = _finite(limit)
    clipped = raw.SelectV2(is_unlimited, values, values * limit / raw.Maximum(length, limit))
    values.shape.assert_is_compatible_with(clipped.shape)
    return _like(t, clipped)


def _finite(limit: Tensor) -> tuple[Tensor, Tensor]:
    """Where a limit is infinite, and the limit with 1 there, so that no NaN arises from it."""
    is_unlimited = raw.Equal.pair(limit, math.inf)
    return is_unlimited, raw.SelectV2(is_unlimited, element(1, limit.dtype), limit)


def _listed(t_list: Any) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a sequence of tensors, got {type(t_list).__name__}")
    return [
        each if each is None or isinstance(each, IndexedSlices) else convert(each)
        for each in t_list
    ]


def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    """The length of all the tensors taken as one vector. None is skipped."""
    halves = [raw.L2Loss(_values(each)) for each in _listed(t_list) if each is not None]
    return raw.Sqrt(raw.Sum(raw.Pack(halves) if halves else convert([]), integers(0)) * 2)


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Any]:
    """The tensors scaled alike so that their global norm is at most this, and the norm before."""
    tensors = _listed(t_list)
    if use_norm is None:
        use_norm = global_norm(tensors)
    norm = convert(use_norm)
    is_unlimited, limit = _finite(cast_dense(convert(clip_norm, hint=norm.dtype), norm.dtype))
    scale = raw.SelectV2(is_unlimited, 1.0, limit * raw.Minimum.pair(1.0 / norm, 1.0 / limit))
    scale += norm - norm  # Every result is NaN if the norm is infinite.
    return [
        None if each is None else _like(each, _values(each) * cast_dense(scale, each.dtype))
        for each in tensors
    ], use_norm
