"""A loaded model as a StableHLO module."""

from collections.abc import Mapping
from typing import Any

from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function
from headrace._src.mlir import text
from headrace._src.mlir.module import lowered
from headrace._src.mlir.rules.draws import Stream
from headrace._src.mlir.terms import Mark
from headrace._src.model.model import Model

_NO_STATE = "and a StableHLO module keeps no state"


def as_stablehlo(model: Model, shapes: Mapping[str, Any]) -> str:
    """A module that holds the weights. Its `main` takes the inputs and gives the outputs.

    `shapes` has the sizes that the model leaves open.
    """
    function, feeder = model._program.function, model._feeder
    ports = model._interface
    if other := [
        k for k, x in (*ports.inputs.items(), *ports.outputs.items()) if x.kind != "dense"
    ]:
        raise unimplemented(f"StableHLO has only dense tensors, and {other[0]!r} is not one")
    constants: list[Any] = feeder.assembled([])
    specs: dict[int, Spec] = {}
    names = []
    for key, port in ports.inputs.items():
        parameter = feeder._parameters[port.tensors[0]]
        spec = Spec(parameter.spec.dtype, shapes.get(key, parameter.spec.shape))
        parameter.check_shape(key, spec.shape)
        if key not in shapes and not spec.is_static and constants[parameter.position] is not None:
            continue  # It has a default, or no output depends on it.
        if not spec.is_static:
            raise invalid(
                f"the input {key!r} is {spec}; give its sizes with --shape {key}=SIZE,..."
            )
        if parameter.position not in specs:
            specs[parameter.position] = spec
            names.append(key)
    for position, value in enumerate(function.parameters):
        if position not in specs:
            specs[position] = Spec(value.dtype, constants[position].shape, constants[position])
    results = [function.results[where[0]] for _, _, where in model._ports]
    ordered = Function("model", [function.parameters[at] for at in specs], function.nodes, results)
    notes = ", ".join(
        f"headrace.{kind} = [{', '.join(map(text.quoted, keys))}]"
        for kind, keys in (("inputs", names), ("outputs", ports.outputs))
    )
    module = lowered(
        ordered,
        list(specs.values()),
        None,
        model._context.resources,
        is_portable=True,
        fixed=frozenset([Mark.VARIABLES]),
        notes=notes,
    )
    for state in module.written:
        if isinstance(state, VariableState):
            raise unimplemented(f"the model changes the variable {state.name!r}, {_NO_STATE}")
        if isinstance(state, Stream):
            raise unimplemented(f"the model draws random numbers in {state.node!r}, {_NO_STATE}")
    return module.text
