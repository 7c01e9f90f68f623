"""Turns a part of a graph into a FunctionDef, and calls one as an op."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.autodiff.splitting import call
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid, out_of_range
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.graph.importer import GRAPH_VERSION, Library
from headrace._src.graph.ir import Node, is_stateful
from headrace._src.graph.missing import refuse_missing
from headrace._src.passes.structure import structured
from headrace._src.session.describing import length_of
from headrace._src.session.function_hashes import hash_text
from headrace._src.session.graph import Graph
from headrace._src.session.library import copy_of
from headrace._src.session.operation import GraphTensor, Operation


def list_length(operation: Operation, argument_name: str) -> int:
    """How many tensors the operation has for one of its op's inputs or outputs."""
    signature = operation.op_def
    for argument in (*signature.input_arg, *signature.output_arg):
        if argument.name == argument_name:
            return length_of(argument, operation.node_def.attr)
    raise invalid(f"the op {operation.type} has no input or output named {argument_name!r}")


class _Names:
    """Outputs, inputs and nodes share one set of names. A clash takes `_0`, `_1` and so on."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def exactly(self, name: str) -> str:
        if name in self._taken:
            raise invalid(f"two outputs cannot both be named {name!r}")
        return self.node(name)

    def node(self, stem: str) -> str:
        name, number = stem, 0
        while name in self._taken:
            name, number = f"{stem}_{number}", number + 1
        self._taken.add(name)
        return name

    def argument(self, node_name: str) -> str:
        plain = re.sub(r"[^a-z0-9]", "_", node_name.lower())
        return self.node(plain.lstrip("_0123456789") or "unknown")


def _checked(graph: Graph, given: Sequence[Any], side: str, function: str) -> list[GraphTensor]:
    tensors = []
    for position, each in enumerate(given):
        where = f"{side} {position} of the function {function}"
        operation, index = (each.op, each.value_index) if isinstance(each, GraphTensor) else each
        if not isinstance(operation, Operation) or operation.graph is not graph:
            raise invalid(f"{where} must come from a node of the graph")
        count = len(operation._outputs)
        if not 0 <= index < count:
            raise out_of_range(
                f"{where} is output {index} of {operation.name!r}, which has {count}"
            )
        tensors.append(operation._outputs[index])
        if tensors[-1]._is_reference:
            raise invalid(f"{where} is a TF1 reference, which a function cannot take or return")
    return tensors


def to_function(
    graph: Graph,
    name: str,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    operations: Sequence[Operation] | None = None,
    output_names: Sequence[str] | None = None,
    control_outputs: Mapping[str, Operation] | None = None,
    description: str = "",
    appends_hash: bool = False,
) -> Any:
    """The FunctionDef. An input or an output is a tensor, or an operation and an index.

    operations: the body. Without them, it is every node but those that the inputs come from.
    """
    taken, given = _checked(graph, inputs, "input", name), _checked(graph, outputs, "output", name)
    if len(set(taken)) < len(taken):
        raise invalid(f"a tensor is listed twice among the inputs of the function {name}")
    if output_names is not None and len(output_names) != len(given):
        raise invalid(f"there are {len(given)} outputs, but {len(output_names)} names for them")
    if operations is None:
        providers = {each.op for each in taken}
        operations = [each for each in graph.get_operations() if each not in providers]
    if not all(isinstance(each, Operation) and each.graph is graph for each in operations):
        raise invalid(f"the body of the function {name} must be nodes of the graph")
    writer = _Writer(name, description)
    writer.declare(taken, given, output_names)
    writer.add_body(list(dict.fromkeys(operations)))
    function = writer.finish(given, control_outputs or {})
    if appends_hash:
        function.signature.name = ""
        function.signature.name = f"{name}_{hash_text(function)}"
    return function


class _Writer:
    def __init__(self, name: str, description: str) -> None:
        self._function = messages.FunctionDef(signature={"name": name, "description": description})
        self._names = _Names()
        self._edges: dict[GraphTensor, str] = {}
        self._nodes: dict[Operation, str] = {}
        self._providers: dict[Operation, str] = {}

    def declare(
        self,
        inputs: Sequence[GraphTensor],
        outputs: Sequence[GraphTensor],
        output_names: Sequence[str] | None,
    ) -> None:
        names, signature = self._names, self._function.signature
        for index, tensor in enumerate(outputs):
            name = (
                names.exactly(output_names[index])
                if output_names
                else names.argument(tensor.op.name)
            )
            signature.output_arg.add(name=name, type=tensor.dtype.as_datatype_enum)
        for index, tensor in enumerate(inputs):
            name = self._edges[tensor] = names.argument(tensor.op.name)
            self._providers.setdefault(tensor.op, name)
            signature.input_arg.add(name=name, type=tensor.dtype.as_datatype_enum)
            if "shape" in tensor.op._stored and tensor.dtype is not dtypes.resource:
                stated = self._function.arg_attr[index].attr["_output_shapes"]
                stated.list.shape.append(tensor.op._stored["shape"].shape)
            for key, value in tensor.op._stored.items():
                if key.startswith("_"):
                    self._function.arg_attr[index].attr[key].CopyFrom(value)

    def add_body(self, operations: Sequence[Operation]) -> None:
        node_defs = [each.node_def for each in operations]
        for operation, node_def in zip(operations, node_defs, strict=True):
            name = node_def.name = self._nodes[operation] = self._names.node(operation.name)
            spellings = (
                f"{name}:{argument.name}:{position}"
                for argument in operation.op_def.output_arg
                for position in range(length_of(argument, node_def.attr))
            )
            for tensor, spelling in zip(operation._outputs, spellings, strict=False):
                self._edges.setdefault(tensor, spelling)
        for operation, node_def in zip(operations, node_defs, strict=True):
            user = f"the node {operation.name!r}"
            node_def.input[:] = [self._edge(each, user) for each in operation._inputs]
            for control in operation._controls:
                if (source := self._nodes.get(control) or self._providers.get(control)) is None:
                    raise invalid(f"{user} waits for {control.name!r}, {self._outside()}")
                node_def.input.append(f"^{source}")
            self._declare_open_attrs(operation, node_def)
            self._function.node_def.append(node_def)
            self._function.signature.is_stateful |= _is_stateful(operation)

    def _outside(self) -> str:
        return f"which is neither an input of {self._function.signature.name} nor in its body"

    def _edge(self, tensor: GraphTensor, user: str) -> str:
        if tensor not in self._edges:
            raise invalid(f"{user} needs {tensor.name!r}, {self._outside()}")
        return self._edges[tensor]

    def _declare_open_attrs(self, operation: Operation, node_def: Any) -> None:
        declared = self._function.signature.attr
        for key in sorted(node_def.attr):
            name = node_def.attr[key].placeholder
            if name and all(each.name != name for each in declared):
                kinds = {each.name: each.type for each in operation.op_def.attr}
                if key not in kinds:
                    raise invalid(f"the op {operation.type} has no attribute {key!r} to leave open")
                declared.add(name=name, type=kinds[key])

    def finish(self, outputs: Sequence[GraphTensor], controls: Mapping[str, Operation]) -> Any:
        function = self._function
        for argument, tensor in zip(function.signature.output_arg, outputs, strict=True):
            function.ret[argument.name] = self._edge(tensor, f"the output {argument.name!r}")
        for name, operation in controls.items():
            if operation not in self._nodes:
                raise invalid(f"the control output {name!r} is not in the body")
            function.control_ret[name] = self._nodes[operation]
        function.signature.control_output.extend(sorted(controls))
        return function


def _is_stateful(operation: Operation) -> bool:
    if operation._op is None:
        return operation.op_def.is_stateful
    is_input = operation.type.startswith("Placeholder")  # Stateful only for our own passes.
    return not is_input and is_stateful(Node(operation._op, (), operation._attrs, "", specs=()))


def add_function(graph: Graph, function: Any, gradient: Any = None) -> None:
    """Copy a FunctionDef, and that of its gradient, into a graph. Its name is then an op's."""
    if function is None:
        raise invalid("the function must be a FunctionDef, got None")
    graph._check_not_finalized()
    functions = [function] if gradient is None else [function, gradient]
    links = [(function.signature.name, each.signature.name) for each in functions[1:]]
    with graph._lock, graph._library.extended(functions, links):
        pass


def functions_of(graph: Graph) -> list[Any]:
    """Copies of the graph's FunctionDefs."""
    return list(graph.as_graph_def().library.function)


def call_function(
    function: Any,
    arguments: Sequence[Any],
    attrs: Mapping[str, Any] | None = None,
    callees: Sequence[Any] = (),
) -> list[Tensor]:
    """The results of a FunctionDef: at once, in a trace or in a graph. `attrs` holds AttrValues."""
    name, tensors = function.signature.name, list(map(convert, arguments))
    if isinstance(graph := current_trace(), Graph):
        for each in (*callees, function):
            add_function(graph, each)
        inputs = list(map(graph._tensor_for, tensors))
        return list(graph.create_op(name, inputs, attrs=attrs).outputs)
    library = Library([function, *callees], GRAPH_VERSION)
    refuse_missing(library.missing_ops([messages.NodeDef(name=name, op=name)]))
    given = {key: copy_of(value, "AttrValue") for key, value in (attrs or {}).items()}
    body = structured(library.function(name, given))
    wanted, found = [x.dtype for x in body.parameters], [x.dtype for x in tensors]
    if wanted != found:
        raise invalid(f"the function {name} takes {wanted}, got {found}")
    return call(body, tensors)
