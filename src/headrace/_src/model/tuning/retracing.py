"""Calls a network's ops in the current trace, with its variables captured by their handles."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.context import OWNER_ATTR, Resources, box
from headrace._src.core.eager import active_handler
from headrace._src.core.registry import DIFFERENTIATED_FUNCTIONS
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Node
from headrace._src.model.tuning.network import Network
from headrace._src.saved.reviving.retracing import Retracer


class _Handles:
    """The one tensor for each variable and table of a network."""

    def __init__(self, network: Network) -> None:
        self.variables = {each.handle._identity: each for each in network.variables.values()}
        self._handles = {id(state): each.handle for state, each in network.variables.items()}

    def handle_of(self, target: Any) -> Tensor:
        return self._handles.setdefault(id(target), Tensor(box(target), dtypes.resource))


class NetworkRetracer(Retracer):
    def __init__(self, network: Network, resources: Resources) -> None:
        super().__init__(_Handles(network))
        self._resources = resources

    def _node(self, node: Node, inputs: list[Tensor], label: str) -> list[Tensor]:
        if node.op.name == "_Weight":
            return [active_handler().constant(node.attrs["weight"].get(), node.attrs["dtype"])]
        if node.op.takes_context and node.op.name not in DIFFERENTIATED_FUNCTIONS:
            # In a user's trace too, it has only the model's own resources and rights to files.
            # Calls, branches and loops are traced anew, so the nodes inside them come here.
            attrs = node.attrs | {OWNER_ATTR: self._resources}
            node = Node(node.op, node.inputs, attrs, node.name, (), node.outputs)
        return super()._node(node, inputs, label)
