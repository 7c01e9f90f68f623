"""The data that the page's scripts show: graphs of nodes, signatures and weights."""

import collections
import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from headrace._src.cli.describing import VARIABLES, called_by, called_functions
from headrace._src.cli.page import attributes
from headrace._src.cli.page.shapes import Inference, Known, refined
from headrace._src.core.spec import describe
from headrace._src.formats.tensors import to_shape
from headrace._src.graph.importer import find_op, source_name
from headrace._src.graph.order import in_order
from headrace._src.saved.stored import StoredModel

_SIDES = ("inputs", "outputs")
_FEWEST_BYTES = 1024  # Of a constant that is listed as a weight without being of floats.


def content_of(stored: StoredModel, facts: Mapping[str, Any]) -> dict[str, Any]:
    """`facts` are what `inspect --json` prints. The first graph is the file's own."""
    everything = list(stored.graph.nodes.values())
    needed = everything
    inputs, outputs = ([x for p in facts[side] for x in p["tensors"]] for side in _SIDES)
    if outputs:
        with contextlib.suppress(OpError):
            needed = stored.graph.needed(inputs, outputs)
    names = {each.name for each in needed} | set(map(source_name, inputs))
    graphs = _Graphs(stored, set(called_functions(stored, needed)))
    graphs.add("", everything, {}, {}, names)
    graphs.add_functions(called_functions(stored, everything))
    shown = {side: list(map(_port, facts[side])) for side in _SIDES}
    signatures = [{"key": facts["signature"]} | shown] + [
        {"key": key} | {side: _declared(getattr(found, side)) for side in _SIDES}
        for key, found in stored.signatures.items()
        if key != facts["signature"]
    ]
    return {key: facts[key] for key in ("path", "kind", "problem", "tags", "parameters", "ops")} | {
        "signatures": signatures,
        "graphs": graphs.found,
    }


def _port(port: Mapping[str, Any]) -> dict[str, Any]:
    kind = "" if port["kind"] == "dense" else f"{port['kind']} "
    text = f"{kind}{port['dtype'] or '?'}{describe(port['shape'])}"
    return {"name": port["name"], "type": text, "node": source_name(port["tensors"][0])}


def _declared(infos: Mapping[str, Any]) -> list[dict[str, Any]]:
    ports = []
    for key in sorted(infos):
        info, known = infos[key], Known()
        with contextlib.suppress(OpError):
            known = Known(dtypes.from_number(info.dtype), to_shape(info.tensor_shape))
        tensor = info.name or info.coo_sparse.values_tensor_name
        ports.append({"name": key, "type": str(known), "node": source_name(tensor)})
    return ports


class _Graphs:
    def __init__(self, stored: StoredModel, needed_functions: set[str]) -> None:
        self._library, self._needed_functions = stored.graph.library, needed_functions
        self._given: dict[str, list[list[Known]]] = collections.defaultdict(list)
        self.found: list[dict[str, Any]] = []

    def add_functions(self, names: Sequence[str]) -> None:
        """Callers come first, since a function that has only one takes its shapes from it."""
        definitions, callers = self._library.definitions, collections.defaultdict(list)
        for name in names:
            for called in set(called_by(definitions[name].node_def, definitions)):
                callers[called].append(name)
        for name in dict.fromkeys([*in_order(names, callers.__getitem__), *names]):
            definition = definitions[name]
            signature, is_needed = definition.signature, name in self._needed_functions
            results = {x.name: definition.ret.get(x.name, "") for x in signature.output_arg}
            arguments = self._arguments(definition)
            self.add(name, definition.node_def, arguments, results, None if is_needed else set())

    def _arguments(self, definition: Any) -> dict[str, Known]:
        declared, calls = definition.signature.input_arg, self._given[definition.signature.name]
        is_known = len(calls) == 1 and len(calls[0]) == len(declared)
        found = {}
        for index, argument in enumerate(declared):
            known = found[argument.name] = calls[0][index] if is_known else Known()
            with contextlib.suppress(OpError):
                if known.dtype is None:
                    known = found[argument.name] = Known(dtypes.from_number(argument.type))
                if index in definition.arg_attr:
                    attr = definition.arg_attr[index].attr
                    for shape in attr["_output_shapes"].list.shape[:1]:
                        found[argument.name] = refined(known, to_shape(shape))
        return found

    def add(
        self,
        name: str,
        node_defs: Sequence[Any],
        arguments: dict[str, Known],
        results: dict[str, str],
        needed: set[str] | None,
    ) -> None:
        """`needed` are the nodes that the model's outputs need, or None for all."""
        inference = Inference(node_defs, arguments, self._library)
        places = {x: i for i, x in enumerate([*arguments, *(each.name for each in node_defs)])}

        def edges(texts: Iterable[str]) -> list[tuple[int, str, str]]:
            """For each input: its node's place, how the file spells it, and its type."""
            return [
                (
                    places.get(source_name(x), -1),
                    x,
                    "" if x[:1] == "^" else str(inference.tensor(x)),
                )
                for x in texts
            ]

        nodes: list[dict[str, Any]] = [
            {"name": key, "op": "argument", "outputs": [str(known)]}
            for key, known in arguments.items()
        ]
        for each in node_defs:
            called = called_by([each], self._library.definitions)
            outputs = inference.outputs.get(each.name, [])
            is_direct = each.op.endswith("PartitionedCall") or each.op in called
            for function in called:
                self._given[function].append(inference.inputs(each) if is_direct else [])
            is_missing = each.op not in called and not find_op(each.op)
            node = {
                "name": each.name,
                "op": each.op,
                "inputs": edges(each.input),
                "outputs": list(map(str, outputs)),
                "attributes": attributes.described(each),
                "calls": called,
                "device": each.device,
                "problem": "Headrace lacks this op." * is_missing
                or inference.problems.get(each.name),
                "bytes": _weight_bytes(each, outputs[0]) if outputs else 0,
            }
            nodes.append({"name": "", "op": ""} | {key: x for key, x in node.items() if x})
        nodes += [{"name": key, "op": "result", "inputs": edges([x])} for key, x in results.items()]
        for node in nodes if needed is not None else ():
            if node["name"] not in needed:  # type: ignore[operator]
                node["unused"] = True
        self.found.append({"name": name, "nodes": nodes})


def _weight_bytes(node_def: Any, known: Known) -> int:
    """The size of a weight, and 0 for any other node."""
    dtype, shape = known.dtype, known.shape
    if node_def.op not in (*VARIABLES, "Const") or not dtype or shape is None or None in shape:
        return 0
    if dtype is dtypes.string and node_def.op == "Const":
        size = node_def.attr["value"].tensor.ByteSize()
    else:
        size = math.prod(shape) * dtype.size  # type: ignore[arg-type]
    is_setting = not (shape and (dtype.is_floating or dtype.is_complex or dtype.is_quantized))
    return 0 if node_def.op == "Const" and is_setting and size < _FEWEST_BYTES else size
