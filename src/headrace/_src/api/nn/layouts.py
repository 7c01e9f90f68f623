"""The arguments that convolutions and pools share: formats, strides and padding."""

from collections.abc import Callable
from typing import Any

from headrace._src.api.idioms import joined, vector
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of, sizes_of
from headrace._src.core.tensor import Tensor

FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def channels_first(data_format: str | None) -> bool:
    return data_format is not None and data_format.startswith("NC")


def op_format(count: int, data_format: str | None) -> str:
    """The format for the op. One spatial axis runs as two, with a height of one."""
    if count not in FORMATS:
        raise ValueError(f"there must be 1, 2 or 3 spatial dimensions, got {count}")
    accepted = FORMATS[count] + (FORMATS[2] if count == 1 else ())
    if data_format is not None and data_format not in accepted:
        raise ValueError(f"data_format must be one of {FORMATS[count]}, got {data_format!r}")
    return FORMATS[max(count, 2)][channels_first(data_format)]


def per_axis(value: Any, count: int, data_format: str | None, what: str) -> tuple[int, ...]:
    """A value for every axis of the op, from one, or one for each spatial axis, or all."""
    if type(value) is int or value is None:
        values = (1 if value is None else value,) * count
    else:
        is_listed = hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0
        values = tuple(value) if is_listed else (value,)
        values = tuple(each if type(each) is int else each.__index__() for each in values)
    if len(values) not in (1, count, count + 2):
        raise ValueError(f"{what} must have 1, {count} or {count + 2} values, got {len(values)}")
    is_first = channels_first(data_format)
    if len(values) != count + 2:
        values *= count // len(values)
        values = (1, 1, *values) if is_first else (1, *values, 1)
    return values if count > 1 else (*values[: 1 + is_first], 1, *values[1 + is_first :])


def padding_attrs(padding: Any, count: int = 2, data_format: str | None = None) -> dict[str, Any]:
    """The attributes for "SAME", "VALID", or a pair of widths for each axis."""
    if not isinstance(padding, list | tuple):
        if padding == "EXPLICIT":
            raise ValueError("to pad explicitly, give a pair of widths for each axis")
        return {"padding": padding}
    if count == 3:
        raise ValueError("explicit padding needs 1 or 2 spatial dimensions, got 3")
    is_pairs = all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in padding)
    if not is_pairs or len(padding) != count + 2:
        raise ValueError(f"padding must be {count + 2} pairs of widths, got {padding}")
    pairs = list(padding)
    if count == 1:
        pairs.insert(1 + channels_first(data_format), (0, 0))
    return {"padding": "EXPLICIT", "explicit_paddings": tuple(x for pair in pairs for x in pair)}


def with_height(operation: Callable[[Tensor], Tensor], x: Tensor, data_format: Any) -> Tensor:
    """Run an operation for two spatial axes on an input that has one."""
    axis = -2 if channels_first(data_format) else -3
    return raw.Squeeze(operation(raw.ExpandDims(x, axis)), squeeze_dims=(axis,))


def over_batches(operation: Callable[[Tensor], Tensor], x: Tensor, rank: int) -> Tensor:
    """Run an operation for tensors of this rank on one that may have more batch axes."""
    if x.ndim is None or x.ndim <= rank:
        return operation(x)
    sizes, inner = sizes_of(x), rank - 1
    result = operation(raw.Reshape(x, vector([-1, *sizes[-inner:]])))
    return raw.Reshape(result, joined(sizes[:-inner], shape_of(result)[1:]))
