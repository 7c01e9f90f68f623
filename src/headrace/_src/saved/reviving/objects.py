"""Makes the objects of a TF2 SavedModel."""

import functools
from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes, limits
from headrace._src.base.errors import UnimplementedError, data_loss, not_found, unimplemented
from headrace._src.core.composite import TypeSpec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.core.trackable import VARIABLE_VALUE
from headrace._src.core.variable import VariableState
from headrace._src.formats import messages
from headrace._src.formats.tensors import to_array, to_shape
from headrace._src.graph.missing import refuse_missing
from headrace._src.graph.tracing import refine
from headrace._src.saved.reviving import revived
from headrace._src.saved.reviving.checkpoints import StoredValues
from headrace._src.saved.reviving.functions import (
    LoadedConcreteFunction,
    LoadedFunction,
    StoredTrace,
)
from headrace._src.saved.reviving.gradients import (
    Captured,
    FaithfulRetracer,
    Overrides,
    StoredGradient,
)
from headrace._src.saved.reviving.owner import Owner
from headrace._src.saved.reviving.values import VariableSpec, decoded, signature_of
from headrace._src.state.variable import Variable, VariableAggregation, VariableSynchronization
from headrace._src.structures.layout import join, split

_LISTS = ("trackable_list_wrapper", "trackable_tuple_wrapper")
_KERAS_EXPORT = {"serve", "_all_variables"}


