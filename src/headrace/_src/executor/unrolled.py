"""An interpreter's steps as one Python function, with a variable for each value.

In a graph of small ops, going through a list of steps costs as much as their kernels do.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.core.context import OWNER_ATTR
from headrace._src.core.eager import KERNEL_FAULTS, as_held
from headrace._src.core.signature import Body, nest
from headrace._src.core.spec import Spec
from headrace._src.executor.checks import REMEMBERED_SHAPES, Check
from headrace._src.executor.shortcuts import shortcut
from headrace._src.graph.ir import Function, Node, Value

# Tries a quicker way to a node's results. It gives None where the NumPy kernel has to run.
Attempt = Callable[..., list[Array] | None]


class Step(NamedTuple):
    node: Node
    attempt: Attempt | None
    check: Check | None
    run: Callable[..., list[Array]]


def explained(node: Node, arrays: Sequence[Array], fault: Exception) -> Exception:
    pairs = zip(node.inputs, arrays, strict=True)
    specs = [Spec(value.dtype, np.shape(array)) for value, array in pairs]
    return node.op.explain(fault, specs, node.attrs, node.name)


def unrolled(function: Function, steps: Sequence[Step]) -> Body:
    """Only names made here go into the text. All that comes from the graph is in `scope`."""
    names = {value: f"v{number}" for number, value in enumerate(function.parameters)}
    names |= {x: f"v{at}_{x.index}" for at, step in enumerate(steps) for x in step.node.outputs}
    scope: dict[str, Any] = {"ndarray": np.ndarray, "array": np.asarray, "as_held": as_held}
    last_uses = {x: at for at, (node, *_) in enumerate(steps) for x in node.inputs + node.outputs}
    last_uses |= dict.fromkeys(function.results, len(steps))
    constants = {value for value in last_uses if value not in names}
    for number, value in enumerate(constants):
        names[value] = f"constant{number}"
        scope[names[value]] = value.constant

    def listed(values: Sequence[Value]) -> str:
        return f"[{', '.join(names[value] for value in values)}]"

    def explain(fault: Exception, at: int, local: dict[str, Any]) -> Exception:
        node, known = steps[at].node, scope | local
        return explained(node, [known[names[value]] for value in node.inputs], fault)

    lines = []
    for at, (node, attempt, check, run) in enumerate(steps):
        lines.append(f"at = {at}")
        if check:
            scope[f"passed{at}"], scope[f"check{at}"] = _remembering(check)
            lines.append(f"if (key := ({_key(node, names)})) not in passed{at}:")
            lines.append(f" check{at}(key, {listed(node.inputs)})")
        inputs = [names[value] for value in node.inputs]
        if attempt:
            scope[f"attempt{at}"], scope[f"run{at}"], given = attempt, run, ", ".join(inputs)
            lines.append(f"{listed(node.outputs)} = attempt{at}({given}) or run{at}({given})")
        elif kernel := None if OWNER_ATTR in node.attrs else node.op.nested_kernel(node.attrs):
            nested = nest(node.op.signature.inputs, node.attrs, node.inputs)
            if found := shortcut(node):
                kernel, nested = found[0], nested[: found[1]]
            scope[f"run{at}"] = kernel
            inputs = [names[x] if isinstance(x, Value) else listed(x) for x in nested]
            outputs = listed(node.outputs) if node.outputs[1:] else names[node.outputs[0]]
            lines.append(f"{outputs} = run{at}({', '.join(inputs)})")
            for value in node.outputs:
                name, held = names[value], f"held_{names[value]}"
                scope[held] = numpy_dtype(value.dtype)
                lines.append(f"if type({name}) is not ndarray or {name}.dtype is not {held}:")
                is_number = f"type({name}) is {held}.type" if scope[held].kind in "bif" else "False"
                lines.append(f" {name} = array({name}) if {is_number} else as_held({name}, {held})")
        else:
            scope[f"run{at}"], scope[f"name{at}"] = run, node.name
            inputs += [f"context=context.at(name{at})"] * node.op.takes_context
            lines.append(f"{listed(node.outputs)} = run{at}({', '.join(inputs)})")
        used = dict.fromkeys(x for x in node.inputs + node.outputs if x not in constants)
        lines.append(f"del {listed([value for value in used if last_uses[value] == at])}")
    text = "\n".join(
        [
            f"def body(context, arguments):\n {listed(function.parameters)} = arguments\n try:",
            *(f"  {line}" for line in lines),
            " except FAULTS as fault:\n  raise explain(fault, at, locals()) from None",
            f" return {listed(function.results)}",
        ]
    )
    scope |= {"explain": explain, "FAULTS": KERNEL_FAULTS}
    exec(compile(text, "<graph>", "exec"), scope)
    return scope.pop("body")


def _key(node: Node, names: dict[Value, str]) -> str:
    """All that the node's shape rule may see change."""
    parts = [f"{names[value]}.shape," for value in node.inputs if not value.is_static]
    for value in map(node.inputs.__getitem__, node.op.read_positions(node.attrs)):
        if value.constant is None:
            is_text = value.dtype is dtypes.string
            parts.append(f"*{names[value]}.flat," if is_text else f"{names[value]}.tobytes(),")
    return "".join(parts)


def _remembering(check: Check) -> tuple[set[Any], Callable[..., None]]:
    passed: set[Any] = set()

    def check_new(key: Any, arrays: Sequence[Array]) -> None:
        check(arrays)
        if len(passed) >= REMEMBERED_SHAPES:
            passed.clear()
        passed.add(key)

    return passed, check_new
