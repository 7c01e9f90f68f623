"""Reading the attributes of a node.

The code for one that is missing differs from function to function, as it does in TensorFlow.
"""

from collections.abc import Callable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError, invalid, not_found, out_of_range
from headrace._src.capi.attribute_values import KINDS, kind_of
from headrace._src.capi.bindings.graphs import Node
from headrace._src.capi.native import ffi
from headrace._src.capi.tensors import new_tensor
from headrace._src.capi.values import fill, fill_buffer, new_buffer, write_bytes
from headrace._src.formats.tensors import to_array

_KIND_OF_FIELD = {field: kind for kind, field in KINDS.items()}


def _attribute(node: Node, name: str, lack: Callable[[str], OpError] = invalid) -> Any:
    operation = node.operation
    if (value := operation._stored.get(name)) is None:
        value = operation.node_def.attr.get(name)
    if value is None:
        raise lack(f"the node {operation.name!r} has no attribute {name!r}")
    return value


def _one(node: Node, name: str, kind: str, lack: Callable[[str], OpError] = not_found) -> Any:
    value = _attribute(node, name, lack)
    if value.WhichOneof("value") != KINDS[kind]:
        raise invalid(f"the attribute {name!r} of {node.operation.name!r} is no {kind}")
    return getattr(value, KINDS[kind])


def _list(
    node: Node, name: str, kind: str, room: int, lack: Callable[[str], OpError] = invalid
) -> list[Any]:
    """As many members as there is room for."""
    value, field = _attribute(node, name, lack), KINDS[kind]
    is_list = value.WhichOneof("value") in ("list", None)
    if not is_list or any(each.name != field for each, _ in value.list.ListFields()):
        raise invalid(f"the attribute {name!r} of {node.operation.name!r} is no list({kind})")
    return list(getattr(value.list, field)[: max(room, 0)])


def _total_size(kind: str, members: list[Any], is_list: bool) -> int:
    if kind == "string":
        return sum(map(len, members))
    if kind == "shape" and (is_list or not members[0].unknown_rank):
        return sum(len(each.dim) for each in members)
    return -1


def TF_OperationGetAttrMetadata(node: Node, name: str) -> tuple[bool, int, int, int]:
    value = _attribute(node, name)
    if (field := value.WhichOneof("value")) is None:
        raise invalid(f"the attribute {name!r} of {node.operation.name!r} has no value")
    if field != "list":
        kind = _KIND_OF_FIELD[field]
        return False, -1, list(KINDS).index(kind), _total_size(kind, [getattr(value, field)], False)
    for described, members in value.list.ListFields():
        kind = _KIND_OF_FIELD[described.name]
        return True, len(members), list(KINDS).index(kind), _total_size(kind, list(members), True)
    number, _ = kind_of(node.operation.op_def, name) or (0, True)
    return True, 0, number, _total_size(list(KINDS)[number], [], True)


def TF_OperationGetAttrString(node: Node, name: str, value: Any, room: int) -> None:
    write_bytes(value, _one(node, name, "string", invalid)[:room])


def TF_OperationGetAttrStringList(
    node: Node, name: str, starts: Any, lengths: Any, count: int, storage: Any, room: int
) -> None:
    used = 0
    for index, text in enumerate(_list(node, name, "string", count)):
        if used + len(text) > room:
            raise invalid(f"{room} bytes are too few for the strings of {name!r}")
        starts[index], lengths[index] = ffi.cast("char*", storage) + used, len(text)
        write_bytes(starts[index], text)
        used += len(text)


def _tensor(proto: Any) -> Any:
    return new_tensor(to_array(proto), dtypes.from_number(proto.dtype))


def _getters(kind: str, convert: Callable[[Any], Any]) -> tuple[Any, Any]:
    def get_one(node: Node, name: str, value: Any) -> None:
        value[0] = convert(_one(node, name, kind))

    def get_list(node: Node, name: str, values: Any, room: int) -> None:
        lack = not_found if kind == "tensor" else invalid
        fill(values, list(map(convert, _list(node, name, kind, room, lack))))

    return get_one, get_list


TF_OperationGetAttrInt, TF_OperationGetAttrIntList = _getters("int", int)
TF_OperationGetAttrFloat, TF_OperationGetAttrFloatList = _getters("float", float)
TF_OperationGetAttrBool, TF_OperationGetAttrBoolList = _getters("bool", int)
TF_OperationGetAttrType, TF_OperationGetAttrTypeList = _getters("type", int)
TF_OperationGetAttrTensor, TF_OperationGetAttrTensorList = _getters("tensor", _tensor)
_, TF_OperationGetAttrTensorShapeProtoList = _getters("shape", new_buffer)


def TF_OperationGetAttrShape(node: Node, name: str, dims: Any, room: int) -> None:
    fill(dims, [each.size for each in _one(node, name, "shape").dim], room)


def TF_OperationGetAttrShapeList(
    node: Node, name: str, starts: Any, ranks: Any, count: int, storage: Any, room: int
) -> None:
    used = 0
    for index, shape in enumerate(_list(node, name, "shape", count, not_found)):
        ranks[index], starts[index] = -1 if shape.unknown_rank else len(shape.dim), storage + used
        if used + len(shape.dim) > room:
            raise invalid(f"{room} numbers are too few for the shapes of {name!r}")
        used += fill(storage + used, [each.size for each in shape.dim])


def TF_OperationGetAttrTensorShapeProto(node: Node, name: str, buffer: Any) -> None:
    fill_buffer(buffer, _one(node, name, "shape", invalid))


def TF_OperationGetAttrValueProto(node: Node, name: str, buffer: Any) -> None:
    fill_buffer(buffer, _attribute(node, name))


def _name_at(node: Node, index: int) -> bytes:
    names = sorted(node.operation.node_def.attr)
    if not 0 <= index < len(names):
        raise out_of_range(f"the node has {len(names)} attributes, so none at {index}")
    return names[index].encode()


def TF_OperationGetNumAttrs(node: Node) -> int:
    return len(node.operation.node_def.attr)


def TF_OperationGetAttrNameLength(node: Node, index: int) -> int:
    return len(_name_at(node, index))


def TF_OperationGetAttrName(node: Node, index: int, output: Any) -> None:
    write_bytes(output, _name_at(node, index))
