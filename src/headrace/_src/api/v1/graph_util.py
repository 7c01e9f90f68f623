"""Edits to a GraphDef: cutting out a part, dropping what only training needs, and freezing."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.formats import messages
from headrace._src.formats.tensors import from_array
from headrace._src.graph.importer import source_name
from headrace._src.graph.order import reachable

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_PASSING = ("Identity", "Enter", "Switch")
# For each op that calls functions: the attribute with the arguments' dtypes, how many inputs come
# before the arguments, and the attributes with the functions.
_CALLS = {
    **dict.fromkeys(["If", "StatelessIf"], ("Tin", 1, ["then_branch", "else_branch"])),
    **dict.fromkeys(["Case", "StatelessCase"], ("Tin", 1, ["branches"])),
    **dict.fromkeys(["While", "StatelessWhile"], ("T", 0, ["cond", "body"])),
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], ("Tin", 0, ["f"])),
}


def _like(graph_def: Any, nodes: Iterable[Any]) -> Any:
    return messages.GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)


def _colocated(node: Any) -> list[str]:
    found = node.attr["_class"].list.s if "_class" in node.attr else ()
    return [each.decode().removeprefix("loc:@") for each in found]


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """The nodes that these depend on, in their order."""
    if not isinstance(graph_def, messages.GraphDef):
        raise TypeError(f"graph_def must be a GraphDef, got {type(graph_def).__name__}")
    if isinstance(dest_nodes, str):
        raise TypeError(f"dest_nodes must be a list of names, got the string {dest_nodes!r}")
    nodes = {node.name: node for node in graph_def.node}
    for name in dest_nodes:
        if name not in nodes:
            raise AssertionError(f"{name} is not in graph")  # TensorFlow's class and words.

    def sources(name: str) -> list[str]:
        named = [*map(source_name, nodes[name].input), *_colocated(nodes[name])]
        return [each for each in named if each in nodes]

    kept = reachable(dest_nodes, sources)
    return _like(graph_def, (node for node in graph_def.node if node.name in kept))


def remove_training_nodes(input_graph: Any, protected_nodes: Sequence[str] | None = None) -> Any:
    """Without CheckNumerics, and without the Identity nodes that no control edge touches."""
    protected = set(protected_nodes or ())
    checks = {x.name for x in input_graph.node if x.op == "CheckNumerics"} - protected
    result = _like(input_graph, input_graph.node)
    for node in result.node:
        node.input[:] = [x for x in node.input if x[0] != "^" or x[1:] not in checks]
        protected.update(x[1:] for x in node.input if x[0] == "^")
        protected.update(_colocated(node))
        if node.name not in checks and any(x[0] == "^" for x in node.input):
            protected.add(node.name)
    stand_ins = {
        node.name: node.input[0]
        for node in result.node
        if node.name in checks or (node.op == "Identity" and node.name not in protected)
    }
    for node in result.node:
        for position, edge in enumerate(node.input):
            while (name := source_name(edge)) in stand_ins:
                edge = stand_ins[name]
            node.input[position] = edge
    return _like(result, (node for node in result.node if node.name not in stand_ins))


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Sequence[str] | None = None,
    variable_names_blacklist: Sequence[str] | None = None,
) -> Any:
    """The part that the outputs need, with each variable's value in the session as a constant."""
    graph_def = extract_sub_graph(input_graph_def, output_node_names)
    chosen = [
        node
        for node in graph_def.node
        if node.op in VARIABLES and node.name not in (variable_names_blacklist or ())
        if variable_names_whitelist is None or node.name in variable_names_whitelist
    ]
    values = sess.run([_read(sess.graph, node) for node in chosen]) if chosen else []
    pairs = zip(chosen, values, strict=True)
    freeze(
        graph_def, {x.name: (value, dtypes.as_dtype(x.attr["dtype"].type)) for x, value in pairs}
    )
    return graph_def


def freeze(graph_def: Any, values: dict[str, tuple[Any, dtypes.DType]]) -> None:
    """Turn these variables, or placeholders for their handles, into constants."""
    frozen = {}
    for node in [each for each in graph_def.node if each.name in values]:
        value, dtype = values[node.name]
        if node.op in ("VarHandleOp", "Placeholder"):
            frozen[node.name, 0] = dtype.as_datatype_enum
        _become(node, "Const", dtype=dtype.as_datatype_enum)
        del node.input[:]
        node.attr["value"].tensor.CopyFrom(from_array(value, dtype))
    _Freezer(graph_def.library).change(graph_def.node, frozen, is_function=False)


def _read(graph: Any, node: Any) -> Any:
    tensor = graph.as_graph_element(f"{node.name}:0")
    if node.op != "VarHandleOp":
        return tensor
    if (snapshot := getattr(tensor, "_fetched_as", None)) is not None:
        return snapshot
    try:
        return graph.get_tensor_by_name(f"{node.name}/Read/ReadVariableOp:0")
    except KeyError:
        with graph.as_default():
            return raw.ReadVariableOp(tensor, dtype=dtypes.as_dtype(node.attr["dtype"].type))


