"""Conversion between TensorProto and arrays."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import DataLossError, invalid, unimplemented
from headrace._src.formats import messages
from headrace._src.formats.wire import Bytes, read_varints

# The repeated field of each dtype, and the type of its items. Others are in `int_val`.
_FIELDS = {
    dtypes.float32: ("float_val", "float32"),
    dtypes.float64: ("double_val", "float64"),
    dtypes.float16: ("half_val", "int32"),
    dtypes.bfloat16: ("half_val", "int32"),
    dtypes.complex64: ("scomplex_val", "float32"),
    dtypes.complex128: ("dcomplex_val", "float64"),
    dtypes.int64: ("int64_val", "int64"),
    dtypes.uint32: ("uint32_val", "uint32"),
    dtypes.uint64: ("uint64_val", "uint64"),
    dtypes.bool_: ("bool_val", "bool"),
    dtypes.string: ("string_val", "object"),
}
_HANDLES = (dtypes.resource, dtypes.variant)


def to_shape(shape_proto: Any) -> tuple[int | None, ...] | None:
    """The dimensions, with None for an unknown one; or None when the rank is unknown."""
    if shape_proto.unknown_rank:
        return None
    sizes = [dimension.size for dimension in shape_proto.dim]
    return tuple(size if size >= 0 else None for size in sizes)


def check_shape(shape: tuple[int, ...], dtype: DType) -> None:
    """Refuse a shape from a file that no array can have."""
    if min(shape, default=0) < 0:
        raise invalid(f"a stored tensor needs known dimensions, got {list(shape)}")
    limits.check_tensor_size(shape, dtype.size)
    if len(shape) > 32 or 0 in shape:  # NumPy has limits of its own, even with no elements.
        try:
            np.broadcast_to(np.zeros((), dtypes.numpy_dtype(dtype)), shape)
        except ValueError:
            raise unimplemented(f"NumPy cannot hold a tensor of shape {list(shape)}") from None


def to_array(tensor_proto: Any) -> Array:
    """The tensor's value, as a read-only array."""
    if not tensor_proto.dtype:
        raise invalid("a stored tensor needs a dtype, got none")
    dtype = dtypes.from_number(tensor_proto.dtype)
    shape = tuple(dimension.size for dimension in tensor_proto.tensor_shape.dim)
    check_shape(shape, dtype)
    count = math.prod(shape)
    content = tensor_proto.tensor_content  # Each read of this field makes a copy.
    if count == 0:
        flat = np.empty(0, dtypes.numpy_dtype(dtype))
    elif dtype in _HANDLES:
        if content or tensor_proto.variant_val or tensor_proto.resource_handle_val:
            raise unimplemented(f"a constant of dtype {dtype.name} cannot be loaded")
        limits.check_constant_size(count * dtype.size, f"a constant of shape {list(shape)}")
        flat = np.full(count, None, object)
    elif content:
        flat = _from_content(content, dtype, count)
    else:
        limits.check_constant_size(count * dtype.size, f"a constant of shape {list(shape)}")
        flat = _filled(listed_values(tensor_proto, dtype), count)
    flat.flags.writeable = False
    return flat.reshape(shape)


def listed_values(tensor_proto: Any, dtype: DType) -> Array:
    """The elements in the repeated field for `dtype`, however many there are."""
    held = dtypes.numpy_dtype(dtype)
    if dtype.is_floating and held.itemsize == 1:
        return np.frombuffer(tensor_proto.float8_val, held)
    name, item_type = _FIELDS.get(dtype, ("int_val", "int32"))
    field = getattr(tensor_proto, name)
    items = np.fromiter(field, item_type, len(field))
    if name == "half_val":  # These are bit patterns.
        return items.astype(np.uint16).view(held)
    if dtype.is_complex:
        return items[: len(items) // 2 * 2].view(held)
    return items.astype(held, copy=False)


def split_strings(data: Bytes, start: int, lengths: list[int]) -> Array:
    """The strings of these lengths that lie end to end from `start`."""
    bounds = pairwise(accumulate(lengths, initial=start))
    return np.fromiter((bytes(data[begin:end]) for begin, end in bounds), object, len(lengths))


def _filled(values: Array, count: int) -> Array:
    if len(values) >= count:  # TensorFlow drops extra values too.
        return values[:count]
    if len(values) == 0:
        is_string = values.dtype == object
        return np.full(count, b"", object) if is_string else np.zeros(count, values.dtype)
    flat = np.empty(count, values.dtype)
    flat[: len(values)] = values
    flat[len(values) :] = values[-1:]
    return flat


def _from_content(content: bytes, dtype: DType, count: int) -> Array:
    if dtype is dtypes.string:
        try:
            lengths, start = read_varints(content, 0, count)
        except DataLossError:
            raise invalid(f"{len(content)} bytes do not hold {count} strings") from None
        needed = start + sum(lengths)
    else:
        needed = count * dtype.size
    if len(content) != needed:
        raise invalid(
            f"a stored tensor of {count} {dtype.name} values needs {needed} bytes, "
            f"got {len(content)}"
        )
    if dtype is dtypes.string:
        return split_strings(content, start, lengths)
    if dtype.is_bool and np.frombuffer(content, np.uint8).max() > 1:
        raise invalid("a stored tensor of bool values may hold only the bytes 0 and 1")
    return np.frombuffer(content, dtypes.numpy_dtype(dtype))


def from_array(array: Any, dtype: DType | None = None) -> Any:
    """A TensorProto with the array's value, cast to `dtype` if one is given."""
    dtype = dtype or dtypes.as_dtype(np.asarray(array).dtype)
    if dtype in _HANDLES:
        raise unimplemented(f"a tensor of dtype {dtype.name} cannot be stored")
    values = np.asarray(array, object) if dtype is dtypes.string else np.asarray(array)
    proto = messages.TensorProto(dtype=dtype.as_datatype_enum)
    proto.tensor_shape.SetInParent()
    for size in values.shape:
        proto.tensor_shape.dim.add(size=size)
    if dtype is dtypes.string:
        proto.string_val.extend(x.encode() if isinstance(x, str) else x for x in values.flat)
    else:
        proto.tensor_content = values.astype(dtypes.numpy_dtype(dtype), copy=False).tobytes()
    return proto


def as_listed(array: Array, dtype: DType) -> Any:
    """The same, but in the dtype's repeated field, where TensorFlow puts a single value."""
    proto = from_array(array, dtype)
    name, item_type = _FIELDS.get(dtype, ("int_val", "int32"))
    if proto.tensor_content and not (dtype.size == 1 and dtype.is_floating):
        flat = np.frombuffer(proto.tensor_content, dtypes.numpy_dtype(dtype))
        flat = flat.view(
            np.uint16 if name == "half_val" else item_type if dtype.is_complex else flat.dtype
        )
        proto.ClearField("tensor_content")
        getattr(proto, name).extend(flat.astype(item_type).tolist())
    return proto
