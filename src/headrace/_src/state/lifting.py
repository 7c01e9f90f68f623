"""The initial values of variables that are made while a function is traced."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import deferred
from headrace._src.graph.ir import Function, Node, Value, has_effect
from headrace._src.graph.order import reachable
from headrace._src.graph.replay import replay
from headrace._src.graph.tracing import SymbolicTensor


class FirstTrace:
    """Hears of the variables that a function's first trace makes.

    They get their values at once, and a second trace is the one that runs. But if a value depends
    on an argument or on another variable, the first call runs the first trace, as in TensorFlow:
    that sets the value at its place in the program, and has the effects of the code around it.
    """

    def __init__(self) -> None:
        self.has_variables = False
        self.to_set: list[tuple[Any, int]] = []  # Each with the version that it was made with.
        self.has_had_effects = False  # Such as a generator's step, which must not come twice.

    def __call__(self, variable: Any) -> None:
        self.has_variables = True

    @property
    def must_run(self) -> bool:
        """Not if a variable has been given its value meanwhile, as a checkpoint does."""
        if self.to_set and deferred.on_use:
            deferred.on_use()
        is_given = any(variable._state.version != version for variable, version in self.to_set)
        return bool(self.to_set) and not is_given and not self.has_had_effects


def first_trace() -> FirstTrace | None:
    listener = trace.root.on_new_variable if (trace := current_trace()) else None
    return listener if isinstance(listener, FirstTrace) else None


def is_at_top() -> bool:
    """Whether what is traced now runs once in a call: it is in no branch or loop."""
    trace = current_trace()
    return trace is not None and trace is trace.root


def set_in_first_call(variable: Any, initial: Tensor) -> None:
    """Have the first call give the variable this value, if `evaluated` may not have found it."""
    first = first_trace()
    if not first or not isinstance(initial, SymbolicTensor) or initial.value.constant is not None:
        return
    nodes = _causes(initial)[0]
    first.has_had_effects |= any(map(has_effect, nodes))
    varying = set(initial.trace.examples)
    for node in nodes:
        is_filling = node.op.name in ("ZerosLike", "OnesLike") and node.outputs[0].is_static
        if not is_filling and any(x in varying or x.dtype is dtypes.resource for x in node.inputs):
            varying.update(each for each in node.outputs if each.constant is None)
    is_near = type(variable.handle) is Tensor  # Only then are its versions counted here.
    if initial.value in varying and is_at_top() and is_near:
        first.to_set.append((variable, variable._state.version))
        variable.assign(initial, read_value=False)


def _causes(tensor: SymbolicTensor) -> tuple[list[Node], list[Value]]:
    """The nodes that compute the tensor, in order, and the parameters that they start from."""
    value = tensor.value
    needed = reachable([value.node] if value.node else [], Node.sources)
    nodes = [node for node in tensor.trace.nodes if node in needed]
    used = [value, *(each for node in nodes for each in node.inputs)]
    return nodes, list(dict.fromkeys(each for each in used if each.node is None))


def evaluated(tensor: Tensor) -> Tensor:
    """The value of a traced tensor, computed at once."""
    if not isinstance(tensor, SymbolicTensor):
        return tensor
    trace, value = tensor.trace, tensor.value
    if value.constant is not None:
        return Tensor(value.constant, value.dtype)
    nodes, parameters = _causes(tensor)
    outside = trace.examples | {inner: outer for outer, inner in trace.captured.values()}
    if not outside.keys() >= set(parameters):
        raise ValueError(
            "a variable's initial value depends on an argument that has no value yet; "
            "make the variable before the function is traced"
        )
    arguments = [evaluated(outside[each]) for each in parameters]
    with handled_by(None):
        return replay(Function(trace.name, parameters, nodes, [value]), arguments)[0]
