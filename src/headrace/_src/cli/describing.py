"""Gathers the facts about a stored model, whether or not it can run."""

import contextlib
import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from headrace._src.core.spec import Shape
from headrace._src.formats.tensors import to_shape
from headrace._src.graph.attributes import function_names
from headrace._src.graph.order import reachable
from headrace._src.model.interface import Interface, Port, interface_of, tensors_of
from headrace._src.model.loading import model_of
from headrace._src.saved.stored import StoredModel

VARIABLES = ("VarHandleOp", "VariableV2", "Variable")


def facts_of(
    stored: StoredModel, outputs: list[str] | None, signature: str | None, may_use_files: bool
) -> dict[str, Any]:
    """What `inspect --json` prints. Ops, variables and parameters are those the outputs need."""
    interface, specs, problem = Interface(None, {}, {}), {}, None
    nodes = list(stored.graph.nodes.values())
    try:
        interface = interface_of(stored, None, outputs, signature)
        nodes = stored.graph.needed(tensors_of(interface.inputs), tensors_of(interface.outputs))
        specs = model_of(stored, interface, may_use_files).outputs
    except OpError as error:
        if (outputs or signature) and not interface.outputs:
            raise  # The fault is in the flags.
        problem = error.message
    definitions = stored.graph.library.definitions
    nodes += [x for name in called_functions(stored, nodes) for x in definitions[name].node_def]
    variables = [_variable(node) for node in nodes if node.op in VARIABLES]
    weights = [*variables, *(_constant(node) for node in nodes if node.op == "Const")]
    ops = Counter(node.op for node in nodes)
    return {
        "path": stored.path,
        "kind": stored.kind,
        "can_run": problem is None,
        "problem": problem,
        "tags": stored.tags,
        "tag_sets": stored.tag_sets,
        "signature": interface.signature,
        "signatures": {key: _signature(stored, key) for key in stored.signatures},
        "inputs": _ports(stored, interface.inputs, is_input=True),
        "outputs": [
            entry | _inferred(specs.get(entry["name"]))
            for entry in _ports(stored, interface.outputs)
        ],
        "parameters": sum(map(_parameters_in, weights)),
        "variables": variables,
        "checkpoint": stored.checkpoint,
        "assets": sorted(set(stored.assets.values())),
        "ops": dict(sorted(ops.items(), key=lambda pair: (-pair[1], pair[0]))),
    }


def called_functions(stored: StoredModel, nodes: Iterable[Any]) -> list[str]:
    """The functions that these nodes call, directly or not."""
    definitions = stored.graph.library.definitions
    first = called_by(nodes, definitions)
    return sorted(reachable(first, lambda name: called_by(definitions[name].node_def, definitions)))


def called_by(nodes: Iterable[Any], definitions: Container[str]) -> list[str]:
    names = (name for node in nodes for name in (node.op, *function_names(node)))
    return [name for name in names if name in definitions]


def _signature(stored: StoredModel, key: str) -> dict[str, list[str]]:
    found = stored.signatures[key]
    return {"inputs": sorted(found.inputs), "outputs": sorted(found.outputs)}


def _ports(
    stored: StoredModel, ports: Mapping[str, Port], is_input: bool = False
) -> list[dict[str, Any]]:
    entries = []
    for name, port in ports.items():
        dtype, shape = None, port.shape
        with contextlib.suppress(OpError):  # The model's problem is reported once, elsewhere.
            spec = stored.graph.feed_spec(port.tensors[1 if port.kind == "sparse" else 0])
            dtype = spec.dtype.name
            if port.kind == "dense" and (is_input or shape is None):
                shape = spec.shape
        entry = {"name": name, "kind": port.kind, "dtype": dtype, "shape": _listed(shape)}
        entries.append(entry | {"tensors": list(port.tensors)})
    return entries


def _inferred(spec: Any) -> dict[str, Any]:
    if spec is None:
        return {}
    shape = None if spec.shape.rank is None else spec.shape.as_list()
    return {"dtype": spec.dtype.name, "shape": shape}


def _variable(node: Any) -> dict[str, Any]:
    # Reading a missing key of a protobuf map would add it.
    attrs = {name: node.attr[name] for name in node.attr}
    name = attrs["shared_name"].s.decode(errors="replace") if "shared_name" in attrs else ""
    if not attrs.keys() >= {"dtype", "shape"}:
        return {"name": name or node.name, "dtype": None, "shape": None}
    return {"name": name or node.name} | _typed(attrs["dtype"].type, attrs["shape"].shape)


def _constant(node: Any) -> dict[str, Any]:
    if "value" not in node.attr:
        return {"dtype": None, "shape": None}
    tensor = node.attr["value"].tensor
    return _typed(tensor.dtype, tensor.tensor_shape)


def _typed(number: int, shape: Any) -> dict[str, Any]:
    try:
        return {"dtype": dtypes.from_number(number).name, "shape": _listed(to_shape(shape))}
    except OpError:
        return {"dtype": None, "shape": None}


def _parameters_in(weight: Mapping[str, Any]) -> int:
    """Scalars and integers are nearly always settings, shapes or counters."""
    dtype, shape = dtypes.from_name(weight["dtype"]), weight["shape"]
    if dtype is None or not shape or None in shape:
        return 0
    return math.prod(shape) if dtype.is_floating or dtype.is_complex or dtype.is_quantized else 0


def _listed(shape: Shape) -> list[int | None] | None:
    return None if shape is None else list(shape)
