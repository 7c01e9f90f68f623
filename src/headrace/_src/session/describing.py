"""Makes an operation from a NodeDef, checked and with its outputs, but not yet in its graph."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import OpError, UnimplementedError, invalid, not_found
from headrace._src.core.op import Op
from headrace._src.core.spec import Spec
from headrace._src.graph.encoding import encode
from headrace._src.graph.importer import GRAPH_VERSION, find_op
from headrace._src.graph.ir import Value
from headrace._src.graph.missing import _lacking, refuse_missing
from headrace._src.session.inference import add_outputs
from headrace._src.session.operation import GraphTensor, Operation

_OUTPUT_LISTS = ("output_types", "component_types", "Tout", "dtypes")


def described(
    graph: Any,
    node_def: Any,
    inputs: Sequence[Any],
    name: str,
    producer: int = GRAPH_VERSION,
    is_strict: bool = False,
) -> Operation:
    """`is_strict` refuses shapes that cannot agree, which otherwise fail when they run."""
    library = graph._library
    operation = Operation(graph, node_def.op, None, {}, inputs)
    operation._name, operation._device, operation._is_imported = name, node_def.device, True
    operation._stored = dict(node_def.attr)
    try:
        lacking = library.reader.missing_ops([node_def])
        if node_def.op in lacking and node_def.op not in _lacking():
            raise not_found(f"there is no op or function named {node_def.op!r}")
        refuse_missing(lacking)
        if not any(value.placeholder for value in node_def.attr.values()):
            operation._op, operation._attrs = library.decoded(node_def, producer)
        else:
            raise UnimplementedError(None, None, f"{name!r} has an attribute that is left open")
    except UnimplementedError as error:
        operation._fault = error
        for dtype in _stated_dtypes(node_def):
            add_opaque_output(operation, dtype)
        return operation
    _check_inputs(operation)
    if node_def.op == "Placeholder":  # Old producers wrote an unknown shape as a scalar's.
        operation._stored["shape"] = encode("shape", operation._attrs["shape"])
    node = add_outputs(operation)
    if node.fault and is_strict:
        raise node.fault
    graph._behind[operation] = node
    return operation


def length_of(argument: Any, attrs: Any) -> int:
    """How many tensors an argument of an OpDef stands for, with these AttrValues."""
    if argument.type_list_attr:
        return len(attrs[argument.type_list_attr].list.type)
    return attrs[argument.number_attr].i if argument.number_attr else 1


def argument_length(op_def: Any, side: str, name: str, attrs: Any) -> int:
    """The same for an argument by name. `side` is "input" or "output"."""
    for argument in getattr(op_def, f"{side}_arg"):
        if argument.name == name:
            return length_of(argument, attrs)
    raise invalid(f"the op {op_def.name} has no {side} named {name!r}")


def as_refusal(error: OpError) -> OpError:
    """In a node that a program describes, a dtype that the op does not take is a mistake."""
    is_mistake = isinstance(error, UnimplementedError) and (
        " may be " in error.message or "no dtype with" in error.message
    )
    return invalid(error.message) if is_mistake else error


def add_opaque_output(operation: Operation, dtype: DType) -> None:
    value = Value(Spec(dtype, None), None, len(operation._outputs))
    operation._outputs.append(GraphTensor(value, operation))


def _stated_dtypes(node_def: Any) -> list[DType]:
    """The outputs of a node that we cannot run, as far as its attributes tell."""
    attrs = node_def.attr
    op = find_op(node_def.op)
    try:
        if op is None:
            listed = next((attrs[name].list.type for name in _OUTPUT_LISTS if name in attrs), ())
            is_source = "Dataset" in node_def.op or node_def.op.startswith("Iterator")
            return [] if is_source else list(map(dtypes.from_number, listed))
        known: dict[str, Any] = {name: x.default for name, x in op.signature.attributes.items()}
        for name, value in attrs.items():
            if (field := value.WhichOneof("value")) == "list":
                known[name] = tuple(map(dtypes.from_number, value.list.type))
            elif field in ("type", "i"):
                known[name] = value.i if field == "i" else dtypes.from_number(value.type)
        found = [dtype for each in op.signature.outputs for dtype in each.declared(known)]
    except (UnimplementedError, TypeError):
        return []
    return [each if isinstance(each, DType) else dtypes.float32 for each in found]


def _check_inputs(operation: Operation) -> None:
    assert operation._op
    wanted = [
        (each, dtype)
        for each in operation._op.signature.inputs
        for dtype in each.declared(operation._attrs)
    ]
    if len(wanted) != len(operation._inputs):
        raise invalid(f"the node must have {len(wanted)} inputs, got {len(operation._inputs)}")
    for (argument, dtype), tensor in zip(wanted, operation._inputs, strict=True):
        if tensor is None:
            continue
        if tensor.op._op is None and tensor.op._is_imported and not tensor._consumers:
            # Of an op that we lack, only those who take an output know its dtype.
            tensor._dtype = tensor.value.dtype = dtype
        elif tensor.dtype is not dtype and tensor.op._op is not None:
            raise invalid(f"{argument.name} must be {dtype.name}, got {tensor.dtype.name}")
        elif argument.is_reference and not tensor._is_reference and tensor.op._op is not None:
            raise invalid(f"{argument.name} must be a reference, and {tensor.name!r} is none")


def add_implied_attrs(node_def: Any, op: Op, inputs: Sequence[GraphTensor]) -> None:
    """Add the dtypes and lengths that the inputs tell, where they are not given."""
    attrs, arguments = node_def.attr, op.signature.inputs

    def stated_length(argument: Any) -> int | None:
        if not argument.is_list:
            return 1
        if (key := argument.count or argument.type) not in attrs:
            return None
        return attrs[key].i if argument.count else len(attrs[key].list.type)

    lengths = list(map(stated_length, arguments))
    rest = (len(inputs) - sum(filter(None, lengths))) // max(lengths.count(None), 1)
    start = 0
    for argument, length in zip(arguments, lengths, strict=True):
        members = inputs[start : start + (max(rest, 0) if length is None else length)]
        start += len(members)
        if argument.count and argument.count not in attrs:
            attrs[argument.count].i = len(members)
        if isinstance(argument.type, str) and argument.type not in attrs:
            if argument.is_list and not argument.count:
                attrs[argument.type].CopyFrom(encode("list(type)", [x.dtype for x in members]))
            elif members:
                attrs[argument.type].type = members[0].dtype.as_datatype_enum
