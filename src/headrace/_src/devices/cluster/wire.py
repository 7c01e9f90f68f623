"""What travels between a client and its workers, in forms that pickle."""

import io
import pickle
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError, internal
from headrace._src.core import registry
from headrace._src.core.context import OWNER_ATTR
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function, Node, Value

SMALL = 1 << 12  # Bytes. A result up to this size comes back with the news that it is ready.


def packed(array: Array) -> Any:
    """Arrays within objects would arrive as views of Ray's memory, unless they are pickled."""
    return pickle.dumps(array) if array.dtype.hasobject else array


def unpacked(sent: Any) -> Array:
    """An array of this process's own. Ray's memory is read-only and limited, and ends with Ray."""
    return pickle.loads(sent) if type(sent) is bytes else np.array(sent)


def message(value: Any, is_plain: bool) -> Any:
    """Ray sends bytes faster than it does objects, but only objects' arrays without a copy."""
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if is_plain else value


def content(sent: Any) -> Any:
    return pickle.loads(sent) if type(sent) is bytes else sent


def portable(error: Exception) -> OpError:
    return error if isinstance(error, OpError) else internal(f"{type(error).__name__}: {error}")


def copy_of(error: OpError, after: str = "") -> OpError:
    """An error that is kept is raised as a copy, or it would keep every frame that it went by."""
    kind, arguments = error.__reduce__()
    copy = kind(None, None, error.message + after, *arguments[3:])
    copy._located = True
    return copy


class _Pickler(pickle.Pickler):
    """Writes a function as a list of its nodes, since a chain of them would be too deep."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.versions: dict[VariableState, int] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Function):
            return NotImplemented
        values = [*value.parameters, *(each for node in value.nodes for each in node.outputs)]
        numbers: dict[Any, int] = {each: number for number, each in enumerate(values)}
        numbers |= {node: number for number, node in enumerate(value.nodes)}
        rows = [
            (
                *self._kind(node),
                node.name,
                [numbers[each] for each in node.inputs],
                [numbers[each] for each in node.controls if each in numbers],
                [(each.dtype, each.shape, each.constant, each.partial) for each in node.outputs],
                node.fault,
            )
            for node in value.nodes
        ]
        specs = [(each.dtype, each.shape, each.constant) for each in value.parameters]
        return _function, (value.name, specs, rows, [numbers[each] for each in value.results])

    def _kind(self, node: Node) -> tuple[str, dict[str, Any]]:
        if node.op.name != "_Weight":
            return node.op.name, _without_objects(node.attrs)
        weight = node.attrs["weight"]
        for variable in weight.variables:
            self.versions.setdefault(variable, variable.version)
        return "Const", {"value": weight.get(), "dtype": node.attrs["dtype"]}


def _without_objects(attrs: Any) -> dict[str, Any]:
    return {name: x for name, x in attrs.items() if name not in (GRADIENT_ATTR, OWNER_ATTR)}


def _function(name: str, specs: list[Any], rows: list[Any], results: list[int]) -> Function:
    parameters = [Value(Spec(*spec)) for spec in specs]
    nodes = [
        Node(registry.find(op), (), attrs, label, (), [Spec(*spec) for spec in outputs])
        for op, attrs, label, _, _, outputs, _ in rows
    ]
    values = [*parameters, *(each for node in nodes for each in node.outputs)]
    for node, (op, attrs, _, inputs, controls, _, fault) in zip(nodes, rows, strict=True):
        node.inputs, node.fault = [values[number] for number in inputs], fault
        node.controls = tuple(nodes[number] for number in controls)
        if op == "Const":
            node.outputs[0].constant = attrs["value"]
    return Function(name, parameters, nodes, [values[number] for number in results])


def pickled_attrs(attrs: Any) -> tuple[bytes, dict[VariableState, int]]:
    """The bytes, and the version of each variable whose value has become a constant in them."""
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump(_without_objects(attrs))
    return file.getvalue(), pickler.versions