def _become(node: Any, op: str, **types: int) -> None:
    node.op = op
    node.ClearField("attr")
    for name, kind in types.items():
        node.attr[name].type = kind


def _key(edge: str) -> tuple[str, int]:
    """For an edge as a graph or a function spells it."""
    name, *rest = edge.split(":")
    return name, 1 if rest[:1] == ["output_true"] else int(rest[-1]) if rest else 0


class _Freezer:
    """Follows handles that have become values, through functions too, and changes their users."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._made: dict[Any, str] = {}

    def change(self, nodes: Any, frozen: dict[tuple[str, int], int], is_function: bool) -> None:
        pending = list(nodes)
        while found := [x for x in pending if any(_key(edge) in frozen for edge in x.input)]:
            # A user is changed once, so those that only pass a handle on go first.
            node = next((x for x in found if x.op in _PASSING), found[0])
            hands_on = any(x.op in (*_PASSING, *_CALLS, "IdentityN") for x in found)
            batch = [node] if hands_on else found
            for each in batch:
                kinds = {i: frozen[_key(x)] for i, x in enumerate(each.input) if _key(x) in frozen}
                self._change_user(each, kinds, frozen, nodes, is_function)
            done = {each.name for each in batch}
            pending = [each for each in pending if each.name not in done]

    def _change_user(
        self, node: Any, kinds: dict[int, int], frozen: Any, nodes: Any, is_function: bool
    ) -> None:
        node.attr.pop("_output_shapes", None)
        if node.op in _CALLS:
            types, skipped, functions = _CALLS[node.op]
            kinds = {position - skipped: kind for position, kind in kinds.items()}
            for position, kind in kinds.items():
                node.attr[types].list.type[position] = kind
                if "body" in functions:
                    frozen[node.name, position] = kind
                    if shapes := node.attr["output_shapes"].list.shape:
                        shapes[position].CopyFrom(messages.TensorShapeProto(unknown_rank=True))
            node.attr.pop("_read_only_resource_inputs", None)
            for name in functions:
                for callee in node.attr[name].list.func or [node.attr[name].func]:
                    callee.name = self._function(callee.name, kinds)
        elif node.op in _PASSING:
            node.attr["T"].type = frozen[node.name, 0] = frozen[node.name, 1] = kinds[0]
        elif node.op == "IdentityN":
            for position, kind in kinds.items():
                node.attr["T"].list.type[position] = frozen[node.name, position] = kind
        elif node.op == "ReadVariableOp":
            _become(node, "Identity", T=kinds[0])
        elif node.op == "VariableShape":
            _become(node, "Shape", T=kinds[0], out_type=node.attr["out_type"].type)
        elif node.op == "ResourceGatherNd":
            _become(node, "GatherNd", Tparams=kinds[0], Tindices=node.attr["Tindices"].type)
        elif node.op == "ResourceGather":
            batches, integer = node.attr["batch_dims"].i, dtypes.int32.as_datatype_enum
            indices = node.attr["Tindices"].type
            _become(node, "GatherV2", Tparams=kinds[0], Tindices=indices, Taxis=integer)
            node.attr["batch_dims"].i = batches
            axis = nodes.add(name=f"{node.name}/axis")
            _become(axis, "Const", dtype=integer)
            axis.attr["value"].tensor.CopyFrom(from_array(batches, dtypes.int32))
            node.input.insert(2, f"{axis.name}:output:0" if is_function else axis.name)
        else:
            raise ValueError(
                f'the {node.op} node "{node.name}" needs a variable, so that cannot be frozen; '
                "leave the variable out with variable_names_blacklist"
            )

    def _function(self, name: str, kinds: dict[int, int]) -> str:
        """A copy of the function that takes values at these positions."""
        if (key := (name, *kinds.items())) in self._made:
            return self._made[key]
        functions = self._library.function
        function = copy.deepcopy(next(x for x in functions if x.signature.name == name))
        function.attr.pop("_input_shapes", None)
        frozen = {}
        for position, kind in kinds.items():
            argument = function.signature.input_arg[position]
            argument.type = frozen[argument.name, 0] = kind
            argument.ClearField("handle_data")
            function.arg_attr.pop(position, None)
        reads = [node for node in function.node_def if node.op == "ReadVariableOp"]
        self.change(function.node_def, frozen, is_function=True)
        renamed = {f"{x.name}:value:0": f"{x.name}:output:0" for x in reads if x.op == "Identity"}
        for node in function.node_def:
            node.input[:] = [renamed.get(edge, edge) for edge in node.input]
        for output in function.signature.output_arg:
            edge = function.ret[output.name]
            function.ret[output.name] = renamed.get(edge, edge)
            if _key(edge) in frozen:
                output.type = frozen[_key(edge)]
                output.ClearField("handle_data")
        function.signature.name = self._made[key] = f"{name}_frozen_{len(functions)}"
        functions.append(function)
        return self._made[key]
