"""A node that is described piece by piece, and then added to its graph."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi.attribute_values import encoded, shape_of, shapes_of, tensor_proto
from headrace._src.capi.bindings.graphs import GraphHandle, Node, Port, Unchecked, tensor_at
from headrace._src.capi.values import byte_strings, parse
from headrace._src.formats import messages
from headrace._src.session.editing import add_node
from headrace._src.session.operation import Operation

_COLOCATION = "_class"


class Description(Unchecked):
    def __init__(self, graph: GraphHandle, op_type: str, name: str) -> None:
        self.graph, self.op_type, self.name, self.device = graph, op_type, name, ""
        self.inputs: list[Any] = []
        self.controls: list[Operation] = []
        self.attrs: dict[str, Any] = {}
        self.colocated: set[bytes] = set()

    def set(self, name: str, value: Any) -> None:
        if name == _COLOCATION:
            if value.WhichOneof("value") not in ("list", None):
                raise invalid(f"the attribute {name} must be a list of strings")
            self.colocated = set(value.list.s)
        elif self.attrs.setdefault(name, value) != value:
            self.defer(invalid(f"the attribute {name!r} of {self.name!r} is given two values"))

    def finish(self) -> int:
        if self.error is not None:
            raise self.error
        node_def = messages.NodeDef(name=self.name, op=self.op_type, device=self.device)
        for name, value in self.attrs.items():
            node_def.attr[name].CopyFrom(value)
        if self.colocated:
            node_def.attr[_COLOCATION].list.s[:] = sorted(self.colocated)
        return self.graph.numbers[add_node(self.graph.graph, node_def, self.inputs, self.controls)]


# The graph takes its lock by itself, and the same thread may take that twice.
TF_NewOperation = TF_NewOperationLocked = Description
TF_FinishOperation = TF_FinishOperationLocked = Description.finish


def TF_SetDevice(description: Description, device: str) -> None:
    description.device = device


def TF_AddInput(description: Description, output: Port) -> None:
    description.inputs.append(tensor_at(output))


def TF_AddInputList(description: Description, outputs: Sequence[Port]) -> None:
    description.inputs.append(list(map(tensor_at, outputs)))


def TF_AddControlInput(description: Description, node: Node) -> None:
    description.controls.append(node.operation)


def TF_ColocateWith(description: Description, node: Node) -> None:
    description.colocated.add(f"loc:@{node.operation.name}".encode())


def _setter(make: Callable[..., Any]) -> Callable[..., None]:
    return lambda description, name, *given: description.set(name, make(*given))


def _plain(kind: str, convert: Callable[..., Any] = lambda value: value) -> Callable[..., None]:
    return _setter(lambda *given: encoded(kind, convert(*given)))


def _shape_protos(starts: Sequence[Any], lengths: Sequence[int]) -> Any:
    shapes = [parse("TensorShapeProto", each) for each in byte_strings(starts, lengths)]
    return messages.AttrValue(list={"shape": shapes})


TF_SetAttrString = _plain("bytes")
TF_SetAttrStringList = _plain("list(bytes)", byte_strings)
TF_SetAttrInt, TF_SetAttrIntList = _plain("int"), _plain("list(int)")
TF_SetAttrFloat, TF_SetAttrFloatList = _plain("float"), _plain("list(float)")
TF_SetAttrBool, TF_SetAttrBoolList = _plain("bool"), _plain("list(bool)")
TF_SetAttrType, TF_SetAttrTypeList = _plain("type"), _plain("list(type)")
TF_SetAttrShape, TF_SetAttrShapeList = _plain("shape", shape_of), _plain("list(shape)", shapes_of)
TF_SetAttrPlaceholder = _setter(lambda name: messages.AttrValue(placeholder=name))
TF_SetAttrFuncName = _setter(lambda name: messages.AttrValue(func={"name": name.decode()}))
TF_SetAttrTensorShapeProto = _setter(
    lambda data: messages.AttrValue(shape=parse("TensorShapeProto", data))
)
TF_SetAttrTensorShapeProtoList = _setter(_shape_protos)
TF_SetAttrTensorList = _setter(
    lambda tensors: messages.AttrValue(list={"tensor": list(map(tensor_proto, tensors))})
)
TF_SetAttrValueProto = _setter(lambda data: parse("AttrValue", data))


def TF_SetAttrTensor(description: Description, name: str, tensor: Any) -> None:
    description.set(name, messages.AttrValue(tensor=tensor_proto(tensor)))
    description.graph.held_bytes += tensor.length
