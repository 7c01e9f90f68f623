"""Turns each TF1 loop frame (Enter, Merge, Switch, NextIteration, Exit) into one While node."""

import collections
import functools

from headrace._src.base import limits
from headrace._src.base.errors import OpError, exhausted, invalid, unimplemented
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import MERGES, SWITCHES, Function, Node, Value, has_effect, is_stateful
from headrace._src.graph.order import in_order, reachable
from headrace._src.passes.loop_waits import drop_circular_waits
from headrace._src.passes.surgery import (
    cut_out,
    dtypes_of,
    make_identity,
    make_node,
    through_identities,
)

Frame = tuple[str, ...]  # The names of the loops around a node, outermost first.

ENTERS = ("Enter", "RefEnter")
_EXITS = ("Exit", "RefExit")
_NEXT = ("NextIteration", "RefNextIteration")
_READS = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd"}


def raise_loops(function: Function) -> Function:
    """Changes the nodes of `function`, which must be the caller's own copy."""
    members = _frames(function)
    loops = [(_of_kind(x, ENTERS), _of_kind(x, _EXITS)) for x in members.values()]
    if dropped := drop_circular_waits(function, loops, _forward_sources):
        members = {key: [x for x in nodes if x not in dropped] for key, nodes in members.items()}
    for frame in sorted(members, key=len, reverse=True):
        if frame:
            members[frame[:-1]] += _raise(frame[-1], _ordered(members[frame], function))
    return Function(
        function.name, function.parameters, _ordered(members[()], function), function.results
    )


def _is_loop_merge(node: Node) -> bool:
    return node.op.name in MERGES and any(value.op in _NEXT for value in node.inputs)


def _forward_sources(node: Node) -> list[Node]:
    return [x for x in node.sources() if x.op.name not in _NEXT]


def _of_kind(nodes: list[Node], kinds: tuple[str, ...]) -> list[Node]:
    return [node for node in nodes if node.op.name in kinds]


def _ordered(nodes: list[Node], function: Function) -> list[Node]:
    positions = {node.name: position for position, node in enumerate(function.nodes)}
    nodes = sorted(nodes, key=lambda node: positions[node.name])
    ordered = in_order(nodes, lambda node: () if _is_loop_merge(node) else node.sources())
    if len(ordered) < len(nodes):
        raise invalid("a loop needs one of its own results before it can start")
    return ordered


def _frames(function: Function) -> dict[Frame, list[Node]]:
    members: dict[Frame, list[Node]] = collections.defaultdict(list, {(): []})
    produces_in: dict[Node | None, Frame] = {None: ()}
    for node in function.nodes:
        sources = [*(value.node for value in node.inputs), *node.controls]
        found = {produces_in[source] for source in sources if source in produces_in}
        if len(found) > 1:
            raise invalid(f'the node "{node.name}" has inputs from inside and outside a loop')
        frame = found.pop() if found else ()
        if node.op.name in ENTERS:
            frame += (node.attrs["frame_name"],)
            if len(frame) > limits.FUNCTION_DEPTH:
                raise exhausted(f"loops nest more than {limits.FUNCTION_DEPTH} deep")
        members[frame].append(node)
        produces_in[node] = frame[:-1] if node.op.name in _EXITS else frame
    for value in function.results:
        if value.node and produces_in[value.node]:
            raise invalid(f'the node "{value.node.name}" is inside a loop, so it is no output')
    return members


def _raise(name: str, nodes: list[Node]) -> list[Node]:
    """The nodes that replace one frame, in the frame around it."""

    def unusual(what: str) -> OpError:
        return unimplemented(f'the loop "{name}" is not as `while_loop` builds one: {what}')

    of_kind = functools.partial(_of_kind, nodes)
    enters, exits, tests = of_kind(ENTERS), of_kind(_EXITS), of_kind(("LoopCond",))
    if len(tests) != 1:
        raise unusual(f"it has {len(tests)} LoopCond nodes")
    merges = list(filter(_is_loop_merge, nodes))
    starts, nexts = [], []
    for merge in merges:
        start, *others = sorted(merge.inputs, key=lambda value: value.op in _NEXT)
        if len(others) != 1 or through_identities(start).op not in ENTERS:
            raise unusual(f'"{merge.name}" does not join one Enter and one NextIteration')
        starts.append(through_identities(start))
        nexts.append(others[0].inputs[0])
    switches = [s for s in of_kind(SWITCHES) if through_identities(s.inputs[1]).node is tests[0]]
    aliases = {switch.outputs[1]: switch.inputs[0] for switch in switches}
    aliases[tests[0].outputs[0]] = tests[0].inputs[0]

    # What depends on the side that goes on is the body; the rest runs with each test.
    structure = {*enters, *exits, *tests, *merges, *switches, *of_kind(_NEXT)}
    going_on = set(switches)
    leaving: set[Node] = set()
    ending = {switch.outputs[0] for switch in switches}
    for node in nodes:
        if node in structure:
            continue
        if ending.intersection(node.inputs) or leaving.intersection(node.sources()):
            leaving.add(node)
        elif going_on.intersection(node.sources()):
            going_on.add(node)
    testing = {node for node in nodes if node not in structure} - going_on - leaving

    def tested_sources(values: list[Value]) -> list[Node]:
        found = [aliases.get(value, value).node for value in values]
        return [node for node in found if node in testing]

    used = nexts + [value for node in going_on - structure for value in node.inputs]
    repeated = reachable(tested_sources(used), lambda node: tested_sources(node.inputs))
    # The body computes those again. A read gives the same value if the test changes nothing.
    stateful = {node.op.name for node in repeated if is_stateful(node)}
    may_differ = stateful - _READS or (stateful and any(map(has_effect, testing)))
    if may_differ or any(map(has_effect, repeated | leaving)):
        raise unusual("a node with state is neither in the test alone nor in the body")

    used_once = {value for merge in merges for value in merge.inputs}
    other_uses = {value for node in nodes if node not in merges for value in node.inputs}
    invariants = [
        e.outputs[0] for e in enters if e.outputs[0] in other_uses or e.outputs[0] not in used_once
    ]
    carried = [merge.outputs[0] for merge in merges] + invariants
    specs = [Spec(value.dtype, None) for value in carried]
    try:
        in_test = [node for node in nodes if node in testing]
        cond = cut_out(f"{name}/cond", carried, in_test, tests[0].inputs, aliases, specs)
        in_body = [n for n in nodes if n in repeated or (n in going_on and n not in structure)]
        body = cut_out(f"{name}/body", carried, in_body, nexts + invariants, aliases, specs)
        positions = {value: position for position, value in enumerate(carried)}
        final = {s.outputs[0]: positions.get(through_identities(s.inputs[0])) for s in switches}
        outputs = [final[through_identities(node.inputs[0])] for node in exits]
    except KeyError:
        raise unusual("a value crosses between its test, its body and its exits") from None
    if None in outputs:
        raise unusual("an Exit gives something other than a loop variable")

    inputs = starts + invariants
    # Named and so ordered as its test, which a file lists after everything that the loop takes.
    loop = make_node(
        raw.While, inputs, tests[0].name, enters, T=dtypes_of(inputs), cond=cond, body=body
    )
    for node in enters:
        make_identity(node, node.inputs)
    for node, position in zip(exits, outputs, strict=True):
        make_identity(node, [loop.outputs[position or 0]])
        node.controls = ()
    return [*enters, loop, *exits]
