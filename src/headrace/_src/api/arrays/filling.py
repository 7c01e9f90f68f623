"""Tensors filled with one value, or with two in a pattern."""

import functools
from typing import Any

import numpy as np

from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import integers, joined, known, reduced_axes
from headrace._src.api.overrides import elementwise, overridable
from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor


@functools.cache
def _remembered(value: int, dtype: DType) -> Tensor:
    if dtype is dtypes.string and not value:
        return Tensor(np.array(b"", object), dtype)
    if dtype in (dtypes.string, dtypes.resource, dtypes.variant):
        raise TypeError(f"the dtype {dtype.name} has no {value}")
    return Tensor(np.full((), value, dtypes.numpy_dtype(dtype)), dtype)


def element(value: int, dtype: DType) -> Tensor:
    """The scalar 0 or 1. The zero of strings is the empty one."""
    scalar, handler = _remembered(value, dtype), current.handler
    return scalar if handler is None else handler.constant(scalar._array, dtype)


def _refuse_layout(layout: Any) -> None:
    if layout is not None:
        raise unimplemented("layout is for DTensor, which Headrace does not have")


def _filled(shape: Any, value: int, dtype: Any, layout: Any) -> Tensor:
    _refuse_layout(layout)
    shape = integers(shape)
    if not isinstance(shape, Tensor):
        shape = convert(shape, hint=None if hasattr(shape, "dtype") else dtypes.int32)
    if shape.ndim != 1:
        shape = raw.Reshape(shape, integers([-1]))
    if shape.dtype is not dtypes.int32 and shape.dtype.is_integer:
        shape = cast_dense(shape, dtypes.int64)
    return raw.Fill(shape, element(value, dtypes.as_dtype(dtype)))


def zeros(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of zeros."""
    return _filled(shape, 0, dtype, layout)


def ones(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of ones."""
    return _filled(shape, 1, dtype, layout)


def fill(dims: Any, value: Any, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor whose every element is the scalar `value`."""
    _refuse_layout(layout)
    return raw.Fill(integers(dims), convert(value))


@elementwise
def zeros_like(
    input: Any, dtype: Any = None, name: str | None = None, layout: Any = None
) -> Tensor:
    """Zeros in the input's shape, and by default its dtype."""
    input = convert(input)
    if layout is None and (dtype is None or input.dtype == dtype):
        return raw.ZerosLike(input)
    return _filled(shape_of(input), 0, dtype, layout)


@elementwise
def ones_like(input: Any, dtype: Any = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Ones in the input's shape, and by default its dtype."""
    input = convert(input)
    return _filled(shape_of(input), 1, input.dtype if dtype is None else dtype, layout)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them. It need not be square."""
    batch: Any = [] if batch_shape is None else cast_dense(integers(batch_shape), dtypes.int32)
    rows = known(num_rows)
    if num_columns is None:
        return raw.MatrixDiag(ones(joined(batch, [rows]), dtype))
    columns = known(num_columns)
    diagonal = ones(joined(batch, [raw.Minimum(rows, columns)]), dtype)
    return raw.MatrixSetDiag(zeros(joined(batch, [rows, columns]), dtype), diagonal)


@overridable
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of size `depth`, with `on_value` at each index and `off_value` elsewhere."""
    given = [None if each is None else convert(each, hint=dtype) for each in (on_value, off_value)]
    found = [each.dtype for each in given if each is not None]
    dtype = dtypes.as_dtype(dtype) if dtype is not None else next(iter(found), dtypes.float32)
    if any(each is not dtype for each in found):
        names = " and ".join(each.name for each in found)
        raise TypeError(f"on_value and off_value must have dtype {dtype.name}, got {names}")
    on = element(1, dtype) if given[0] is None else given[0]
    off = element(0, dtype) if given[1] is None else given[1]
    return raw.OneHot(indices, integers(depth), on, off, axis=-1 if axis is None else axis)


def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None
) -> Tensor:
    """A new last axis on which the first `lengths` positions are true."""
    lengths = convert(lengths)
    if maxlen is None:
        maxlen = raw.Maximum(raw.Max(lengths, reduced_axes(lengths, None)), 0)
    maxlen = convert(maxlen)
    if maxlen.ndim:
        raise ValueError(f"maxlen must be a scalar, got the shape {maxlen.shape}")
    if maxlen.dtype.is_integer and maxlen.dtype is not dtypes.int32:
        maxlen = cast_dense(maxlen, dtypes.int64)
    limits = cast_dense(raw.ExpandDims(lengths, integers(-1)), maxlen.dtype)
    mask = raw.Less(raw.Range(0, maxlen, 1), limits)
    return mask if dtype is None else cast_dense(mask, dtypes.as_dtype(dtype))
