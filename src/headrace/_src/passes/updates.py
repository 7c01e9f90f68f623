"""Restates the updates of variables as arithmetic, so that a training step compiles as one plan.

A variable that a function both reads and updates becomes one more parameter, of known shape, and
its last value one more result. The caller holds the variable's lock, and stores that result. So
nothing in the function may wait for another thread, or look at the variable in another way.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.base import dtypes
from headrace._src.core.context import Resources
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function, Node, Value, has_dead_values
from headrace._src.opkit.core_ops import ELEMENTWISE
from headrace._src.passes.inlining import WHILE
from headrace._src.passes.rewriter import Rewriter
from headrace._src.passes.surgery import dtypes_of
from headrace._src.passes.variables import variable_behind

_DTYPES = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64)
_CONTROL = (*WHILE, "If", "StatelessIf", "Case", "StatelessCase")
_CHECKS = ("Assert", "CheckNumerics")
# Ops with effects that neither wait nor call back, by the starts of their names.
_HARMLESS = (*_CHECKS, "Print", "TensorArray", "Stack")


class Deferred(NamedTuple):
    function: Function  # It takes, and gives, the values of `variables` after its own.
    variables: list[VariableState]
    # Every variable that it touches. Taken at once and in one order, no two locks wait in a ring.
    locked: list[VariableState]
    may_fail_late: bool  # Whether an op that can fail follows one of those updates.


def deferred(function: Function, resources: Resources) -> Deferred | None:
    """The function with as many of its variables' updates left to its caller as can be."""
    if not any(node.op.update_rule for node in function.nodes) or has_dead_values(function):
        return None
    if any(value.dtype is dtypes.resource for value in function.parameters):
        return None  # A handle from outside may be to any variable.
    behind = _variables_behind(function, resources)
    if not all(_is_harmless(node, behind) for node in function.walk()):
        return None
    chosen = _candidates(function, behind)
    while chosen:
        restater = _Restater(resources, chosen)
        restated = restater.restated(function)
        if any(node.fault for node in restated.nodes):
            return None  # The ops themselves say best what is wrong.
        if not restater.refused:
            locked = sorted(set(behind.values()), key=id)
            late = restater.nodes[restater.before_updates :]
            return Deferred(restated, chosen, locked, any(map(_may_fail, late)))
        chosen = [variable for variable in chosen if variable not in restater.refused]
    return None


def _variables_behind(function: Function, resources: Resources) -> dict[Value, VariableState]:
    behind: dict[Value, VariableState] = {}
    for node in function.walk():
        for value in node.outputs:
            if variable := variable_behind(value, resources):
                behind[value] = variable
        if _gives_reference(node) and node.inputs and node.inputs[0] in behind:
            behind[node.outputs[0]] = behind[node.inputs[0]]
    return behind


def _gives_reference(node: Node) -> bool:
    return any(argument.is_reference for argument in node.op.signature.outputs)


def _handles(node: Node) -> list[Value]:
    return [value for value in node.inputs if value.dtype is dtypes.resource]


def _is_harmless(node: Node, behind: Collection[Value]) -> bool:
    # Calls, branches and loops count as removable: their nodes are judged one by one.
    if node.op.removable or node.op.name.startswith(_HARMLESS):
        return not node.op.is_communication
    return bool(handles := _handles(node)) and all(value in behind for value in handles)


def _is_check(node: Node) -> bool:
    return any(each.op.name.startswith(_CHECKS) for each in node.with_inner())


def _may_fail(node: Node) -> bool:
    is_exact = all(value.is_static and value.dtype.is_floating for value in node.outputs)
    return bool(node.inputs) and not (node.op.name in ELEMENTWISE and is_exact)


