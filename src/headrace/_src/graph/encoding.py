"""Attributes as AttrValue messages, and one node as a NodeDef."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from headrace._src.base.dtypes import DType
from headrace._src.base.errors import unimplemented
from headrace._src.core.op import Op
from headrace._src.core.spec import Shape
from headrace._src.formats import messages
from headrace._src.formats.tensors import from_array
from headrace._src.graph.attributes import FIELDS
from headrace._src.graph.importer import COMPONENT_OPS
from headrace._src.graph.ir import Function

_NUMBERS: dict[str, Callable[[Any], Any]] = {"int": int, "float": float, "bool": bool}
_INTERNAL_OPS = {
    "_Callback": "it runs Python code (py_function, numpy_function)",
    "_Resource": "it holds a variable or a table of this process",
    "_Weight": "it belongs to an optimised plan",
    "_Compiled": "it belongs to an optimised plan",
} | dict.fromkeys(COMPONENT_OPS, "it runs only on a ParallelDevice")


def from_shape(shape: Shape) -> Any:
    """A TensorShapeProto."""
    if shape is None:
        return messages.TensorShapeProto(unknown_rank=True)
    return messages.TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in shape])


def encode(
    kind: str,
    value: Any,
    function_name: Callable[[Function], str] = lambda function: function.name,
    dtype: DType | None = None,
) -> Any:
    """The AttrValue for an attribute of a known kind. `dtype` is that of a tensor."""
    is_list = kind.startswith("list(")
    element = kind[5:-1] if is_list else kind

    def member(each: Any) -> Any:
        match element:
            case "string" | "bytes":
                return each.encode(errors="surrogateescape") if isinstance(each, str) else each
            case "type":
                return each.as_datatype_enum
            case "shape":
                return from_shape(each)
            case "tensor":
                return from_array(each, dtype)
            case "func":
                return messages.NameAttrList(name=function_name(each))
        return _NUMBERS[element](each)

    field = FIELDS.get(element, element)
    if is_list:
        listed = messages.AttrValue.ListValue(**{field: list(map(member, value))})
        return messages.AttrValue(list=listed)
    return messages.AttrValue(**{field: member(value)})


def node_def(
    op: Op,
    name: str,
    inputs: Sequence[str],
    attrs: Mapping[str, Any],
    function_name: Callable[[Function], str] = lambda function: function.name,
    strips_defaults: bool = False,
) -> Any:
    """A NodeDef with the attributes that the op declares, and no others.

    strips_defaults: leave out what has its default value, so that older readers accept the node.
    """
    if op.name in _INTERNAL_OPS:
        raise unimplemented(
            f'the op {op.name} of the node "{name}" cannot be stored: {_INTERNAL_OPS[op.name]}'
        )
    written = messages.NodeDef(name=name, op=op.name, input=inputs)
    for key, (kind, default, _) in op.signature.attributes.items():
        value = attrs[key]
        if strips_defaults and kind not in ("tensor", "type", "list(type)") and value == default:
            continue
        dtype = attrs["dtype"] if op.name in ("Const", "HostConst") else None
        written.attr[key].CopyFrom(encode(kind, value, function_name, dtype))
    return written


class Names:
    """Hands out names that TensorFlow accepts, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(taken, 0)

    def node(self, wanted: str) -> str:
        return self._unique(
            re.sub(r"[^\w./-]", "_", wanted, flags=re.ASCII).lstrip("_/-") or "node"
        )

    def argument(self, wanted: str) -> str:
        stem = re.sub(r"[^a-z0-9]", "_", wanted.lower())
        return self._unique(stem if stem[:1].isalpha() else f"arg_{stem}")

    def _unique(self, stem: str) -> str:
        name = stem
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 0
        return name
