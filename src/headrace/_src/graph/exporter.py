"""From the IR to FunctionDefs and GraphDefs that TensorFlow runs and differentiates."""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.signature import nest
from headrace._src.core.spec import Shape, Spec
from headrace._src.formats import messages
from headrace._src.graph.encoding import Names, encode, from_shape, node_def
from headrace._src.graph.importer import GRAPH_VERSION
from headrace._src.graph.ir import Function, Node, Value, has_dead_values, has_effect, is_stateful

_FORMS = [
    ("StatelessIf", "If"),
    ("StatelessCase", "Case"),
    ("StatelessWhile", "While"),
    ("PartitionedCall", "StatefulPartitionedCall"),
]
_FORMS_OF = {name: pair for pair in _FORMS for name in pair}
_COUNT = Spec(dtypes.int32, ())
_OLDEST_READER = 12  # The first version that knows FunctionDefs as they are now.

Handles = Mapping[Value, Spec]  # For each handle to a variable, what the variable holds.


def unsaved_gradient(node: Node) -> str:
    """A name that no gradient has, so that a reader refuses and does not use the op's own."""
    return "CustomGradient-unsaved"


class LibraryWriter:
    """Collects FunctionDefs in `library`, each after those that it calls.

    gradient_name: the `_gradient_op_type` for a node that has a gradient of its own.
    """

    def __init__(
        self,
        library: Any = None,
        strips_defaults: bool = False,
        gradient_name: Callable[[Node], str] = unsaved_gradient,
    ) -> None:
        self.library = messages.FunctionDefLibrary() if library is None else library
        self.strips_defaults = strips_defaults
        self.gradient_name = gradient_name
        self.bodies: dict[str, BodyWriter] = {}
        self._names: dict[Any, str] = {}
        self._counted: dict[tuple[Function, bool], Function] = {}

    def add(
        self,
        function: Function,
        handles: Handles | None = None,
        input_names: Sequence[str] = (),
        is_loop_body: bool = False,
        kept: Sequence[Value] = (),
    ) -> str:
        """Write the function, unless that is done, and give its name in the library.

        kept: values to write even if no result needs them.
        """
        handles = handles or {}
        held = [handles.get(value) for value in function.parameters]
        key = function, is_loop_body, *((x.dtype, x.shape) if x else None for x in held)
        if key not in self._names:
            wider = dataclasses.replace(function, results=[*function.results, *kept])
            nodes = function.nodes if has_dead_values(function) else wider.pruned().nodes
            function = dataclasses.replace(function, nodes=nodes)
            definition, body = self._defined(function, handles, input_names, is_loop_body)
            stem = re.sub(r"^__inference_(.*)_\d+$", r"\1", function.name)
            # TensorFlow takes functions of one name, even in different graphs, to be the same.
            content = b"%d %b" % (
                len(self.bodies),
                definition.SerializeToString(deterministic=True),
            )
            number = int.from_bytes(hashlib.sha256(content).digest()[:6])
            name = re.sub(r"\W", "_", f"__inference_{stem}_{number}", flags=re.ASCII)
            self._names[key] = definition.signature.name = name
            self.bodies[name] = body
            if all(each.signature.name != name for each in self.library.function):
                self.library.function.append(definition)
        return self._names[key]

    def _defined(
        self, function: Function, handles: Handles, labels: Sequence[str], loops: bool
    ) -> tuple[Any, "BodyWriter"]:
        definition = messages.FunctionDef()
        signature = definition.signature
        body = BodyWriter(self, definition.node_def, handles, is_function=True)
        for index, value in enumerate(function.parameters):
            label = labels[index] if index < len(labels) else "input"
            body.edges[value] = body.names.argument(label)
            _declare(signature.input_arg.add(name=body.edges[value]), value, handles)
        shapes = [_shape_of(value) for value in function.parameters]
        definition.attr["_input_shapes"].CopyFrom(encode("list(shape)", shapes))
        outputs = [body.names.argument("output") for _ in function.results]
        body.add_all(function)
        for index, (output, value) in enumerate(zip(outputs, function.results, strict=True)):
            _declare(signature.output_arg.add(name=output), value, body.handles)
            # What a loop only hands on must stay bare, or its gradient keeps a copy for each step.
            is_bare = loops and value is function.parameters[index]
            definition.ret[output] = body.edges[value] if is_bare else body.result(value)
        signature.is_stateful = any(map(is_stateful, function.nodes))
        for effect in body.effects:
            signature.control_output.append(effect)
            definition.control_ret[effect] = effect
        return definition, body

    def counted(self, function: Function, is_body: bool) -> Function:
        """A loop's function with two more variables in front: a count of steps, and its limit."""
        if (function, is_body) not in self._counted:
            count, limit = Value(_COUNT), Value(_COUNT)
            nodes, results = function.nodes, function.results
            if is_body:
                one = _integer(1, "one")
                attrs = raw.AddV2.complete({"T": dtypes.int32})
                step = Node(raw.AddV2, [count, *one.outputs], attrs, "count")
                nodes, results = [*nodes, one, step], [*step.outputs, limit, *results]
            parameters = [count, limit, *function.parameters]
            self._counted[function, is_body] = Function(function.name, parameters, nodes, results)
        return self._counted[function, is_body]


