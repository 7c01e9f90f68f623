"""A call that notes when each of its steps runs."""

import math
import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from headrace._src.base.dtypes import Array
from headrace._src.core.context import Context, Resources
from headrace._src.core.spec import Spec
from headrace._src.executor.unrolled import Step
from headrace._src.graph.ir import Node


class NativeStep(NamedTuple):
    identity: Hashable
    name: str  # Of the last node that it computes.
    kind: str
    multiply_adds: int


class Event(NamedTuple):
    """One run of a native step, or of a node's NumPy kernel."""

    step: NativeStep | Node
    inputs: Sequence[Spec]  # Of a node.
    start: float
    seconds: float
    own_seconds: float  # Without those of the steps inside it.


class Recorder:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._inner_seconds = 0.0

    def add(self, step: NativeStep, start: float, seconds: float) -> None:
        self.events.append(Event(step, (), start, seconds, seconds))
        self._inner_seconds += seconds

    def results(self, context: Context, step: Step, arrays: Sequence[Array]) -> list[Array]:
        entered, outer, self._inner_seconds = time.perf_counter(), self._inner_seconds, 0.0
        node, attempt, check, run = step
        inputs = [Spec(x.dtype, array.shape) for x, array in zip(node.inputs, arrays, strict=True)]
        within = {"context": context.at(node.name)} if node.op.takes_context else {}
        start = time.perf_counter()
        if check:
            check(arrays)
        native = attempt and attempt(*arrays)
        results = native or run(*arrays, **within)
        seconds = time.perf_counter() - start
        ran = NativeStep(node, node.name, node.op.name, 0) if native else node
        self.events.append(Event(ran, inputs, start, seconds, seconds - self._inner_seconds))
        # The time that recording takes is not the enclosing node's own.
        self._inner_seconds = outer + time.perf_counter() - entered
        return results


class Recording(Context):
    """It always has a deadline, since only such calls stop to look between their steps."""

    __slots__ = ("recorder",)

    def __init__(
        self, recorder: Recorder, resources: Resources, deadline: float | None, node: str = ""
    ) -> None:
        super().__init__(resources, math.inf if deadline is None else deadline, node)
        self.recorder = recorder

    def at(self, node: str) -> "Recording":
        return Recording(self.recorder, self.resources, self.deadline, node)
