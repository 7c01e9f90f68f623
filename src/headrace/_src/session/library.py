"""A graph's functions, and its nodes to and from NodeDefs."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import invalid, not_found
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.op import Op
from headrace._src.core.signature import REQUIRED
from headrace._src.core.spec import Spec
from headrace._src.formats import messages
from headrace._src.graph import encoding
from headrace._src.graph.exporter import LibraryWriter
from headrace._src.graph.importer import GRAPH_VERSION, Converter, Library, find_op
from headrace._src.graph.ir import Function
from headrace._src.session.operation import GraphTensor, Operation


def copy_of(message: Any, kind: str) -> Any:
    """Our own message with the same content. The given one may be of TensorFlow's class."""
    own = getattr(messages, kind)
    if not isinstance(message, own):
        return own.FromString(message.SerializeToString())
    copy = own()
    copy.CopyFrom(message)
    return copy


def edge_name(tensor: GraphTensor) -> str:
    return tensor.name if tensor.value_index else tensor.op.name


def _reader(functions: Iterable[Any]) -> Library:
    library = Library(functions, GRAPH_VERSION)
    library.guards_gradients = True
    return library


class GraphLibrary:
    def __init__(self) -> None:
        self.reader = _reader(())
        self.gradients: dict[str, str] = {}
        self.writer = LibraryWriter()
        self._written = 0  # How many of the writer's functions the reader has.

    @property
    def definitions(self) -> dict[str, Any]:
        return self.reader.definitions

    @contextlib.contextmanager
    def extended(self, functions: Iterable[Any], gradients: Iterable[Any] = ()) -> Iterator[None]:
        """Add copies of FunctionDefs and (function, gradient) names, unless the block fails."""
        before = dict(self.definitions), dict(self.gradients)
        try:
            for function in functions:
                self._add(copy_of(function, "FunctionDef"))
            for name, gradient in gradients:
                if (known := self.gradients.setdefault(name, gradient)) != gradient:
                    raise invalid(f"the function {name} already has the gradient {known}")
            yield
        except BaseException:
            self.reader = _reader(before[0].values())
            self.gradients = before[1]
            raise

    def remove(self, name: str) -> None:
        self.reader = _reader(x for key, x in self.definitions.items() if key != name)

    def _add(self, function: Any) -> None:
        name = function.signature.name
        if not name or find_op(name):
            raise invalid(f"a function cannot be named {name!r}: it needs a name that no op has")
        if self.definitions.setdefault(name, function) != function:
            raise invalid(f"the graph already has another function named {name!r}")

    def decoded(self, node_def: Any, producer: int = GRAPH_VERSION) -> tuple[Op, dict[str, Any]]:
        self.reader.producer = producer
        return Converter(self.reader, {}).op_and_attrs(node_def)

    def node_def(self, operation: Operation) -> Any:
        inputs = [*map(edge_name, operation._inputs), *(f"^{x.name}" for x in operation._controls)]
        op, attrs = operation._op, operation._attrs
        if op is None or operation._is_imported:
            written = messages.NodeDef(name=operation.name, op=operation.type, input=inputs)
            self._add_defaults(written, operation)
        else:
            written = encoding.node_def(
                op, operation.name, inputs, attrs, lambda each: self._name_of(operation, each)
            )
            if GRADIENT_ATTR in attrs:  # A reader must refuse, and not use the op's own gradient.
                written.attr["_gradient_op_type"].s = b"CustomGradient-unsaved"
        written.device = operation.device
        if operation._full_type is not None:
            written.experimental_type.CopyFrom(operation._full_type)
        for name, value in operation._stored.items():
            written.attr[name].CopyFrom(value)
        return written

    def _add_defaults(self, written: Any, operation: Operation) -> None:
        if (op := find_op(operation.type)) is not None:
            for name, (kind, default, _) in op.signature.attributes.items():
                if name not in operation._stored and default is not REQUIRED:
                    value = encoding.encode(kind, operation._attrs.get(name, default))
                    written.attr[name].CopyFrom(value)

    def _name_of(self, operation: Operation, function: Function) -> str:
        pairs = zip(reversed(operation._inputs), reversed(function.parameters), strict=False)
        held = {
            inner: Spec(x.op._attrs["dtype"], x._held_shape)
            for x, inner in pairs
            if x.op.type == "VarHandleOp"
        }
        is_loop_body = "cond" in operation._attrs and function is operation._attrs["body"]
        name = self.writer.add(function, held, is_loop_body=is_loop_body)
        for each in self.writer.library.function[self._written :]:
            self.definitions[each.signature.name] = each
            self._written += 1
        return name

    def set_attr(self, operation: Operation, name: str, value: Any) -> None:
        value = copy_of(value, "AttrValue")
        if not name.startswith("_"):
            changed = self.node_def(operation)
            changed.attr[name].CopyFrom(value)
            op, attrs = self.decoded(changed)
            sides = op.input_dtypes, op.output_dtypes
            if any(side(attrs) != side(operation._attrs) for side in sides):
                raise ValueError(f"{name} of {operation.name!r} cannot change: it fixes dtypes")
            operation._attrs = attrs
        if name == "_class":
            value.list.s[:] = sorted(set(value.list.s))
        operation._stored[name] = value
        if name == "_class" and not value.list.s:
            del operation._stored[name]

    def with_all_written(self, operations: Sequence[Operation]) -> list[Any]:
        """The FunctionDefs. One that was traced here gets its own only when its node is written."""
        for operation in operations:
            if operation._op and operation._op.takes_functions and not operation._is_imported:
                self.node_def(operation)
        return list(self.definitions.values())

    def graph_def(self, operations: Sequence[Operation], adds_shapes: bool = False) -> Any:
        graph = messages.GraphDef(versions={"producer": GRAPH_VERSION})
        for operation in operations:
            graph.node.append(self.node_def(operation))
            if adds_shapes and operation._outputs:
                shapes = encoding.encode("list(shape)", [x._dims for x in operation._outputs])
                graph.node[-1].attr["_output_shapes"].CopyFrom(shapes)
        if self.definitions:
            graph.versions.min_consumer = 12  # The first version that knows such functions.
            graph.library.function.extend(self.definitions.values())
        for name, gradient in self.gradients.items():
            graph.library.gradient.add(function_name=name, gradient_func=gradient)
        return graph

    def op_def(self, name: str) -> Any:
        if name in self.definitions:
            return copy_of(self.definitions[name].signature, "OpDef")
        if (op := find_op(name)) is None:
            raise not_found(f"there is no op or function named {name!r}")
        if hasattr(op, "op_def"):  # A user's op has the one that it was defined with.
            return copy_of(op.op_def, "OpDef")
        described = messages.OpDef(name=name, is_stateful=op.stateful)
        sides = (
            (op.signature.inputs, described.input_arg),
            (op.signature.outputs, described.output_arg),
        )
        for arguments, written in sides:
            for each in arguments:
                entry = written.add(
                    name=each.name, is_ref=each.is_reference, number_attr=each.count
                )
                if isinstance(each.type, dtypes.DType):
                    entry.type = each.type.as_datatype_enum
                elif each.is_list and not each.count:
                    entry.type_list_attr = each.type
                else:
                    entry.type_attr = each.type
        for key, (kind, default, _) in op.signature.attributes.items():
            entry = described.attr.add(name=key, type=kind.replace("bytes", "string"))
            if default is not REQUIRED:
                entry.default_value.CopyFrom(encoding.encode(kind, default))
        return described