class BodyWriter:
    """Writes nodes into a function's body or, without `is_function`, into a graph.

    `edges` has the spelling of each value; put the parameters there first.
    """

    def __init__(
        self,
        library: LibraryWriter,
        node_defs: Any,
        handles: Handles | None = None,
        is_function: bool = False,
    ) -> None:
        self.names = Names(each.name for each in node_defs)
        self.edges: dict[Value, str] = {}
        self.tensor_names: dict[Value, str] = {}  # As a graph spells them.
        self.handles = dict(handles or {})
        self.effects: list[str] = []
        self._library, self._node_defs, self._is_function = library, node_defs, is_function
        self.node_names: dict[Node, str] = {}
        self._references: set[Value] = set()
        self._returned: set[Value] = set()
        self._reads: list[str] = []  # The stateful nodes since the last effect.

    def add_all(self, function: Function, is_ordered: bool = True) -> None:
        """Write the nodes, with control edges that keep the stateful ones in their order."""
        # Where a value may be dead, an added edge would spread that; such graphs have their own.
        is_ordered = is_ordered and not has_dead_values(function)
        nodes = list(map(self._with_counter, function.nodes))
        for node in (each for group in nodes for each in group):
            self._name(node, self.names.node(node.name or node.op.name))
        for original, group in zip(function.nodes, nodes, strict=True):
            self.node_names[original] = self.node_names[group[-1]]
            kept = group[-1].outputs[len(group[-1].outputs) - len(original.outputs) :]
            for old, new in zip(original.outputs, kept, strict=True):
                self.edges[old], self.tensor_names[old] = self.edges[new], self.tensor_names[new]
        for node in (each for group in nodes for each in group):
            controls = [self.node_names[each] for each in node.controls if each in self.node_names]
            if is_ordered and is_stateful(node):
                controls += self._ordered(node)
            self._write(node, controls)

    def result(self, value: Value, name: str | None = None) -> str:
        """A tensor of its own with this value, which is ready only after all side effects."""
        is_fit = value.op == "Identity" and not self.effects and value not in self._returned
        if name is None and (is_fit or value.dtype is dtypes.resource):
            self._returned.add(value)
            return self.edges[value]
        node = Node(raw.Identity, [value], {"T": value.dtype}, "Identity")
        self._name(node, name or self.names.node(node.name))
        self._write(node, self.effects[-1:])
        return self.edges[node.outputs[0]]

    def _ordered(self, node: Node) -> list[str]:
        """Reads wait for the last effect, and an effect for that and for the reads since."""
        before = self.effects[-1:]
        if not has_effect(node):
            self._reads.append(self.node_names[node])
            return before
        before, self._reads = before + self._reads, []
        self.effects.append(self.node_names[node])
        return before

    def _with_counter(self, node: Node) -> list[Node]:
        """TensorFlow's gradient takes a loop's first two variables for its count and its limit."""
        if node.op.name not in ("While", "StatelessWhile") or _is_counted(node):
            return [node]
        bounds = [_integer(0, f"{node.name}/count"), _integer(-1, f"{node.name}/limit")]
        attrs = node.attrs | {
            "T": (dtypes.int32, dtypes.int32, *node.attrs["T"]),
            "cond": self._library.counted(node.attrs["cond"], False),
            "body": self._library.counted(node.attrs["body"], True),
        }
        inputs = [*(each.outputs[0] for each in bounds), *node.inputs]
        specs = [_COUNT, _COUNT, *node.outputs]
        return [*bounds, Node(node.op, inputs, attrs, node.name, node.controls, specs)]

    def _name(self, node: Node, name: str) -> None:
        self.node_names[node] = name
        arguments = node.op.signature.outputs
        for each, entry in zip(arguments, nest(arguments, node.attrs, node.outputs), strict=True):
            for position, value in enumerate(entry if each.is_list else [entry]):
                self.tensor_names[value] = f"{name}:{value.index}"
                inside = f"{name}:{each.name}:{position}"
                outside = self.tensor_names[value].removesuffix(":0")
                self.edges[value] = inside if self._is_function else outside
                if each.is_reference:
                    self._references.add(value)

    def _write(self, node: Node, controls: Sequence[str]) -> None:
        original, name = node, self.node_names[node]
        if GRADIENT_ATTR in node.attrs and not self.handles.keys().isdisjoint(node.inputs):
            node = self._on_values(node)
        op, attrs = self._stored_form(node)
        inputs = [self.edges[value] for value in node.inputs]
        inputs += [f"^{each}" for each in dict.fromkeys(controls)]
        written = node_def(
            op, name, inputs, attrs, lambda x: self._callee(node, x), self._library.strips_defaults
        )
        if node.outputs and self._references.isdisjoint(node.outputs):
            shapes = attrs["output_shapes"] if "cond" in attrs else map(_shape_of, node.outputs)
            written.attr["_output_shapes"].CopyFrom(encode("list(shape)", shapes))
        if GRADIENT_ATTR in attrs:
            label = self._library.gradient_name(original)
            written.attr["_gradient_op_type"].s = label.encode()
        if op.name == "VarHandleOp":
            self.handles[node.outputs[0]] = Spec(attrs["dtype"], attrs["shape"])
        elif op.name in ("Identity", "IdentityN", "While", "StatelessWhile"):
            pairs = zip(node.inputs, node.outputs, strict=True)
            self.handles |= {new: self.handles[old] for old, new in pairs if old in self.handles}
        self._node_defs.append(written)

    def _on_values(self, marker: Node) -> Node:
        """Readers expect the node that carries a custom gradient to take variables as values."""
        inputs = list(marker.inputs)
        for index, handle in enumerate(inputs):
            if (held := self.handles.get(handle)) is not None:
                read = Node(raw.ReadVariableOp, [handle], {"dtype": held.dtype}, "", specs=[held])
                self._name(read, self.names.node(f"{marker.name}/read"))
                self._write(read, [])
                inputs[index] = read.outputs[0]
        attrs = marker.attrs | {"T": tuple(value.dtype for value in inputs)}
        return Node(marker.op, inputs, attrs, marker.name)

    def _stored_form(self, node: Node) -> tuple[Op, Mapping[str, Any]]:
        op, attrs = node.op, node.attrs
        if op.name == "ReadVariableOp" and node.inputs[0] in self._references:
            return raw.Identity, {"T": attrs["dtype"]}
        arguments = [each for each in op.signature.inputs for _ in each.declared(attrs)]
        for argument, value in zip(arguments, node.inputs, strict=True):
            if argument.is_reference != (value in self._references):
                raise unimplemented(
                    f'the {op.name} node "{node.name}" cannot be stored: it mixes a TF1 reference '
                    "variable with a resource variable"
                )
        if op.name in _FORMS_OF:
            op = getattr(raw, _FORMS_OF[op.name][is_stateful(node)])
            shapes = _invariants(node) if "cond" in attrs else tuple(map(_shape_of, node.outputs))
            attrs = attrs | {"output_shapes": shapes}
        return op, attrs

    def _callee(self, node: Node, function: Function) -> str:
        handles = {}
        if node.op.name in _FORMS_OF:
            pairs = zip(reversed(node.inputs), reversed(function.parameters), strict=False)
            handles = {inner: self.handles[x] for x, inner in pairs if x in self.handles}
        is_loop_body = "cond" in node.attrs and function is node.attrs.get("body")
        return self._library.add(function, handles, is_loop_body=is_loop_body)


