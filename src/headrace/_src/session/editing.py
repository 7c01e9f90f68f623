"""Adds one node under its exact name, and changes nodes that are in their graph."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.dtypes import _REFERENCE_OFFSET, Array
from headrace._src.base.errors import OpError, invalid, locate, out_of_range
from headrace._src.core.context import Context, Resources
from headrace._src.core.spec import Shape, describe
from headrace._src.engine.program import Program
from headrace._src.graph.importer import PLACEHOLDERS, find_op
from headrace._src.graph.ir import is_stateful
from headrace._src.graph.missing import _lacking, refuse_missing
from headrace._src.graph.tracing import refine
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.session import naming
from headrace._src.session.cutting import cut, needed
from headrace._src.session.describing import as_refusal, described
from headrace._src.session.graph import Graph
from headrace._src.session.importing import append_named
from headrace._src.session.operation import GraphTensor, Operation


def output_of(operation: Operation, index: int) -> GraphTensor:
    count = len(operation._outputs)
    if not 0 <= index < count:
        raise out_of_range(f"{operation.name!r} has {count} outputs, so none at {index}")
    return operation._outputs[index]


def check_member(graph: Graph, *items: GraphTensor | Operation) -> None:
    for each in items:
        if each.graph is not graph:
            raise invalid(f"{each.name!r} belongs to another graph")


def _imply(node_def: Any, op_def: Any, groups: Sequence[Any]) -> None:
    """Add the dtypes and lengths that the inputs tell."""
    attrs = node_def.attr
    if len(groups) != len(op_def.input_arg):
        raise invalid(f"the op takes {len(op_def.input_arg)} inputs, got {len(groups)}")
    for argument, group in zip(op_def.input_arg, groups, strict=True):
        is_list = bool(argument.number_attr or argument.type_list_attr)
        if is_list != isinstance(group, list):
            wanted, found = ("a list", "one tensor")[:: 1 if is_list else -1]
            raise invalid(f"{argument.name} must be {wanted}, got {found}")
        numbers = [each.dtype.as_datatype_enum for each in (group if is_list else [group])]
        if argument.number_attr and argument.number_attr not in attrs:
            attrs[argument.number_attr].i = len(numbers)
        if argument.type_attr and argument.type_attr not in attrs and numbers:
            attrs[argument.type_attr].type = numbers[0]
        if argument.type_list_attr and argument.type_list_attr not in attrs:
            attrs[argument.type_list_attr].list.type[:] = numbers
            attrs[argument.type_list_attr].list.SetInParent()


def _checked(graph: Graph, node_def: Any, groups: Sequence[Any]) -> Operation:
    name, kind = node_def.name, node_def.op
    if not naming.is_valid(name):
        raise invalid("that is not a valid name for a node")
    if name in graph._by_name:
        raise invalid("the graph already has a node of that name")
    if not (find_op(kind) or kind in graph._library.definitions):
        refuse_missing({kind: name} if kind in _lacking() else {}, can_cut=False)
        raise invalid("there is no op or function of that type")
    if graph._needs_shape_rules and not getattr(find_op(kind), "shape_function", True):
        raise invalid("the op has no shape function, so it can only run eagerly")
    inputs = [x for each in groups for x in (each if isinstance(each, list) else [each])]
    check_member(graph, *inputs)
    _imply(node_def, graph._library.op_def(kind), groups)
    operation = described(graph, node_def, inputs, name, is_strict=True)
    if operation._fault and (refusal := as_refusal(operation._fault)) is not operation._fault:
        raise refusal
    return operation


def add_node(
    graph: Graph, node_def: Any, groups: Sequence[Any], controls: Sequence[Operation]
) -> Operation:
    """`groups` has a tensor, or a list of them, for each input of the op. It keeps `node_def`."""
    with graph._lock:
        graph._settle()
        try:
            check_member(graph, *controls)
            operation = _checked(graph, node_def, groups)
        except OpError as error:
            raise locate(error, f"{node_def.op}: ", f'\n  node:   "{node_def.name}"') from None
        operation._controls = list(dict.fromkeys(controls))
        append_named(graph, operation)
    return operation


def _merged(tensor: GraphTensor, shape: Shape) -> Shape:
    try:
        return merge_shapes(tensor._dims, shape)
    except OpError:
        shapes = f"{describe(tensor._dims)}, which does not fit {describe(shape)}"
        raise invalid(f"{tensor.name!r} has the shape {shapes}") from None


def state_shape(tensor: GraphTensor, shape: Shape) -> None:
    """Add to what is known of a shape. It must not contradict that."""
    refine(tensor, _merged(tensor, shape))


def constant_value(tensor: GraphTensor) -> Array | None:
    """The value, if it depends on no feed and no state."""
    if tensor.value.constant is not None and not tensor.graph._edits:  # Else it may be stale.
        return tensor.value.constant
    operations = needed((), [tensor.op])
    if any(each._op is None or each.type in PLACEHOLDERS for each in operations):
        return None
    function = cut((), [tensor], operations)
    if any(map(is_stateful, function.nodes)):
        return None
    return Program(function, resources := Resources(), "never", False)(Context(resources), [])[0]


def _describe_again(operation: Operation, node_def: Any) -> None:
    """A change may take several calls, so a node that makes no sense yet fails only in a run."""
    graph = operation.graph
    operation._stored, operation._is_imported = dict(node_def.attr), True
    graph._edits += 1
    try:
        fresh = described(graph, node_def, operation._inputs, operation.name)
    except OpError as error:
        operation._fault = locate(error, f"{operation.type}: ", f'\n  node:   "{operation.name}"')
        return
    graph._behind.pop(fresh, None)
    pairs = list(zip(operation._outputs, fresh._outputs, strict=False))
    if len(pairs) < len(operation._outputs) or any(
        old.dtype is not new.dtype and old._consumers for old, new in pairs
    ):
        operation._fault = invalid(f"{operation.name!r} no longer has the outputs that are used")
        return
    operation._op, operation._attrs, operation._fault = fresh._op, fresh._attrs, fresh._fault
    for old, new in pairs:
        old._dtype = old.value.dtype = new.dtype
        old.value.shape, old.value.constant = new.value.shape, new.value.constant
        old.value.partial = new.value.partial
    for added in fresh._outputs[len(pairs) :]:
        added._op = operation
        operation._outputs.append(added)
        graph._tensors[added.value] = added


def change_attribute(operation: Operation, name: str, value: Any) -> None:
    """`value` is an AttrValue, or None to remove the attribute."""
    with operation.graph._lock:
        node_def = operation.node_def
        if value is not None:
            node_def.attr[name].CopyFrom(value)
        elif name in node_def.attr:
            del node_def.attr[name]
        _describe_again(operation, node_def)


def change_input(operation: Operation, index: int, source: GraphTensor) -> None:
    check_member(operation.graph, source)
    with operation.graph._lock:
        count = len(operation._inputs)
        if not 0 <= index < count:
            raise out_of_range(f"{operation.name!r} has {count} inputs, so none at {index}")
        old = operation._inputs[index]
        _merged(source, old._dims)
        if source.dtype is not old.dtype:
            raise invalid(f"the input must be {old.dtype.name}, got {source.dtype.name}")
        old._consumers.remove(operation)
        source._consumers.append(operation)
        operation._inputs[index] = source
        _describe_again(operation, operation.node_def)


def add_loop_input(operation: Operation, source: GraphTensor) -> None:
    """One more loop variable for a While, whose attributes already say so or soon will."""
    check_member(operation.graph, source)
    with operation.graph._lock:
        node_def = operation.node_def
        operation._inputs.append(source)
        source._consumers.append(operation)
        _describe_again(operation, node_def)


def remove_control_inputs(operation: Operation) -> None:
    with operation.graph._lock:
        for each in operation._controls:
            each._control_outputs.remove(operation)
        operation._controls = []
        operation.graph._edits += 1


def dtype_number(tensor: GraphTensor) -> int:
    """The number of its dtype, which for a TF1 reference is that of a reference."""
    return tensor.dtype.as_datatype_enum + _REFERENCE_OFFSET * tensor._is_reference
