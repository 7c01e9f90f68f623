"""A graph that users add named nodes to. As the end of the chain of handlers, it gets their ops."""

import contextlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes, forks
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.handlers import current, current_trace
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.graph.callers import entry_frame
from headrace._src.graph.importer import GRAPH_VERSION, find_op
from headrace._src.graph.ir import Node, Value
from headrace._src.graph.tracing import SymbolicTensor, Trace
from headrace._src.session import naming
from headrace._src.session.collecting import Collections
from headrace._src.session.contexts import Contexts
from headrace._src.session.defaults import GLOBAL, current_graph, entered
from headrace._src.session.describing import add_implied_attrs, add_opaque_output, described
from headrace._src.session.inference import add_outputs
from headrace._src.session.library import GraphLibrary, copy_of
from headrace._src.session.operation import BodyTensor, GraphTensor, Operation


class Graph(Collections, Contexts, Trace):
    """Operations and the tensors between them. It computes nothing until a session runs it."""

    is_graph = True
    _body_tensor = BodyTensor
    _needs_shape_rules = True  # Whether it refuses an op that was defined, in C, without one.

    def __init__(self) -> None:
        Trace.__init__(self, "graph")
        Collections.__init__(self)
        Contexts.__init__(self)
        self.seed: int | None = None
        self._building_function = False
        self._operations: list[Operation] = []
        self._by_name: dict[str, Operation] = {}
        self._taken = naming.TakenNames()
        self._call: naming.Call | None = None  # The call whose operations have no names yet.
        self._named_calls: deque[naming.Call] = deque(maxlen=4)  # These may still be running.
        self._tensors: dict[Value, GraphTensor] = {}
        self._behind: dict[Operation, Node] = {}
        # The placeholder for each eager handle, by the handle's identity, and the way back.
        self._stand_ins: dict[int, GraphTensor] = {}
        self._handles: dict[GraphTensor, Tensor] = {}
        self._unfeedable: set[GraphTensor] = set()
        self._unfetchable: set[Operation] = set()
        self._library = GraphLibrary()
        self._edits = 0  # Counts the changes to nodes that were there already.
        self._lock = forks.reentrant_lock()

    def __dir__(self) -> list[str]:
        """Without the members that it has as a trace, which are not for users."""
        hidden = {*dir(Trace("graph")), "last_operation"}
        return [name for name in super().__dir__() if name[0] == "_" or name not in hidden]

    @property
    def version(self) -> int:
        """A number that grows with each new operation."""
        return len(self._operations)

    @property
    def building_function(self) -> bool:
        """Whether this is the graph of a `wrap_function`."""
        return self._building_function

    @property
    def graph_def_versions(self) -> Any:
        """The VersionDef that `as_graph_def` writes."""
        return messages.VersionDef(producer=GRAPH_VERSION)

    def get_operations(self) -> list[Operation]:
        """The operations, in the order in which they were added."""
        return list(self._operations)

    def num_operations(self) -> int:
        """How many operations there are."""
        return len(self._operations)

    def get_operation_by_name(self, name: str) -> Operation:
        """The operation with this name. KeyError if there is none."""
        if not isinstance(name, str):
            raise TypeError(f"the name must be a string, got {name!r:.60}")
        return self.as_graph_element(name, allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> GraphTensor:
        """The tensor with a name such as `add:0`. KeyError if there is none."""
        if not isinstance(name, str):
            raise TypeError(f"the name must be a string, got {name!r:.60}")
        tensor = self.as_graph_element(name, allow_operation=False)
        return getattr(tensor, "_stands_for", tensor)

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The tensor or operation of this graph that a name or an object stands for."""
        if hasattr(obj, "_as_graph_element") and (element := obj._as_graph_element()) is not None:
            obj = element
        allowed = [
            kind for kind in ("tensor" * allow_tensor, "operation" * allow_operation) if kind
        ]
        if isinstance(obj, str | bytes):
            name = obj.decode() if isinstance(obj, bytes) else obj
            if not (allow_tensor if ":" in name else allow_operation):
                raise ValueError(
                    f"{name!r} is not the name of a {' or '.join(allowed)}: a tensor's is its "
                    "operation's with an index, as in add:0"
                )
            return self._named(name)
        if allow_tensor and isinstance(obj, SymbolicTensor):
            return self._tensor_for(obj)
        if allow_operation and isinstance(obj, Operation):
            if obj.graph is not self:
                raise ValueError(f"{obj!r} is not part of this graph")
            return obj
        raise TypeError(f"{obj!r:.80} is not a graph's {' or '.join(allowed)}, or the name of one")

    def _named(self, name: str) -> Any:
        self._settle()
        stem, colon, index = name.partition(":")
        if colon and not index.isdecimal():
            raise ValueError(f"{name!r} is not the name of a tensor: write it as in add:0")
        if (operation := self._by_name.get(stem)) is None:
            raise KeyError(f"the graph has no operation named {stem!r}")
        if not colon:
            return operation
        if int(index) >= (count := len(operation._outputs)):
            raise KeyError(f"there is no tensor {name!r}: the operation has {count} outputs")
        return operation._outputs[int(index)]

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """The name within the open scope, with a number added if that is taken."""
        with self._lock:
            self._settle()
            return self._taken.unique(self._scope_holder().scope + name, mark_as_used)

    def is_feedable(self, tensor: GraphTensor) -> bool:
        """Whether a run may be given a value for the tensor."""
        return tensor not in self._unfeedable

    def prevent_feeding(self, tensor: GraphTensor) -> None:
        """Make runs refuse a value for the tensor."""
        self._unfeedable.add(tensor)

    def is_fetchable(self, tensor_or_op: Any) -> bool:
        """Whether a run may be asked for the tensor or operation."""
        return getattr(tensor_or_op, "op", tensor_or_op) not in self._unfetchable

    def prevent_fetching(self, op: Operation) -> None:
        """Make runs refuse to fetch the operation and its outputs."""
        self._unfetchable.add(op)

    def as_graph_def(
        self,
        from_version: int | None = None,
        add_shapes: bool = False,
        use_pybind11_proto: bool = False,
    ) -> Any:
        """A GraphDef of the nodes and functions. `add_shapes` adds what is known of shapes."""
        with self._lock:
            return self._library.graph_def(self._operations, add_shapes)

    def as_text(self) -> str:
        """One line for each operation, for people to read."""
        lines = []
        for each in self._operations:
            inputs = [x.name for x in each._inputs] + [f"^{x.name}" for x in each._controls]
            outputs = ", ".join(repr(x.value) for x in each._outputs)
            line = f"{each.name} = {each.type}({', '.join(inputs)})"
            lines.append(
                line + (outputs and f" -> {outputs}") + (each.device and f" @{each.device}")
            )
        return "\n".join(lines)

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Any],
        dtypes: Sequence[Any] | None = None,
        input_types: Any = None,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        op_def: Any = None,
        compute_shapes: bool = True,
        compute_device: bool = True,
    ) -> Operation:
        """Add a node that runs an op, or a function of the graph. `attrs` holds AttrValues."""
        self._check_not_finalized()
        if not all(isinstance(each, SymbolicTensor) for each in inputs):
            raise TypeError(f"the inputs must be tensors of the graph, got {inputs!r:.80}")
        tensors, wanted = list(map(self._tensor_for, inputs)), name or op_type.lstrip("_")
        node_def = messages.NodeDef(op=op_type)
        for key, value in (attrs or {}).items():
            node_def.attr[key].CopyFrom(copy_of(value, "AttrValue"))
        if (op := find_op(op_type)) is not None:
            add_implied_attrs(node_def, op, tensors)
        with self._lock:
            whole = wanted[:-1] if wanted.endswith("/") else self.unique_name(wanted, False)
            naming.check_name(whole)
            self._check_free(whole)
            try:
                operation = described(self, node_def, tensors, whole, is_strict=True)
            except InvalidArgumentError as error:
                raise ValueError(
                    f"{op_type}: {error.message.removeprefix(f'{op_type}: ')}"
                ) from None
            if operation._op is None and not operation._outputs:
                for dtype in dtypes or ():
                    add_opaque_output(operation, dtype)
            self._add(operation)
            if compute_device:
                self._place(operation)
        return operation

    def _check_free(self, name: str) -> None:
        self._settle()
        if name in self._by_name:
            raise ValueError(f"the graph already has an operation named {name!r}")

    def _tensor_for(self, tensor: Tensor) -> GraphTensor:
        """The graph's own tensor. An eager one becomes a constant; a handle, a placeholder."""
        if isinstance(tensor, SymbolicTensor):
            if tensor.trace is self:
                return self._tensors[tensor.value]
            if tensor.trace.is_graph:
                raise ValueError(f"{tensor!r} is not part of this graph")
        if tensor.dtype is not dtypes.resource:
            return self.constant(tensor._array, tensor.dtype)
        if tensor._identity not in self._stand_ins:
            tensor._array  # noqa: B018 - One from a trace that has ended says so.
            attrs = {"dtype": dtypes.resource, "shape": ()}
            with self.control_dependencies(None):
                (stand_in,) = self.apply(raw.Placeholder, (), attrs)
            self._stand_ins[tensor._identity], self._handles[stand_in] = stand_in, tensor
        return self._stand_ins[tensor._identity]

    def value_of(self, tensor: Tensor) -> Value:
        return self._tensor_for(tensor).value

    def constant(self, array: Array, dtype: DType) -> GraphTensor:
        return self.apply(raw.Const, (), {"value": array, "dtype": dtype})[0]

    def apply(self, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        if (home := self._other_home(inputs)) is not None:
            with home.as_default():
                return home.apply(op, [self._movable(each) for each in inputs], attrs)
        self._check_not_finalized()
        if op.name in ("While", "StatelessWhile"):
            return self._counted_loop(op, inputs, attrs)
        return self._applied(op, inputs, attrs)

    def _applied(self, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> list[GraphTensor]:
        with self._lock:
            frame, scope = entry_frame(), self._scope_holder().scope
            if not self._call or self._call.frame is not frame or self._call.scope != scope:
                call = naming.Call(frame, scope)
                self._settle()
                call.resume(self._named_calls)
                if call.name and call.name[-1] == "/" and call.holder is None:
                    self._check_free(call.name[:-1])
                self._call = call
            call = self._call
            operation = Operation(self, op.name, op, attrs, list(map(self._tensor_for, inputs)))
            node = add_outputs(operation)
            if node.fault:
                raise ValueError(node.fault.message)
            self._behind[operation] = node
            self._add(operation, call.checks)
            call.operations.append(operation)
            if op.name == "Assert":  # A function's own checks count on the program's order.
                call.checks = [operation]
            self._call = call
            self._place(operation)
        return operation.outputs

    def _counted_loop(self, op: Op, inputs: Sequence[Any], attrs: Any) -> list[GraphTensor]:
        """TensorFlow takes a loop's first two variables for its count of steps and their limit."""
        counted = self._library.writer.counted
        bounds = [self.constant(np.array(each, np.int32), dtypes.int32) for each in (0, -1)]
        attrs = attrs | {
            "T": (dtypes.int32, dtypes.int32, *attrs["T"]),
            "cond": counted(attrs["cond"], False),
            "body": counted(attrs["body"], True),
        }
        return self._applied(op, [*bounds, *inputs], attrs)[2:]

    def _other_home(self, inputs: Sequence[Any]) -> "Graph | None":
        """Outside any `as_default`, an op goes to the graph that its inputs come from."""
        if self is not GLOBAL.graph or entered.graphs:
            return None
        homes = (each.trace for each in inputs if isinstance(each, SymbolicTensor))
        return next((x for x in homes if x is not self and isinstance(x, Graph)), None)

    def _movable(self, tensor: Any) -> Any:
        """A constant that this very call has made, as an eager tensor."""
        is_fresh = isinstance(tensor, GraphTensor) and tensor.graph is self and not tensor.op._name
        known = tensor.value.constant if is_fresh else None
        return tensor if known is None else Tensor(known, tensor.dtype)

    def _add(self, operation: Operation, checks: Sequence[Operation] = ()) -> None:
        waited = [*self._controls_for(operation), *(checks if operation._inputs else ())]
        operation._controls = list(dict.fromkeys(waited))
        self._append(operation)

    def _append(self, operation: Operation) -> None:
        operation._rank = (len(self._operations),)
        self._operations.append(operation)
        if operation in self._behind:
            self.nodes.append(self._behind.pop(operation))
        self._tensors.update((tensor.value, tensor) for tensor in operation._outputs)
        for tensor in operation._inputs:
            tensor._consumers.append(operation)
        for control in operation._controls:
            control._control_outputs.append(operation)
        if operation._name:
            self._by_name[operation._name] = operation
            self._taken.add(operation._name)

    def _settle(self) -> None:
        """Name the operations of the last call."""
        with self._lock:
            call, self._call = self._call, None
            if call and call.operations:
                for operation, name in call.names(self._taken).items():
                    operation._name, self._by_name[name] = name, operation
                    self._taken.add(name)
                if call.is_named:
                    self._named_calls.append(call)

    def name_last(self, op: Op, name: str) -> None:
        """A graph finds names for itself."""

    def last_operation(self) -> Operation:
        """The newest operation: the way to one that has no outputs."""
        return self._operations[-1]

    @contextlib.contextmanager
    def _outermost(self) -> Iterator[None]:
        """Send ops to the graph itself, past branches, loops, tapes and control dependencies."""
        before, current.handler = current.handler, self
        try:
            with self.control_dependencies(None):
                yield
        finally:
            current.handler = before


GLOBAL.graph = Graph()


def get_default_graph() -> Graph:
    """The graph that this thread entered last, or else the process's own."""
    return current_graph() or (entered.graphs[-1] if entered.graphs else GLOBAL.graph)


def add_operation(op: Op, *inputs: Any, name: str | None = None, **attrs: Any) -> Operation:
    """Call an op in the default graph, and give its Operation, which may have no outputs."""
    graph = get_default_graph()
    with contextlib.nullcontext() if current_trace() is graph else graph._outermost():
        op(*inputs, **attrs)
    return graph.last_operation()


def reset_default_graph() -> None:
    """Replace the process's default graph with an empty one."""
    if entered.graphs:
        raise AssertionError(
            "the default graph cannot be reset inside a graph's or session's `with`"
        )
    GLOBAL.graph = Graph()


def disable_eager_execution() -> None:
    """From now on, send the ops of all threads to the default graph."""
    type(current).handler = GLOBAL
    if current_trace() is None:
        current.handler = GLOBAL


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> None:
    """Undo `disable_eager_execution`, which works only while the default graph is empty."""
    if type(current).handler is GLOBAL and GLOBAL.graph.version:
        raise ValueError("eager execution can be enabled only before the default graph is used")
    type(current).handler = None
    if current.handler is GLOBAL:
        current.handler = current.idle
