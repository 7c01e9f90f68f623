"""Gradients of nodes that are in a graph already: a tape is shown them after the fact."""

from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff import functional
from headrace._src.autodiff.recording import Backward, backward_of, dense, refusing
from headrace._src.autodiff.tape import Tape
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Value, is_stateful
from headrace._src.graph.order import reachable
from headrace._src.graph.tracing import SymbolicTensor, Trace, is_differentiable
from headrace._src.session.cutting import needed
from headrace._src.session.graph import Graph
from headrace._src.session.operation import GraphTensor, Operation

NAMES_ITS_NODES = True


def add_gradients(
    graph: Graph,
    targets: Sequence[GraphTensor],
    seeds: Sequence[Any],
    sources: Sequence[GraphTensor],
    stops: Sequence[GraphTensor] = (),
) -> list[Any]:
    """Each source's gradient, or None. Nothing flows back through the operations of `stops`."""
    tape = Tape()
    tape.parent = tape.trace = graph
    for source in sources:
        tape.watch(source)
    stopped = {each.op for each in stops}
    roots = [each.op for each in targets]
    on_the_way = reachable(roots, lambda x: () if x in stopped else [y.op for y in x._inputs])
    for operation in needed((), roots):
        if operation in on_the_way and operation not in stopped:
            _record(tape, operation)
    return tape.gradients(targets, seeds, sources)


def _record(tape: Tape, operation: Operation) -> None:
    op, attrs, inputs, outputs = (
        operation._op,
        operation._attrs,
        operation._inputs,
        operation._outputs,
    )
    watched = list(map(tape.knows, inputs))
    if not any(watched) or not any(is_differentiable(each.dtype) for each in outputs):
        return
    if op is None:
        raise LookupError(f"no gradient is defined for {operation.name!r}, a {operation.type}")
    own = operation._stored.get("_gradient_op_type")
    if (linked := operation.graph._library.gradients.get(operation.type)) is not None:
        tape.record(inputs, outputs, _through_function(operation, linked))
    elif own is not None and own.s.startswith(b"CustomGradient"):
        lack = f"{operation.name!r} had a gradient of its own, which a GraphDef does not hold"
        tape.record(inputs, outputs, refusing(lack))
    elif op.gradient_rules == []:
        return
    elif op.takes_functions and op.gradient_rules is None:
        _keep_intermediates(tape, operation, watched)
        _record(tape, operation)
    else:
        tape.record(inputs, outputs, backward_of(op, inputs, outputs, attrs, watched))


def _through_function(operation: Operation, name: str) -> Backward:
    """A gradient function takes the inputs and then the gradients of the outputs."""

    def backward(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
        pairs = zip(gradients, operation._outputs, strict=True)
        seeds = [filled_like(like, 0) if x is None else dense(x) for x, like in pairs]
        attrs = {key: value for key, value in operation._stored.items() if key[0] != "_"}
        return operation.graph.create_op(name, [*operation._inputs, *seeds], attrs=attrs).outputs

    return backward


def _keep_intermediates(tape: Tape, operation: Operation, watched: list[bool]) -> None:
    """Put, in the place of a call, a branch or a loop, one that also gives what its gradient needs.

    Running it a second time would repeat its side effects and draw other random numbers. The old
    operation stays, to hand on the results under their old names.
    """
    graph, start = operation.graph, operation.graph.version
    with graph.control_dependencies(None), graph.control_dependencies(operation._controls):
        results = functional.apply(
            tape, operation._op, operation._inputs, operation._attrs, watched
        )
    added = graph._operations[start:]
    for number, each in enumerate(added):
        each._rank = (*operation._rank[:-1], operation._rank[-1] - 1, start + number, 0)
    for tensor in operation._inputs:
        tensor._consumers.remove(operation)
    operation._inputs = list(map(graph._tensor_for, results))
    for tensor in operation._inputs:
        tensor._consumers.append(operation)
    kinds: tuple[dtypes.DType, ...] = tuple(each.dtype for each in results)
    operation._op, operation._type, operation._attrs = raw.IdentityN, "IdentityN", {"T": kinds}
    operation._stored, operation._is_imported = {}, False
    operation._add_control_inputs(x for x in added if x._op and x._op.takes_functions)


def trace_gradients(
    trace: Trace,
    targets: Sequence[Tensor],
    seeds: Sequence[Any],
    sources: Sequence[Tensor],
    stops: Sequence[Tensor] = (),
) -> list[Any]:
    """The same in a traced function or body, whose nodes cannot be replaced."""
    known: dict[Value, Tensor] = {inner: outer for outer, inner in trace.captured.values()}
    known |= {each.value: each for each in trace.parameters}

    def tensor_of(value: Value) -> Tensor:
        if value not in known:
            known[value] = SymbolicTensor(value, trace)
        return known[value]

    def own(tensors: Sequence[Tensor]) -> list[Tensor]:
        return [known.setdefault(trace.value_of(each), each) for each in tensors]

    sources, targets = own(sources), own(targets)
    tape = Tape()
    tape.parent = tape.trace = trace
    for source in sources:
        tape.watch(source)
    stopped = {trace.value_of(each).node for each in stops}
    roots = [node for each in targets if (node := trace.value_of(each).node)]
    on_the_way = reachable(roots, lambda node: () if node in stopped else node.sources()) - stopped
    for node in [each for each in trace.nodes if each in on_the_way]:
        op, inputs = node.op, list(map(tensor_of, node.inputs))
        outputs, watched = list(map(tensor_of, node.outputs)), list(map(tape.knows, inputs))
        if not any(watched) or op.gradient_rules == []:
            continue
        if not op.takes_functions or op.gradient_rules is not None:
            tape.record(inputs, outputs, backward_of(op, inputs, outputs, node.attrs, watched))
        elif is_stateful(node):
            raise unimplemented(
                "in a traced function, gradients cannot go through a branch or a loop that uses "
                "variables or random numbers; use a GradientTape"
            )
        else:  # It runs a second time, and then keeps what its gradient needs.
            again = functional.apply(tape, op, inputs, node.attrs, watched)
            tape.record(again, outputs, lambda gradients, needed: gradients)
    return tape.gradients(targets, seeds, sources)
