"""A loop in TF1's form, from one graph for its condition and one for its body."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.formats import messages
from headrace._src.graph.importer import GRAPH_VERSION, source_name
from headrace._src.session import naming
from headrace._src.session.editing import add_node, check_member
from headrace._src.session.graph import Graph
from headrace._src.session.importing import import_nodes
from headrace._src.session.library import edge_name
from headrace._src.session.operation import GraphTensor

_PARALLEL_ITERATIONS = 10


class _Part:
    """A graph with a placeholder for each loop variable."""

    def __init__(self, parent: Graph, label: str, starts: Sequence[GraphTensor]) -> None:
        self.graph, self.label = Graph(), label
        with self.graph._library.extended(list(parent._library.definitions.values())):
            pass
        self.inputs = []
        for index, start in enumerate(starts):
            node_def = messages.NodeDef(name=f"{label}_input{index}", op="Placeholder")
            node_def.attr["dtype"].type = start.dtype.as_datatype_enum
            self.inputs += add_node(self.graph, node_def, [], [])._outputs

    def copy_into(
        self, whole: Any, loop: str, variables: Sequence[str], results: Sequence[GraphTensor]
    ) -> list[str]:
        """Add its nodes to a GraphDef, on these tensors. It gives the names of `results` there."""
        check_member(self.graph, *results)
        scope, part = f"{loop}/{self.label}/", self.graph.as_graph_def()
        standing = {x.op.name: name for x, name in zip(self.inputs, variables, strict=True)}

        def renamed(text: str) -> str:
            mark, name = "^" * text.startswith("^"), source_name(text)
            if name not in standing:
                return f"{mark}{scope}{text.removeprefix('^')}"
            return f"^{source_name(standing[name])}" if mark else standing[name]

        for node in part.node:
            if node.name in standing:
                continue
            node.name = scope + node.name
            # A constant is inside the loop only if it waits for something that is.
            is_first = all(source_name(text) in standing for text in node.input)
            node.input[:] = [
                *map(renamed, node.input),
                *[f"^{source_name(variables[0])}"] * is_first,
            ]
            if "frame_name" in node.attr:
                node.attr["frame_name"].s = scope.encode() + node.attr["frame_name"].s
            if "_class" in node.attr:
                groups = node.attr["_class"].list.s
                groups[:] = [x.replace(b"loc:@", f"loc:@{scope}".encode(), 1) for x in groups]
            whole.node.append(node)
        whole.library.MergeFrom(part.library)
        return [renamed(edge_name(each)) for each in results]


class Loop:
    """The parent graph stays as it is until `finish` succeeds."""

    def __init__(self, parent: Graph, starts: Sequence[GraphTensor]) -> None:
        if not starts:
            raise invalid("a loop needs at least one variable")
        check_member(parent, *starts)
        self._parent, self._starts = parent, list(starts)
        self.condition, self.body = _Part(parent, "cond", starts), _Part(parent, "body", starts)

    def finish(
        self, name: str, condition: GraphTensor, results: Sequence[GraphTensor]
    ) -> list[GraphTensor]:
        """The values of the variables at the end."""
        if not naming.is_valid(name):
            raise invalid(f"{name!r} is not a valid name for a loop")
        if condition.dtype is not dtypes.bool_ or not condition.value.admits(()):
            raise invalid(f"the condition of a loop must be a bool scalar, got {condition.value!r}")
        for index, (start, result) in enumerate(zip(self._starts, results, strict=True)):
            if start.dtype is not result.dtype:
                found = f"{start.dtype.name}, got {result.dtype.name}"
                raise invalid(f"the next value of loop variable {index} must be {found}")
        with self._parent._lock:
            whole = self._graph_def(
                name := self._parent.unique_name(name, False), condition, results
            )
            exits = [f"{each}:0" for each in self._names(name, "Exit")]
            return import_nodes(self._parent, whole, returns=exits, extends=True).returned

    def _names(self, loop: str, op: str) -> list[str]:
        return [f"{loop}/{op}{f'_{index}' * bool(index)}" for index in range(len(self._starts))]

    def _graph_def(self, loop: str, condition: GraphTensor, results: Sequence[GraphTensor]) -> Any:
        whole = messages.GraphDef(versions={"producer": GRAPH_VERSION})

        def add(op: str, *columns: Sequence[str], **attrs: Any) -> list[str]:
            names = self._names(loop, op)
            for name, start, *inputs in zip(names, self._starts, *columns, strict=True):
                given = {"T": {"type": start.dtype.as_datatype_enum}, **attrs}
                typed = {key: messages.AttrValue(**value) for key, value in given.items()}
                whole.node.add(name=name, op=op, input=inputs, attr=typed)
            return names

        entered = add(
            "Enter",
            list(map(edge_name, self._starts)),
            frame_name={"s": loop.encode()},
            parallel_iterations={"i": _PARALLEL_ITERATIONS},
        )
        merged = add("Merge", entered, self._names(loop, "NextIteration"), N={"i": 2})
        tested = self.condition.copy_into(whole, loop, merged, [condition])
        whole.node.add(name=f"{loop}/LoopCond", op="LoopCond", input=tested)
        switched = add("Switch", merged, [f"{loop}/LoopCond"] * len(merged))
        add(
            "NextIteration", self.body.copy_into(whole, loop, [f"{x}:1" for x in switched], results)
        )
        add("Exit", switched)
        return whole
