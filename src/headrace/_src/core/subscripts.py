"""From `tensor[...]` to ops."""

import operator
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def subscript(tensor: Any, key: Any) -> Any:
    if isinstance(key, bool) or dtypes.bool_ == getattr(key, "dtype", None):
        return _masked(tensor, key)
    bounds, masks = slice_arguments(key)
    return raw.StridedSlice(tensor, *bounds, **masks)


def _masked(tensor: Any, mask: Any) -> Any:
    (mask,) = raw.LogicalNot.operands((mask,), {})
    if not mask.ndim:
        raise ValueError("a mask must have a known rank of 1 or more")
    if not tensor.shape[: mask.ndim].is_compatible_with(mask.shape):
        raise ValueError(f"a mask of shape {mask.shape} does not fit the shape {tensor.shape}")
    return raw.GatherNd(tensor, raw.Where(mask))


def slice_arguments(key: Any) -> tuple[list[Any], dict[str, int]]:
    """The begin, end and strides of a strided slice, and its masks."""
    rows: list[list[Any]] = []
    masks = dict.fromkeys(_MASKS, 0)
    for position, entry in enumerate(key if isinstance(key, tuple | list) else (key,)):
        bit = 1 << position
        if isinstance(entry, slice):
            masks["begin_mask"] |= bit * (entry.start is None)
            masks["end_mask"] |= bit * (entry.stop is None)
            rows.append([_index(entry.start, 0), _index(entry.stop, 0), _index(entry.step, 1)])
        elif entry is None or entry is Ellipsis:
            masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= bit
            rows.append([0, 0, 1])
        else:
            masks["shrink_axis_mask"] |= bit
            index = _index(entry, 0)
            rows.append([index, index + 1, 1])
    everything = [each for row in rows for each in row]
    is_wide = any(
        abs(each) >= 2**31 if type(each) is int else each.dtype is dtypes.int64
        for each in everything
    )
    dtype = dtypes.int64 if is_wide else dtypes.int32
    return [_vector(everything[column::3], dtype) for column in range(3)], masks


def _index(value: Any, default: int) -> Any:
    if value is None:
        return default
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, dtypes.DType):
        if hasattr(value, "__index__") and not np.ndim(value):
            return max(-(2**63) + 1, min(operator.index(value), 2**63 - 2))
    elif dtype in (dtypes.int16, dtypes.int32, dtypes.int64) and not value.shape.rank:
        return value
    raise TypeError(
        "an index must be an integer, a slice, `...`, None or an integer scalar tensor, "
        f"got {value!r:.80}; for several indices, use tf.gather"
    )


def _vector(entries: list[Any], dtype: dtypes.DType) -> Any:
    held = dtypes.numpy_dtype(dtype)
    if all(type(each) is int for each in entries):
        return np.array(entries, held)
    return [
        each if type(each) is int or each.dtype is dtype else raw.Cast(each, DstT=dtype)
        for each in entries
    ]