class ObjectReviver:
    def __init__(self, owner: Owner, reads_checkpoint: bool, may_be_partial: bool) -> None:
        self._owner = owner
        self._graph = owner.stored.meta.object_graph_def
        self._reads_checkpoint, self._may_be_partial = reads_checkpoint, may_be_partial
        self._overrides = Overrides(owner, self._gradient)
        self._traces: dict[str, StoredTrace] = {}
        self._objects: list[Any] = []

    def root(self) -> Any:
        try:
            return self._root()
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            # Every value here comes from the file, which may give any structure for any other.
            raise data_loss(f"the model's objects are not described rightly: {error}") from error

    def _root(self) -> Any:
        nodes = list(self._graph.nodes)
        names = {each.node_id: each.local_name for node in nodes for each in node.children}
        for number, node in enumerate(nodes):
            self._objects.append(self._made(number, node, names.get(number, "function")))
        for made, node in zip(self._objects, nodes, strict=True):
            self._fill(made, node)
        resources = [each for each in self._objects if isinstance(each, revived.LoadedResource)]
        for each in resources:
            self._create(each)
        for number, node in enumerate(nodes) if self._reads_checkpoint else ():
            self._restore(number, node)
        for each in resources:
            self._run_own(each, "_initialize")
        return self._objects[0]

    def _object(self, number: int) -> Any:
        if not 0 <= number < len(self._objects):
            raise data_loss(f"{self._owner.stored.path} refers to an object that it does not hold")
        return self._objects[number]

    def _made(self, number: int, node: Any, name: str) -> Any:
        match node.WhichOneof("kind"):
            case "variable":
                return self._variable(number, node.variable, name)
            case "constant":
                value = self._owner.graph.node(node.constant.operation).attr["value"].tensor
                return Tensor(to_array(value), dtypes.from_number(value.dtype))
            case "asset":
                files = self._owner.stored.meta.asset_file_def[node.asset.asset_file_def_index :]
                if not files:
                    raise data_loss(f"{self._owner.stored.path} names no file for the asset {name}")
                return self._owner.asset(files[0].filename)
            case "resource":
                return revived.LoadedResource()
            case "function":
                return self._function(node.function, name)
            case "bare_concrete_function":
                return self._concrete(node.bare_concrete_function)
            case "captured_tensor":
                tensor = Captured(node.captured_tensor.concrete_function, node.captured_tensor.name)
                self._overrides.keep(tensor)
                return tensor
        return _container(node)

    @functools.cached_property
    def _values(self) -> StoredValues:
        return StoredValues(self._owner.stored)

    def _variable(self, number: int, proto: Any, name: str) -> Variable:
        state = VariableState(proto.name or "Variable", dtypes.from_number(proto.dtype))
        shape = TensorShape(to_shape(proto.shape))
        key = self._values.keys(number).get(VARIABLE_VALUE) if self._reads_checkpoint else None
        if key is not None:
            value = self._values.read(key)
            if value.dtype is not state.dtype or not shape.is_compatible_with(value.shape):
                raise data_loss(
                    f"the variable {state.name!r} is {state.dtype.name} {shape}, but its "
                    f"checkpoint holds {value.dtype.name} {value.shape}"
                )
            state.write(value._array)
        elif self._reads_checkpoint and not self._may_be_partial:
            raise not_found(f"the checkpoint holds no value for the variable {name} ({state.name})")
        variable = self._owner.variable(state, shape, proto.trainable)
        variable._synchronization = VariableSynchronization(proto.synchronization)
        variable._aggregation = VariableAggregation(proto.aggregation)
        return variable

    def _fill(self, made: Any, node: Any) -> None:
        children = {each.local_name: self._object(each.node_id) for each in node.children}
        if isinstance(made, list):  # What was not saved leaves a gap.
            places = {int(name): child for name, child in children.items() if name.isdecimal()}
            if (length := max(places, default=-1) + 1) > limits.NODE_COUNT:
                raise data_loss(f"{self._owner.stored.path} holds a list of {length:,} objects")
            made.extend(map(places.get, range(length)))
        elif isinstance(made, dict):
            made.update(children)
        elif isinstance(made, revived.Signatures):
            made._functions.update(children)
        elif isinstance(made, revived.LoadedObject | revived.LoadedResource):
            taken = set(dir(type(made))) - {"__call__"}  # A file must not replace our methods.
            vars(made).update({name: x for name, x in children.items() if name not in taken})
            if slots := [self._object(each.slot_variable_node_id) for each in node.slot_variables]:
                vars(made)["_slot_variables"] = slots
        elif callable(made) and "signatures" in children:  # A function was saved as the root.
            made.signatures = children["signatures"]

    def _create(self, resource: revived.LoadedResource) -> None:
        """One resource may be made from another, so this is done when the first asks for it."""
        if resource._handle is None:
            resource._handle = unimplemented("it needs itself")
            self._run_own(resource, "_create_resource")

    def _run_own(self, resource: revived.LoadedResource, name: str) -> None:
        try:
            if not callable(function := vars(resource).get(name)):
                raise unimplemented(f"the file holds no function {name} for it")
            if name == "_create_resource":
                resource._handle = function()
            elif isinstance(resource._handle, Tensor):
                function()
        except UnimplementedError as error:
            resource._handle = error

    def _restore(self, number: int, node: Any) -> None:
        made = self._objects[number]
        if node.registered_saver:
            raise unimplemented(
                f"an object of the model is restored by Python code ({node.registered_saver}), "
                "which the file does not hold"
            )
        for name, pair in node.saveable_objects.items() if not isinstance(made, Variable) else ():
            functions = map(self._object, (pair.save_function, pair.restore_function))
            try:
                self._values.restore(number, name, *functions)
            except UnimplementedError as error:
                if not isinstance(made, revived.LoadedResource):
                    raise
                made._handle = error

    def _function(self, proto: Any, name: str) -> LoadedFunction:
        signature = signature_of(proto.function_spec)
        traces = [
            LoadedConcreteFunction(self._trace(each), signature)
            for each in proto.concrete_functions
        ]
        return LoadedFunction(name, signature, decoded(proto.function_spec.input_signature), traces)

    def _concrete(self, proto: Any) -> LoadedConcreteFunction:
        return LoadedConcreteFunction(
            self._trace(proto.concrete_function_name),
            signature_of(proto.function_spec) if proto.HasField("function_spec") else None,
            proto.argument_keywords,
            proto.allowed_positional_arguments,
        )

    def _stored(self, name: str) -> Any:
        if name not in self._graph.concrete_functions:
            raise data_loss(f"{self._owner.stored.path} does not describe its function {name}")
        return self._graph.concrete_functions[name]

    def _trace(self, name: str) -> StoredTrace:
        if name not in self._traces:
            proto = self._stored(name)
            arguments: Any = decoded(proto.canonicalized_input_signature) or ((), {})
            if not _are_arguments(arguments):
                raise data_loss(f"the arguments of the function {name} are not described rightly")
            outputs = decoded(proto.output_signature)
            body = functools.partial(self._body, name)
            self._traces[name] = StoredTrace(name, arguments, body, self._owner.lock, outputs)
        return self._traces[name]

    def _bound(self, name: str) -> list[Any]:
        """What the function captured."""
        found = list(map(self._object, self._stored(name).bound_inputs))
        for each in found:
            if isinstance(each, revived.LoadedResource):
                self._create(each)
        return [each if isinstance(each, Tensor | Captured) else _tensor_of(each) for each in found]

    def _body(self, name: str, *arguments: Tensor) -> Any:
        specs = split(self._traces[name].specs, expand=True)[0]
        held = {
            tensor._identity: spec.held.shape._dims
            for spec, tensor in zip(specs, arguments, strict=True)
            if isinstance(spec, VariableSpec)
        }
        return self._called(name, [*arguments, *self._bound(name)], held)

    def _called(self, name: str, inputs: Sequence[Any], held: Any = None) -> Any:
        library = self._owner.graph.library
        if name not in library.definitions:
            raise data_loss(f"{self._owner.stored.path} does not hold its function {name}")
        with self._owner.lock, self._owner.stored.blamed():
            refuse_missing(library.missing_ops([messages.NodeDef(op=name)]), can_cut=False)
            function = self._owner.prepared(library.function(name, {}))
        leaves, layout = split(self._trace(name).outputs, expand=True)
        specs = [leaf for leaf in leaves if isinstance(leaf, TypeSpec)]
        given = [getattr(each, "dtype", None) for each in inputs]
        if given != [x.dtype for x in function.parameters] or len(specs) > len(function.results):
            raise data_loss(f"the function {name} does not fit what the file says of it")
        results = iter(FaithfulRetracer(self._overrides, held).run(function, *inputs))
        for index, leaf in enumerate(leaves):
            if isinstance(leaf, TypeSpec):
                leaves[index] = next(results)
                refine(leaves[index], leaf.shape._dims)  # type: ignore[attr-defined]
        return join(layout, leaves)

    def _gradient(self, name: str) -> StoredGradient | None:
        if name not in self._graph.concrete_functions:
            return None

        return StoredGradient(self._bound(name), lambda *tensors: self._called(name, tensors))


def _are_arguments(value: Any) -> bool:
    match value:
        case [[*_], dict()]:
            return True
    return False


def _container(node: Any) -> Any:
    identifier, names = node.user_object.identifier, {each.local_name for each in node.children}
    if identifier in _LISTS:
        return []
    if identifier == "trackable_dict_wrapper":
        return {}
    if identifier == "signature_map":
        return revived.Signatures({})
    if "__call__" in names:
        return revived.CallableObject()
    return revived.ServingObject() if names >= _KERAS_EXPORT else revived.LoadedObject()


def _tensor_of(captured: Any) -> Tensor:
    if isinstance(captured, Variable):
        return captured._accessed()
    for name in ("resource_handle", "asset_path"):
        if hasattr(type(captured), name):
            return getattr(captured, name)
    raise unimplemented(f"a function captures {captured!r}, which is no tensor")
