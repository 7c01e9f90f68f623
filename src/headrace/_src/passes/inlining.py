"""Rules that remove identities, inline calls, and carry what is known into branches and loops."""

from collections.abc import Sequence
from typing import Any

from headrace._src.core.spec import Spec
from headrace._src.core.variable import ANONYMOUS, VariableState
from headrace._src.graph.ir import Function, Node, Value, is_weight
from headrace._src.opkit.branching import chosen_branch, truth
from headrace._src.passes.rewriter import Rewriter, Rule, rule
from headrace._src.passes.surgery import dtypes_of, through_identities

RULES: dict[str, list[Rule]] = {}
_VARIABLE_HANDLES = ("VarHandleOp", "VariableV2", "Variable")
WHILE = ("While", "StatelessWhile")

_IDENTITIES = "Identity IdentityN RefIdentity StopGradient PreventGradient Snapshot GuaranteeConst"


@rule(RULES, *_IDENTITIES.split(), "PlaceholderWithDefault")
def drop_identity(rewriter: Rewriter, node: Node) -> Any:
    return node.inputs


@rule(RULES, "PartitionedCall", "StatefulPartitionedCall")
def inline_call(rewriter: Rewriter, node: Node) -> Any:
    return rewriter.inline(node.attrs["f"], node.inputs, f"{node.name}/")


def is_shared_variable(value: Value) -> bool:
    """Whether the value is a handle to the same variable each time that its node runs."""
    if value.op == "_Resource":
        return isinstance(value.attrs["target"], VariableState)
    return value.op in _VARIABLE_HANDLES and value.attrs["shared_name"] != ANONYMOUS


def _can_sink(value: Value) -> bool:
    """Whether a copy of the value's node, inside a function, gives the same value."""
    return is_weight(value) or is_shared_variable(value)


def _specialised(
    outer: Rewriter,
    function: Function,
    inputs: Sequence[Value],
    is_fixed: Sequence[bool],
    kept_results: Sequence[int] | None = None,
) -> Function:
    """The function for inputs of which some are the same on each call.

    Weights and variables among those move inside, and their parameters go.
    """
    inner = Rewriter(outer.rules, outer.expands)
    inner.prefix = outer.prefix
    arguments: list[Value] = []
    for value, fixed in zip(inputs, is_fixed, strict=True):
        if fixed and value.node and _can_sink(value):
            inner.name = value.node.name
            arguments += inner.apply(value.node.op, [], value.node.attrs)
        else:
            arguments.append(inner.parameter(Spec(value.dtype, value.shape if fixed else None)))
    results = inner.inline(function, arguments)
    if kept_results is not None:
        results = [results[position] for position in kept_results]
    return inner.finish(function.name, results).pruned()


@rule(RULES, "If", "StatelessIf", "Case", "StatelessCase")
def specialise_branches(rewriter: Rewriter, node: Node) -> Any:
    selector, *inputs = node.inputs
    if selector.constant is not None:
        if "branches" in node.attrs:
            branches = node.attrs["branches"]
            taken = branches[chosen_branch(selector.constant, len(branches))]
        else:
            taken = node.attrs["then_branch" if truth(selector.constant) else "else_branch"]
        return rewriter.inline(taken, inputs)
    attrs = node.map_functions(lambda f: _specialised(rewriter, f, inputs, [True] * len(inputs)))
    passed = [value for value in inputs if not _can_sink(value)]
    return rewriter.keep(node.op, [selector, *passed], attrs | {"Tin": dtypes_of(passed)})


def _passes_through(body: Function, position: int) -> bool:
    """Whether a loop's body returns this variable as it got it."""
    value = through_identities(body.results[position])
    while value.op in WHILE and _passes_through(value.attrs["body"], value.index):
        value = through_identities(value.inputs[value.index])
    return value is body.parameters[position]


@rule(RULES, *WHILE)
def specialise_loop(rewriter: Rewriter, node: Node) -> Any:
    inputs = node.inputs
    is_fixed = [_passes_through(node.attrs["body"], index) for index in range(len(inputs))]
    kept = [
        index for index, value in enumerate(inputs) if not (is_fixed[index] and _can_sink(value))
    ]
    carried = [inputs[index] for index in kept]
    attrs = node.attrs | {
        "cond": _specialised(rewriter, node.attrs["cond"], inputs, is_fixed),
        "body": _specialised(rewriter, node.attrs["body"], inputs, is_fixed, kept),
        "T": dtypes_of(carried),
        "output_shapes": (),
    }
    final = dict(zip(kept, rewriter.keep(node.op, carried, attrs), strict=True))
    return [value if is_fixed[index] else final[index] for index, value in enumerate(inputs)]
