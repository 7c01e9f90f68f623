"""From NodeDefs and FunctionDefs to the IR. Only what the outputs need is ever looked at."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import OpError, exhausted, invalid, locate, unimplemented
from headrace._src.core import registry
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.signature import nest
from headrace._src.core.spec import Spec
from headrace._src.graph import attributes
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.graph.order import in_order, reachable
from headrace._src.graph.overridden import gradient_label, guard_of

GRAPH_VERSION = 2474  # What TensorFlow 2.22 writes.
PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
COMPONENT_OPS = ("_AllReduce", "_AllGather", "_Broadcast", "_OwnPart", "_Rank")
_INTERNAL_OPS = ("_Weight", "_Compiled", "_EmbedRows", "_Resource", "_Callback", *COMPONENT_OPS)
_BACK_EDGES = ("NextIteration", "RefNextIteration")
_STATEFUL_CALLS = ("StatefulPartitionedCall", "If", "While", "Case")
_SCALAR_PLACEHOLDERS_SINCE = 22  # Earlier producers wrote `[]` for an unknown shape.
_EDGE = re.compile(r"([^:]*)(?::([A-Za-z_]\w*))?(?::([0-9]{1,18}))?")


class Edge(NamedTuple):
    """An input as files spell it: `node`, `node:1` or, in a function, `node:argument:1`."""

    node: str
    argument: str | None
    position: int | None


def parse_edge(text: str) -> Edge:
    if ":" not in text:
        return Edge(text, None, None)
    if (match := _EDGE.fullmatch(text)) is None:
        raise invalid(f"{text!r:.200} is not the name of a tensor")
    return Edge(match[1], match[2], None if match[3] is None else int(match[3]))


def tensor_key(name: str) -> tuple[str, int]:
    """The node and output index of a tensor in a graph."""
    edge = parse_edge(name)
    if edge.argument:
        raise invalid(f"{name!r} is not the name of a tensor: write it as node:index")
    return edge.node, edge.position or 0


def source_name(text: str) -> str:
    """The node that an input, of data or of control, comes from."""
    return text.removeprefix("^").partition(":")[0]


def find_op(name: str) -> Op | None:
    """The op that a file means by this name. Our own internal ops are not for files."""
    return None if name in _INTERNAL_OPS else registry.find(name)


def index_nodes(node_defs: Iterable[Any]) -> dict[str, Any]:
    nodes = {}
    for node_def in node_defs:
        if node_def.name in nodes:
            raise invalid(f"two nodes are named {node_def.name!r}")
        nodes[node_def.name] = node_def
    return nodes


class Library:
    """A graph's functions, each converted when it is first called.

    `op_defs` are the ops as the graph's producer knew them, where its file records that.
    """

    def __init__(
        self, function_defs: Iterable[Any], producer: int, op_defs: Iterable[Any] = ()
    ) -> None:
        self.definitions = {each.signature.name: each for each in function_defs}
        self.producer = producer
        self.guards_gradients = False  # Off where the caller deals with custom gradients.
        self.keeps_devices = False  # A file's devices are those of the machine that wrote it.
        self._op_defs = op_defs
        self._converted: dict[Any, Function] = {}
        self._open: list[str] = []
        self._long_lists: dict[Any, int] = {}

    def count_list(self, name: str, bindings: Mapping[str, Any], length: int) -> None:
        """A few bytes can ask for a million tensors. A node that is converted again counts once."""
        if length > limits.LONG_LIST:
            self._long_lists[name, str(bindings)] = length
            if (total := sum(self._long_lists.values())) > limits.LISTED_TENSORS:
                raise exhausted(
                    f"the graph has {total:,} tensors in lists of over {limits.LONG_LIST:,}; "
                    f"the limit is {limits.LISTED_TENSORS:,}"
                )

    def may_ignore(self, op: str, name: str, value: Any) -> bool:
        """Whether an attribute that the op does not declare here is sure to change nothing."""
        if self.producer <= GRAPH_VERSION and attributes.is_stray(name, value):
            return True
        # The default of an attribute that is added to an op means what the op did before.
        declared = (each for op_def in self._op_defs if op_def.name == op for each in op_def.attr)
        return any(
            each.name == name and each.HasField("default_value") and each.default_value == value
            for each in declared
        )

    def missing_ops(self, node_defs: Iterable[Any]) -> dict[str, str]:
        """The ops we lack among these nodes and the functions they call, each with one node."""
        missing: dict[str, str] = {}
        pending, seen = [list(node_defs)], set()
        while pending:
            for node_def in pending.pop():
                op = None if node_def.op in self.definitions else find_op(node_def.op)
                called = [] if op else [node_def.op]
                if op and op.takes_context:
                    called = attributes.function_names(node_def)
                for name in called:
                    if name not in self.definitions:
                        missing.setdefault(name, node_def.name)
                    elif name not in seen:
                        seen.add(name)
                        pending.append(_needed_in(self.definitions[name], self))
        return missing

    def function(self, name: str, given: Mapping[str, Any]) -> Function:
        """The function with these values for its attributes."""
        definition = self.definitions[name]
        bindings = {
            each.name: given.get(each.name, each.default_value)
            for each in definition.signature.attr
        }
        key = name, *(value.SerializeToString(deterministic=True) for value in bindings.values())
        if key not in self._converted:
            if name in self._open:
                raise unimplemented(f"the function {name} calls itself")
            if len(self._open) >= limits.FUNCTION_DEPTH:
                raise exhausted(f"functions nest more than {limits.FUNCTION_DEPTH} deep")
            if len(self._converted) >= len(self.definitions) + limits.FUNCTION_VARIANTS:
                most = f"{limits.FUNCTION_VARIANTS:,} sets of attributes"
                raise exhausted(f"the functions are called with over {most}, which is the limit")
            self._open.append(name)
            try:
                self._converted[key] = _convert_function(definition, bindings, self)
            finally:
                self._open.pop()
        return self._converted[key]


def _declared_dtypes(argument: Any, bindings: Mapping[str, Any]) -> list[DType]:
    """The dtypes of one argument in a FunctionDef's signature."""
    for name in (argument.type_list_attr, argument.type_attr, argument.number_attr):
        if name and name not in bindings:
            raise invalid(f"the attribute {name!r} of the argument {argument.name!r} is missing")
    if argument.type_list_attr:
        return list(map(dtypes.from_number, bindings[argument.type_list_attr].list.type))
    number = bindings[argument.type_attr].type if argument.type_attr else argument.type
    count = bindings[argument.number_attr].i if argument.number_attr else 1
    return [dtypes.from_number(number)] * min(count, limits.NODE_COUNT)