def _candidates(function: Function, behind: dict[Value, VariableState]) -> list[VariableState]:
    """A variable that is only written, as a counter is, gains nothing and keeps calls parallel."""
    read: set[VariableState] = set()
    written: dict[VariableState, None] = {}
    barred = {behind.get(value) for value in function.results}
    for node in function.nodes:
        touched = [behind[value] for value in node.inputs if value in behind]
        if node.op.update_rule:
            written |= dict.fromkeys(touched)
            read.update(touched if "Apply" in node.op.name else ())
        elif node.op.name == "ReadVariableOp":
            read.update(touched)
        else:
            barred.update(touched)
            if _is_check(node):  # If it fails, the updates before it must have been made.
                barred.update(written)
        for inner in node.functions():
            found = {behind.get(value) for each in inner.walk() for value in each.outputs}
            # A loop may be waiting for another thread to change what its test reads.
            is_open = _is_open(node, inner) and inner is not node.attrs.get("cond")
            (read if is_open else barred).update(filter(None, found))
            barred.update(behind.get(value) for value in _used_otherwise(inner))
    return [
        variable
        for variable in written
        if variable in read and variable not in barred
        if variable.dtype in _DTYPES and variable.array is not None
    ]


def _is_open(node: Node, inner: Function) -> bool:
    """Whether the function can be given variables' values as more parameters."""
    return node.op.name in _CONTROL and not has_dead_values(inner)


def _used_otherwise(function: Function) -> Iterator[Value]:
    """The values that a branch or a loop's body does more with than to read them as variables."""
    yield from function.results
    for node in function.nodes:
        yield from () if node.op.name == "ReadVariableOp" else node.inputs
        for inner in node.functions():
            if _is_open(node, inner):
                yield from _used_otherwise(inner)
            else:
                yield from (value for each in inner.walk() for value in each.outputs)


class _Restater(Rewriter):
    def __init__(self, resources: Resources, variables: Sequence[VariableState]) -> None:
        super().__init__({})
        self._resources, self._variables = resources, variables
        self._values: dict[VariableState | None, Value] = {}
        self.refused: set[VariableState | None] = set()
        self.before_updates: int | None = None  # The nodes up to the end of the first update.

    def restated(self, function: Function, gives_values: bool = True) -> Function:
        arguments = [self.parameter(value) for value in function.parameters]
        for variable in self._variables:
            self._values[variable] = self.parameter(Spec(variable.dtype, variable.read().shape))
        results = self.inline(function, arguments)
        results += self._values.values() if gives_values else ()
        return self.finish(function.name, results).pruned()

    def _passing_values(self, node: Node) -> Any:
        """A branch or a loop that reads the variables takes their values as more inputs."""
        made = (x for inner in node.functions() for each in inner.walk() for x in each.outputs)
        found = {variable_behind(value, self._resources) for value in made}
        if not (used := [variable for variable in self._variables if variable in found]):
            return None

        def restated(inner: Function) -> Function:
            restater = _Restater(self._resources, used)
            result = restater.restated(inner, inner is node.attrs.get("body"))
            self.refused |= restater.refused
            return result

        inputs, attrs = (
            [*node.inputs, *map(self._values.__getitem__, used)],
            node.map_functions(restated),
        )
        if node.op.name in WHILE:
            attrs |= {"T": dtypes_of(inputs), "output_shapes": ()}
        else:
            attrs |= {"Tin": dtypes_of(inputs[1:])}
        return self.keep(node.op, inputs, attrs)[: len(node.outputs)]

    def _replacement(self, node: Node) -> Any:
        if node.op.name in _CONTROL:
            return self._passing_values(node)
        variables = [variable_behind(handle, self._resources) for handle in _handles(node)]
        if self._values.keys().isdisjoint(variables):
            return None
        old = [self._values[variable] for variable in variables if variable in self._values]
        wanted = node.attrs.get("T") or node.attrs["dtype"]
        if len(set(variables)) == len(old) and all(value.dtype is wanted for value in old):
            if node.op.update_rule is None:
                return old
            new = node.op.updated(old, node.inputs[len(old) :], node.attrs)
            if all(a.shape == b.shape for a, b in zip(old, new, strict=True)):
                self._values.update(zip(variables, new, strict=True))
                if self.before_updates is None:
                    self.before_updates = len(self.nodes)
                return node.inputs[: len(node.outputs)]
        self.refused.update(variables)
        return None
