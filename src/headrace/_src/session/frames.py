"""Replaces an imported graph's TF1 branches and loops with calls, which have gradients."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from headrace._src.autodiff.splitting import call
from headrace._src.base.errors import unimplemented
from headrace._src.core.eager import active_handler
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import MERGES, SWITCHES, Function, has_dead_values
from headrace._src.graph.order import reachable
from headrace._src.graph.tracing import Trace
from headrace._src.passes.structure import structured
from headrace._src.session.cutting import closes_loop, cut
from headrace._src.session.operation import GraphTensor, Operation
from headrace._src.session.replacing import hand_on, in_place_of

NAMES_ITS_NODES = True

# Calls a function's ops in the current trace, in forms that have gradients.
Retrace: TypeAlias = Callable[[Function, Sequence[Tensor]], list[Tensor]]

_FLOWING = ("TensorArrayV3", "TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3")
_PASSING = ("Identity", "Enter", "Exit", "NextIteration", "Switch", "Merge")


class _Inside:
    """What has a meaning only within its branch, its loop, or the life of a TF1 TensorArray."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.depths: dict[Operation, int] = {}
        self._of_arrays: set[GraphTensor] = set()
        for each in operations:
            sources = [x for x in each._sources() if not closes_loop(x, each)]
            depth = max((self.depths.get(x, 0) for x in sources), default=0)
            self.depths[each] = depth + _step(each)
            if each.type in _FLOWING:
                self._of_arrays.update(each._outputs)
            elif each.type in _PASSING and not self._of_arrays.isdisjoint(each._inputs):
                self._of_arrays.update(each._outputs[: 1 + (each.type == "Switch")])

    def __contains__(self, tensor: GraphTensor) -> bool:
        return self.depths[tensor.op] > 0 or tensor in self._of_arrays


def _step(operation: Operation) -> int:
    kind, sources = operation.type, [each.op for each in operation._inputs]
    if kind in SWITCHES:
        return int(sources[1].type != "LoopCond")
    if kind in MERGES:
        return -int(not any(closes_loop(each, operation) for each in sources))
    return (kind in ("Enter", "RefEnter")) - (kind in ("Exit", "RefExit"))


def _regions(operations: Sequence[Operation], inside: _Inside) -> list[set[Operation]]:
    """Sets of nodes that share what is inside, each with all that lies between its members."""
    linked: dict[Operation, list[Operation]] = {each: [] for each in operations}
    followers: dict[Operation, list[Operation]] = {each: [] for each in operations}
    for each in operations:
        joined = [x.op for x in each._inputs if x in inside]
        for other in joined + [x for x in each._controls if inside.depths[x] > 0]:
            linked[each].append(other)
            linked[other].append(each)
        for source in each._sources():
            followers[source].append(each)
    regions: list[set[Operation]] = []
    for each in operations:
        if not linked[each] or any(each in region for region in regions):
            continue
        region, wider = set[Operation](), {each}
        while wider != region:
            region = reachable(wider, linked.__getitem__)
            wider = region
            if any(member.type in _FLOWING for member in region):
                wider = reachable(region, Operation._sources) & reachable(
                    region, followers.__getitem__
                )
        regions = [*(other for other in regions if other.isdisjoint(region)), region]
    return regions


def raise_frames(
    operations: Sequence[Operation],
    on_the_way: Collection[Operation],
    fixed: Collection[GraphTensor],
    retrace: Retrace,
) -> None:
    """Of `operations`, replace the branches and loops with a node that is on the way.

    fixed: tensors that must not end up within a call.
    """
    inside = _Inside(operations)
    for region in _regions(operations, inside):
        if region.isdisjoint(on_the_way):
            continue
        members = [each for each in operations if each in region]
        for tensor in fixed:
            if tensor.op in region and not region.isdisjoint(tensor._consumers):
                raise unimplemented(
                    f"a gradient cannot start or stop at {tensor.name!r}, in a TF1 branch or loop"
                )
        ends = [x for x in members if x._outputs and not any(y in inside for y in x._outputs)]
        region = region | _copies_of_predicates(members)
        members = [each for each in operations if each in region]
        inputs = list(
            dict.fromkeys(x for each in members for x in each._inputs if x.op not in region)
        )
        function = _function_of(members, inputs, ends, retrace)
        controls = [x for each in members for x in each._controls if x not in region]
        with in_place_of(ends[0], controls) as added:
            results = iter(call(function, inputs))
        for each in ends:
            hand_on(each, [next(results) for _ in each._outputs], added)


def _copies_of_predicates(members: Sequence[Operation]) -> set[Operation]:
    """The identities between one predicate and another, which show that the two are the same."""
    predicates = {each._inputs[1] for each in members if each.type in SWITCHES}
    found: set[Operation] = set()
    for tensor in predicates:
        chain = []
        while tensor.op.type == "Identity":
            chain.append(tensor.op)
            if (tensor := tensor.op._inputs[0]) in predicates:
                found.update(chain)
    return found


def _function_of(
    members: list[Operation], inputs: list[GraphTensor], ends: list[Operation], retrace: Retrace
) -> Function:
    refusal = f"no gradient can go through the TF1 branch or loop at {members[0].name!r}"
    if any(x.is_reference for each in members if each._op for x in each._arguments()):
        raise unimplemented(f"{refusal}: it changes a reference variable")
    function = structured(cut(inputs, [x for each in ends for x in each._outputs], members))
    if not ends or has_dead_values(function):
        raise unimplemented(f"{refusal}: it is not as `cond` or `while_loop` builds one")
    trace = Trace("frame", active_handler())
    parameters = [trace.parameter(each.dtype, each._dims) for each in inputs]
    with trace.active():
        results = retrace(function, parameters)
    return trace.finish(results, ())
