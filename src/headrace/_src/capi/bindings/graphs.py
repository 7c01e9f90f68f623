"""Graphs, and what their nodes tell."""

import gc
from collections.abc import Sequence
from typing import Any, TypeAlias

from headrace._src.base.errors import OutOfRangeError, invalid, out_of_range
from headrace._src.capi.attribute_values import shape_of
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi
from headrace._src.capi.tensors import new_tensor
from headrace._src.capi.values import Texts, fill, fill_buffer
from headrace._src.core.spec import describe
from headrace._src.session import editing
from headrace._src.session.describing import argument_length
from headrace._src.session.graph import Graph
from headrace._src.session.operation import GraphTensor, Operation

_NODES = HANDLES["TF_Operation"]
_LARGE = 1 << 20  # Bytes.


class Node:
    __slots__ = ("numbers", "operation", "texts")

    def __init__(self, operation: Operation, numbers: "_Numbers") -> None:
        self.operation, self.numbers, self.texts = operation, numbers, Texts()


Port: TypeAlias = tuple[Node, int]  # A TF_Output or a TF_Input.


class _Numbers(dict[Operation, int]):
    """The TF_Operation of each node that C has seen. It is always the same."""

    def __missing__(self, operation: Operation) -> int:
        added = _NODES.add(Node(operation, self))
        if (number := self.setdefault(operation, added)) != added:  # Another thread was first.
            del _NODES[added]
        return number

    def port(self, tensor: GraphTensor) -> tuple[int, int]:
        return self[tensor.op], tensor.value_index


class GraphHandle:
    """Its nodes stay valid until it and all its sessions have been deleted."""

    def __init__(self, graph: Graph | None = None) -> None:
        self.graph, self.numbers = graph or Graph(), _Numbers()
        self.held_bytes = 0  # Of the files that it was read from.
        self._users: list[str | None] = ["last"]  # A list, since its changes need no lock.

    def add_user(self) -> None:
        self._users.append(None)

    def release(self) -> None:
        """Its own deletion, or that of a session."""
        if self._users.pop() is None:
            return
        while self.numbers:
            del _NODES[self.numbers.popitem()[1]]
        del self.graph
        # A graph is full of cycles, and the collector counts objects, not the bytes of weights.
        if self.held_bytes > _LARGE:
            gc.collect()

    def tensor(self, output: Port) -> GraphTensor:
        editing.check_member(self.graph, tensor := tensor_at(output))
        return tensor

    def operation(self, node: Node) -> Operation:
        editing.check_member(self.graph, node.operation)
        return node.operation


class Unchecked:
    """What calls with no status describe. The call that then uses it reports their first error."""

    error: BaseException | None = None

    def defer(self, error: BaseException) -> None:
        is_bad_input = isinstance(error, OutOfRangeError)
        self.error = self.error or (invalid(str(error)) if is_bad_input else error)


def tensor_at(output: Port) -> GraphTensor:
    return editing.output_of(output[0].operation, output[1])


def _source(port: Port) -> GraphTensor:
    operation, index = port[0].operation, port[1]
    if not 0 <= index < len(operation._inputs):
        raise out_of_range(f"{operation.name!r} has no input {index}")
    return operation._inputs[index]


TF_NewGraph = GraphHandle
TF_DeleteGraph = GraphHandle.release


def TF_GraphSetTensorShape(graph: GraphHandle, output: Port, dims: Sequence[int] | None) -> None:
    editing.state_shape(graph.tensor(output), shape_of(dims))


def TF_GraphGetTensorNumDims(graph: GraphHandle, output: Port) -> int:
    return -1 if (dims := graph.tensor(output)._dims) is None else len(dims)


def TF_GraphGetTensorShape(graph: GraphHandle, output: Port, room: Any, rank: int) -> None:
    dims = (tensor := graph.tensor(output))._dims
    if rank != (-1 if dims is None else len(dims)):
        raise invalid(f"{tensor.name!r} has the shape {describe(dims)}, not one of rank {rank}")
    fill(room, [-1 if size is None else size for size in dims or ()])


