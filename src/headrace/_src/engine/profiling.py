"""Makes a profile: times calls step by step, and traces each step back to its nodes."""

import collections
import time
from collections.abc import Callable, Hashable, Iterable, Sequence

from headrace._src.base import dtypes
from headrace._src.core.handlers import handled_by
from headrace._src.core.spec import Spec
from headrace._src.engine.profile import Profile, ProfileStep, Span
from headrace._src.executor.recording import Event, NativeStep, Recorder
from headrace._src.graph.ir import Builder, Function, Node, Value
from headrace._src.jit import support
from headrace._src.jit.kernels.arithmetic import ELEMENTS
from headrace._src.passes.loops import is_enclosure

# Shapes are planned on their third call, and a part with no plan is then cut up and waits anew.
_WARM_UP_CALLS = 6


def profiled(
    call: Callable[[Recorder | None], object], function: Function, mode: str, runs: int
) -> Profile:
    """`call` runs `function`. Each time is the least of `runs`, to discount a busy machine."""

    def timed(recorder: Recorder | None) -> tuple[float, float]:
        start = time.perf_counter()
        call(recorder)
        return time.perf_counter() - start, start

    for _ in range(_WARM_UP_CALLS):
        call(None)
    whole = min(timed(None)[0] for _ in range(runs))
    least: dict[Hashable, float] = {}
    fastest: tuple[float, float, list[Event]] | None = None
    for _ in range(runs):
        seconds, start = timed(recorder := Recorder())
        events = [event for event in recorder.events if not _only_calls(event.step)]
        for key, same in _by_step(events).items():
            total = sum(event.own_seconds for event in same)
            least[key] = min(least.get(key, total), total)
        if fastest is None or seconds < fastest[0]:
            fastest = seconds, start, events
    assert fastest
    _, start, events = fastest
    events.sort(key=lambda event: event.start)
    sources = _Sources(function, {event.step.name for event in events})
    steps = {key: _step(same, least[key], sources, mode) for key, same in _by_step(events).items()}
    spans = [Span(steps[_key(each)], each.start - start, each.seconds) for each in events]
    return Profile(list(steps.values()), whole, spans)


def _only_calls(step: NativeStep | Node) -> bool:
    return isinstance(step, Node) and (step.op.name == "_Compiled" or is_enclosure(step))


def _key(event: Event) -> Hashable:
    return event.step.identity if isinstance(event.step, NativeStep) else event.step


def _by_step(events: Iterable[Event]) -> dict[Hashable, list[Event]]:
    found = collections.defaultdict(list)
    for event in events:
        found[_key(event)].append(event)
    return found


class _Sources:
    """A step bears the name of its last node. The nodes before that, up to other steps, are its."""

    def __init__(self, function: Function, named: set[str]) -> None:
        self._nodes = {node.name: node for node in function.walk() if node.inputs}
        self._places = {name: place for place, name in enumerate(self._nodes)}
        self._taken = set(named)
        self._found: dict[str, tuple[str, ...]] = {}

    def of(self, name: str) -> tuple[str, ...]:
        if name not in self._found:
            names, pending = [name], [self._nodes[name]] if name in self._nodes else []
            while pending:
                for value in pending.pop().inputs:
                    node = value.node
                    if node and node.inputs and node.name not in self._taken:
                        self._taken.add(node.name)
                        names.append(node.name)
                        pending.append(node)
            self._found[name] = tuple(sorted(names, key=lambda each: self._places.get(each, 0)))
        return self._found[name]


def _step(events: Sequence[Event], seconds: float, sources: _Sources, mode: str) -> ProfileStep:
    step, calls = events[0].step, len(events)
    if isinstance(step, NativeStep):
        flops = 2 * step.multiply_adds * calls
        return ProfileStep(step.kind, sources.of(step.name), seconds, flops, calls, None)
    flops = 0
    if support.multiplies(step):
        flops = 2 * sum(support.multiply_adds(_sized(step, event.inputs)) for event in events)
    return ProfileStep(step.op.name, (step.name,), seconds, flops, calls, _reason(events, mode))


def _sized(node: Node, inputs: Sequence[Spec]) -> Node:
    """The node as it ran, with all that is known of its inputs."""
    pairs = zip(node.inputs, inputs, strict=True)
    known = [value if value.constant is not None else Value(spec) for value, spec in pairs]
    return Node(node.op, known, node.attrs, node.name)


def _has_native_form(node: Node) -> bool:
    with handled_by(Builder()):
        return support.lowers(node) or node.op.expanded(node.inputs, node.attrs) is not None


def _reason(events: Sequence[Event], mode: str) -> str:
    node = events[0].step
    assert isinstance(node, Node)
    if mode == "never":
        return "HEADRACE_COMPILE is never"
    if any(node.functions()):
        return "its branch or its count of rounds depends on the data, or its body is not compiled"
    if node.op.stateful:
        return "it has state, or draws random numbers"
    for value in (*node.inputs, *node.outputs):
        if value.dtype not in ELEMENTS:
            kind = "lists" if value.dtype is dtypes.variant else f"{value.dtype.name} tensors"
            return f"native code does not take {kind}"
    if not support.has_lowering(node.op):
        return "there is no native kernel for the op"
    read = [node.inputs[position] for position in node.op.read_positions(node.attrs)]
    if any(value.constant is None for value in read):
        return "the shape of its result is known only when it runs"
    sized = _sized(node, events[0].inputs)
    if not all(value.size for value in sized.outputs):
        return "its result is empty"
    if support.may_expand(sized) and not _has_native_form(sized):
        return "there is no native kernel for these attributes or dtypes"
    return "it lies in too short a run of compilable ops, or its shapes keep changing"
