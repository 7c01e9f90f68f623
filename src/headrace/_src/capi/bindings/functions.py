"""Functions: made from a part of a graph, and added to others."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi.bindings.graphs import GraphHandle, Node, Port
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.values import Texts, fill_buffer, parse
from headrace._src.session.functions import add_function, to_function
from headrace._src.session.library import copy_of


class FunctionHandle:
    def __init__(self, definition: Any) -> None:
        self.definition, self.texts = definition, Texts()


def TF_GraphCopyFunction(
    graph: GraphHandle, function: FunctionHandle, gradient: FunctionHandle | None
) -> None:
    add_function(graph.graph, function.definition, gradient and gradient.definition)


def TF_GraphNumFunctions(graph: GraphHandle) -> int:
    return len(graph.graph._library.with_all_written(graph.graph.get_operations()))


def TF_GraphGetFunctions(graph: GraphHandle, functions: Any, room: int) -> int:
    definitions = graph.graph._library.with_all_written(graph.graph.get_operations())
    for index, each in enumerate(chosen := definitions[: max(room, 0)]):
        functions[index] = HANDLES["TF_Function"].add(FunctionHandle(copy_of(each, "FunctionDef")))
    return len(chosen)


def TF_GraphToFunctionWithControlOutputs(
    graph: GraphHandle,
    name: str,
    appends_hash: int,
    nodes: Sequence[Node] | None,
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    output_names: Sequence[str] | None,
    controls: Sequence[Node],
    control_names: Sequence[str] | None,
    options: Any,
    description: str | None,
) -> FunctionHandle:
    names = control_names or [each.operation.name for each in controls]
    if len(set(names)) < len(names):
        raise invalid(f"the control outputs of the function {name} need different names")
    with graph.graph._lock:
        definition = to_function(
            graph.graph,
            name,
            [(node.operation, index) for node, index in inputs],
            [(node.operation, index) for node, index in outputs],
            None if nodes is None else [each.operation for each in nodes],
            output_names,
            {key: each.operation for key, each in zip(names, controls, strict=True)},
            description or "",
            bool(appends_hash),
        )
    return FunctionHandle(definition)


def TF_GraphToFunction(*arguments: Any) -> FunctionHandle:
    *head, options, description = arguments
    return TF_GraphToFunctionWithControlOutputs(*head, [], None, options, description)  # type: ignore[call-arg]


def TF_FunctionName(function: FunctionHandle) -> Any:
    return function.texts[function.definition.signature.name]


def TF_FunctionToFunctionDef(function: FunctionHandle, buffer: Any) -> None:
    fill_buffer(buffer, function.definition)


def TF_FunctionImportFunctionDef(proto: bytes) -> FunctionHandle:
    return FunctionHandle(parse("FunctionDef", proto))


def TF_FunctionSetAttrValueProto(function: FunctionHandle, name: str, proto: bytes) -> None:
    value = parse("AttrValue", proto)
    function.definition.attr[name].CopyFrom(value)


def TF_FunctionGetAttrValueProto(function: FunctionHandle, name: str, buffer: Any) -> None:
    if (value := function.definition.attr.get(name)) is None:
        raise invalid(
            f"the function {function.definition.signature.name} has no attribute {name!r}"
        )
    fill_buffer(buffer, value)
