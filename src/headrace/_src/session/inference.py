"""Gives a new operation its outputs, with all that the op's shape rule knows of them."""

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Node, Value
from headrace._src.graph.tracing import _follow_integers
from headrace._src.session.operation import GraphTensor, Operation

_DECLARING = ("Variable", "VariableV2", "TemporaryVariable")
_HANDING_ON = ("Identity", "Enter", "Switch")


def add_outputs(operation: Operation) -> Node:
    """The node that stands behind the outputs. Its `fault` says if the shapes cannot agree."""
    op, attrs = operation._op, operation._attrs
    assert op
    values, referents = [], []
    for argument, tensor, dtype in zip(
        operation._arguments(), operation._inputs, op.input_dtypes(attrs), strict=True
    ):
        if tensor is None:  # The edge that closes a TF1 loop.
            values.append(Value(Spec(dtype, None)))
        elif argument.is_reference:
            values.append(Value(Spec(dtypes.resource, ())))
            referents.append(tensor.value.shape)
        else:
            values.append(tensor.value)
    node = _node(operation, values)
    if op.name != "PlaceholderWithDefault":
        _follow_integers(node)
    operation._outputs = []
    declared = [(each, dtype) for each in op.signature.outputs for dtype in each.declared(attrs)]
    for value, (argument, dtype) in zip(node.outputs, declared, strict=True):
        if argument.is_reference:
            value.dtype, value.constant = dtype, None
            value.shape = attrs["shape"] if op.name in _DECLARING else next(iter(referents), None)
        operation._outputs.append(GraphTensor(value, operation))
        operation._outputs[-1]._is_reference = argument.is_reference
    _follow_variables(operation)
    return node


def _node(operation: Operation, values: list[Value]) -> Node:
    op, attrs = operation._op, operation._attrs
    assert op
    try:
        return Node(op, values, attrs, operation._name)
    except OpError:
        if not operation._is_imported:
            raise
        # What we cannot run is no error until a run needs it.
        specs = [Spec(dtype, None) for dtype in op.output_dtypes(attrs)]
        return Node(op, values, attrs, operation._name, specs=specs)


def _follow_variables(operation: Operation) -> None:
    """A handle's own shape says nothing of the variable's, so that travels beside it."""
    kind, inputs, outputs = operation.type, operation._inputs, operation._outputs
    if kind == "VarHandleOp":
        outputs[0]._held_shape = operation._attrs["shape"]
    elif kind == "Assign" and not operation._attrs["validate_shape"]:
        outputs[0].value.shape = inputs[1].value.shape
    elif not inputs or inputs[0] is None or (held := inputs[0]._held_shape) is None:
        return
    elif kind == "ReadVariableOp":
        outputs[0].value.shape = held
    elif kind == "ResourceGather" and not operation._attrs["batch_dims"]:
        if (indices := inputs[1].value.shape) is not None:
            outputs[0].value.shape = indices + held[1:]
    elif kind in _HANDING_ON:
        for output in outputs:
            output._held_shape = held
