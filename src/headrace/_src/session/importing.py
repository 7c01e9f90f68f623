"""Adds the nodes of a GraphDef to a graph: all of them or, on any fault, none."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.base import dtypes, limits
from headrace._src.base.errors import OpError, invalid, locate
from headrace._src.formats.tensors import to_shape
from headrace._src.graph.encoding import encode
from headrace._src.graph.importer import GRAPH_VERSION, index_nodes, source_name, tensor_key
from headrace._src.graph.order import in_order
from headrace._src.graph.tracing import refine
from headrace._src.session import naming
from headrace._src.session.describing import add_opaque_output, described
from headrace._src.session.graph import Graph
from headrace._src.session.operation import GraphTensor, Operation

_BACK_EDGES = ("NextIteration", "RefNextIteration")


@dataclasses.dataclass
class Imported:
    operations: dict[str, Operation]  # By their names in the GraphDef, in the order of the graph.
    returned: list[Any]
    unused_keys: list[str]  # Those of the input map that name nothing in the GraphDef.


def import_nodes(
    graph: Graph,
    graph_def: Any,
    prefix: str = "",
    input_map: Mapping[str, Any] | None = None,
    returns: Sequence[str] = (),
    controls: Sequence[Operation] = (),
    uniquifies: bool = False,
    maps_all: bool = False,
    extends: bool = False,
) -> Imported:
    """The graph keeps parts of `graph_def`, so it must be a copy.

    prefix: empty, or ending in a slash.
    input_map: a tensor for each `node:index`, and an operation for each `^node`.
    controls: what all the new nodes wait for.
    uniquifies: give a node another name, and do not fail, if its own is taken.
    maps_all: fail if a key of `input_map` names nothing in the GraphDef.
    extends: an input may also name a node that the graph has already.
    """
    versions = graph_def.versions
    if versions.min_consumer > GRAPH_VERSION or GRAPH_VERSION in versions.bad_consumers:
        raise invalid(
            f"the graph needs a reader of version {versions.min_consumer} or later, "
            f"and this one is version {GRAPH_VERSION}"
        )
    graph._check_not_finalized()
    library = graph_def.library
    gradients = [(each.function_name, each.gradient_func) for each in library.gradient]
    with graph._lock:
        graph._settle()
        try:
            with graph._library.extended(library.function, gradients):
                importer = _Importer(graph, graph_def, input_map or {}, extends)
                importer.choose_names(prefix, uniquifies)
                importer.add_all(prefix, controls)
                returned = list(map(importer.element, returns))
                if maps_all and (unused := importer.unused_keys()):
                    raise invalid(f"the GraphDef lacks {', '.join(unused)}, which input_map names")
            for operation in importer.made.values():
                append_named(graph, operation)
        finally:
            graph._behind.clear()
    return Imported(importer.made, returned, importer.unused_keys())


def free_prefix(graph: Graph, stem: str) -> str:
    """`stem`, or else the first of `stem_1`, `stem_2` and so on, that no node has or lies under."""
    graph._settle()
    prefix, number = stem, 0
    while any(name == prefix or name.startswith(f"{prefix}/") for name in graph._by_name):
        number += 1
        prefix = f"{stem}_{number}"
    return prefix


def append_named(graph: Graph, operation: Operation) -> None:
    """Add an operation that has its name. No later scope reaches into those that it lies in."""
    graph._append(operation)
    graph._place(operation)
    parts = operation.name.split("/")
    for length in range(1, len(parts)):
        graph._taken.add("/".join(parts[:length]))


class _Importer:
    def __init__(
        self, graph: Graph, graph_def: Any, input_map: Mapping[str, Any], extends: bool
    ) -> None:
        self._existing = graph._by_name if extends else {}
        self._graph, self._producer = graph, graph_def.versions.producer
        self._nodes = index_nodes(graph_def.node)
        self._names: dict[str, str] = {}
        self._keys = {key: key if key[:1] == "^" else tensor_key(key) for key in input_map}
        self._mapped = {self._keys[key]: value for key, value in input_map.items()}
        self.made: dict[str, Operation] = {}

    def choose_names(self, prefix: str, uniquifies: bool) -> None:
        existing, own = self._graph._by_name, {prefix + name for name in self._nodes}
        for name in self._nodes:
            whole = prefix + name
            if not naming.is_valid(whole) or not name:
                raise invalid(f"{name!r} is not a valid name for a node")
            if whole in existing and not uniquifies:
                raise invalid(f"the graph already has an operation named {whole!r}")
            number = 0
            while whole in existing or (number and whole in own):
                number += 1
                whole = f"{prefix}{name}_{number}"
            own.add(whole)
            self._names[name] = whole

    def _is_back_edge(self, node_def: Any, text: str) -> bool:
        if not node_def.op.endswith("Merge") or text.startswith("^"):
            return False
        return (name := source_name(text)) in self._nodes and self._nodes[name].op in _BACK_EDGES

    def _ordered(self) -> list[Any]:
        def sources(name: str) -> list[str]:
            node_def = self._nodes[name]
            for text in node_def.input:
                if (
                    source := source_name(text)
                ) not in self._nodes and source not in self._existing:
                    raise invalid(f"the input {text!r} of the node {name!r} names no node")
            return [source_name(x) for x in node_def.input if not self._is_back_edge(node_def, x)]

        ordered = in_order(list(self._nodes), sources)
        if stuck := self._nodes.keys() - set(ordered):
            raise invalid(f"the graph has a cycle that is no loop, at or before {min(stuck)!r}")
        return [self._nodes[name] for name in ordered]

    def add_all(self, prefix: str, controls: Sequence[Operation]) -> None:
        open_loops = []
        for node_def in self._ordered():
            texts = [text for text in node_def.input if not text.startswith("^")]
            try:
                inputs = [
                    None if self._is_back_edge(node_def, x) else self.element(x, 0) for x in texts
                ]
                name = self._names[node_def.name]
                operation = described(self._graph, node_def, inputs, name, self._producer)
            except OpError as error:
                where = f'\n  node:   "{node_def.name}"'
                raise locate(error, f"{node_def.op}: ", where) from None
            waited = [
                self._mapped.get(x) or self.element(x[1:]) for x in node_def.input if x[:1] == "^"
            ]
            sources = [x.op for x in inputs if x is not None] + waited
            if all(each._rank for each in sources):  # Else it waits through a new node.
                waited += controls
            operation._controls = list(dict.fromkeys(waited))
            self._adjust(operation, prefix)
            self.made[node_def.name] = operation
            open_loops += [(operation, i, x) for i, x in enumerate(texts) if inputs[i] is None]
        for merge, index, text in open_loops:
            merge._inputs[index] = self.element(text, 0)

    def _adjust(self, operation: Operation, prefix: str) -> None:
        """Attributes that refer to other nodes follow those to their new names."""
        stored = operation._stored
        if "_class" in stored:
            names = [each.decode().removeprefix("loc:@") for each in stored["_class"].list.s]
            groups = [f"loc:@{self._names.get(name, prefix + name)}" for name in names]
            stored["_class"] = encode("list(string)", groups)
        if prefix and "frame_name" in operation._attrs:
            frame = prefix + operation._attrs["frame_name"]
            operation._attrs["frame_name"], stored["frame_name"] = frame, encode("string", frame)
        stated = stored.pop("_output_shapes").list.shape if "_output_shapes" in stored else ()
        # Such notes go stale, so they count only where we can infer nothing at all.
        op = operation._op
        is_opaque = op is None or op.takes_functions or operation.type == "Placeholder"
        for tensor, shape in zip(operation._outputs, stated, strict=False):
            if is_opaque and tensor._dims is None:
                refine(tensor, to_shape(shape))

    def element(self, text: str, default_index: int | None = None) -> Any:
        """The tensor with this name, or what it is mapped to; without an index, the operation."""
        name, index = tensor_key(text)
        if (operation := self.made.get(name) or self._existing.get(name)) is None:
            raise invalid(f"the GraphDef has no node named {name!r}")
        if ":" not in text and default_index is None:
            return operation
        mapped: GraphTensor | None = self._mapped.get((name, index))
        if operation._op is None and index < limits.NODE_COUNT:
            while len(operation._outputs) <= index:
                add_opaque_output(operation, dtypes.float32)
        if index >= len(operation._outputs):
            raise invalid(
                f"the node {name!r} has {len(operation._outputs)} outputs, so no {text!r}"
            )
        return operation._outputs[index] if mapped is None else mapped

    def unused_keys(self) -> list[str]:
        def exists(key: Any) -> bool:
            if isinstance(key, str):
                return key[1:] in self.made
            return key[0] in self.made and key[1] < len(self.made[key[0]]._outputs)

        return [text for text, key in self._keys.items() if not exists(key)]
