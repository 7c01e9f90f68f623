"""AttrValue messages as Python values."""

from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.formats.tensors import to_array, to_shape

FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "bytes": "s"}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "string": lambda text: text.decode(errors="surrogateescape"),
    "type": dtypes.from_number,
    "shape": to_shape,
    "tensor": to_array,
}
# What tools leave on a node when they change its op, as in freezing or folding a graph.
_LEFT_BEHIND = (
    "N axis container data_format dilations epsilon explicit_paddings is_filter_const is_training "
    "is_weight_const keep_dims ksize padding shared_name strides use_cudnn_on_gpu use_locking "
    "validate_indices validate_shape value"
)


def is_stray(name: str, value: Any) -> bool:
    """Whether an attribute that an op does not declare is a leftover, which TensorFlow ignores.

    Any other may ask for something that we do not do.
    """
    describes_tensors = value.WhichOneof("value") in ("type", "shape")
    return bool(describes_tensors or value.list.type or value.list.shape) or (
        name in _LEFT_BEHIND.split()
    )


def resolved(attributes: Mapping[str, Any], bindings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the private ones, and with a function's own attributes in their placeholders."""
    found = {name: attributes[name] for name in attributes if not name.startswith("_")}
    for name, value in found.items():
        if value.placeholder:
            if value.placeholder not in bindings:
                raise invalid(f"the attribute {value.placeholder!r} is missing")
            found[name] = bindings[value.placeholder]
    return found


def decode(name: str, value: Any, kind: str, function: Callable[[Any], Any]) -> Any:
    """The value of an attribute of a known kind. `function` converts a NameAttrList."""
    is_list = kind.startswith("list(")
    element = kind[5:-1] if is_list else kind
    field = FIELDS.get(element, element)
    held = value.WhichOneof("value")
    if is_list and held in ("list", None):
        stray = [each.name for each, _ in value.list.ListFields() if each.name != field]
        held = stray[0] if stray else field
    elif is_list or held == "list":
        held = None
    if held != field:
        raise invalid(f"the attribute {name!r} must hold a {kind}")
    convert = function if element == "func" else _CONVERSIONS.get(element)
    found = getattr(value.list if is_list else value, field)
    if is_list:
        return tuple(map(convert, found) if convert else found)
    return convert(found) if convert else found


def function_names(node_def: Any) -> list[str]:
    """The functions that a node's attributes name."""
    values = [node_def.attr[name] for name in node_def.attr if not name.startswith("_")]
    single = [value.func.name for value in values if value.HasField("func")]
    return single + [each.name for value in values for each in value.list.func]
