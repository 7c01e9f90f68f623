"""Importing a GraphDef."""

from typing import Any, NamedTuple

from headrace._src.base.errors import invalid, unimplemented
from headrace._src.capi.bindings.graphs import GraphHandle, Node, Port, Unchecked, tensor_at
from headrace._src.capi.native import ffi
from headrace._src.capi.values import Texts, fill, parse
from headrace._src.session.editing import check_member
from headrace._src.session.importing import free_prefix, import_nodes

_CONTROL = -1  # The index that stands for a control edge.


class Options(Unchecked):
    def __init__(self) -> None:
        self.prefix = self.device = ""
        self.uniquifies_names = self.uniquifies_prefix = False
        self.mapped: dict[tuple[str, int], Any] = {}
        self.controls: list[Any] = []
        self.outputs: list[str] = []
        self.operations: list[str] = []


class Results(NamedTuple):
    """C arrays."""

    outputs: Any
    operations: Any
    unused_names: Any
    unused_indices: Any
    texts: Texts


TF_NewImportGraphDefOptions = Options


def TF_ImportGraphDefOptionsSetPrefix(options: Options, prefix: str) -> None:
    options.prefix = prefix


def TF_ImportGraphDefOptionsSetDefaultDevice(options: Options, device: str) -> None:
    options.device = device


def TF_ImportGraphDefOptionsSetUniquifyNames(options: Options, is_on: int) -> None:
    options.uniquifies_names = bool(is_on)


def TF_ImportGraphDefOptionsSetUniquifyPrefix(options: Options, is_on: int) -> None:
    options.uniquifies_prefix = bool(is_on)


def TF_ImportGraphDefOptionsAddInputMapping(
    options: Options, name: str, index: int, target: Port
) -> None:
    if (index == _CONTROL) != (target[1] == _CONTROL):
        raise invalid(f"the mapping of {name!r} must not join a control edge and a tensor")
    options.mapped[name, index] = target[0].operation if index == _CONTROL else tensor_at(target)


def TF_ImportGraphDefOptionsRemapControlDependency(options: Options, name: str, node: Node) -> None:
    options.mapped[name, _CONTROL] = node.operation


def TF_ImportGraphDefOptionsAddControlDependency(options: Options, node: Node) -> None:
    options.controls.append(node.operation)


def TF_ImportGraphDefOptionsAddReturnOutput(options: Options, name: str, index: int) -> None:
    options.outputs.append(f"{name}:{index}")


def TF_ImportGraphDefOptionsNumReturnOutputs(options: Options) -> int:
    return len(options.outputs)


def TF_ImportGraphDefOptionsAddReturnOperation(options: Options, name: str) -> None:
    if ":" in name:
        raise invalid(f"{name!r} is not the name of a node")
    options.operations.append(name)


def TF_ImportGraphDefOptionsNumReturnOperations(options: Options) -> int:
    return len(options.operations)


def TF_GraphImportGraphDefWithResults(graph: GraphHandle, data: Any, options: Options) -> Results:
    if options.error is not None:
        raise options.error
    graph_def, target = parse("GraphDef", data), graph.graph
    check_member(target, *options.mapped.values(), *options.controls)
    for node in graph_def.node if options.device else ():
        node.device = node.device or options.device
    keys = {f"^{x[0]}" if x[1] == _CONTROL else f"{x[0]}:{x[1]}": x for x in options.mapped}
    with target._lock:
        prefix = options.prefix.removesuffix("/")
        if prefix and options.uniquifies_prefix:
            prefix = free_prefix(target, prefix)
        imported = import_nodes(
            target,
            graph_def,
            prefix and f"{prefix}/",
            {text: options.mapped[key] for text, key in keys.items()},
            options.outputs + options.operations,
            options.controls,
            options.uniquifies_names,
        )
    graph.held_bytes += data.length
    count, unused, texts = len(options.outputs), [keys[x] for x in imported.unused_keys], Texts()
    return Results(
        ffi.new("TF_Output[]", list(map(graph.numbers.port, imported.returned[:count]))),
        ffi.new("uintptr_t[]", [graph.numbers[each] for each in imported.returned[count:]]),
        ffi.new("char*[]", [texts[name] for name, _ in unused]),
        ffi.new("int[]", [index for _, index in unused]),
        texts,
    )


def TF_GraphImportGraphDefWithResultsNoSerialization(
    graph: GraphHandle, data: Any, options: Options
) -> Results:
    raise unimplemented(
        "this function takes a GraphDef as a C++ object, which Headrace has no class for; "
        "serialise it, and call TF_GraphImportGraphDefWithResults"
    )


def TF_GraphImportGraphDefWithReturnOutputs(
    graph: GraphHandle, data: Any, options: Options, outputs: Any, count: int
) -> None:
    if count != len(options.outputs) or (count and not outputs):
        raise invalid(f"the options ask for {len(options.outputs)} outputs, so need room for those")
    results = TF_GraphImportGraphDefWithResults(graph, data, options)
    fill(outputs, list(results.outputs))


TF_GraphImportGraphDef = TF_GraphImportGraphDefWithResults


def TF_ImportGraphDefResultsReturnOutputs(results: Results, count: Any, outputs: Any) -> None:
    count[0], outputs[0] = len(results.outputs), results.outputs


def TF_ImportGraphDefResultsReturnOperations(results: Results, count: Any, nodes: Any) -> None:
    count[0], nodes[0] = len(results.operations), results.operations


def TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: Results, count: Any, names: Any, indices: Any
) -> None:
    count[0] = len(results.unused_names)
    names[0], indices[0] = results.unused_names, results.unused_indices