def graph_def(
    function: Function,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    writes_devices: bool = False,
) -> Any:
    """A graph with a Placeholder for each parameter, and an Identity for each result.

    Those nodes get the names given, which must be valid and distinct; any other node gives way.
    """
    graph = empty_graph()
    body = BodyWriter(LibraryWriter(graph.library), graph.node)
    body.names = Names([*input_names, *output_names])
    inputs = input_names or [body.names.node("input") for _ in function.parameters]
    outputs = output_names or [body.names.node("output") for _ in function.results]
    for name, value in zip(inputs, function.parameters, strict=True):
        attrs = {"dtype": value.dtype, "shape": value.shape}
        graph.node.append(node_def(raw.Placeholder, name, [], attrs))
        body.edges[value] = name
    body.add_all(function)
    for name, value in zip(outputs, function.results, strict=True):
        body.result(value, name)
    if writes_devices:
        devices = {name: node.device for node, name in body.node_names.items() if node.device}
        for written in graph.node:
            written.device = devices.get(written.name, "")
    return graph


def empty_graph() -> Any:
    return messages.GraphDef(versions={"producer": GRAPH_VERSION, "min_consumer": _OLDEST_READER})


def _integer(number: int, name: str) -> Node:
    return Node(raw.Const, [], {"value": np.array(number, np.int32), "dtype": dtypes.int32}, name)


