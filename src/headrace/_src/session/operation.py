"""A node of a graph and its outputs, as users hold them."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError
from headrace._src.core.conversion import convert
from headrace._src.core.op import Op
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Value
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.session.defaults import session_for

# These keep tensors in lists and dicts. The rest of our code means `==` of the elements.
_COMPARING_OBJECTS = ("headrace._src.session.", "headrace._src.api.v1.")


class _TensorV1(SymbolicTensor):
    """As in TF1, it is hashable, `==` says whether two are the same, and it takes attributes."""

    __slots__ = ("__dict__",)

    @property
    def graph(self) -> Any:
        """The graph that it is part of."""
        return self.trace.root

    @property
    def value_index(self) -> int:
        """Its position among the outputs of its operation."""
        return self.value.index

    def __hash__(self) -> int:
        return id(self)

    def _compares_elements(self) -> bool:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if caller.startswith("headrace._src."):
            return not caller.startswith(_COMPARING_OBJECTS)
        return self.graph.building_function

    def __eq__(self, other: object) -> Any:
        return super().__eq__(other) if self._compares_elements() else self is other

    def __ne__(self, other: object) -> Any:
        return super().__ne__(other) if self._compares_elements() else self is not other


class BodyTensor(_TensorV1):
    """A tensor inside one of a graph's branches or loops, which no run can fetch or feed."""

    __slots__ = ()

    @property
    def op(self) -> "BodyOperation":
        """A description of the node that computes it."""
        return BodyOperation(self)


class BodyOperation:
    """Bodies keep the program's order, so this only serves to be looked at, or returned."""

    def __init__(self, tensor: BodyTensor) -> None:
        self._tensor = tensor
        self.name, self.device = tensor.name.rpartition(":")[0], tensor.device
        self.type, self.graph = tensor.value.op or "Placeholder", tensor.graph

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        trace = self._tensor.trace
        known = {inner: outer for outer, inner in trace.captured.values()}
        return tuple(known.get(x, BodyTensor(x, trace)) for x in self._tensor.value.inputs)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return convert(True)  # What `no_op` gives in a branch.


