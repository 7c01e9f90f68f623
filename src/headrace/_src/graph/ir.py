"""The one graph IR: nodes, the values between them, and functions."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import InvalidArgumentError, OpError
from headrace._src.core.op import Op
from headrace._src.core.operators import Operators
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.weights import Weight

SWITCHES = ("Switch", "RefSwitch", "_SwitchN")
MERGES = ("Merge", "RefMerge")


class Value(Spec, Operators):
    """One output of a node, or, with no node, a function's parameter."""

    __slots__ = ("index", "node")

    def __init__(self, spec: Spec, node: "Node | None" = None, index: int = 0) -> None:
        super().__init__(spec.dtype, spec.shape, spec.constant, spec.partial)
        self.node = node
        self.index = index

    # These three let rewrite rules match on a value's producer.
    @property
    def op(self) -> str | None:
        return self.node.op.name if self.node else None

    @property
    def inputs(self) -> list["Value"]:
        return self.node.inputs if self.node else []

    @property
    def attrs(self) -> dict[str, Any]:
        return self.node.attrs if self.node else {}


class Node:
    """One use of an op. A function attribute holds a `Function`."""

    __slots__ = ("attrs", "controls", "device", "fault", "inputs", "name", "op", "outputs")

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Value],
        attrs: dict[str, Any],
        name: str,
        controls: Iterable["Node"] = (),
        specs: Sequence[Spec] | None = None,
    ) -> None:
        self.op = op
        self.inputs = list(inputs)
        self.attrs = attrs
        self.name = name
        self.controls = tuple(controls)
        self.device = ""  # What a trace asked for. Nodes are placed before the engine gets them.
        # Shapes that cannot agree are no error until the node runs: its branch may never be taken.
        self.fault: OpError | None = None
        if specs is None:
            try:
                specs = op.infer(inputs, attrs)
            except OpError as error:
                self.fault = op.explain(error, inputs, attrs, name)
                if not isinstance(error, InvalidArgumentError):
                    raise
                specs = [Spec(dtype, None) for dtype in op.output_dtypes(attrs)]
        self.outputs = [Value(spec, self, index) for index, spec in enumerate(specs)]

    def functions(self) -> Iterator["Function"]:
        """The functions among the attributes."""
        for value in self.attrs.values() if self.op.takes_context else ():
            for member in value if isinstance(value, tuple) else (value,):
                if isinstance(member, Function):
                    yield member

    def with_inner(self) -> list["Node"]:
        """This node, and then all those inside its functions."""
        return [self, *(each for function in self.functions() for each in function.walk())]

    def map_functions(self, change: Callable[["Function"], Any]) -> dict[str, Any]:
        """The attributes, with `change` of each function in its place."""

        def changed(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(changed, value))
            return change(value) if isinstance(value, Function) else value

        if not self.op.takes_context:
            return self.attrs
        return {name: changed(value) for name, value in self.attrs.items()}

    def sources(self) -> list["Node"]:
        """The nodes that must run first."""
        return [value.node for value in self.inputs if value.node] + list(self.controls)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.name!r}>"


@dataclasses.dataclass(eq=False, repr=False)
class Function:
    """Nodes in an order in which they can run, between parameters and results.

    Stateful nodes run in that order. The only edges that point forwards are those that close a
    TF1 loop, from NextIteration to Merge.
    """

    name: str
    parameters: list[Value]
    nodes: list[Node]
    results: list[Value]

    def __repr__(self) -> str:
        return self.name

    @functools.cached_property
    def is_placed(self) -> bool:
        """Whether any node asks for a device."""
        return any(node.device for node in self.walk())

    @functools.cached_property
    def communicates(self) -> bool:
        """Whether any node waits for other devices."""
        return any(node.op.is_communication for node in self.walk())

    def walk(self) -> Iterator[Node]:
        """Every node, those of nested functions too, each function once."""
        seen, pending = {self}, [self]
        while pending:
            for node in pending.pop().nodes:
                yield node
                for inner in node.functions():
                    if inner not in seen:
                        seen.add(inner)
                        pending.append(inner)

    def pruned(self) -> "Function":
        """Without the nodes that neither a result nor a side effect needs."""
        needed = {value.node for value in self.results}
        kept = []
        for node in reversed(self.nodes):
            if node in needed or has_effect(node):
                kept.append(node)
                needed.update(node.sources())
        return Function(self.name, self.parameters, kept[::-1], self.results)

    def as_text(self) -> str:
        names = {value: f"%p{index}" for index, value in enumerate(self.parameters)}
        for number, node in enumerate(self.nodes):
            for value in node.outputs:
                names[value] = f"%{number}.{value.index}" if value.index else f"%{number}"
        head = ", ".join(f"{names[value]}: {value!r}" for value in self.parameters)
        lines = [f"{self.name}({head})"]
        for node in self.nodes:
            outputs = ", ".join(f"{names[value]}: {value!r}" for value in node.outputs)
            inputs = ", ".join(names[value] for value in node.inputs)
            lines.append(f"  {outputs} = {node.op.name}({inputs})  # {node.name}")
        lines.append(f"  return {', '.join(names[value] for value in self.results)}")
        return "\n".join(lines)


def is_weight(value: Value) -> bool:
    return value.op in ("Const", "_Weight")


def weight_of(value: Value) -> Weight:
    return value.attrs["weight"] if value.constant is None else Weight.fixed(value.constant)


def has_dead_values(function: Function) -> bool:
    """Whether TF1 branches remain, so that a value may be dead and control edges matter."""
    return any(node.op.name in SWITCHES or node.op.name in MERGES for node in function.nodes)


def is_stateful(node: Node) -> bool:
    """Whether the node's place in the order matters. A call is as stateful as what it calls."""
    if not node.op.takes_context:
        return node.op.stateful
    return node.op.stateful or any(n.op.stateful for f in node.functions() for n in f.walk())


def has_effect(node: Node) -> bool:
    """Whether the node must run even if nothing uses its outputs."""
    if not node.op.takes_context:
        return not node.op.removable
    inner = (each for function in node.functions() for each in function.walk())
    return not node.op.removable or any(not each.op.removable for each in inner)


class Builder:
    """Collects nodes into a function. As a handler, it traces calls to ops."""

    def __init__(self) -> None:
        self.parameters: list[Value] = []
        self.nodes: list[Node] = []
        self.name = ""  # Given to traced nodes, so that errors name the node they came from.

    def parameter(self, spec: Spec) -> Value:
        self.parameters.append(Value(spec))
        return self.parameters[-1]

    def apply(self, op: Op, inputs: Sequence[Value], attrs: dict[str, Any]) -> Sequence[Value]:
        self.nodes.append(Node(op, inputs, attrs, self.name))
        return self.nodes[-1].outputs

    def constant(self, array: Array, dtype: DType) -> Value:
        return self.apply(raw.Const, [], {"value": array, "dtype": dtype})[0]

    def finish(self, name: str, results: Iterable[Value]) -> Function:
        return Function(name, self.parameters, self.nodes, list(results))
