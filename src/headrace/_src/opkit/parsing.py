"""Protobuf messages that arrive as the elements of a string tensor."""

from typing import Any

from headrace._src.base.dtypes import Array, DType, from_number
from headrace._src.base.errors import invalid
from headrace._src.formats import messages, tensors


def parse_all(name: str, serialized: list[bytes]) -> list[Any]:
    """Each string as a message of this name."""
    from google.protobuf.message import DecodeError

    try:
        return list(map(getattr(messages, name).FromString, serialized))
    except DecodeError:
        raise invalid(f"each string must be a serialized {name}, got one that is not") from None


def parse_tensor(serialized: bytes, dtype: DType) -> Array:
    (proto,) = parse_all("TensorProto", [serialized])
    array = tensors.to_array(proto)
    if (found := from_number(proto.dtype)) is not dtype:
        raise invalid(f"the serialized tensor must be {dtype.name}, got {found.name}")
    return array
