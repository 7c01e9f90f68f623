"""A node's attributes as short text."""

import math
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from headrace._src.core.spec import describe
from headrace._src.formats.tensors import to_array, to_shape

SMALL = 64  # Elements. The values of a larger tensor are not read.
_LONGEST_TEXT = 400


def described(node_def: Any) -> list[tuple[str, str]]:
    """Each attribute's name and value. The recorded shapes are shown with the outputs instead."""
    names = sorted(set(node_def.attr) - {"_output_shapes"}, key=lambda x: (x[:1] == "_", x))
    return [(name, _shortened(_value(node_def.attr[name]))) for name in names]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _value(value: Any) -> str:
    field = value.WhichOneof("value")
    try:
        if field != "list":
            return _single(field, getattr(value, field)) if field else ""
        filled = value.list.ListFields()
        members = [_single(each.name, x) for each, xs in filled for x in xs[:_LONGEST_TEXT]]
        return f"[{', '.join(members)}]"
    except OpError as error:
        return f"({error.message})"


def _single(field: str, value: Any) -> str:
    match field:
        case "s":
            return f'"{value[: _LONGEST_TEXT + 1].decode(errors="backslashreplace")}"'
        case "f":
            return str(np.float32(value))
        case "type":
            return dtypes.from_number(value).name
        case "shape":
            return describe(to_shape(value))
        case "func":
            return value.name
        case "tensor":
            return _tensor(value)
    return str(value)


def _tensor(tensor: Any) -> str:
    dtype, shape = dtypes.from_number(tensor.dtype), to_shape(tensor.tensor_shape)
    if shape is None or None in shape or not 0 < math.prod(shape) <= SMALL:  # type: ignore[arg-type]
        return f"{dtype.name}{describe(shape)}"
    return _nested(to_array(tensor))


def _nested(values: Any) -> str:
    if np.ndim(values):
        return f"[{', '.join(map(_nested, values))}]"
    value = values[()] if isinstance(values, np.ndarray) else values
    return _single("s", value) if isinstance(value, bytes) else str(value)
