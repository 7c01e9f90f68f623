"""Gradients of nodes that are in a graph already: a tape is shown them after the fact."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff import functional
from headrace._src.autodiff.recording import Backward, dense, refusing
from headrace._src.autodiff.tape import Tape
from headrace._src.base.errors import unimplemented
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import MERGES, Value, is_stateful
from headrace._src.graph.order import reachable
from headrace._src.graph.overridden import gradient_label
from headrace._src.graph.tracing import SymbolicTensor, Trace, is_differentiable
from headrace._src.session.cutting import needed
from headrace._src.session.frames import Retrace, raise_frames
from headrace._src.session.graph import Graph
from headrace._src.session.operation import GraphTensor, Operation
from headrace._src.session.replacing import hand_on, in_place_of

NAMES_ITS_NODES = True
# The gradients that a node may ask for by name. None stands for no gradient.
NAMED: dict[str, Callable[..., Any] | None] = {}


def add_gradients(
    graph: Graph,
    targets: Sequence[GraphTensor],
    seeds: Sequence[Any],
    sources: Sequence[GraphTensor],
    stops: Sequence[GraphTensor],
    retrace: Retrace,
) -> list[Any]:
    """Each source's gradient, or None. Nothing flows back through the operations of `stops`."""
    tape = Tape()
    tape.parent = tape.trace = graph
    for source in sources:
        tape.watch(source)
    between = _between(targets, sources, stops)
    if any(each.type in MERGES or each.type.startswith("TensorArray") for each in between):
        operations = needed((), [each.op for each in targets])
        raise_frames(operations, between, [*targets, *sources, *stops], retrace)
        between = _between(targets, sources, stops)
    for operation in between:
        _record(tape, operation)
    return tape.gradients(targets, seeds, sources)


def _between(
    targets: Sequence[GraphTensor], sources: Sequence[GraphTensor], stops: Sequence[GraphTensor]
) -> list[Operation]:
    """The operations on the ways from the sources to the targets, in order."""
    stopped, roots = {each.op for each in stops}, [each.op for each in targets]
    before = reachable(roots, lambda x: () if x in stopped else [y.op for y in x._inputs]) - stopped

    def consumers(tensors: Sequence[GraphTensor]) -> list[Operation]:
        flowing = [each for each in tensors if is_differentiable(each.dtype)]
        return [x for each in flowing for x in each._consumers if x in before]

    found = reachable(consumers(sources), lambda each: consumers(each._outputs))
    return [each for each in needed((), roots) if each in found]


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
    own = gradient_label(operation.type, operation._stored)
    if (linked := operation.graph._library.gradients.get(operation.type)) is not None:
        tape.record(inputs, outputs, _through_function(operation, linked))
    elif own == "Identity" and len(inputs) == len(outputs) == 1:
        tape.record(inputs, outputs, lambda gradients, needed: gradients)
    elif own in NAMED:
        if (function := NAMED[own]) is not None:
            tape.record(inputs, outputs, _through_python(operation, function))
    elif own is not None:
        lack = f"{operation.name!r} had a gradient of its own, which a GraphDef does not hold"
        tape.record(inputs, outputs, refusing(lack))
    elif op.gradient_rules == []:
        return
    elif op.takes_functions and op.gradient_rules is None:
        _keep_intermediates(tape, operation, watched)
        _record(tape, operation)
    else:
        tape.record_op(op, inputs, outputs, attrs, watched)


def _seeds(operation: Operation, gradients: list[Any]) -> list[Any]:
    pairs = zip(gradients, operation._outputs, strict=True)
    return [filled_like(like, 0) if x is None else dense(x) for x, like in pairs]


def _through_python(operation: Operation, function: Callable[..., Any]) -> Backward:
    def backward(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
        result = function(operation, *_seeds(operation, gradients))
        found = list(result) if isinstance(result, list | tuple) else [result]
        if len(found) != len(operation._inputs):
            raise ValueError(
                f"the gradient of {operation.name!r} must have one entry for each of its "
                f"{len(operation._inputs)} inputs, got {len(found)}"
            )
        return found

    return backward


def _through_function(operation: Operation, name: str) -> Backward:
    """A gradient function takes the inputs and then the gradients of the outputs."""

    def backward(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
        seeds = _seeds(operation, gradients)
        attrs = {key: value for key, value in operation._stored.items() if key[0] != "_"}
        return operation.graph.create_op(name, [*operation._inputs, *seeds], attrs=attrs).outputs

    return backward


def _keep_intermediates(tape: Tape, operation: Operation, watched: list[bool]) -> None:
    """Put, in the place of a call, a branch or a loop, one that also gives what its gradient needs.

    Running it a second time would repeat its side effects and draw other random numbers.
    """
    with in_place_of(operation, operation._controls) as added:
        results = functional.apply(
            tape, operation._op, operation._inputs, operation._attrs, watched
        )
    hand_on(operation, results, added)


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
            known[value] = trace.root._body_tensor(value, trace)
        return known[value]

    def own(tensors: Sequence[Tensor]) -> list[Tensor]:
        return [known.setdefault(trace.value_of(each), each) for each in tensors]

    for outer, _ in trace.captured.values():
        if is_differentiable(outer.dtype) and _is_computed_from(outer, sources):
            raise unimplemented(
                "inside a branch or a loop, gradients cannot follow a tensor that was computed "
                "outside it; compute that tensor inside, or take the gradient outside"
            )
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
            tape.record_op(op, inputs, outputs, node.attrs, watched)
        elif is_stateful(node):
            raise unimplemented(
                "in a traced function, gradients cannot go through a branch or a loop that uses "
                "variables or random numbers; use a GradientTape"
            )
        else:  # It runs a second time, and then keeps what its gradient needs.
            again = functional.apply(tape, op, inputs, node.attrs, watched)
            tape.record(again, outputs, lambda gradients, needed: gradients)
    return tape.gradients(targets, seeds, sources)


def _is_computed_from(tensor: Tensor, sources: Sequence[Tensor]) -> bool:
    if not isinstance(tensor, SymbolicTensor):
        return False
    home: Any = tensor.trace
    before = reachable(tensor.value.inputs, lambda value: value.inputs)
    if any(isinstance(each, SymbolicTensor) and each.value in before for each in sources):
        return True
    taken = [(outer, x.value) for x, outer in home._handles.items()] if home.is_graph else []
    return any(
        inner in before
        and (any(outer is each for each in sources) or _is_computed_from(outer, sources))
        for outer, inner in (*taken, *home.captured.values())
    )
