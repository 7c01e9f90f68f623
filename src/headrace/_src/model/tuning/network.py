"""A model's function with each variable and table as an object, and its weights made variables."""

from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.base.dtypes import variant
from headrace._src.base.errors import unimplemented
from headrace._src.core.context import Context, Resources
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.registry import raw
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function, Node, has_dead_values
from headrace._src.model.tuning.origins import Origins
from headrace._src.model.tuning.roles import Role, Roles
from headrace._src.passes import inlining
from headrace._src.passes.rewriter import Rewriter, joined, rewrite
from headrace._src.passes.structure import structured
from headrace._src.passes.surgery import cut_out, make_node
from headrace._src.passes.variables import freezing_rules, variable_behind
from headrace._src.state.variable import Variable


def _drop_if_no_gradient(rewriter: Rewriter, node: Node) -> Any:
    dtype = node.inputs[0].dtype
    return None if dtype.is_floating or dtype.is_complex or dtype is variant else node.inputs


# A program that only runs can lose these nodes. One that is trained or written out cannot.
_INLINING = inlining.RULES | {
    "StopGradient": [_drop_if_no_gradient],
    "PreventGradient": [_drop_if_no_gradient],
    "IdentityN": [lambda _, node: None if GRADIENT_ATTR in node.attrs else node.inputs],
}


class Network(NamedTuple):
    """In the function, a `_Resource` node stands for each variable and each table."""

    function: Function
    variables: dict[VariableState, Variable]
    written: set[Any]  # The variables and tables that the model itself changes.


def network_of(
    source: Function, resources: Resources, origins: Origins, is_trainable: bool
) -> Network:
    constants: set[VariableState] = set()

    def bind(node: Node) -> list[Node]:
        if node.op.name == "Const" and is_trainable and node.attrs["dtype"].is_floating:
            # Every one is hidden from folding until it is known which are weights.
            state = VariableState(node.name, node.attrs["dtype"])
            state.write(node.attrs["value"])
            constants.add(state)
            handle = make_node(raw._Resource, [], node.name, target=state)
            node.op, node.inputs = raw.ReadVariableOp, handle.outputs
            node.attrs = {"dtype": state.dtype}
            return [handle, node]
        if (target := _target_of(node, resources)) is not None:
            node.op, node.inputs, node.attrs = raw._Resource, [], {"target": target}
        return [node]

    function = _inlined(_changed(structured(source), bind))
    if any(map(has_dead_values, [function, *(f for n in function.walk() for f in n.functions())])):
        raise unimplemented("the model's TF1 branches do not nest, so it can only be run")
    roles, written = Roles(function), _written(function)
    trainable = {
        state
        for state in _states(function)
        if is_trainable and state.dtype.is_floating and state not in written
        if _is_weight(state, roles.of(state), origins, state in constants)
    }

    def put_back(node: Node) -> list[Node]:
        state = node.inputs[0].attrs.get("target") if node.op is raw.ReadVariableOp else None
        if state in constants and state not in trainable:
            node.op, node.inputs = raw.Const, []
            node.attrs = {"value": state.read(), "dtype": state.dtype}
        return [node]

    function = _inlined(_changed(function, put_back)) if constants else function
    variables = {state: Variable._around(state, state in trainable) for state in _states(function)}
    return Network(function, variables, written)


def frozen(network: Network) -> Network:
    """With a constant in place of each variable."""
    if changing := [state.name for state in network.variables if state in network.written]:
        raise unimplemented(f"the model changes {changing[0]!r} as it runs, so it cannot be frozen")
    shapes = {state: state.read().shape for state in network.variables}
    # The inlining rules take the others into branches and loops.
    function = rewrite(network.function, joined(freezing_rules(shapes, Resources()), _INLINING))
    if _states(function := _inlined(function)):
        raise unimplemented("the model hands a variable around, so it cannot be frozen")
    return Network(function, {}, network.written)


def _is_weight(state: VariableState, role: Role, origins: Origins, is_constant: bool) -> bool:
    if not is_constant and state.name in origins.trainable:
        return origins.trainable[state.name]
    if not is_constant or state.name in origins.once_variables:
        return role is not Role.STATISTIC
    # Where the files show what is or was a variable, the other constants need stronger evidence.
    shows_variables = origins.once_variables or origins.trainable
    return role is Role.WEIGHT or (role is Role.ELEMENTWISE and not shows_variables)


def _target_of(node: Node, resources: Resources) -> Any:
    if "HashTable" in node.op.name and not node.op.name.startswith("Anonymous"):
        arrays: Any = [value.constant for value in node.inputs]
        if all(array is not None for array in arrays):
            return node.op.run(arrays, node.attrs, Context(resources, node=node.name))[0].item()
    return variable_behind(node.outputs[0], resources) if node.outputs else None


def _inlined(function: Function) -> Function:
    # Only with its calls inlined does a loop show what it passes through.
    return rewrite(rewrite(function, _INLINING), _INLINING)


def _changed(function: Function, change: Callable[[Node], list[Node]]) -> Function:
    """A copy, with the nodes that `change` gives for each, in the functions that it calls too."""
    done: dict[Function, Function] = {}

    def visit(original: Function) -> Function:
        if original not in done:
            copy = cut_out(original.name, original.parameters, original.nodes, original.results)
            for node in copy.nodes:
                node.attrs = node.map_functions(visit)
            copy.nodes = [each for node in copy.nodes for each in change(node)]
            done[original] = copy
        return done[original]

    return visit(function)


def _targets_of(function: Function) -> list[Any]:
    """The variables and tables, in the order of their first use."""
    found = (node.attrs["target"] for node in function.walk() if node.op.name == "_Resource")
    return list({id(target): target for target in found}.values())


def _states(function: Function) -> list[VariableState]:
    found = _targets_of(function)
    return [each for each in found if isinstance(each, VariableState) and each.array is not None]


def _written(function: Function) -> set[Any]:
    return {
        value.attrs["target"]
        for node in function.walk()
        for value in node.inputs
        if value.op == "_Resource" and not node.op.removable
    }
