"""A function with known shapes as one native call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.core.variable import writes
from headrace._src.graph.ir import Function
from headrace._src.jit import native, threads
from headrace._src.jit.lowering import lower
from headrace._src.jit.memory import address_of, aligned_zeros, lay_out
from headrace._src.jit.views import Buffer, View

_HEADER_WORDS, _STEP_WORDS = 3, 4  # The table's layout is in `runtime.ll`.


class Plan:
    def __init__(self, function: Function) -> None:
        self._pool = threads.pool()
        target = native.host()
        self.inputs, self.steps, self.outputs = lower(function, target, self._pool.size)
        self.kernels = [native.compiled(step.kernel, target) for step in self.steps]
        self.is_shared = any(step.is_shared for step in self.steps)
        touched = [
            self.inputs,
            *([v for v in step.arguments.values() if isinstance(v, View)] for step in self.steps),
            self.outputs,
        ]
        buffers = [[view.buffer for view in views] for views in touched]
        self.weights = {b: b.weight for each in buffers for b in each if b.weight}
        self.variables = list({v for weight in self.weights.values() for v in weight.variables})
        self.offsets, self.arena_bytes = lay_out(
            [[b for b in each if not b.weight] for each in buffers]
        )
        self._idle: list[_Instance] = []

    def __call__(self, arguments: Sequence[Array]) -> list[Array] | None:
        """The results, or None if a kernel met a value that only the NumPy kernels can judge."""
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = _Instance(self)
        if instance.writes != writes.count and not instance.is_current(self):
            instance = _Instance(self)
        for view, array in zip(instance.inputs, arguments, strict=False):
            view[...] = array
        pool = self._pool
        if self.is_shared and pool.resting:
            pool.wake()
        has_failed = pool.enter(pool.address, instance.address, 0)
        results = None if has_failed else [view.copy() for view in instance.outputs]
        self._idle.append(instance)
        return results


class _Instance:
    """An arena, and the step table that points into it. One call at a time has it."""

    def __init__(self, plan: Plan) -> None:
        self.writes = writes.count
        self._versions = [variable.version for variable in plan.variables]
        arena = aligned_zeros(plan.arena_bytes, np.dtype(np.uint8))
        self._memory = {buffer: weight.get() for buffer, weight in plan.weights.items()}
        for buffer, start in plan.offsets.items():
            held = numpy_dtype(buffer.dtype)
            self._memory[buffer] = arena[start : start + buffer.size * held.itemsize].view(held)
            if buffer.border and any(buffer.border[0]):
                self._memory[buffer][:] = np.frombuffer(buffer.border[0], held)
        self.inputs = list(map(self._array, plan.inputs))
        self.outputs = list(map(self._array, plan.outputs))

        first_argument = _HEADER_WORDS + _STEP_WORDS * len(plan.steps)
        count = first_argument + sum(len(kernel.argument_names) for kernel in plan.kernels)
        self._table = np.zeros(count, np.int64)
        self.address = address_of(self._table)
        addresses = {buffer: address_of(array) for buffer, array in self._memory.items()}
        head: list[int] = [0, len(plan.steps), plan.is_shared]
        words: list[int] = []
        for step, kernel in zip(plan.steps, plan.kernels, strict=True):
            block = self.address + 8 * (first_argument + len(words))
            head += [kernel.address, block, step.tasks, step.is_shared]
            arguments = step.arguments | {"failure": self.address}
            words += [_word(arguments[name], addresses) for name in kernel.argument_names]
        self._table[:] = head + words

    def is_current(self, plan: Plan) -> bool:
        """Whether the weights that the table points to are still the variables' values."""
        self.writes = writes.count
        return self._versions == [variable.version for variable in plan.variables]

    def _array(self, view: View) -> Array:
        memory = self._memory[view.buffer]
        size = memory.itemsize
        strides = [stride * size for stride in view.strides]
        return np.ndarray(view.shape, memory.dtype, memory, view.offset * size, strides)


def _word(argument: Any, addresses: dict[Buffer, int]) -> int:
    if isinstance(argument, View):
        return addresses[argument.buffer] + argument.offset * argument.buffer.dtype.size
    return address_of(argument) if isinstance(argument, np.ndarray) else argument
