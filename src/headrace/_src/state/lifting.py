"""The initial values of variables that are made while a function is traced."""

import weakref
from collections.abc import Container, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import deferred
from headrace._src.graph.ir import Function, Node, Value, has_effect, is_stateful
from headrace._src.graph.order import reachable
from headrace._src.graph.replay import replay
from headrace._src.graph.tracing import SymbolicTensor, Trace

# What a trace's stateful nodes have given, so that two values made from one draw agree.
_drawn: "weakref.WeakKeyDictionary[Trace, dict[Value, Tensor]]" = weakref.WeakKeyDictionary()


class FirstTrace:
    """Hears of the variables that a function's first trace makes.

    They get their values at once, and a second trace is the one that runs. But if a value depends
    on an argument or on another variable, the first call runs the first trace, as in TensorFlow:
    that sets the value at its place in the program, and has the effects of the code around it.
    """

    def __init__(self) -> None:
        self.has_variables = False
        self.depends_on_call = False
        self.to_set: list[tuple[Any, int]] = []  # Each with the version that it was made with.
        self.has_had_effects = False  # Such as a generator's step, which must not come twice.

    def __call__(self, variable: Any) -> None:
        self.has_variables = True

    @property
    def must_run(self) -> bool:
        """Not if a variable has been given its value meanwhile, as a checkpoint does."""
        if self.depends_on_call and deferred.on_use:
            deferred.on_use()
        is_given = any(variable._state.version != version for variable, version in self.to_set)
        return self.depends_on_call and not is_given and not self.has_had_effects


def first_trace() -> FirstTrace | None:
    listener = trace.root.on_new_variable if (trace := current_trace()) else None
    return listener if isinstance(listener, FirstTrace) else None


def is_at_top() -> bool:
    """Whether what is traced now runs once in a call: it is in no branch or loop."""
    trace = current_trace()
    return trace is not None and trace is trace.root


def set_in_first_call(variable: Any, initial: Tensor) -> None:
    """Have the first trace give the variable this value again, in case that it comes to run."""
    first = first_trace()
    if not first or not isinstance(initial, SymbolicTensor) or initial.value.constant is not None:
        return
    nodes = _causes(initial, {})
    first.has_had_effects |= any(map(has_effect, nodes))
    varying = set(initial.trace.examples)
    for node in nodes:
        is_filling = node.op.name in ("ZerosLike", "OnesLike") and node.outputs[0].is_static
        if not is_filling and any(x in varying or x.dtype is dtypes.resource for x in node.inputs):
            varying.update(each for each in node.outputs if each.constant is None)
    is_near = type(variable.handle) is Tensor  # Only then are its versions counted here.
    if is_at_top() and is_near:
        first.depends_on_call |= initial.value in varying
        first.to_set.append((variable, variable._state.version))
        variable.assign(initial, read_value=False)


def _causes(tensor: SymbolicTensor, known: Container[Value]) -> list[Node]:
    """The nodes that compute the tensor from parameters and known values, in order."""

    def makers(values: Sequence[Value]) -> list[Node]:
        return [each.node for each in values if each.node and each not in known]

    needed = reachable(makers([tensor.value]), lambda node: makers(node.inputs))
    return [node for node in tensor.trace.nodes if node in needed]


def evaluated(tensor: Tensor) -> Tensor:
    """The value of a traced tensor, computed at once."""
    if not isinstance(tensor, SymbolicTensor):
        return tensor
    trace, value = tensor.trace, tensor.value
    if value.constant is not None:
        return Tensor(value.constant, value.dtype)
    drawn = _drawn.setdefault(trace, {})
    nodes = _causes(tensor, drawn)
    used = [value, *(each for node in nodes for each in node.inputs)]
    parameters = list(dict.fromkeys(each for each in used if each.node is None or each in drawn))
    outside = trace.examples | {inner: outer for outer, inner in trace.captured.values()} | drawn
    if not outside.keys() >= set(parameters):
        raise ValueError(
            "a variable's initial value depends on an argument that has no value yet; "
            "make the variable before the function is traced"
        )
    arguments = [evaluated(outside[each]) for each in parameters]
    kept = [each for node in nodes if is_stateful(node) for each in node.outputs]
    run = _called if any(x.attrs.get("seed") or x.attrs.get("seed2") for x in nodes) else replay
    with handled_by(None):
        result, *others = run(Function(trace.name, parameters, nodes, [value, *kept]), arguments)
    drawn.update(zip(kept, others, strict=True))
    return result


def _called(function: Function, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Its seeded nodes start streams of their own, where eager ops with equal seeds share one."""
    copy = Trace(function.name)
    with copy.active():
        results = replay(function, arguments)
    captures = copy.captures(results)
    kinds = [each.dtype for each in results]
    return raw.StatefulPartitionedCall(captures, f=copy.finish(results, captures), Tout=kinds)
