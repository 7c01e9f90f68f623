"""The hash of a FunctionDef that TensorFlow appends to its name, so that the two names agree."""

import base64
from collections.abc import Iterable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.formats.tensors import from_array, to_array
from headrace._src.opkit.hashes import murmur_hash

_SEED = 0xDECAFCAFFE


def _bytes(message: Any) -> bytes:
    return message.SerializeToString(deterministic=True)


def _folded(state: int, parts: Iterable[str | int]) -> int:
    """A text is hashed with the state for its seed. Another hash is mixed in."""
    for part in parts:
        if isinstance(part, str):
            state = murmur_hash(part.encode(), state)
        else:
            state = (part ^ (state + 0x9E3779B97F4A7800 + (part << 10) + (part >> 4))) % (1 << 64)
    return state


def _value_hash(value: Any) -> int:
    """A tensor counts by its value, however that is written."""
    if value.HasField("tensor"):
        value = from_array(to_array(value.tensor), dtypes.from_number(value.tensor.dtype))
    return murmur_hash(_bytes(value))


def _attribute_parts(attrs: Any) -> list[str | int]:
    return [x for name in sorted(attrs) for x in (name, _value_hash(attrs[name]))]


def _node_hash(node: Any) -> int:
    data = [text for text in node.input if not text.startswith("^")]
    controls = sorted(set(node.input).difference(data))
    parts = [node.name, node.op, node.device, *data, *controls, *_attribute_parts(node.attr)]
    return _folded(_SEED, parts)


def hash_text(function: Any) -> str:
    """It is TensorFlow's own unless there are open attributes, strings or control outputs."""
    nodes = sorted(function.node_def, key=lambda node: node.name)
    body = _folded(_SEED, (x for node in nodes for x in (node.name, _node_hash(node))))
    links = [*sorted(function.ret.items()), *sorted(function.control_ret.items())]
    parts = [*_attribute_parts(function.attr), body, *(x for pair in links for x in pair)]
    digest = _folded(murmur_hash(_bytes(function.signature)), parts).to_bytes(8, "little")
    return base64.b64encode(digest, b"aA").decode().rstrip("=")
