"""A variable of a graph: nodes that declare, initialise and read it. Sessions hold its value."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.api import control_flow, scopes
from headrace._src.api.v1.collecting import GraphKeys, last_effect
from headrace._src.api.v1.creators import through_creators
from headrace._src.api.v1.switches import Asked
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.formats import messages
from headrace._src.graph.encoding import encode
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.session.defaults import current_graph, session_for
from headrace._src.session.fetching import fitted_array
from headrace._src.session.graph import get_default_graph
from headrace._src.state.variable import Variable, VariableAggregation, VariableSynchronization

NAMES_ITS_NODES = True
_UPDATES = [name for name in vars(Variable) if name.startswith(("assign", "scatter_"))]


def add_node(graph: Any, kind: str, inputs: Sequence[Any], name: Any = None, **attrs: Any) -> Any:
    """An operation with this very name. Unlike `raw`, this takes TF1 references as inputs."""
    declared = getattr(raw, kind).signature.attributes
    encoded = {key: encode(declared[key][0], value) for key, value in attrs.items()}
    return graph.create_op(kind, inputs, name=name, attrs=encoded)


def _updating(method: Callable[..., Any]) -> Any:
    """In a graph, an update gives a tensor: the new value, which makes the update run."""

    @functools.wraps(method)
    def wrapper(self: "GraphVariable", *args: Any, **kwargs: Any) -> Any:
        with self._at_home():
            if not self._is_resource:
                raise unimplemented(f"a TF1 reference variable has no {method.__name__} here")
            return last_effect() if method(self, *args, **kwargs) is None else self._updated()

    return wrapper


class _TracedUpdate(SymbolicTensor):
    __slots__ = ("__dict__",)


def as_update_of(variable: Any, tensor: Any) -> Any:
    """The result of an update can be updated in its turn, which changes the same variable."""
    if not hasattr(tensor, "__dict__"):
        plain, tensor = tensor, _TracedUpdate(tensor.value, tensor.trace)
        tensor._identity = plain._identity

    def afterwards(method: str, *args: Any, **kwargs: Any) -> Any:
        with variable._at_home(), scopes.control_dependencies([tensor]):
            return getattr(variable, method)(*args, **kwargs)

    tensor._variable = variable
    vars(tensor).update({method: functools.partial(afterwards, method) for method in _UPDATES})
    return tensor


def _assigning(method: Callable[..., Any], kind: str) -> Any:
    by_handle = _updating(method)

    @functools.wraps(method)
    def wrapper(self: "GraphVariable", *args: Any, **kwargs: Any) -> Any:
        if self._is_resource:
            return by_handle(self, *args, **kwargs)
        value = args[0] if args else kwargs["value" if kind == "Assign" else "delta"]
        with self._at_home():
            inputs = [self._handle, self._graph._tensor_for(convert(value, self._dtype))]
            operation = self._by_reference(kind, inputs, kwargs.get("name"))
        return operation.outputs[0] if kwargs.get("read_value", True) else operation

    return wrapper


class GraphVariable(Variable):
    """What `Variable` makes in a graph. An imported one may be a TF1 reference, and no resource."""

    _handle: Any
    _initial_value: Any

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
        *,
        collections: Sequence[Any] | None = None,
        is_resource: bool = True,
    ) -> None:
        graph = self._graph = get_default_graph()
        self._constraint = constraint
        if variable_def is not None:
            prefix = f"{import_scope}/" if import_scope else ""
            self._adopt(variable_def, lambda name: graph.as_graph_element(prefix + name))
            return
        if initial_value is None:
            raise ValueError("a variable needs an initial_value")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"the constraint must be callable, got {constraint!r}")
        is_read_late = synchronization is VariableSynchronization.ON_READ
        self._trainable = not is_read_late if trainable is None else trainable
        self._synchronization, self._aggregation = synchronization, aggregation
        self._is_resource, self._slice = is_resource, None
        with graph._outermost(), graph.name_scope(name or "Variable") as scope:
            with graph.name_scope("Initializer"):
                first = initial_value() if callable(initial_value) else initial_value
                first = first.initialized_value() if isinstance(first, GraphVariable) else first
                first = convert(first, dtype)
            if isinstance(first, SymbolicTensor) and not first.trace.is_graph:
                raise ValueError(
                    f"the initial value of {scope[:-1]!r} comes from inside a branch or a loop; "
                    "give a function that makes it instead"
                )
            self._initial_value = graph._tensor_for(first)
            self._dtype = first.dtype
            own_shape = first.shape if validate_shape else TensorShape(None)
            self._shape = own_shape if shape is None else TensorShape(shape)
            if not self._shape.is_compatible_with(first.shape):
                raise ValueError(f"the initial value has the shape {first.shape}, not {shape}")
            self._add_nodes(scope)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections(
            keys + [GraphKeys.TRAINABLE_VARIABLES] * bool(self._trainable), self
        )

    def _add_nodes(self, scope: str) -> None:
        add = functools.partial(add_node, self._graph)
        declared = {"dtype": self._dtype, "shape": self._shape._dims}
        if self._is_resource:
            (self._handle,) = add(
                "VarHandleOp", [], scope, shared_name=scope[:-1], **declared
            ).outputs
            self._initializer = add(
                "AssignVariableOp", [self._handle, self._initial_value], "Assign"
            )
            label = "read" if Asked.references else "Read/ReadVariableOp"
            read = add("ReadVariableOp", [self._handle], label, dtype=self._dtype)
        else:
            (self._handle,) = add("VariableV2", [], scope, **declared).outputs
            self._initializer = add("Assign", [self._handle, self._initial_value])
            read = add("Identity", [self._handle], "read")
        self._name, self._snapshot = self._handle.name, read.outputs[0]
        self._act_as_in_tf1()

    def _act_as_in_tf1(self) -> None:
        """TF1 programs fetch a variable beside the step that changes it, and get the new value."""
        if self._is_resource:
            self._snapshot.op._rank = (sys.maxsize, *self._snapshot.op._rank)
            self._handle._fetched_as = self._snapshot
            if Asked.references:
                self._handle._fed_as = self._snapshot._fed_as = self._reads
                self._handle._stands_for = self  # Looked up by name, it is an operand, as in TF1.

    def _reads(self) -> list[Any]:
        """The tensors that take a value which is fed in the variable's place."""
        users = self._handle.consumers()
        for user in users:
            if user.outputs and user.type not in ("ReadVariableOp", "VarIsInitializedOp"):
                raise unimplemented(f"{self!r} cannot be fed, as {user.name!r} reads it by handle")
        reads = (each for each in users if each.type == "ReadVariableOp")
        return [each.outputs[0] for each in reads if set(users).isdisjoint(each.control_inputs)]

    def _adopt(self, described: Any, find: Callable[[str], Any]) -> None:
        """Stand for nodes that the graph has already."""
        self._handle, self._snapshot = find(described.variable_name), find(described.snapshot_name)
        self._graph, self._name = self._handle.graph, self._handle.name
        self._initializer = find(described.initializer_name)
        first = described.initial_value_name
        self._initial_value = find(first) if first else None
        self._is_resource, self._trainable = described.is_resource, described.trainable
        self._synchronization = VariableSynchronization(described.synchronization)
        self._aggregation = VariableAggregation(described.aggregation)
        self._dtype = self._handle.op.get_attr("dtype")
        held = self._handle._held_shape if self._is_resource else self._snapshot._dims
        self._shape = TensorShape(held)
        is_part = described.HasField("save_slice_info_def")
        self._slice = described.save_slice_info_def if is_part else None
        self._act_as_in_tf1()

    @classmethod
    def _adopted(cls, described: Any, find: Callable[[str], Any]) -> "GraphVariable":
        variable = cls.__new__(cls)
        variable._constraint = None
        variable._adopt(described, find)
        return variable

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> "GraphVariable":
        """The variable that a VariableDef describes, whose nodes are in the default graph."""
        return GraphVariable(variable_def=variable_def, import_scope=import_scope)

    def to_proto(self, export_scope: str | None = None) -> Any:
        """A VariableDef with the names of its nodes."""
        if export_scope:
            raise unimplemented("a variable cannot be described relative to an export_scope")
        return messages.VariableDef(
            variable_name=self._name,
            initializer_name=self._initializer.name,
            snapshot_name=self._snapshot.name,
            initial_value_name=getattr(self._initial_value, "name", ""),
            save_slice_info_def=self._slice,
            is_resource=self._is_resource,
            trainable=bool(self._trainable),
            synchronization=self._synchronization.value,
            aggregation=self._aggregation.value,
        )

    @property
    def graph(self) -> Any:
        """The graph that it is part of."""
        return self._graph

    @property
    def op(self) -> Any:
        """The operation that declares it."""
        return self._handle.op

    @property
    def device(self) -> str:
        """The device that it asks for."""
        return self._handle.device

    @property
    def initializer(self) -> Any:
        """The operation that gives it its first value."""
        return self._initializer

    @property
    def initial_value(self) -> Any:
        """The tensor with its first value."""
        return self._initial_value

    def _as_graph_element(self) -> Any:
        return self._snapshot if self._is_resource else self._handle

    @contextlib.contextmanager
    def _at_home(self) -> Iterator[None]:
        """A variable can be used where its graph is not the default."""
        is_away = current_trace() is None or current_graph() not in (None, self._graph)
        with self._graph.as_default() if is_away else contextlib.nullcontext():
            yield

    def _by_reference(
        self, kind: str, inputs: Sequence[Any], name: Any = None, **attrs: Any
    ) -> Any:
        if current_trace() is not self._graph:
            raise unimplemented("a TF1 reference variable cannot be changed in a branch or a loop")
        return add_node(self._graph, kind, inputs, name, **attrs)

    def _updated(self) -> Tensor:
        with self._graph.control_dependencies(filter(None, [last_effect()])):
            return as_update_of(self, self.read_value())

    def read_value(self) -> Tensor:
        """A tensor with the value, which waits for the control dependencies that are open."""
        with self._at_home():
            return super().read_value() if self._is_resource else raw.Identity(self._accessed())

    value = read_value

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """The rows at `indices`."""
        with self._at_home():
            if self._is_resource:
                return super().sparse_read(indices, name)
            return raw.GatherV2(self._snapshot, indices, 0)

    def is_initialized(self, name: str | None = None) -> Tensor:
        """A tensor that says whether it has a value."""
        with self._at_home():
            if self._is_resource:
                return raw.VarIsInitializedOp(self._handle)
            return self._by_reference("IsVariableInitialized", [self._handle], name).outputs[0]

    def initialized_value(self) -> Tensor:
        """Its value if it has one, or else its initial value: for another variable's."""
        with self._at_home(), self._graph._outermost():
            if not self._is_resource:  # A branch cannot take a reference without reading it.
                return self._initial_value
            return control_flow.cond(
                self.is_initialized(), self.read_value, lambda: self._initial_value
            )

    def eval(self, session: Any = None) -> Any:
        """Its value in this session, or in the default one."""
        return self._snapshot.eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Give it a value in a session, without adding to the graph."""
        session, first = session_for(self._graph, session), self._initializer.inputs[1]
        session._check_usable()
        # Other nodes may be built on the initial value, but only the assignment runs.
        session._run({first: fitted_array(first, value)}, (), (self._initializer,))

    def count_up_to(self, limit: int) -> Tensor:
        """Add one, and give the value from before. OutOfRangeError once that is `limit`."""
        with self._at_home():
            if self._is_resource:
                return raw.ResourceCountUpTo(self._handle, limit=limit, T=self._dtype)
            return self._by_reference("CountUpTo", [self._handle], limit=limit).outputs[0]

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of its shape."""
        self._shape = self._shape.merge_with(shape)

    assign = _assigning(Variable.assign, "Assign")
    assign_add = _assigning(Variable.assign_add, "AssignAdd")
    assign_sub = _assigning(Variable.assign_sub, "AssignSub")
    scatter_update, scatter_add, scatter_sub, scatter_mul = (
        _updating(getattr(Variable, f"scatter_{verb}")) for verb in ("update", "add", "sub", "mul")
    )
    scatter_div, scatter_min, scatter_max = (
        _updating(getattr(Variable, f"scatter_{verb}")) for verb in ("div", "min", "max")
    )
    scatter_nd_update, scatter_nd_add, scatter_nd_sub, scatter_nd_min, scatter_nd_max = (
        _updating(getattr(Variable, f"scatter_nd_{verb}"))
        for verb in ("update", "add", "sub", "min", "max")
    )

    def __getitem__(self, key: Any) -> Any:
        with self._at_home():
            traced = super().__getitem__(key)
            if not traced.trace.is_graph:
                return traced
            part: Any = self._graph._tensor_for(traced)
        part.assign = functools.partial(_updating(lambda _, *a, **k: traced.assign(*a, **k)), self)
        return part

    # As in TF1, `v += 1` is `v = v + 1`.
    __iadd__, __isub__, __imul__ = Variable.__add__, Variable.__sub__, Variable.__mul__
    __itruediv__, __ipow__ = Variable.__truediv__, Variable.__pow__

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> Any:
        return self is other

    def __ne__(self, other: object) -> Any:
        return self is not other

    def __bool__(self) -> bool:
        raise TypeError(f"{self!r} has a value only in a session, so Python cannot branch on it")

    def numpy(self) -> Any:
        raise NotImplementedError(f"{self!r} has a value only in a session; use Session.run")

    def __repr__(self) -> str:
        return f"<tf.Variable {self._name!r} shape={self._shape} dtype={self._dtype.name}>"


class _AnyVariable(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Variable)


class VariableV1(Variable, metaclass=_AnyVariable):
    """Makes a variable, from TF1's arguments. It is always a resource variable."""

    from_proto = GraphVariable.from_proto
    __init__ = object.__init__

    def __new__(  # type: ignore[misc]
        cls,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Sequence[Any] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> Variable:
        given = {name: value for name, value in locals().items() if name != "cls"}
        return through_creators(_made)(**given)


def _made(expected_shape: Any = None, use_resource: Any = None, **arguments: Any) -> Variable:
    if not isinstance(keys := arguments.get("collections"), list | tuple | set | None):
        raise ValueError(f"collections must be a list, a tuple or a set, got {keys!r}")
    graph = current_graph()
    if graph is not None and not graph.building_function:
        return GraphVariable(**arguments)
    arguments.pop("collections", None)
    return Variable(**arguments)
