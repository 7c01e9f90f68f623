"""Stored nodes whose authors gave them another gradient than their op's."""

from typing import Any, Self

from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.registry import raw
from headrace._src.graph.ir import Node, Value

_OVERRIDE = "_gradient_op_type"
_AUTOMATIC = ("PartitionedCall", "StatefulPartitionedCall")  # What TensorFlow puts on every call.


def gradient_label(op_name: str, stored_attrs: Any) -> str | None:
    """The name of the node's own gradient, if it has one."""
    if _OVERRIDE not in stored_attrs:
        return None
    label: str = stored_attrs[_OVERRIDE].s.decode(errors="replace")
    return None if label in ("", op_name) or label.startswith(_AUTOMATIC) else label


class _Override:
    """The gradient of a guard, in the form that `GRADIENT_ATTR` holds."""

    def __init__(self, node_name: str, passes: bool) -> None:
        self._node_name, self._passes = node_name, passes

    def moved(self, known: Any) -> Self:
        return self

    def rule(self, gradients: list[Any]) -> list[Any]:
        if self._passes:
            return [None, gradients[0]]
        raise LookupError(
            f'the node "{self._node_name}" has a custom gradient, which cannot be used here; '
            "saved_model.load uses one that the model's files hold"
        )


def guard_of(node: Node, label: str | None) -> tuple[list[Node], dict[Value, Value]]:
    """A node, if one is needed, that keeps the op's own gradient from being used in error.

    With it comes the value that takes the place of each output. It takes the inputs too, so that a
    tape sees it even behind an op that has no gradient.
    """
    if label is None or _is_swish(node):
        return [], {}
    outputs, inputs = (
        [each for each in values if each.dtype.is_floating or each.dtype.is_complex]
        for values in (node.outputs, node.inputs)
    )
    if not outputs:
        return [], {}
    passes = label == "Identity" and len(inputs) == len(outputs) == 1
    attrs = {
        "T": tuple(each.dtype for each in (*outputs, *inputs)),
        GRADIENT_ATTR: _Override(node.name, passes),
    }
    guard = Node(raw.IdentityN, [*outputs, *inputs], attrs, f"{node.name}/guard")
    return [guard], dict(zip(outputs, guard.outputs, strict=False))


def _is_swish(node: Node) -> bool:
    """TensorFlow's `silu` has its own gradient only to save memory: the ordinary one is equal."""
    if node.op.name != "IdentityN" or (product := node.inputs[0]).op != "Mul":
        return False
    features, gate = product.inputs
    if gate.op != "Sigmoid":
        return False
    (scaled,) = gate.inputs
    return scaled is features or (scaled.op == "Mul" and any(x is features for x in scaled.inputs))
