"""Describes a model's objects and functions, and matches what those capture with the objects."""

import itertools
import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.devices import DeviceTensor
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.core.trackable import Trackable, TrackableResource
from headrace._src.core.variable import VariableState
from headrace._src.formats import messages
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.function.polymorphic import PolymorphicFunction
from headrace._src.graph.encoding import from_shape
from headrace._src.graph.exporter import LibraryWriter, unsaved_gradient
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.opkit.tables import Table
from headrace._src.saved.objects import functions, tables
from headrace._src.saved.objects.asset import Asset, AssetPath
from headrace._src.saved.objects.capturing import with_outside_captured
from headrace._src.saved.objects.gradients import traced_gradient
from headrace._src.saved.objects.values import NotStorableError, encoded, function_spec
from headrace._src.saved.objects.walking import ObjectGraph
from headrace._src.state.variable import Variable
from headrace._src.structures.layout import split

_WRAPPERS = {list: "list", tuple: "tuple", Mapping: "dict"}


class Written(NamedTuple):
    """A function in the library. Its last parameters take the objects numbered in `bound`."""

    name: str
    function: Function
    bound: list[int]


class _Inner(NamedTuple):
    """A tensor inside a function, which a custom gradient uses."""

    function: str
    tensor: str


class _SignatureMap(dict[str, Any], Trackable):
    _object_identifier = "signature_map"

    def _trackable_children(self) -> Mapping[str, Any]:
        return self


def _storage(value: Any) -> Hashable | None:
    """What lies behind an object. Two objects that share it are saved as one."""
    if isinstance(value, Variable):
        return id(value._state)
    if isinstance(value, TrackableResource) and value.resource_handle is not None:
        return id(value.resource_handle._array.item())
    if isinstance(value, Trackable) and hasattr(type(value), "asset_path"):
        return value.asset_path._array.item()  # type: ignore[attr-defined]
    return None


