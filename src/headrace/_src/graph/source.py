"""A GraphDef from which functions are cut."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import OpError, invalid, locate, unimplemented
from headrace._src.core.op import Op
from headrace._src.core.spec import Shape, Spec
from headrace._src.formats.tensors import to_shape
from headrace._src.graph.importer import (
    GRAPH_VERSION,
    PLACEHOLDERS,
    Converter,
    Library,
    find_op,
    index_nodes,
    source_name,
    tensor_key,
)
from headrace._src.graph.ir import Function, Value
from headrace._src.graph.missing import refuse_missing
from headrace._src.graph.order import reachable

_SUMMARIES = {f"{kind}Summary" for kind in ("Histogram", "Image", "Merge", "Scalar", "Tensor")}
_SUMMARIES |= {"AudioSummary", "AudioSummaryV2", "TensorSummaryV2"}
_MOST_TO_COMPARE, _LONGEST_TO_COMPARE = 200, 300


def _closest(name: str, names: Iterable[str]) -> list[str]:
    """difflib takes a millisecond for a pair of long names, so it gets only the likeliest."""
    import difflib
    import heapq

    name = name[:_LONGEST_TO_COMPARE]
    pieces = {name[at : at + 3] for at in range(0, len(name), 1 + len(name) // 32)}

    def likeness(other: str) -> float:
        return sum(piece in other for piece in pieces) / (len(name) + len(other) + 1)

    return difflib.get_close_matches(name, heapq.nlargest(_MOST_TO_COMPARE, names, likeness), 5)


class GraphSource:
    def __init__(self, graph_def: Any, op_defs: Sequence[Any] = ()) -> None:
        versions = graph_def.versions
        if versions.min_consumer > GRAPH_VERSION or GRAPH_VERSION in versions.bad_consumers:
            raise invalid(
                f"the graph needs a reader of version {versions.min_consumer} or later, "
                f"and this one is version {GRAPH_VERSION}"
            )
        functions = graph_def.library.function
        limits.check_node_count(len(graph_def.node) + sum(len(x.node_def) for x in functions))
        self.nodes = index_nodes(graph_def.node)
        self.library = Library(functions, versions.producer, op_defs)

    def node(self, name: str) -> Any:
        if name not in self.nodes:
            close = _closest(name, self.nodes)
            hint = f"; the closest names are {', '.join(close)}" if close else ""
            raise invalid(f"the graph has no node named {name!r:.300}{hint}")
        return self.nodes[name]

    def needed(self, feeds: Sequence[str], roots: Sequence[str]) -> list[Any]:
        """The NodeDefs behind `roots`, in the file's order. A root may be `^node`."""
        fed = set(map(tensor_key, feeds))
        fed_nodes = {name for name, _ in fed}

        def is_cut(text: str) -> bool:
            if (name := source_name(text)) not in fed_nodes:
                return False
            if text.startswith("^"):
                return self.nodes[name].op in PLACEHOLDERS
            return tensor_key(text) in fed

        def sources(name: str) -> list[str]:
            return [source_name(text) for text in self.node(name).input if not is_cut(text)]

        found = reachable([source_name(text) for text in roots if not is_cut(text)], sources)
        node_defs = [node_def for name, node_def in self.nodes.items() if name in found]
        if summaries := {each.name for each in node_defs if each.op in _SUMMARIES}:
            # A summary only makes a string, so one that control edges alone reach need not run.
            others = [each for each in node_defs if each.name not in summaries]
            uses = [*roots, *(text for each in others for text in each.input)]
            if summaries.isdisjoint(source_name(text) for text in uses if text[:1] != "^"):
                return others
        return node_defs

    def extract(
        self, feeds: Mapping[str, Spec], fetches: Sequence[str], targets: Sequence[str] = ()
    ) -> Function:
        """The function from `feeds` to `fetches`, which also runs the nodes in `targets`."""
        roots = [*fetches, *(f"^{source_name(name)}" for name in targets)]
        node_defs = self.needed(list(feeds), roots)
        refuse_missing(self.library.missing_ops(node_defs))
        converter = Converter(self.library, {})
        converter.feeds = {tensor_key(name): Value(spec) for name, spec in feeds.items()}
        if len(converter.feeds) < len(feeds):
            raise invalid(f"one tensor is fed twice, among {', '.join(feeds)}")
        converter.add_all(node_defs)
        results = [converter.dereferenced(converter.lookup(name)[0]) for name in fetches]
        return Function("graph", list(converter.feeds.values()), converter.nodes, results)

    def _op_and_attrs(self, node_def: Any) -> tuple[Op, dict[str, Any]]:
        try:
            return Converter(self.library, {}).op_and_attrs(node_def)
        except OpError as error:
            raise locate(error, f"{node_def.op}: ", f'\n  node:   "{node_def.name}"') from None

    def output_dtypes(self, node_def: Any) -> list[DType] | None:
        """The dtypes of a node's outputs, or None if neither its op nor its attributes say."""
        if node_def.op in self.library.definitions or find_op(node_def.op):
            op, attrs = self._op_and_attrs(node_def)
            return [dtype for each in op.signature.outputs for dtype in each.declared(attrs)]
        for name in ("output_types", "component_types", "Tout"):
            if name in node_def.attr and node_def.attr[name].list.type:
                return list(map(dtypes.from_number, node_def.attr[name].list.type))
        return None

    def feed_spec(self, name: str) -> Spec:
        """What may be fed for a tensor. A declared shape binds it; an inferred one does not."""
        node_name, index = tensor_key(name)
        node_def = self.node(node_name)
        found = self.output_dtypes(node_def)
        if found is None:
            return Spec(self._dtype_from_consumers(name), None)
        if index >= len(found):
            raise invalid(f"the node {node_name!r} has {len(found)} outputs, so no output {index}")
        shape: Shape = None
        if node_def.op in PLACEHOLDERS:
            shape = self._op_and_attrs(node_def)[1]["shape"]
        elif node_def.op.startswith("IteratorGetNext") and "output_shapes" in node_def.attr:
            shapes = node_def.attr["output_shapes"].list.shape
            shape = to_shape(shapes[index]) if index < len(shapes) else None
        return Spec(found[index], shape)

    def _dtype_from_consumers(self, name: str) -> DType:
        key = tensor_key(name)
        for node_def in self.nodes.values():
            for position, text in enumerate(node_def.input):
                is_use = source_name(text) == key[0] and text[0] != "^" and tensor_key(text) == key
                if is_use and (node_def.op in self.library.definitions or find_op(node_def.op)):
                    op, attrs = self._op_and_attrs(node_def)
                    for dtype in op.input_dtypes(attrs)[position : position + 1]:
                        return dtype
        op_name = self.nodes[key[0]].op
        raise unimplemented(f"the dtype of {name!r} is unknown, as Headrace lacks the op {op_name}")
