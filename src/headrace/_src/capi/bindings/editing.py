"""Changing a node that is in its graph. Sessions follow at their next run."""

from typing import Any

from headrace._src.base.errors import internal
from headrace._src.capi.bindings.graphs import GraphHandle, Node, Port
from headrace._src.capi.native import ffi
from headrace._src.capi.values import new_buffer, parse
from headrace._src.formats import messages
from headrace._src.formats.tensors import to_shape
from headrace._src.graph.encoding import from_shape
from headrace._src.session import editing


def TF_UpdateEdge(graph: GraphHandle, source: Port, target: Port) -> None:
    editing.change_input(graph.operation(target[0]), target[1], graph.tensor(source))


def TF_AddOperationControlInput(graph: GraphHandle, node: Node, control: Node) -> None:
    graph.operation(node)._add_control_input(graph.operation(control))


def TF_RemoveAllControlInputs(graph: GraphHandle, node: Node) -> None:
    editing.remove_control_inputs(graph.operation(node))


def TF_SetAttr(graph: GraphHandle, node: Node, name: str, value: Any) -> None:
    editing.change_attribute(graph.operation(node), name, parse("AttrValue", value))


def TF_ClearAttr(graph: GraphHandle, node: Node, name: str) -> None:
    editing.change_attribute(graph.operation(node), name, None)


def TF_SetFullType(graph: GraphHandle, node: Node, full_type: Any) -> None:
    graph.operation(node)._full_type = parse("FullTypeDef", full_type)


def TF_SetRequestedDevice(graph: GraphHandle, node: Node, device: str) -> None:
    graph.operation(node)._set_device(device)


def TF_SetRequireShapeInferenceFns(graph: GraphHandle, is_required: bool) -> None:
    graph.graph._needs_shape_rules = is_required


def TF_GetHandleShapeAndType(graph: GraphHandle, output: Port) -> Any:
    tensor = graph.tensor(output)
    if (data := getattr(tensor, "_handle_data", None)) is None:
        origin = tensor.op
        while origin.type == "Identity":
            origin = origin._inputs[0].op
        if origin.type != "VarHandleOp":
            return ffi.NULL
        data, number = messages.HandleData(is_set=True), origin._attrs["dtype"].as_datatype_enum
        data.shape_and_type.add(shape=from_shape(tensor._held_shape), dtype=number, type={})
    return new_buffer(data)


def TF_SetHandleShapeAndType(graph: GraphHandle, output: Port, proto: bytes) -> None:
    tensor: Any = graph.tensor(output)
    data = tensor._handle_data = parse("HandleData", proto)
    data.is_set = True
    for each in data.shape_and_type[:1]:
        tensor._held_shape = to_shape(each.shape)


def TF_AddWhileInputHack(graph: GraphHandle, source: Port, node: Node) -> None:
    if (loop := graph.operation(node)).type not in ("While", "StatelessWhile"):
        raise internal(f"only a While takes more inputs, and {loop.name!r} is a {loop.type}")
    editing.add_loop_input(loop, graph.tensor(source))
