"""Cuts, out of a graph, the function that a run needs."""

from collections.abc import Collection, Sequence

from headrace._src.base.errors import OpError, invalid, locate
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.importer import PLACEHOLDERS
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.graph.order import in_order, reachable
from headrace._src.graph.overridden import gradient_label, guard_of
from headrace._src.session.operation import GraphTensor, Operation


def needed(
    feeds: Collection[GraphTensor], roots: Sequence[Operation], done: Collection[Operation] = ()
) -> list[Operation]:
    """The roots and what they wait for, in an order in which they can run."""
    fed = set(feeds)
    skipped = {each.op for each in fed if each.op.type in PLACEHOLDERS}.union(done)

    def sources(operation: Operation) -> list[Operation]:
        found = [each.op for each in operation._inputs if each not in fed]
        return found + [each for each in operation._controls if each not in skipped]

    def earlier(operation: Operation) -> list[Operation]:
        return [each for each in sources(operation) if not closes_loop(each, operation)]

    found = reachable([each for each in roots if each not in skipped], sources)
    ordered = in_order(sorted(found, key=lambda each: each._rank), earlier)
    if len(ordered) < len(found):
        stuck = min(found.difference(ordered), key=lambda each: each._rank)
        raise invalid(f"the graph has a cycle that is no loop, at or before {stuck.name!r}")
    return ordered


def closes_loop(source: Operation, consumer: Operation) -> bool:
    return source.type.endswith("NextIteration") and consumer.type.endswith("Merge")


def cut(
    feeds: Sequence[GraphTensor],
    fetches: Sequence[GraphTensor],
    operations: Sequence[Operation],
    trusts_shapes: bool = True,
) -> Function:
    """The function of `feeds` that runs these operations and returns `fetches`.

    trusts_shapes: every value that is fed will have the shape of its tensor.
    """
    return _Cutter(feeds, trusts_shapes).function(fetches, operations)


class _Cutter:
    def __init__(self, feeds: Sequence[GraphTensor], trusts_shapes: bool) -> None:
        # Only a feed's shape is checked, so no other shape that the user has stated is trusted.
        self._fed = {x: Value(Spec(x.dtype, x._dims if trusts_shapes else None)) for x in feeds}
        self._nodes: list[Node] = []
        self._made: dict[Operation, Node] = {}
        self._guarded: dict[Value, Value] = {}

    def function(self, fetches: Sequence[GraphTensor], operations: Sequence[Operation]) -> Function:
        for operation in operations:
            if operation._fault:
                raise operation._fault
            try:
                self._add(operation)
            except OpError as error:
                where = f'\n  node:   "{operation.name}"'
                raise locate(error, f"{operation.type}: ", where) from None
        for operation, node in self._made.items():
            for index, tensor in enumerate(operation._inputs):
                if closes_loop(tensor.op, operation):
                    node.inputs[index] = self._value(tensor)
        results = [self._read(each, []) for each in fetches]
        return Function("graph", list(self._fed.values()), self._nodes, results)

    def _value(self, tensor: GraphTensor) -> Value:
        value = self._fed.get(tensor) or self._made[tensor.op].outputs[tensor.value_index]
        return self._guarded.get(value, value)

    def _read(self, tensor: GraphTensor, controls: list[Node]) -> Value:
        """What a TF1 reference holds at this point; any other tensor as it is."""
        if not tensor._is_reference or tensor in self._fed:
            return self._value(tensor)
        attrs = raw.ReadVariableOp.complete({"dtype": tensor.dtype})
        read = Node(raw.ReadVariableOp, [self._value(tensor)], attrs, tensor.op.name, controls)
        self._nodes.append(read)
        return read.outputs[0]

    def _add(self, operation: Operation) -> None:
        op, attrs, inputs = operation._op, operation._attrs, []
        assert op
        controls = [self._made[each] for each in operation._controls if each in self._made]
        for argument, tensor in zip(operation._arguments(), operation._inputs, strict=True):
            if closes_loop(tensor.op, operation):
                inputs.append(Value(Spec(op.input_dtypes(attrs)[0], None)))
            elif not argument.is_reference:
                inputs.append(self._read(tensor, controls))
            elif tensor in self._fed:
                raise invalid(f"{tensor.name!r} cannot be fed: the node needs it as a reference")
            else:
                inputs.append(self._value(tensor))
        handles = operation.graph._handles
        if op.name == "Placeholder" and operation._outputs[0] in handles:
            op, attrs = raw._Resource, {"target": handles[operation._outputs[0]]._array.item()}
        node = self._made[operation] = Node(op, inputs, attrs, operation.name, controls)
        self._nodes.append(node)
        guards, guarded = guard_of(node, gradient_label(operation.type, operation._stored))
        self._nodes += guards
        self._guarded |= guarded
        for tensor, value in zip(operation._outputs, node.outputs, strict=True):
            if tensor._is_reference:
                value.shape = ()