def TF_OperationName(node: Node) -> Any:
    return node.texts[node.operation.name]


def TF_OperationOpType(node: Node) -> Any:
    return node.texts[node.operation.type]


def TF_OperationDevice(node: Node) -> Any:
    return node.texts[node.operation.device]


def TF_OperationNumOutputs(node: Node) -> int:
    return len(node.operation._outputs)


def TF_OperationOutputType(output: Port) -> int:
    return editing.dtype_number(tensor_at(output))


def TF_OperationNumInputs(node: Node) -> int:
    return len(node.operation._inputs)


def TF_OperationInputType(port: Port) -> int:
    operation, tensor = port[0].operation, _source(port)
    is_reference = operation._op and operation._arguments()[port[1]].is_reference
    return editing.dtype_number(tensor) if is_reference else tensor.dtype.as_datatype_enum


def TF_OperationOutputListLength(node: Node, name: str) -> int:
    return argument_length(node.operation.op_def, "output", name, node.operation.node_def.attr)


def TF_OperationInputListLength(node: Node, name: str) -> int:
    return argument_length(node.operation.op_def, "input", name, node.operation.node_def.attr)


def TF_OperationInput(port: Port) -> tuple[int, int]:
    if not 0 <= port[1] < len(port[0].operation._inputs):
        return 0, -1
    return port[0].numbers.port(_source(port))


def TF_OperationAllInputs(node: Node, inputs: Any, room: int) -> None:
    fill(inputs, list(map(node.numbers.port, node.operation._inputs)), room)


def TF_OperationOutputNumConsumers(output: Port) -> int:
    return len(tensor_at(output)._consumers)


def TF_OperationOutputConsumers(output: Port, consumers: Any, room: int) -> int:
    tensor, numbers = tensor_at(output), output[0].numbers
    found = [
        (numbers[consumer], index)
        for consumer in dict.fromkeys(tensor.consumers())
        for index, each in enumerate(consumer._inputs)
        if each is tensor
    ]
    fill(consumers, found, room)
    return len(found)


def _listed(node: Node, operations: Sequence[Operation], pointer: Any, room: int) -> int:
    fill(pointer, [node.numbers[each] for each in operations], room)
    return len(operations)


def TF_OperationNumControlInputs(node: Node) -> int:
    return len(node.operation._controls)


def TF_OperationGetControlInputs(node: Node, pointer: Any, room: int) -> int:
    return _listed(node, node.operation._controls, pointer, room)


def TF_OperationNumControlOutputs(node: Node) -> int:
    return len(node.operation._control_outputs)


def TF_OperationGetControlOutputs(node: Node, pointer: Any, room: int) -> int:
    return _listed(node, node.operation._control_outputs, pointer, room)


def TF_OperationToNodeDef(node: Node, buffer: Any) -> None:
    fill_buffer(buffer, node.operation.node_def)


def TF_GraphOperationByName(graph: GraphHandle, name: str) -> int:
    return graph.numbers[found] if (found := graph.graph._by_name.get(name)) else 0


def TF_GraphNextOperation(graph: GraphHandle, position: Any) -> int:
    if (index := position[0]) >= graph.graph.version:
        return 0
    position[0] += 1
    return graph.numbers[graph.graph._operations[index]]


def TF_GraphToGraphDef(graph: GraphHandle, buffer: Any) -> None:
    graph_def = graph.graph.as_graph_def()
    graph_def.library.SetInParent()
    fill_buffer(buffer, graph_def)


def TF_GraphGetOpDef(graph: GraphHandle, name: str, buffer: Any) -> None:
    fill_buffer(buffer, graph.graph._library.op_def(name))


def TF_GraphVersions(graph: GraphHandle, buffer: Any) -> None:
    fill_buffer(buffer, graph.graph.graph_def_versions)


def TF_TryEvaluateConstant(graph: GraphHandle, output: Port, result: Any) -> bool:
    result[0] = ffi.NULL
    if (array := editing.constant_value(tensor := graph.tensor(output))) is not None:
        result[0] = new_tensor(array, tensor.dtype)
    return array is not None
