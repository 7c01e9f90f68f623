"""Writes steps as the table of words that `runtime.ll` runs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.jit.memory import address_of, copy_bytes
from headrace._src.jit.native import Compiled, Kernel
from headrace._src.jit.steps import Nest, Step
from headrace._src.jit.views import Buffer, View

FUEL = 256  # What tasks may burn before the caller reads the clock again.
_WORK_PER_FUEL = 4096  # Multiply-adds, of which an element counts as 8.
_STEP_WORDS = 5


def _fuel(step: Step, views: Sequence[tuple[int, View]]) -> int:
    """What one task burns. A rough figure will do: all the fuel lasts only microseconds."""
    if isinstance(step.kernel, Nest):
        return 1  # Its steps burn their own.
    elements = max((math.prod(view.shape) for _, view in views), default=0)
    return min(1 + (step.multiply_adds + 8 * elements) // (_WORK_PER_FUEL * step.tasks), FUEL)


class TableWriter:
    def __init__(self, kernels: Mapping[Kernel, Compiled], addresses: Mapping[Buffer, int]) -> None:
        self._kernels = kernels
        self._addresses = addresses
        self.failure = np.zeros(1, np.int64)
        self._kept: list[Any] = []  # Arrays that only the table points to.

    def table(self, steps: Sequence[Step]) -> tuple[list[int], list[tuple[int, View]]]:
        """The words, and which of them are the addresses of views."""
        words = [0] * (_STEP_WORDS * len(steps))
        views: list[tuple[int, View]] = []
        for number, step in enumerate(steps):
            if isinstance(step.kernel, Nest):
                address, (block, found) = 0, self._nest(step.kernel, step.tasks)
            else:
                address, names = self._kernels[step.kernel]
                given = [self.failure if n == "failure" else step.arguments[n] for n in names]
                block = list(map(self._word, given))
                found = [(at, each) for at, each in enumerate(given) if isinstance(each, View)]
            head = [address, len(words), step.tasks, step.is_shared, _fuel(step, found)]
            words[_STEP_WORDS * number : _STEP_WORDS * (number + 1)] = head
            views += [(len(words) + at, view) for at, view in found]
            words += block
        return words, views

    def _nest(self, nest: Nest, rounds: int) -> tuple[list[int], list[tuple[int, View]]]:
        words, views = self.table(nest.steps)
        self._kept.append(still := np.zeros(rounds, np.int32))
        patches = []
        for at, view in views:
            places = next((each.places for each in view.motions if each.nest is nest), still)
            share = copy_bytes(view.buffer) if view.buffer in nest.private else 0
            if share or places is not still:
                patches += [at, address_of(places), view.buffer.dtype.size, share]
        head = [len(nest.steps), len(words), len(patches) // 4]
        return head + words + patches, [(len(head) + at, view) for at, view in views]

    def _word(self, argument: Any) -> int:
        if isinstance(argument, View):
            return self._addresses[argument.buffer] + argument.offset * argument.buffer.dtype.size
        return address_of(argument) if isinstance(argument, np.ndarray) else argument
