"""Attributes as C sets them. Graphs and eager ops take the same kinds."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi import tensors
from headrace._src.capi.values import items_at
from headrace._src.core.spec import Shape
from headrace._src.formats import messages
from headrace._src.formats.tensors import as_listed, from_array
from headrace._src.graph.encoding import encode

# TF_AttrType's numbers are the places here. Each kind has its field in an AttrValue.
KINDS = {
    "string": "s",
    "int": "i",
    "float": "f",
    "bool": "b",
    "type": "type",
    "shape": "shape",
    "tensor": "tensor",
    "placeholder": "placeholder",
    "func": "func",
}


def shape_of(dims: Sequence[int] | None) -> Shape:
    if dims is not None and min(dims, default=0) < -1:
        raise invalid(f"a dimension must be at least -1, got {list(dims)}")
    return None if dims is None else tuple([None if size < 0 else size for size in dims])


def shapes_of(pointers: Sequence[Any], ranks: Sequence[int]) -> tuple[Shape, ...]:
    pairs = zip(pointers, ranks, strict=True)
    return tuple(shape_of(None if rank < 0 else items_at(x, rank, "dims")) for x, rank in pairs)


def tensor_proto(tensor: Any) -> Any:
    array, dtype = tensors.borrowed(tensor), tensors.dtype_of(tensor.type)
    return as_listed(array, dtype) if array.size == 1 else from_array(array, dtype)


def encoded(kind: str, value: Any) -> Any:
    """The AttrValue. Dtypes come as numbers, which may be those of references."""
    if kind == "type":
        return messages.AttrValue(type=value)
    if kind == "list(type)":
        return messages.AttrValue(list={"type": value})
    return encode(kind, value)


def kind_of(op_def: Any, name: str) -> tuple[int, bool] | None:
    """The TF_AttrType that an OpDef gives an attribute, and whether it is a list."""
    for each in op_def.attr:
        if each.name == name:
            element = each.type.removeprefix("list(").removesuffix(")")
            return list(KINDS).index(element), element != each.type
    return None
