"""Starting a new graph's variables from a checkpoint's values."""

from collections.abc import Iterator, Mapping
from typing import Any

from headrace._src.api.checkpoints import load_checkpoint
from headrace._src.api.v1.collecting import global_variables
from headrace._src.api.v1.variable_scopes import get_variable_scope
from headrace._src.api.v1.variables import GraphVariable, add_node
from headrace._src.core.conversion import convert
from headrace._src.state.variable import Variable

NAMES_ITS_NODES = True


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Any) -> None:
    """Make variables' initialisers give stored values, which are read now.

    The map takes a stored name to a variable or its name, or a stored "scope/" to one of the graph.
    """
    reader = load_checkpoint(ckpt_dir_or_file)
    pairs = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    for stored, variable in [found for pair in pairs for found in _matches(*pair)]:
        if not reader.has_tensor(stored):
            raise ValueError(f"{ckpt_dir_or_file} has no {stored!r}, wanted for {variable.name}")
        value = reader.get_tensor(stored)
        if not variable.shape.is_compatible_with(shape := getattr(value, "shape", ())):
            raise ValueError(
                f"{stored} has the shape {shape}, but {variable.name} {variable.shape}"
            )
        if not isinstance(variable, GraphVariable):
            variable.assign(value)
            continue
        graph = variable.graph
        with graph.as_default(), graph._outermost():
            first = graph._tensor_for(convert(value, variable.dtype))
            kind = "AssignVariableOp" if variable._is_resource else "Assign"
            variable._initializer = add_node(graph, kind, [variable._handle, first])
            variable._initial_value = first


def _matches(stored: str, wanted: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(wanted, Variable):
        yield stored, wanted
        return
    variables = {each.name.removesuffix(":0"): each for each in global_variables()}
    if (name := get_variable_scope()._joined(wanted)) in variables:
        yield stored, variables[name]
        return
    if not (stored.endswith("/") and wanted.endswith("/")):
        raise ValueError(f"{wanted!r} is no variable, so it and {stored!r} must end in a slash")
    scope = get_variable_scope()._joined(wanted.lstrip("/"))
    for name, variable in variables.items():
        if name.startswith(scope):
            yield stored.lstrip("/") + name.removeprefix(scope), variable