def _shape_of(value: Value) -> Shape:
    """Every handle is a scalar here, but TensorFlow's to a TensorArray or a stack is a vector."""
    return None if value.dtype is dtypes.resource else value.shape


def _declare(argument: Any, value: Value, handles: Handles) -> None:
    argument.type = value.dtype.as_datatype_enum
    if (held := handles.get(value)) is not None:
        argument.handle_data.add(dtype=held.dtype.as_datatype_enum, shape=from_shape(held.shape))


def _behind_identities(value: Value) -> Value:
    while value.op == "Identity":
        value = value.inputs[0]
    return value


def _is_integer(value: Value, number: int) -> bool:
    known = value.constant
    return value.dtype is dtypes.int32 and known is not None and known.tolist() == number


def _is_counted(loop: Node) -> bool:
    if len(loop.inputs) < 2 or not all(map(_is_integer, loop.inputs, (0, -1))):
        return False
    body = loop.attrs["body"]
    step, limit = map(_behind_identities, body.results[:2])
    adds = step.op == "AddV2" and step.inputs[0] is body.parameters[0]
    return adds and _is_integer(step.inputs[1], 1) and limit is body.parameters[1]


def _invariants(loop: Node) -> tuple[Shape, ...]:
    """Shapes that hold at every step. Those of the outputs may hold only after the last."""
    body, shapes = loop.attrs["body"], []
    for start, parameter, result in zip(loop.inputs, body.parameters, body.results, strict=True):
        first, later = _shape_of(start), result.shape
        if _behind_identities(result) is parameter:
            shapes.append(first)
        elif first is None or later is None or len(first) != len(later):
            shapes.append(_shape_of(parameter))
        else:
            shapes.append(tuple(a if a == b else None for a, b in zip(first, later, strict=True)))
    return tuple(shapes)