class GraphTensor(_TensorV1):
    """One output of an operation. It is hashable, and `==` says whether two are the same."""

    __slots__ = ("_consumers", "_held_shape", "_is_reference", "_op")

    def __init__(self, value: Value, operation: "Operation") -> None:
        super().__init__(value, operation.graph)
        self._op = operation
        self._consumers: list[Operation] = []
        self._is_reference = False  # A TF1 reference. Its dtype and shape are those of the value.
        self._held_shape: Shape = None  # For a variable's handle.

    @property
    def op(self) -> "Operation":
        """The operation that computes it."""
        return self._op

    @property
    def name(self) -> str:
        """The name of its operation and its position, as in `add:0`."""
        return f"{self._op.name}:{self.value.index}"

    @property
    def device(self) -> str:
        """The device that its operation asks for."""
        return self._op.device

    @property
    def _array(self) -> Array:  # type: ignore[override]
        raise TypeError(
            f"{self!r} is out of scope: it belongs to a graph, and has a value only in a run. "
            "Fetch it with Session.run, or use it inside `with tensor.graph.as_default():`."
        )

    @property
    def _static_value(self) -> Array | None:
        # Whoever asks may build on the answer, and a feed would then go unnoticed.
        pending, fixed = [self], self.graph._unfeedable
        while pending:
            tensor = pending.pop()
            if tensor.value.constant is not None and tensor not in fixed:
                fixed.add(tensor)
                pending += tensor._op._inputs
        return self.value.constant

    def consumers(self) -> list["Operation"]:
        """The operations that take it, once for each use."""
        return list(self._consumers)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Its value in this session, or in the default one."""
        return session_for(self.graph, session).run(self, feed_dict)


class Operation:
    """A node of a graph. Calling the API's functions while the graph is the default adds them."""

    _full_type: Any = None  # A FullTypeDef, which is only written out.

    def __init__(
        self,
        graph: Any,
        op_type: str,
        op: Op | None,
        attrs: dict[str, Any],
        inputs: Sequence[GraphTensor],
        controls: Iterable["Operation"] = (),
    ) -> None:
        self._graph, self._type = graph, op_type
        self._op = op  # For a call to a function, the op that makes calls; None if we lack it.
        self._attrs = attrs
        self._inputs = list(inputs)
        self._controls = list(dict.fromkeys(controls))
        self._control_outputs: list[Operation] = []
        self._outputs: list[GraphTensor] = []
        self._name = ""
        self._device = ""
        self._rank: tuple[int, ...] = ()  # Nodes that are free to run in any order go by this.
        # AttrValues that are written as they are: all of an imported node's, and private ones.
        self._stored: dict[str, Any] = {}
        self._is_imported = False
        self._fault: OpError | None = None  # Why Headrace cannot run it.

    @property
    def name(self) -> str:
        """The name, which no other operation of the graph has."""
        if not self._name:
            self._graph._settle()
        return self._name

    @property
    def type(self) -> str:
        """The name of the op or function that it runs."""
        return self._type

    @property
    def graph(self) -> Any:
        """The graph that it is part of."""
        return self._graph

    @property
    def device(self) -> str:
        """The device that it asks for, or an empty string."""
        return self._device

    @property
    def inputs(self) -> tuple[GraphTensor, ...]:
        """The tensors that it takes."""
        return tuple(self._inputs)

    @property
    def outputs(self) -> list[GraphTensor]:
        """The tensors that it computes."""
        return list(self._outputs)

    def values(self) -> tuple[GraphTensor, ...]:
        """The same as `outputs`."""
        return tuple(self._outputs)

    @property
    def control_inputs(self) -> list["Operation"]:
        """The operations that must run before it, besides those of its inputs."""
        return list(self._controls)

    @property
    def node_def(self) -> Any:
        """A NodeDef that describes it."""
        return self._graph._library.node_def(self)

    @property
    def op_def(self) -> Any:
        """An OpDef that describes its type."""
        return self._graph._library.op_def(self._type)

    def get_attr(self, name: str) -> Any:
        """An attribute's value. Strings are bytes, and shapes and tensors are messages."""
        attrs = self.node_def.attr
        if name not in attrs:
            raise ValueError(f"the operation {self.name!r} has no attribute {name!r}")
        value = attrs[name]
        field = value.WhichOneof("value")
        if field not in ("list", None):
            return dtypes.from_number(value.type) if field == "type" else getattr(value, field)
        for descriptor, members in value.list.ListFields():
            return list(map(dtypes.from_number, members) if descriptor.name == "type" else members)
        return []

    def colocation_groups(self) -> list[bytes]:
        """`loc:@name` for each operation that it must share a device with, or for itself."""
        stated = self._stored["_class"].list.s if "_class" in self._stored else ()
        groups = [each for each in stated if each.startswith(b"loc:@")]
        return groups or [f"loc:@{self.name}".encode()]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Run it in this session, or in the default one."""
        session_for(self._graph, session).run(self, feed_dict)

    # TensorFlow has these four under the same private names, and scripts use them.
    def _set_device(self, device: str) -> None:
        self._device = device or ""
        self._graph._edits += 1

    def _add_control_inputs(self, operations: Iterable["Operation"]) -> None:
        added = [self._graph.as_graph_element(each, allow_tensor=False) for each in operations]
        for each in dict.fromkeys(added):
            if each not in self._controls:
                self._controls.append(each)
                each._control_outputs.append(self)
        self._graph._edits += 1

    def _add_control_input(self, operation: "Operation") -> None:
        self._add_control_inputs([operation])

    def _set_attr(self, name: str, value: Any) -> None:
        self._graph._library.set_attr(self, name, value)
        self._graph._edits += 1

    def _sources(self) -> list["Operation"]:
        return [tensor._op for tensor in self._inputs] + self._controls

    def _arguments(self) -> list[Any]:
        """For each input, the argument of the op that it is part of."""
        assert self._op
        return [each for each in self._op.signature.inputs for _ in each.declared(self._attrs)]

    def _labelled_sources(self) -> Iterator[tuple[str, "Operation"]]:
        counts: dict[str, int] = {}
        for argument, tensor in zip(self._arguments(), self._inputs, strict=True):
            number = counts[argument.name] = counts.get(argument.name, -1) + 1
            yield f"{argument.name}_{number}" if argument.is_list else argument.name, tensor._op

    def __str__(self) -> str:
        return str(self.node_def)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self._type}>"


def is_in_body(item: Any) -> bool:
    """Whether it was made in a branch or a loop, and so has no meaning outside."""
    return isinstance(item, BodyTensor | BodyOperation)


def operation_of(item: Any) -> Any:
    """The operation behind a tensor, a variable or IndexedSlices; anything else as it is."""
    if isinstance(item, BodyOperation):
        return item._tensor
    if hasattr(item, "_as_graph_element") and (element := item._as_graph_element()) is not None:
        item = element
    if isinstance(getattr(item, "values", None), Tensor):
        item = item.values
    home: Any = item.trace if isinstance(item, SymbolicTensor) else None
    return home._tensor_for(item).op if home and home.is_graph else item
