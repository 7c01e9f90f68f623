"""Changing the type of elements: by value, or by reading their bits anew."""

from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    DType,
    Shape,
    Spec,
    describe,
    dtypes,
    integer_spec,
    invalid,
    numpy_dtype,
    op,
    raw,
    unimplemented,
)
from headrace._src.opkit.gradients import IndexedSlices
from headrace._src.opkit.types import ANY, INDICES, INEXACT, NUMBERS, QUANTIZED

_OPAQUE = (dtypes.string, dtypes.resource, dtypes.variant)
_LONGEST_SHAPE = 254
_FIRST_EXTENSION_TYPE = 256  # NumPy numbers the types of ml_dtypes from here.

# The bits of the fraction that `Truncate` clears, for each narrowing that honours it.
_DROPPED_BITS = {
    (dtypes.float64, dtypes.float32): 29,
    (dtypes.float64, dtypes.float16): 42,
    (dtypes.float32, dtypes.float16): 13,
    (dtypes.float32, dtypes.bfloat16): 16,
    (dtypes.float32, dtypes.float8_e5m2): 21,
    (dtypes.float32, dtypes.float8_e4m3fn): 20,
    (dtypes.complex128, dtypes.complex64): 29,
}


@op("x: SrcT -> y: DstT", SrcT=ANY, DstT=ANY)
def Cast(x: Array, *, SrcT: DType, DstT: DType, Truncate: bool = False) -> Array:
    """The same values in another type. Floats become integers by rounding toward zero."""
    if SrcT is DstT:
        return x
    held = numpy_dtype(DstT)
    if Truncate and (SrcT, DstT) in _DROPPED_BITS:
        x = _truncated(x, _DROPPED_BITS[SrcT, DstT])
    if SrcT.is_quantized:
        x = x[SrcT.name]
    elif SrcT.is_complex and not DstT.is_complex:
        x = x.real
    elif x.dtype.num >= _FIRST_EXTENSION_TYPE:  # Few of these have casts to one another.
        x = x.astype(np.float32 if SrcT.is_floating else np.int8)
    plain = held[0] if DstT.is_quantized else held
    if x.dtype.kind == "f" and plain.kind in "iu":
        return _float_to_integer(x, plain).view(held)
    if DstT is dtypes.float16:  # TensorFlow rounds twice, by way of float32.
        x = x.astype(np.float32, copy=False)
    return x.astype(plain).view(held)


def _truncated(x: Array, dropped: int) -> Array:
    parts = x.ravel().view(x.real.dtype)
    bits = parts.view(f"u{parts.itemsize}")
    kept = (bits >> dropped << dropped).view(parts.dtype)
    return np.where(np.isnan(parts), parts, kept).view(x.dtype).reshape(x.shape)


def _saturates(size: int) -> bool:
    """Whether floats that do not fit an 8-bit or 16-bit integer are clipped, rather than wrapped.

    C++ leaves this open. TensorFlow on x86 clips in its vector loop and wraps in its scalar one,
    so images are clipped and short tensors are wrapped.
    """
    return size >= 32


def _like_x86(x: Array, signed: type[np.signedinteger[Any]]) -> Array:
    """NaN and values that do not fit become the least integer, on any processor."""
    result = x.astype(signed)
    bound = x.dtype.type(2.0 ** (8 * result.itemsize - 1))
    fits = x < bound  # Values below the range give the least integer everywhere.
    return result if fits.all() else np.where(fits, result, signed(np.iinfo(signed).min))


def _float_to_integer(x: Array, target: np.dtype[Any]) -> Array:
    if x.itemsize < 4:
        x = x.astype(np.float32)
    if target.itemsize <= 2:
        whole = _like_x86(x, np.int32)
        if _saturates(x.size):
            limits = np.iinfo(target)
            whole = whole.clip(limits.min, limits.max)
        return whole.astype(target)
    if target.kind == "i":
        return _like_x86(x, target.type)
    if target.itemsize == 4:
        return _like_x86(x, np.int64).astype(target)
    upper = _like_x86(np.asarray(x - x.dtype.type(2**63)), np.int64).view(target)
    return np.where(x >= 2.0**63, upper | np.uint64(2**63), _like_x86(x, np.int64).view(target))


@Cast.check
def _cast_check(*, SrcT: DType, DstT: DType) -> None:
    if SrcT is not DstT and (SrcT in _OPAQUE or DstT in _OPAQUE):
        raise unimplemented(f"there is no cast from {SrcT.name} to {DstT.name}")


@Cast.shape
def _cast_shape(x: Spec, *, DstT: DType) -> Shape | Spec:
    # Shapes often pass between the two index types on their way to another op.
    is_index = x.dtype in INDICES.allowed and DstT in INDICES.allowed
    if not is_index or x.size is None or x.size > _LONGEST_SHAPE or len(x.static) > 1:
        return x.shape
    elements = x.ints() or ()
    fitting = tuple(each if each is None or abs(each) < 2**31 else None for each in elements)
    is_unknown = all(each is None for each in fitting)
    return x.shape if is_unknown else integer_spec(DstT, x.static, fitting)


@Cast.expand
def _cast_expand(x: Any, *, DstT: DType) -> Any:
    if x.dtype is DstT:
        return x
    if not (x.dtype.is_floating and DstT.is_integer and DstT.size <= 4) or DstT is dtypes.int32:
        return None
    whole = raw.Cast(x, DstT=dtypes.int64 if DstT is dtypes.uint32 else dtypes.int32)
    if DstT.size <= 2 and numpy_dtype(DstT).kind in "iu" and _saturates(x.size):
        limits = np.iinfo(DstT.as_numpy_dtype)
        whole = raw.Maximum(raw.Minimum(whole, limits.max), limits.min)
    return raw.Cast(whole, DstT=DstT)


@Cast.gradient("x", takes_slices=True)
def _cast_gradient(grad: Any, *, SrcT: DType, DstT: DType) -> Any:
    if SrcT not in INEXACT.allowed or DstT not in INEXACT.allowed:
        return None
    if isinstance(grad, IndexedSlices):
        return IndexedSlices(Cast(grad.values, DstT=SrcT), grad.indices, grad.dense_shape)
    return Cast(grad, DstT=SrcT)


@op("input: T -> output: type", T=NUMBERS | QUANTIZED, type=NUMBERS | QUANTIZED)
def Bitcast(x: Array, *, type: DType) -> Array:
    """The same bytes as another type. A narrower type adds a last axis; a wider one takes it."""
    held = numpy_dtype(type)
    if held.itemsize == x.itemsize:
        return x.view(held)
    is_narrower = held.itemsize < x.itemsize
    shape = (*x.shape, x.itemsize // held.itemsize) if is_narrower else x.shape[:-1]
    return x.ravel().view(held).reshape(shape)


@Bitcast.shape
def _bitcast_shape(x: Spec, *, type: DType) -> Shape:
    if x.shape is None or type.size == x.dtype.size:
        return x.shape
    if type.size < x.dtype.size:
        return (*x.shape, x.dtype.size // type.size)
    parts = type.size // x.dtype.size
    if not x.shape or x.shape[-1] not in (None, parts):
        wanted = f"the last dimension must be {parts} to make {type.name}"
        raise invalid(f"{wanted}, got shape {describe(x.shape)}")
    return x.shape[:-1]
