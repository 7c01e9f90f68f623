"""Makes parameters of the nodes that stand for something outside a function."""

from collections.abc import Hashable, Mapping

from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.context import box
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.passes.surgery import cut_out, dtypes_of
from headrace._src.saved.objects.asset import AssetPath


def _outside(node: Node) -> tuple[Hashable, Tensor] | None:
    if node.op.name == "_Resource":
        return id(node.attrs["target"]), Tensor(box(node.attrs["target"]), dtypes.resource)
    is_text = node.op.name == "Const" and node.attrs["dtype"] is dtypes.string
    if is_text and not (array := node.attrs["value"]).shape and isinstance(array.item(), AssetPath):
        return array.item(), Tensor(array, dtypes.string)
    return None


def with_outside_captured(function: Function) -> tuple[Function, list[Tensor]]:
    """The function with more parameters, and the resources and assets' paths that they take."""
    found = dict(filter(None, map(_outside, function.walk())))
    return _widened(function, found) if found else function, list(found.values())


def _widened(function: Function, found: Mapping[Hashable, Tensor], loops: bool = False) -> Function:
    extra = {key: Value(Spec(tensor.dtype, ())) for key, tensor in found.items()}
    aliases = {x.outputs[0]: extra[entry[0]] for x in function.nodes if (entry := _outside(x))}
    nodes = [node for node in function.nodes if aliases.keys().isdisjoint(node.outputs)]
    results = [*function.results, *(extra.values() if loops else ())]
    copy = cut_out(function.name, [*function.parameters, *extra.values()], nodes, results, aliases)
    for node in copy.nodes:
        if any(_outside(each) for inner in node.functions() for each in inner.walk()):
            _hand_on(node, copy.parameters[len(function.parameters) :], found)
    return copy


def _hand_on(node: Node, values: list[Value], found: Mapping[Hashable, Tensor]) -> None:
    body = node.attrs.get("body") if "cond" in node.attrs else None
    if body is None and not node.op.name.endswith(("If", "Case", "PartitionedCall")):
        raise unimplemented(
            f'the {node.op.name} node "{node.name}" cannot be saved: '
            "its function uses an asset or a resource from outside"
        )
    node.inputs += values
    node.attrs = node.map_functions(lambda inner: _widened(inner, found, inner is body))
    if body is None:
        node.attrs["Tin"] += dtypes_of(values)
    else:
        node.attrs["T"] += dtypes_of(values)
        node.outputs += [Value(x, node, len(node.outputs) + n) for n, x in enumerate(values)]
