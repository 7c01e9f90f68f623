"""Gives a stored model's variables and tables their values: those that its outputs need."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.errors import failed_precondition, invalid, not_found
from headrace._src.core.context import Context, Resources, box
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.engine.program import Program
from headrace._src.formats.checkpoint import open_checkpoint
from headrace._src.graph.importer import source_name
from headrace._src.graph.ir import Builder, Function, Node, Value, has_effect
from headrace._src.graph.order import reachable
from headrace._src.graph.source import GraphSource
from headrace._src.passes import inlining
from headrace._src.passes.rewriter import rewrite
from headrace._src.passes.structure import structured
from headrace._src.passes.variables import variable_behind
from headrace._src.saved.stored import StoredModel

_TABLE_INITIALISERS = ("InitializeTable", "LookupTableImport")
_READERS = ("ReadVariableOp", "ResourceGather", "AssignAdd", "AssignSub")
_STRING = Spec(dtypes.string, ())


def restore(stored: StoredModel, main: Function, resources: Resources) -> None:
    """Restore from the checkpoint, and then run the initialisers."""
    needed = {node.name for node in main.nodes}
    targets = [stored.init_op] if stored.init_op else _initialisers(stored, needed)
    initialiser = _extracted(stored.graph, stored.assets, targets, needed)
    variables = variables_of(main, resources) | variables_of(initialiser, resources)
    saver = stored.meta.saver_def
    if stored.checkpoint and saver.restore_op_name:
        feeds = {saver.filename_tensor_name: stored.checkpoint}
        function = _extracted(stored.graph, feeds, [saver.restore_op_name], needed)
        _run(_restoring_only(function, variables, resources), feeds, resources)
    elif stored.checkpoint:
        _restore_by_name(stored, stored.checkpoint, variables)
    _run(initialiser, stored.assets, resources)


def variables_of(function: Function, resources: Resources) -> set[VariableState]:
    handles = (value for node in function.walk() for value in node.outputs)
    return set(filter(None, (variable_behind(value, resources) for value in handles)))


def refuse_unset(stored: StoredModel, function: Function, resources: Resources) -> None:
    """Refuse a function that is sure to read a variable that has no value."""
    written, unset = set(), []
    nodes = function.nodes
    if stored.meta.saver_def.restore_op_name and not stored.checkpoint:
        # The files are missing, so a read in a branch or a loop is enough, unless there is a write.
        nodes = sorted(function.walk(), key=lambda node: node.op.name.startswith(_READERS))
    for node in nodes:
        for variable in filter(None, (variable_behind(value, resources) for value in node.inputs)):
            if not node.op.name.startswith(_READERS):
                written.add(variable)
            elif variable.array is None and variable not in written:
                unset.append(variable.name)
    if not unset:
        return
    names = ", ".join(list(dict.fromkeys(unset))[:3])
    if stored.checkpoint:
        cause = f"the model restores no value for them from {stored.checkpoint}"
    elif stored.kind == "GraphDef":
        cause = "the graph is not frozen: load its checkpoint, .meta file or SavedModel instead"
    else:
        where = (
            "in its folder variables (variables.index)"
            if stored.kind == "SavedModel"
            else "beside it"
        )
        raise not_found(f"{stored.path} has variables ({names}), but no checkpoint {where}")
    raise failed_precondition(f"{stored.path} reads variables with no value ({names}); {cause}")


def _initialisers(stored: StoredModel, needed: set[str]) -> list[str]:
    """What a TF1 program runs by hand: the initialisers of static tables and local variables."""
    nodes = stored.graph.nodes
    found = [
        name
        for name, node in nodes.items()
        if node.op.startswith(_TABLE_INITIALISERS) and node.input and name not in needed
        if (table := source_name(node.input[0])) in needed
        and nodes[table].op.startswith("HashTable")
    ]
    for variable in stored.variable_defs("local_variables"):
        if source_name(variable.variable_name) in needed:
            found.append(variable.initializer_name)
    return found


def _extracted(
    graph: GraphSource, feeds: Mapping[str, str], targets: Sequence[str], needed: set[str]
) -> Function:
    """The targets, less the parts that use ops we lack and share nothing with the outputs."""

    def members(name: str) -> list[str]:
        return list(map(source_name, node.input)) if (node := graph.node(name)).op == "NoOp" else []

    grouped = reachable(map(source_name, targets), members)
    leaves = [name for name, node in graph.nodes.items() if name in grouped and node.op != "NoOp"]

    def is_kept(leaf: str) -> bool:
        nodes = graph.needed(list(feeds), [f"^{leaf}"])
        return not graph.library.missing_ops(nodes) or any(each.name in needed for each in nodes)

    if graph.library.missing_ops(graph.needed(list(feeds), [f"^{leaf}" for leaf in leaves])):
        leaves = list(filter(is_kept, leaves))
    return graph.extract(dict.fromkeys(feeds, _STRING), [], leaves)


def _run(function: Function, paths: Mapping[str, str], resources: Resources) -> None:
    arguments = [box(os.fsencode(path)) for path in paths.values()]
    Program(function, resources, "never", takes_passes=False)(Context(resources), arguments)


def _restoring_only(
    function: Function, variables: set[VariableState], resources: Resources
) -> Function:
    """Without the other variables: an optimiser's slots are often most of a checkpoint."""
    function = rewrite(structured(function), inlining.RULES)
    feeding = {value for node in function.nodes for value in node.inputs}

    def is_wanted(node: Node) -> bool:
        if not (node.inputs and has_effect(node)) or feeding.intersection(node.outputs):
            return True
        variable = variable_behind(node.inputs[0], resources)
        return variable is None or variable in variables

    kept = list(filter(is_wanted, function.nodes))
    kept = Function(function.name, function.parameters, kept, []).pruned().nodes
    used = {value for node in kept for value in node.inputs}
    builder = Builder()
    values = {value: builder.parameter(value) for value in function.parameters}
    for node in kept:
        builder.name = node.name
        inputs, attrs, outputs = [values[value] for value in node.inputs], node.attrs, node.outputs
        if node.op.name == "RestoreV2" and all(each.constant is not None for each in inputs[1:]):
            outputs = [value for value in outputs if value in used]
            inputs[1:] = [_entries(builder, each, outputs) for each in inputs[1:]]
            attrs = attrs | {"dtypes": tuple(value.dtype for value in outputs)}
        values.update(zip(outputs, builder.apply(node.op, inputs, attrs), strict=True))
    return builder.finish(function.name, [])


def _entries(builder: Builder, vector: Any, outputs: Sequence[Value]) -> Value:
    if vector.constant.ndim != 1 or any(value.index >= vector.size for value in outputs):
        raise invalid(f'the node "{builder.name}" has fewer names than outputs')
    chosen = np.array([value.index for value in outputs], np.intp)
    return builder.constant(vector.constant[chosen], dtypes.string)


def _restore_by_name(stored: StoredModel, prefix: str, variables: set[VariableState]) -> None:
    """For a model with no saver. A variable's partitions are stored under the whole's name."""
    checkpoint = open_checkpoint(prefix)
    parts = {
        source_name(each.variable_name): each.save_slice_info_def
        for each in stored.variable_defs("variables")
        if each.save_slice_info_def.full_name
    }
    for variable in variables:
        key, block = variable.name, None
        if (part := parts.get(key)) is not None:
            extents = zip(part.var_offset, part.var_shape, strict=False)
            key, block = part.full_name, tuple(slice(at, at + size) for at, size in extents)
        entry = checkpoint.entries.get(key)
        if entry is not None and entry.dtype is variable.dtype:
            variable.write(checkpoint.read(key, block))