class Description:
    """`graph` has the objects, and `proto` an entry for each. `assets` has each file's new name."""

    def __init__(self, root: Any, signatures: Any, library: Any, saves_gradients: bool) -> None:
        self.signatures = _SignatureMap(functions.signatures_of(root, signatures))
        ObjectGraph(root, functions.parts_of)  # Tracing may add variables to any object.
        self.proto = messages.SavedObjectGraph()
        self.library = LibraryWriter(library, True, self._gradient_name)
        self.assets: dict[bytes, str] = {}
        self._root, self._saves_gradients = root, saves_gradients
        self._stored: dict[Hashable, Any] = {}
        self._written: dict[Function, Written] = {}
        self._table_names = map("table_{}".format, itertools.count())
        self._gradients: dict[Node, str] = {}
        self.graph = ObjectGraph(root, self._children)
        self._describe_new()

    def _describe_new(self) -> None:
        while (number := len(self.proto.nodes)) < len(self.graph.objects):
            self._describe(self.graph.objects[number], self.proto.nodes.add(), number)
        for number, node in enumerate(self.proto.nodes):
            for reference in self.graph.references(number)[len(node.children) :]:
                node.children.add(**reference)

    def _children(self, owner: Any) -> dict[str, Any]:
        found = {} if isinstance(owner, _Inner) else functions.parts_of(owner)
        if (key := _storage(owner)) is not None:
            self._stored.setdefault(key, owner)
        if isinstance(owner, Variable) and isinstance(owner._handle, DeviceTensor):
            # The storage behind such a handle may be out of reach, as on a worker.
            self._stored["handle", owner._handle._identity] = self._stored[key]
        if isinstance(table := _resource_of(owner), Table):
            found |= tables.lifetime_functions(owner, table, next(self._table_names))
        if owner is self._root:
            found["signatures"] = self.signatures
        return {
            name: each if (key := _storage(each)) is None else self._stored.setdefault(key, each)
            for name, each in found.items()
        }

    def _describe(self, value: Any, node: Any, number: int) -> None:
        if isinstance(value, Variable):
            node.variable.CopyFrom(_variable(value))
        elif isinstance(value, Tensor):
            node.constant.SetInParent()  # The graph's writer names its node.
        elif isinstance(value, _Inner):
            node.captured_tensor.concrete_function, node.captured_tensor.name = value
        elif isinstance(value, PolymorphicFunction):
            self._describe_function(value, node.function)
        elif isinstance(value, ConcreteFunction):
            self._describe_concrete(value, node.bare_concrete_function)
        elif (held := _resource_of(value)) is not None:
            node.resource.SetInParent()
            if "_create_resource" not in self.graph.edges[number]:
                raise unimplemented(f"a {type(held).__name__} cannot be saved")
            if value._checkpoint_tensors():
                pair = node.saveable_objects["table"]
                saving, restoring = tables.checkpoint_functions(value, held)
                pair.save_function = self.graph.add(saving, "")
                pair.restore_function = self.graph.add(restoring, "")
        elif isinstance(path := _storage(value), bytes):
            node.asset.asset_file_def_index = len(self.assets)
            stem = name = os.path.basename(os.fsdecode(path))
            while name in self.assets.values():
                name = f"{stem}{int(name[len(stem) :] or 0) + 1}"
            self.assets[path] = name
        else:
            kind = next((name for each, name in _WRAPPERS.items() if isinstance(value, each)), "")
            identifier = getattr(value, "_object_identifier", f"trackable_{kind}_wrapper")
            node.user_object.identifier = identifier
            node.user_object.metadata = getattr(value, "_tracking_metadata", "")
            node.user_object.version.producer = node.user_object.version.min_consumer = 1

    def _describe_function(self, polymorphic: PolymorphicFunction, proto: Any) -> None:
        traces = functions.traces_of(polymorphic)
        proto.concrete_functions.extend(self.written(each).name for each in traces)
        try:
            spec = function_spec(polymorphic._signature, polymorphic.input_signature)
        except NotStorableError as error:
            if traces:
                raise ValueError(
                    f"a default of {polymorphic._name} cannot be saved: {error}"
                ) from None
            spec = function_spec(functions.ANY_ARGUMENTS, None)
        proto.function_spec.CopyFrom(spec)

    def _describe_concrete(self, concrete: ConcreteFunction, proto: Any) -> None:
        proto.concrete_function_name = self.written(concrete).name
        proto.argument_keywords.extend(keywords := functions.keywords_of(concrete))
        if concrete in self.signatures.values():
            proto.allowed_positional_arguments = int(len(keywords) == 1)
            return
        proto.allowed_positional_arguments = getattr(concrete, "_positional", len(keywords))
        if (signature := getattr(concrete, "_declared", concrete._signature)) is not None:
            proto.function_spec.CopyFrom(function_spec(signature, None))

    def written(self, concrete: ConcreteFunction) -> Written:
        """The trace as a function that loaders can call."""
        if concrete._function not in self._written:
            for variable in concrete.variables:
                if id(variable._state) not in self._stored:
                    raise AssertionError(
                        f"{concrete._function.name} uses the variable {variable.name!r}, which is "
                        "no part of the object to save; assign it to an attribute of that"
                    )
            written = self.internal(concrete)
            results = concrete.structured_outputs
            if concrete in self.signatures.values():
                results = {
                    key: TensorSpec(each.shape, each.dtype, key)
                    if isinstance(each, Tensor)
                    else each
                    for key, each in results.items()
                }
            self._record(written, functions.arguments_of(concrete), results)
        return self._written[concrete._function]

    def internal(self, concrete: ConcreteFunction) -> Written:
        """The trace as a function that only the graph calls."""
        specs = split(concrete.structured_input_signature, expand=True)[0]
        specs = [each for each in specs if isinstance(each, TensorSpec)]
        handles = {
            value: Spec(spec.held.dtype, spec.held.shape._dims)
            for value, spec in zip(concrete._function.parameters, specs, strict=False)
            if hasattr(spec, "held")
        }
        names = functions.keywords_of(concrete)
        written = self._write(concrete._function, concrete._captures, names, handles)
        self._written[concrete._function] = written
        return written

    def _record(self, written: Written, arguments: Any, results: Any) -> None:
        entry = self.proto.concrete_functions[written.name]
        entry.bound_inputs[:] = written.bound
        entry.canonicalized_input_signature.CopyFrom(arguments)
        entry.output_signature.CopyFrom(encoded(results))

    def _write(
        self,
        original: Function,
        captures: Sequence[Tensor],
        names: Sequence[str] = (),
        given: Mapping[Value, Spec] | None = None,
    ) -> Written:
        function, more = with_outside_captured(original)
        pairs = zip(original.parameters, function.parameters, strict=False)
        handles = {new: given[old] for old, new in pairs if given and old in given}
        bound = [
            -1 if isinstance(x, SymbolicTensor) else self._number(x) for x in [*captures, *more]
        ]
        for value, number in zip(reversed(function.parameters), reversed(bound), strict=False):
            if number >= 0 and isinstance(variable := self.graph.objects[number], Variable):
                handles[value] = Spec(variable.dtype, variable._dims)
        inner = self._write_gradients(function, handles)
        name = self.library.add(function, handles, names, kept=[each[2] for each in inner])
        body = self.library.bodies[name]
        for gradient, place, value in inner:
            tensor = _Inner(name, body.tensor_names.get(value) or f"{body.edges[value]}:0")
            self.proto.concrete_functions[gradient].bound_inputs[place] = self.graph.add(tensor, "")
        return Written(name, function, bound)

    def _write_gradients(
        self, function: Function, handles: Mapping[Value, Spec]
    ) -> list[tuple[str, int, Value]]:
        """Gives each use of one of the function's own values: by which gradient, and where."""
        uses = []
        own = {*function.parameters, *(value for node in function.nodes for value in node.outputs)}
        for node in function.walk():
            if GRADIENT_ATTR not in node.attrs or node in self._gradients:
                continue
            self._gradients[node] = unsaved_gradient(node)
            try:
                if not self._saves_gradients:
                    raise ValueError("experimental_custom_gradients is off")
                found = traced_gradient(node, handles)
                listed = enumerate(found.captures)
                inner = {n: x.value for n, x in listed if isinstance(x, SymbolicTensor)}
                if inner and not own.issuperset([*inner.values(), *node.outputs]):
                    raise ValueError("it uses tensors from inside a branch or a loop")
                written = self._write(found.function, found.captures)
            except Exception as error:  # The user's code may raise anything, and need never run.
                warnings.warn(
                    f"a custom gradient in {function.name} is not saved, so the loaded function "
                    f"runs but cannot be differentiated there: {error}",
                    stacklevel=2,
                )
                continue
            self._record(written, encoded((found.specs, {})), found.results)
            label = self._gradients[node] = f"CustomGradient-{written.name.rpartition('_')[2]}"
            self.library.library.registered_gradients.add(
                gradient_func=written.name, registered_op_type=label
            )
            uses += [(written.name, place, value) for place, value in inner.items()]
        return uses

    def _gradient_name(self, node: Node) -> str:
        return self._gradients.get(node) or unsaved_gradient(node)

    def _number(self, tensor: Tensor) -> int:
        """The object for a captured tensor. One that no attribute leads to is added."""
        is_handle = tensor.dtype is dtypes.resource
        if (placed := self._stored.get(("handle", tensor._identity))) is not None:
            return self.graph.add(placed, "")
        held = tensor._array.item() if tensor._array.shape == () else None
        if not is_handle and not isinstance(held, AssetPath):
            return self.graph.add(self._stored.setdefault(("tensor", tensor._identity), tensor), "")
        if (known := self._stored.get(id(held) if is_handle else held)) is not None:
            return self.graph.add(known, "")
        if isinstance(held, VariableState):
            found: Any = Variable._around(held, False)
        else:
            found = tables.BareResource(tensor) if is_handle else Asset(held)
        free = (f"_captured_{n}" for n in range(len(self.graph.edges[0]) + 1))
        return self.graph.attach(0, next(x for x in free if x not in self.graph.edges[0]), found)


def _resource_of(value: Any) -> Any:
    is_resource = isinstance(value, TrackableResource) and value.resource_handle is not None
    return value.resource_handle._array.item() if is_resource else None


def _variable(variable: Variable) -> Any:
    return messages.SavedVariable(
        dtype=variable.dtype.as_datatype_enum,
        shape=from_shape(variable._dims),
        trainable=variable.trainable,
        synchronization=variable.synchronization.value,
        aggregation=variable.aggregation.value,
        name=variable.name.removesuffix(":0"),
    )