def _needed_in(definition: Any, library: Library) -> list[Any]:
    """A function's nodes that its results or side effects need."""
    nodes = index_nodes(definition.node_def)
    roots = [*map(source_name, definition.ret.values()), *definition.control_ret.values()]
    for name, node_def in nodes.items():
        if node_def.op in library.definitions:
            has_effect = library.definitions[node_def.op].signature.is_stateful
        else:
            op = find_op(node_def.op)
            has_effect = bool(op and not op.removable) or node_def.op in _STATEFUL_CALLS
        if has_effect:
            roots.append(name)
    needed = reachable(
        roots, lambda name: map(source_name, nodes[name].input) if name in nodes else ()
    )
    return [node_def for name, node_def in nodes.items() if name in needed]


def _convert_function(definition: Any, bindings: Mapping[str, Any], library: Library) -> Function:
    name = definition.signature.name
    converter = Converter(library, bindings, prefix=f"{name}/")
    parameters = []
    for argument in definition.signature.input_arg:
        declared = _declared_dtypes(argument, bindings)
        library.count_list(f"{name}/{argument.name}", bindings, len(declared))
        # The shapes that a FunctionDef declares are not checked by anyone, so we do not use them.
        values = [Value(Spec(dtype, None)) for dtype in declared]
        converter.arguments[argument.name] = values
        parameters += values
    converter.add_all(_needed_in(definition, library))
    results: list[Value] = []
    for argument in definition.signature.output_arg:
        if argument.name not in definition.ret:
            raise invalid(f"the function {name} gives no value for its output {argument.name!r}")
        results += map(converter.dereferenced, converter.lookup(definition.ret[argument.name]))
    return Function(name, parameters, converter.nodes, results)


