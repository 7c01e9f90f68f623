"""Short forms of op calls that layers, matrices, signals and images all need."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of, rank_of, shape_of, static_value
from headrace._src.core.tensor import Tensor


def listed(value: Any) -> list[Any]:
    """The members of a list or a tuple, or any other value as the only one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def cast(x: Any, dtype: DType) -> Tensor:
    tensor = convert(x)
    return tensor if tensor.dtype is dtype else raw.Cast(tensor, DstT=dtype)


def number(x: Any, dtype: DType) -> Tensor:
    """Like `cast`, but a Python float is not rounded to float32 on its way."""
    return cast(convert(x, hint=dtype), dtype)


def by_default(value: Any, dtype: DType) -> Any:
    """An eager op of TensorFlow's whose dtype has a default gives it to a NumPy array."""
    is_array = isinstance(value, np.ndarray) and current_trace() is None
    if is_array and dtype.is_integer and value.dtype.kind in "iu":
        is_array = bool(((value >= dtype.min) & (value <= dtype.max)).all())  # Or it would wrap.
    return convert(value, hint=dtype) if is_array else value


def pair_by_default(first: Any, second: Any, dtype: DType) -> tuple[Any, Any]:
    """`by_default` for two inputs of one dtype, if both are arrays and fit it."""
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return first, second
    pair = by_default(first, dtype), by_default(second, dtype)
    return (first, second) if any(isinstance(x, np.ndarray) for x in pair) else pair


def real_dtype(dtype: DType) -> DType:
    if not dtype.is_complex:
        return dtype
    return dtypes.float32 if dtype is dtypes.complex64 else dtypes.float64


def complex_dtype(dtype: DType) -> DType:
    return dtypes.complex128 if real_dtype(dtype) is dtypes.float64 else dtypes.complex64


def real_part(x: Tensor) -> Tensor:
    return raw.Real(x, Tout=real_dtype(x.dtype)) if x.dtype.is_complex else x


def widened(x: Tensor) -> Tensor:
    """16-bit floats as float32, for sums that would lose too much."""
    return cast(x, dtypes.float32) if x.dtype.is_floating and x.dtype.size == 2 else x


def vector(sizes: Any) -> Tensor:
    """A shape as int32, or as int64 if it is that already."""
    return convert(sizes, hint=None if hasattr(sizes, "dtype") else dtypes.int32)


def joined(*parts: Any) -> Tensor:
    """One vector from pieces of shapes."""
    return raw.ConcatV2([cast(vector(part), dtypes.int32) for part in parts], 0)


def with_last(x: Tensor, count: int, sizes: Any) -> Tensor:
    """Reshaped so that `sizes` replace the last `count` dimensions."""
    dims = dims_of(x)
    if dims is not None and isinstance(sizes, list) and None not in dims[: len(dims) - count]:
        return raw.Reshape(x, vector([*dims[: len(dims) - count], *sizes]))
    return raw.Reshape(x, joined(shape_of(x)[: -count or None], sizes))


def size_at(x: Tensor, axis: int) -> Any:
    """One dimension: an int if it is known, else an int32 scalar. The rank may be unknown."""
    dims = dims_of(x)
    if dims is not None and not -len(dims) <= axis < len(dims):
        raise ValueError(f"the tensor must have an axis {axis}, got the shape {x.shape}")
    return shape_of(x)[axis] if dims is None or dims[axis] is None else dims[axis]


def known(value: Any) -> Any:
    """A scalar as a Python number if its value is known, else as a tensor."""
    if type(value) in (int, float, bool):
        return value
    tensor = convert(value)
    array = static_value(tensor)
    return tensor if array is None or array.ndim else array.item()


def greatest(a: Any, b: Any) -> Any:
    return raw.Maximum(a, b) if isinstance(a, Tensor) or isinstance(b, Tensor) else max(a, b)


def least(a: Any, b: Any) -> Any:
    return raw.Minimum(a, b) if isinstance(a, Tensor) or isinstance(b, Tensor) else min(a, b)


def require(condition: Any, message: str, error: Any = invalid) -> None:
    """Raise now if the condition is known to fail; otherwise check it when the trace runs."""
    if isinstance(condition, Tensor):
        if (array := static_value(condition)) is None:
            raw.Assert(raw.All(condition, all_axes(condition)), [convert(message)])
            return
        condition = array
    if not (condition is True or np.all(condition)):
        raise error(message)


def all_axes(x: Tensor) -> Any:
    rank = rank_of(x)
    return vector(list(range(rank))) if isinstance(rank, int) else raw.Range(0, rank, 1)


def moved_last(x: Tensor, axis: int) -> Tensor:
    """Transposed so that `axis` comes last and the others keep their order."""
    rank = rank_of(x)
    if not isinstance(rank, int):
        axis = axis % rank
        return raw.Transpose(x, joined(raw.Range(0, axis, 1), raw.Range(axis + 1, rank, 1), [axis]))
    if not -rank <= axis < rank:
        raise invalid(f"the axis must be in [{-rank}, {rank}), got {axis}")
    axis %= rank
    return x if axis == rank - 1 else raw.Transpose(x, [*range(axis), *range(axis + 1, rank), axis])


def padded_last(x: Tensor, widths: Sequence[Sequence[Any]], value: Any = None) -> Tensor:
    """Padded along its last axes, with one pair of widths for each."""
    rank = rank_of(x)
    pairs: Any = [list(pair) for pair in widths]
    if isinstance(rank, int):
        pairs = vector([[0, 0]] * (rank - len(pairs)) + pairs)
    else:
        pairs = raw.ConcatV2([raw.Fill([rank - len(pairs), 2], 0), vector(pairs)], 0)
    return raw.Pad(x, pairs) if value is None else raw.PadV2(x, pairs, value)


@functools.cache
def _results_class(operation: Any) -> Any:
    return collections.namedtuple(operation.name, [x.name for x in operation.signature.outputs])


def named(operation: Any, results: Sequence[Any]) -> Any:
    """The op's results as a tuple with a field for each."""
    return _results_class(operation)(*results)
