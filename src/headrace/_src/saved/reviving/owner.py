"""What all the functions of one loaded model share: its resources, and its rights to files."""

from typing import Any

from headrace._src.base import dtypes, forks
from headrace._src.core import placement, registry
from headrace._src.core.context import OWNER_ATTR, Context, Resources, box
from headrace._src.core.cpus import HOST_DEVICE
from headrace._src.core.devices import Device
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.core.variable import ANONYMOUS, VariableState
from headrace._src.fs import paths
from headrace._src.graph.ir import Function, Node
from headrace._src.passes.structure import structured
from headrace._src.passes.surgery import cut_out
from headrace._src.saved.objects.asset import Asset
from headrace._src.saved.stored import StoredModel
from headrace._src.state.variable import Variable

# The families whose ops reach, through their context, only their own state and what they call.
_SELF_CONTAINED = ("control_flow", "random_", "fractional_pooling")


class Owner:
    def __init__(self, stored: StoredModel, may_use_files: bool, device: Device) -> None:
        self.stored = stored
        self._device = device  # Of the variables. Tables and files stay with the host.
        self.graph = stored.graph
        self.resources = Resources(stored.policy(may_use_files))
        self.lock = forks.reentrant_lock()  # Held while a function is converted.
        self.variables: dict[int, Variable] = {}  # By the identity of the handle.
        self._handles: dict[int, Tensor] = {}
        self._moved: list[VariableState] = []  # Kept so that their ids stay taken.
        self._prepared: dict[Function, Function] = {}

    def variable(self, state: VariableState, shape: TensorShape, trainable: bool) -> Variable:
        """The variable around this storage, which may have no value yet."""
        variable = Variable._around(state, trainable, shape)
        if self._device is not HOST_DEVICE:
            with placement.asking_for(self._device):
                variable._place(None if state.array is None else Tensor(state.array, state.dtype))
            state.write(None)
            self._moved.append(state)
        self.variables[variable.handle._identity] = variable
        self._handles[id(state)] = variable.handle
        return variable

    def asset(self, path: str) -> Any:
        """The asset at this path, taken from the folder `assets`. Saving would copy the file."""
        path = paths.absolute(paths.join(self.stored.folder, "assets", path))
        self.resources.files.readable(path)
        return Asset(path)

    def handle_of(self, target: Any) -> Tensor:
        """The one tensor for a variable's state, a table or a queue."""
        if id(target) not in self._handles:
            self._handles[id(target)] = Tensor(box(target), dtypes.resource)
        return self._handles[id(target)]

    def prepared(self, function: Function) -> Function:
        """The function in a form that means the same inside any other.

        It has no TF1 frames, a `_Resource` node for each named resource, and this model as the
        owner of every other node that could reach a resource or a file.
        """
        return self._claimed(structured(function))

    def _claimed(self, function: Function) -> Function:
        if function not in self._prepared:
            copy = cut_out(function.name, function.parameters, function.nodes, function.results)
            for node in copy.nodes:
                if node.op.takes_context:
                    self._claim(node, node.name.removeprefix(f"{function.name}/"))
            self._prepared[function] = copy
        return self._prepared[function]

    def _claim(self, node: Node, own_name: str) -> None:
        node.attrs = node.map_functions(self._claimed)
        if not _makes_named_resource(node):
            if not registry.families().get(node.op.name, "").startswith(_SELF_CONTAINED):
                node.attrs = node.attrs | {OWNER_ATTR: self.resources}
            return
        # Without a name, a resource is shared by nodes of one name; a fixed table only if it asks.
        is_private = node.op.name == "HashTableV2" and not node.attrs["use_node_name_sharing"]
        context = Context(self.resources, node=node.name if is_private else own_name)
        arrays: Any = [value.constant for value in node.inputs]
        target = node.op.run(arrays, node.attrs, context)[0].item()
        node.op, node.inputs, node.attrs = raw._Resource, [], {"target": target}


def _makes_named_resource(node: Node) -> bool:
    return (
        node.attrs.get("shared_name", ANONYMOUS) != ANONYMOUS
        and not node.op.takes_functions
        and [value.dtype for value in node.outputs] == [dtypes.resource]
        and all(value.constant is not None for value in node.inputs)
    )
