"""A function as the GraphDef that users' passes see, and the way back from that."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.core import device_names
from headrace._src.core.context import OWNER_ATTR
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph import exporter
from headrace._src.graph.importer import find_op
from headrace._src.graph.ir import Function, Node, Value, has_dead_values, has_effect
from headrace._src.graph.source import GraphSource
from headrace._src.passes.surgery import cut_out, dtypes_of, make_node

_CONTAINER = "headrace"
_OPAQUE = re.compile(r"__inference_(headrace_opaque_\d+)_\d+")


class Presentation:
    """Calls are inlined. A node that no GraphDef can hold has a stand-in, and is put back later."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._feeds = [f"feed_{index}" for index in range(len(function.parameters))]
        self._fetches = [f"fetch_{index}" for index in range(len(function.results))]
        self._hidden: dict[str, tuple[Op, dict[str, Any]]] = {}
        self._shown: dict[Function, Function] = {}

    def graph_def(self) -> Any:
        shown = self._presented(self._function)
        return exporter.graph_def(shown, self._feeds, self._fetches, writes_devices=True)

    def _presented(self, function: Function) -> Function:
        if function not in self._shown:
            copy = cut_out(function.name, function.parameters, function.nodes, function.results)
            if not has_dead_values(function):
                copy.nodes = []
                copy.results = inlined(function, copy.parameters, copy.nodes)
            for node in copy.nodes:
                self._present(node)
            self._shown[function] = copy
        return self._shown[function]

    def _present(self, node: Node) -> None:
        node.attrs = {name: x for name, x in node.attrs.items() if name != GRADIENT_ATTR}
        if node.attrs.get("shared_name") == "":  # It goes by its node's name, which may change.
            node.attrs["shared_name"] = node.name
        if find_op(node.op.name) and OWNER_ATTR not in node.attrs:
            node.attrs = node.map_functions(self._presented)
            return
        given: dict[str, Any]
        if isinstance(state := node.attrs.get("target"), VariableState):
            key, op = f"{state.name}/{len(self._hidden)}", raw.VarHandleOp
            shape = None if state.array is None else state.array.shape
            given = {"container": _CONTAINER, "shared_name": key}
            given |= {"dtype": state.dtype, "shape": shape}
        else:
            key, op = f"headrace_opaque_{len(self._hidden)}", raw.StatefulPartitionedCall
            given = {"f": _stand_in(key, node), "Tin": dtypes_of(node.inputs)}
            given |= {"Tout": dtypes_of(node.outputs)}
        self._hidden[key] = node.op, node.attrs
        node.op, node.attrs = op, op.complete(given)

    def function_of(self, graph_def: Any) -> Function:
        """The function that the graph now is. It takes and gives what the first one did."""
        source = GraphSource(graph_def)
        if lost := [name for name in (*self._feeds, *self._fetches) if name not in source.nodes]:
            raise invalid(f"the graph must keep its nodes {', '.join(lost)}")
        pairs = zip(self._feeds, self._function.parameters, strict=True)
        feeds = {name: Spec(value.dtype, value.shape) for name, value in pairs}
        function = source.extract(feeds, self._fetches, list(source.nodes))
        wanted, found = dtypes_of(self._function.results), dtypes_of(function.results)
        if wanted != found:
            names = [[each.name for each in kinds] for kinds in (wanted, found)]
            raise invalid("the fetches must keep their dtypes {}, got {}".format(*names))
        devices = {node.name: node.device for node in graph_def.node}
        for node in function.nodes:
            node.device = devices.get(node.name, "")
        for node in list(function.walk()):
            if (original := self._hidden.get(_key_of(node))) is not None:
                node.op, node.attrs = original
        return function if has_dead_values(function) else function.pruned()


def _key_of(node: Node) -> str:
    if node.op.name == "VarHandleOp" and node.attrs["container"] == _CONTAINER:
        return node.attrs["shared_name"]
    found = "f" in node.attrs and _OPAQUE.fullmatch(node.attrs["f"].name)
    return found[1] if found else ""


def _stand_in(name: str, node: Node) -> Function:
    """A function that takes and gives what the node does, and has an effect if that has one."""
    nodes = [make_node(raw.Placeholder, [], "result", dtype=x.dtype) for x in node.outputs]
    results = [each.outputs[0] for each in nodes]
    if has_effect(node):
        true = make_node(raw.Const, [], "true", value=np.array(True), dtype=dtypes.bool_)
        nodes += [true, make_node(raw.Assert, true.outputs * 2, "effect", T=(dtypes.bool_,))]
    elif node.op.stateful and node.inputs:  # It must keep its place among those that have.
        nodes.append(make_node(raw.Timestamp, [], "state"))
    return Function(name, [Value(Spec(x.dtype, None)) for x in node.inputs], nodes, results)


def inlined(
    function: Function, arguments: Sequence[Value], nodes: list[Node], device: str = ""
) -> list[Value]:
    """Add copies of the function's nodes, and of those it calls, to `nodes`."""
    known = dict(zip(function.parameters, arguments, strict=True))
    for node in function.nodes:
        inputs = [known[value] for value in node.inputs]
        asked = device_names.merged(device, node.device)
        if node.op.name.endswith("PartitionedCall") and not has_dead_values(node.attrs["f"]):
            outputs = inlined(node.attrs["f"], inputs, nodes, asked)
        else:
            nodes.append(Node(node.op, inputs, node.attrs, node.name))
            outputs, nodes[-1].device = nodes[-1].outputs, asked
        known.update(zip(node.outputs, outputs, strict=True))
    return [known[value] for value in function.results]
