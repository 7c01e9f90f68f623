"""Gradient nodes as TensorFlow's runtime adds them: with its scopes, errors and integers."""

from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff.recording import dense
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid, not_found
from headrace._src.core.registry import raw
from headrace._src.formats import messages
from headrace._src.graph.importer import GRAPH_VERSION
from headrace._src.graph.order import reachable
from headrace._src.session import naming
from headrace._src.session.cutting import needed
from headrace._src.session.editing import check_member
from headrace._src.session.frames import Retrace, _Inside
from headrace._src.session.gradients import add_gradients
from headrace._src.session.graph import Graph
from headrace._src.session.importing import free_prefix, import_nodes
from headrace._src.session.operation import GraphTensor, Operation

NAMES_ITS_NODES = True

# On whole numbers, these give in float64 what they give in an integer type.
_EXACT_OPS = """Abs Add AddN AddV2 BiasAdd ConcatV2 Enter Exit ExpandDims Identity MatMul
    Merge Mul Neg NextIteration Pack Reshape Select SelectV2 Slice Split Square SquaredDifference
    Squeeze StopGradient StridedSlice Sub Sum Switch Tile Transpose Unpack Maximum Minimum"""


def _scope(graph: Graph, prefix: str | None) -> str:
    if prefix is None:
        return graph.unique_name("gradients")
    if not naming.is_valid(prefix):
        raise invalid(f"{prefix!r} is not a valid prefix for nodes")
    if free_prefix(graph, prefix) != prefix:
        raise invalid(f"the prefix {prefix!r} is the name or the scope of a node already")
    return prefix


def add_derivatives(
    graph: Graph,
    prefix: str | None,
    targets: Sequence[GraphTensor],
    sources: Sequence[GraphTensor],
    seeds: Sequence[GraphTensor] | None,
    retrace: Retrace,
) -> list[GraphTensor | None]:
    """The gradient of the targets' sum for each source; None where its paths carry none."""
    check_member(graph, *targets, *sources, *(seeds or ()))
    before = reachable([each.op for each in targets], lambda x: [y.op for y in x._inputs])
    for source in sources:
        if source.op not in before:
            raise invalid(f"{source.name!r} leads to none of the tensors to differentiate")
    for seed, target in zip(seeds or (), targets, strict=False):
        if seed.dtype is not target.dtype:
            kinds = f"{target.dtype.name}, got {seed.dtype.name}"
            raise invalid(f"the gradient of {target.name!r} must be {kinds}")
    with graph._lock, graph.as_default(), graph.name_scope(f"{_scope(graph, prefix)}/"):
        starts = list(seeds or map(raw.OnesLike, targets))
        ends, origins = list(targets), list(sources)
        if any(each.dtype.is_integer for each in sources):
            ends, origins = _in_floats(graph, targets, sources)
            starts = [_cast(x, end.dtype) for x, end in zip(starts, ends, strict=True)]
        try:
            found = add_gradients(graph, ends, starts, origins, [], retrace)
        except LookupError as error:
            raise not_found(str(error)) from None
        results = [
            None if x is None else graph._tensor_for(_cast(dense(x), source.dtype))
            for x, source in zip(found, sources, strict=True)
        ]
        graph._settle()
    return results


def _cast(tensor: Any, dtype: dtypes.DType) -> Any:
    is_kept = dtype is tensor.dtype or dtype is dtypes.resource
    return tensor if is_kept else raw.Cast(tensor, DstT=dtype)


def _in_floats(
    graph: Graph, targets: Sequence[GraphTensor], sources: Sequence[GraphTensor]
) -> tuple[list[GraphTensor], list[GraphTensor]]:
    """Tapes follow no integers. So copy the nodes on the way, in float64, and give those ends."""
    operations = needed((), [each.op for each in targets])
    inside, wanted = _Inside(operations), set(operations)
    consumers = [x for each in sources for x in each._consumers if x in wanted]
    copied = reachable(consumers, lambda x: wanted.intersection(_followers(x)))
    # A loop or a branch is copied whole.
    copied = reachable(copied, lambda x: [y for y in x._sources() if inside.depths[y]])
    copier = _Copier(graph.unique_name("in_floats"), copied, sources)
    for operation in operations:
        if operation in copied:
            copier.add(operation)
    names = [copier.name_of(each, copier.is_widened(each)) for each in (*targets, *sources)]
    found = import_nodes(graph, copier.graph_def, returns=names, extends=True).returned
    return found[: len(targets)], found[len(targets) :]


def _followers(operation: Operation) -> list[Operation]:
    return [x for each in operation._outputs for x in each._consumers] + operation._control_outputs


def _is_widened(operation: Operation) -> bool:
    return operation.type in _EXACT_OPS.split() and operation._attrs["T"].is_integer


class _Copier:
    def __init__(self, scope: str, copied: set[Operation], sources: Sequence[GraphTensor]) -> None:
        self.graph_def = messages.GraphDef(versions={"producer": GRAPH_VERSION})
        self._scope, self._copied, self._sources = scope, copied, set(sources)
        self._casts: dict[tuple[GraphTensor, bool], str] = {}

    def _is_wide(self, tensor: GraphTensor) -> bool:
        """Whether the copy of its node gives it in float64."""
        operation = tensor.op
        is_index = operation.type == "Merge" and tensor.value_index == 1
        return operation in self._copied and _is_widened(operation) and not is_index

    def is_widened(self, tensor: GraphTensor) -> bool:
        return self._is_wide(tensor) or (tensor in self._sources and tensor.dtype.is_integer)

    def name_of(self, tensor: GraphTensor, in_float: bool) -> str:
        name = f"{self._scope}/{tensor.name}" if tensor.op in self._copied else tensor.name
        if in_float == self._is_wide(tensor):
            return name
        if (key := (tensor, in_float)) not in self._casts:
            cast = self.graph_def.node.add(op="Cast", input=[name])
            cast.name = f"{self._scope}/_cast_{len(self._casts)}"
            kinds = (tensor.dtype, dtypes.float64)[:: 1 if in_float else -1]
            cast.attr["SrcT"].type, cast.attr["DstT"].type = (x.as_datatype_enum for x in kinds)
            self._casts[key] = f"{cast.name}:0"
        return self._casts[key]

    def add(self, operation: Operation) -> None:
        node, is_widened = operation.node_def, _is_widened(operation)
        node.name = f"{self._scope}/{node.name}"
        inputs = []
        for argument, tensor in zip(operation._arguments(), operation._inputs, strict=True):
            inputs.append(self.name_of(tensor, is_widened and argument.type == "T"))
            is_lost = self.is_widened(tensor) and not is_widened and argument.type == "T"
            if is_lost and operation._op and operation._op.gradient_rules != []:
                raise not_found(f"no gradient is defined for the op {operation.type} on integers")
        controls = [
            f"^{f'{self._scope}/' * (x in self._copied)}{x.name}" for x in operation._controls
        ]
        node.input[:] = inputs + controls
        if is_widened:
            node.attr["T"].type = dtypes.float64.as_datatype_enum
        if "frame_name" in node.attr:
            node.attr["frame_name"].s += f"/{self._scope}".encode()
        self.graph_def.node.append(node)
