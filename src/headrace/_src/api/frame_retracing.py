"""Calls the ops of an imported branch or loop again, with lists in place of TF1's TensorArrays."""

import types
from collections.abc import Sequence
from typing import Any

from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function, Node
from headrace._src.model.tuning.array_lists import as_list_op
from headrace._src.saved.reviving.retracing import Retracer


class _WithLists(Retracer):
    def _node(self, node: Node, inputs: list[Tensor], label: str) -> list[Tensor]:
        if node.op.name.startswith("TensorArray"):
            return as_list_op(node, inputs)
        return super()._node(node, inputs, label)


def retraced(function: Function, arguments: Sequence[Tensor]) -> list[Tensor]:
    owner: Any = types.SimpleNamespace(variables={})  # Handles come only as arguments.
    return _WithLists(owner).run(function, *arguments)
