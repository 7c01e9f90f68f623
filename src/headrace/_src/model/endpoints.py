"""Finds the likely inputs and outputs of a graph that has no signature."""

import re
from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.graph.importer import PLACEHOLDERS, find_op, source_name, tensor_key
from headrace._src.graph.order import reachable
from headrace._src.graph.source import GraphSource

_PIPELINE_ENDS = ("IteratorGetNext", "QueueDequeue")
# Nodes that serve training, saving or display. They are no outputs, and their inputs may be.
_SCAFFOLDING_NAME = re.compile(
    r"(^|/)(gradients(_\d+)?|gradient_tape|save(_\d+)?|report_uninitialized_\w+|Initializer)/"
)
_SCAFFOLDING_OP = re.compile(r"Summary|^(Resource)?(Sparse)?Apply|^Save|^Restore|IsInitialized")
_NEVER_OUTPUTS = re.compile(
    r"Const|NoOp|Placeholder.*|Variable(V2)?|VarHandleOp|IsVariableInitialized|LoopCond"
    r"|(Ref)?(Switch|Enter|NextIteration)|IteratorTo.*|(?!Reduce).*Dataset(V\d)?"
)
# What an assertion leaves behind when it is settled while the graph is built.
_ASSERTION_NAME = re.compile(r"(^|/)([Aa]ssert(_\w+)?)/")
_GRADIENT_NAME = re.compile(r"(?:^|/)gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")
# These may have an effect, but are there for their result.
_USEFUL_EFFECTS = ("CheckNumerics", "Print", "DatasetToSingleElement", "ReduceDataset")
_ONE_USEFUL_OUTPUT = ("Merge", "RefMerge", "FusedBatchNorm")


def is_source(node: Any) -> bool:
    """Whether the node stands for data from outside."""
    return node.op in PLACEHOLDERS[:2] or node.op.startswith(_PIPELINE_ENDS)


def likely_outputs(graph: GraphSource, inputs: Sequence[str] | None) -> list[str]:
    """The tensors that nothing uses. Of those, each test below keeps the likelier, if any pass."""
    nodes = {
        name: node
        for name, node in graph.nodes.items()
        if not (_SCAFFOLDING_NAME.search(name) or _SCAFFOLDING_OP.search(node.op))
    }
    users: dict[str, list[str]] = {}
    for name, node in nodes.items():
        for text in node.input:
            users.setdefault(source_name(text), []).append(name)
    ends = [name for name in nodes if name not in users and _may_be_output(graph, nodes[name])]
    if inputs is None:
        starts = [name for name, node in nodes.items() if is_source(node)]
    else:
        starts = list(map(source_name, inputs))
    downstream = reachable(starts, lambda name: users.get(name, ()))
    ends = [name for name in ends if name in downstream] or ends
    ends = [name for name in ends if not _ASSERTION_NAME.search(name)] or ends
    ends = [name for name in ends if not nodes[name].op.endswith("Exit")] or ends
    losses = {match[1] for match in map(_GRADIENT_NAME.search, graph.nodes) if match}
    ends = [name for name in ends if name not in losses] or ends
    found = [
        f"{name}:{index}"
        for name in ends
        for index in range(_count_outputs(graph, nodes[name]))
        if index == 0 or not nodes[name].op.startswith(_ONE_USEFUL_OUTPUT)
    ]
    if not found:
        raise invalid("no tensor of the graph looks like an output; name them with outputs=")
    return found


def _may_be_output(graph: GraphSource, node: Any) -> bool:
    if _NEVER_OUTPUTS.fullmatch(node.op) or is_source(node):
        return False
    if node.op in ("Identity", "ReadVariableOp") and node.input:  # A pivot, or a variable's read.
        source = graph.nodes.get(source_name(node.input[0]))
        if source is not None and source.op.startswith(("Switch", "RefSwitch", "Var")):
            return False
    op = find_op(node.op)
    if op is None:
        return True
    handles = (dtypes.resource, dtypes.variant)
    gives_handles = any(each.type in handles or each.is_reference for each in op.signature.outputs)
    return (op.removable or node.op.startswith(_USEFUL_EFFECTS)) and not gives_handles


def _count_outputs(graph: GraphSource, node: Any) -> int:
    if graph.library.missing_ops([node]):
        return 1  # Loading it will say which op is missing.
    return len(graph.output_dtypes(node) or ())


def likely_inputs(graph: GraphSource, outputs: Sequence[str]) -> list[str]:
    """The tensors from outside that the outputs need, in the file's order."""
    found: set[tuple[str, int]] = set()

    def sources(name: str) -> list[str]:
        node = graph.node(name)
        if is_source(node):
            return []
        found.update(map(tensor_key, filter(is_from_outside, node.input)))
        return list(map(source_name, node.input))

    def is_from_outside(text: str) -> bool:
        node = graph.node(source_name(text))
        return is_source(node) and not text.startswith("^")

    found.update(map(tensor_key, filter(is_from_outside, outputs)))
    needed = reachable(map(source_name, outputs), sources)
    for name in needed:  # One that only a control edge reaches has to be fed all the same.
        if graph.nodes[name].op in PLACEHOLDERS[:2]:
            found.add((name, 0))
    found = found or {(name, 0) for name in needed if graph.nodes[name].op in PLACEHOLDERS}
    order = {name: position for position, name in enumerate(graph.nodes)}
    return [f"{name}:{index}" for name, index in sorted(found, key=lambda k: (order[k[0]], k[1]))]