class Converter:
    """Turns the NodeDefs of one graph or function body into nodes."""

    def __init__(self, library: Library, bindings: Mapping[str, Any], prefix: str = "") -> None:
        self.library = library
        self.bindings = bindings
        self.prefix = prefix
        self.arguments: dict[str, list[Value]] = {}
        self.feeds: dict[tuple[str, int], Value] = {}
        self.nodes: list[Node] = []
        self._by_name: dict[str, Node] = {}
        self._called: dict[str, Any] = {}  # The FunctionDef of each node whose op is a function.
        self._referents: dict[Value, DType] = {}
        self._guarded: dict[Value, Value] = {}
        self._constant_bytes = 0

    def is_fed(self, text: str) -> bool:
        return bool(self.feeds) and not text.startswith("^") and tensor_key(text) in self.feeds

    def add_all(self, node_defs: Sequence[Any]) -> None:
        by_name = {node_def.name: node_def for node_def in node_defs}

        def is_back_edge(text: str) -> bool:
            source = by_name.get(source_name(text))
            return source is not None and source.op in _BACK_EDGES and not text.startswith("^")

        def sources(name: str) -> list[str]:
            is_merge = by_name[name].op.endswith("Merge")
            return [
                source_name(text)
                for text in by_name[name].input
                if not self.is_fed(text) and not (is_merge and is_back_edge(text))
            ]

        ordered = in_order(list(by_name), sources)
        if len(ordered) < len(by_name):
            stuck = next(itertools.filterfalse(set(ordered).__contains__, by_name))
            raise invalid(f'the graph has a cycle that is no loop, at or before the node "{stuck}"')
        open_loops = []
        for name in ordered:
            node_def = by_name[name]
            texts = [text for text in node_def.input if not text.startswith("^")]
            later = [node_def.op.endswith("Merge") and is_back_edge(text) for text in texts]
            try:
                node = self._add(node_def, texts, later)
            except OpError as error:
                raise locate(
                    error, f"{node_def.op}: ", f'\n  node:   "{self.prefix}{name}"'
                ) from None
            open_loops += [(node, index, text) for index, text in enumerate(texts) if later[index]]
        for merge, index, text in open_loops:
            (merge.inputs[index],) = self.lookup(text)

    def _add(self, node_def: Any, texts: list[str], later: list[bool]) -> Node:
        op, attrs = self.op_and_attrs(node_def)
        if op.name == "Const":
            self._constant_bytes += attrs["value"].nbytes
            limits.check_constant_size(self._constant_bytes, "the constants up to here")
        inputs: list[Any] = []
        for text, is_later in zip(texts, later, strict=True):
            inputs += [None] if is_later else self.lookup(text)
        names = [source_name(text) for text in node_def.input if text.startswith("^")]
        controls = [self._by_name[name] for name in names if name in self._by_name]
        arguments = [each for each in op.signature.inputs for _ in each.declared(attrs)]
        if len(inputs) != len(arguments):
            raise invalid(f"the node must have {len(arguments)} inputs, got {len(inputs)}")
        for index, (argument, dtype) in enumerate(
            zip(arguments, op.input_dtypes(attrs), strict=True)
        ):
            if inputs[index] is None:
                inputs[index] = Value(Spec(dtype, None))
            elif not argument.is_reference:
                inputs[index] = self.dereferenced(inputs[index], controls)
            if inputs[index].dtype is not dtype:
                wanted = "a reference" if argument.is_reference else dtype.name
                raise invalid(f"{argument.name} must be {wanted}, got {inputs[index].dtype.name}")
        declared = [(each, d) for each in op.signature.outputs for d in each.declared(attrs)]
        self.library.count_list(self.prefix + node_def.name, self.bindings, len(declared))
        node = self._by_name[node_def.name] = Node(
            op, inputs, attrs, self.prefix + node_def.name, controls
        )
        if self.library.keeps_devices:
            node.device = node_def.device
        self.nodes.append(node)
        for value, (argument, dtype) in zip(node.outputs, declared, strict=True):
            if argument.is_reference:
                value.shape = ()
                self._referents[value] = dtype
        if self.library.guards_gradients:
            guards, guarded = guard_of(node, gradient_label(node_def.op, node_def.attr))
            self.nodes += guards
            self._guarded |= guarded
        return node

    def op_and_attrs(self, node_def: Any) -> tuple[Op, dict[str, Any]]:
        given = attributes.resolved(node_def.attr, self.bindings)
        if node_def.op in self.library.definitions:
            self._called[node_def.name] = self.library.definitions[node_def.op], given
            function = self.library.function(node_def.op, given)
            inputs = [value.dtype for value in function.parameters]
            outputs = [value.dtype for value in function.results]
            call = raw.StatefulPartitionedCall
            return call, call.complete({"f": function, "Tin": inputs, "Tout": outputs})
        op = find_op(node_def.op)
        assert op is not None
        known = op.signature.attributes
        for name in given.keys() - known.keys():
            if self.library.may_ignore(op.name, name, given[name]):
                del given[name]
        attrs = op.complete(
            {
                name: name in known
                and attributes.decode(name, value, known[name].kind, self._named)
                for name, value in given.items()
            }
        )
        if op.name in ("Const", "HostConst"):
            held = dtypes.from_number(given["value"].tensor.dtype)
            if held is not attrs["dtype"]:
                raise invalid(f"the value must be {attrs['dtype'].name}, got {held.name}")
        is_old = self.library.producer < _SCALAR_PLACEHOLDERS_SINCE
        if op.name == "Placeholder" and is_old and attrs["shape"] == ():
            attrs["shape"] = None
        return op, attrs

    def _named(self, reference: Any) -> Function:
        given = attributes.resolved(reference.attr, self.bindings)
        return self.library.function(reference.name, given)

    def lookup(self, text: str) -> list[Value]:
        """The tensor with this name; in a function, a name may stand for a whole list."""
        edge = parse_edge(text)
        if not edge.argument and (fed := self.feeds.get((edge.node, edge.position or 0))):
            return [fed]
        position = edge.position
        if edge.node in self.arguments and not edge.argument:
            values = self.arguments[edge.node]
        elif edge.node not in self._by_name:
            raise invalid(f"the input {text!r} names no node")
        elif edge.argument:
            values = self._outputs_by_argument(edge.node).get(edge.argument, [])
        else:
            values, position = self._by_name[edge.node].outputs, position or 0
        if (position or 0) >= len(values):
            raise invalid(f"the node {edge.node!r} has no output {text!r}")
        if self._guarded:
            values = [self._guarded.get(value, value) for value in values]
        return values if position is None else [values[position]]

    def _outputs_by_argument(self, name: str) -> dict[str, list[Value]]:
        node = self._by_name[name]
        if name in self._called:
            definition, given = self._called[name]
            bindings = {each.name: each.default_value for each in definition.signature.attr} | given
            outputs = iter(node.outputs)
            return {
                each.name: [next(outputs) for _ in _declared_dtypes(each, bindings)]
                for each in definition.signature.output_arg
            }
        arguments = node.op.signature.outputs
        nested = zip(arguments, nest(arguments, node.attrs, node.outputs), strict=True)
        return {each.name: entry if each.is_list else [entry] for each, entry in nested}

    def dereferenced(self, value: Value, controls: Iterable[Node] = ()) -> Value:
        """What a TF1 reference holds at this point; any other value as it is."""
        if value not in self._referents:
            return value
        assert value.node
        attrs = _read_attrs(self._referents[value])
        self.nodes.append(Node(raw.ReadVariableOp, [value], attrs, value.node.name, controls))
        return self.nodes[-1].outputs[0]


@functools.cache
def _read_attrs(dtype: DType) -> dict[str, Any]:
    return raw.ReadVariableOp.complete({"dtype": dtype})
