"""Runs a function's nodes in order on their NumPy kernels."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import runtime_metrics
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.context import Context
from headrace._src.core.op import KERNEL_FAULTS
from headrace._src.core.signature import Body
from headrace._src.executor.checks import checker
from headrace._src.executor.recording import Recording
from headrace._src.executor.unrolled import Attempt, Step, explained, unrolled
from headrace._src.graph.ir import MERGES, SWITCHES, Function, Node, Value, has_dead_values
from headrace._src.opkit.branching import chosen_branch

# Gives the callable for one of a node's function attributes.
Binder = Callable[[Node, Function], Body]
Attempts = Callable[[Node], Attempt | None]

CALLS_BEFORE_UNROLLING = 32  # That takes as long as it saves in about so many calls.
_MOST_UNROLLED = 4000  # Steps.
_DEAD: Any = object()


def _getter(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def body_of(function: Function, bind: Binder, attempts: Attempts | None = None) -> Body:
    """A callable for the function. One that only calls another adds no cost to the call."""
    match function.nodes:
        case [node] if node.op.name == "_Compiled":
            if node.inputs == function.parameters and node.outputs == function.results:
                return bind(node, node.attrs["f"])
            if node.outputs == function.results:  # Some parameters are not used.
                body = bind(node, node.attrs["f"])
                used = _getter(list(map(function.parameters.index, node.inputs)))
                return lambda context, arguments: body(context, used(arguments))
    return Interpreter(function, bind, attempts).__call__  # A method is quicker to call.


class Interpreter:
    """A function as a `Body`."""

    def __init__(self, function: Function, bind: Binder, attempts: Attempts | None = None) -> None:
        self._has_dead_values = has_dead_values(function)
        slots = {value: slot for slot, value in enumerate(function.parameters)}
        self._blank: list[Any] = []
        nodes = []
        for node in function.nodes:
            is_preset = node.op.name == "Const" and not node.controls and not node.fault
            for value in node.outputs:
                slots[value] = len(slots)
                self._blank.append(value.constant if is_preset else None)
            if not is_preset:
                nodes.append(node)
        self._results = _getter([slots[value] for value in function.results])
        self._names = [value.node.name if value.node else "" for value in function.results]
        live: set[Value] = set(function.results)
        self._steps = []
        for node in reversed(nodes):
            last_uses = {value for value in (*node.inputs, *node.outputs) if value not in live}
            live.update(node.inputs)
            first = slots[node.outputs[0]] if node.outputs else 0
            self._steps.append(
                (
                    node,
                    _getter([slots[value] for value in node.inputs]),
                    attempts(node) if attempts else None,
                    checker(node),
                    node.op.bind(node.map_functions(functools.partial(bind, node))),
                    node.op.takes_context,
                    slice(first, first + len(node.outputs)),
                    [slots[value] for value in last_uses if value.constant is None],
                )
            )
        self._steps.reverse()
        leaves = [node.op.name for node in nodes if not any(node.functions())]
        self._count_ops = runtime_metrics.uncompiled_ops.ticker(self, leaves)
        self._function, self._calls = function, 0
        self._unrolled: Body | None = None

    def __call__(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        if not context.node:  # The outermost function silences NumPy's warnings for all of them.
            with np.errstate(all="ignore"):
                return self(context.at("."), arguments)
        if self._unrolled and context.deadline is None:
            results = self._unrolled(context, arguments)
            self._count_ops()
            return results
        self._calls += 1
        if self._calls == CALLS_BEFORE_UNROLLING:
            self._unroll()
        values = [*arguments, *self._blank]
        dead: set[Node] | None = set() if self._has_dead_values else None
        is_plain = dead is None and context.deadline is None
        try:
            for node, gather, attempt, check, run, takes_context, outputs, finished in self._steps:
                arrays = gather(values)
                if not is_plain:
                    context.remaining()
                    if dead is not None and (routed := _route(node, arrays, dead)) is not None:
                        values[outputs] = routed
                        continue
                    if type(context) is Recording:
                        step = Step(node, attempt, check, run)
                        values[outputs] = context.recorder.results(context, step, arrays)
                        continue
                if check:
                    check(arrays)
                if takes_context:
                    values[outputs] = run(*arrays, context=context.at(node.name))
                else:
                    values[outputs] = (attempt and attempt(*arrays)) or run(*arrays)
                for slot in finished:
                    values[slot] = None
        except KERNEL_FAULTS as fault:
            raise explained(node, arrays, fault) from None
        self._count_ops()
        results = list(self._results(values))
        for name, result in zip(self._names, results, strict=True) if dead is not None else ():
            if result is _DEAD:
                raise invalid(f'the node "{name}" has no value: it is on a branch not taken')
        return results

    def _unroll(self) -> None:
        if not self._has_dead_values and 0 < len(self._steps) <= _MOST_UNROLLED:
            steps = [
                Step(node, attempt, check, run) for node, _, attempt, check, run, *_ in self._steps
            ]
            self._unrolled = unrolled(self._function, steps)


def _route(node: Node, arrays: Sequence[Any], dead: set[Node]) -> list[Any] | None:
    """The outputs of a Switch, a Merge or a dead node; None for a node that has to compute."""
    if node.op.name in MERGES:
        for index, array in enumerate(arrays):
            if array is not _DEAD:
                return [array, np.array(index, np.int32)]
    elif node.op.name == "ControlTrigger":
        return []
    elif dead.isdisjoint(node.controls) and not any(array is _DEAD for array in arrays):
        if node.op.name not in SWITCHES:
            return None
        node.op.validate(arrays, node.attrs)
        port = chosen_branch(arrays[1], len(node.outputs))
        return [arrays[0] if index == port else _DEAD for index in range(len(node.outputs))]
    dead.add(node)
    return [_DEAD] * len(node.outputs)
