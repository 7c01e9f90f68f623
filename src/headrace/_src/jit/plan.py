"""A function with known shapes as one native call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.core.variable import writes
from headrace._src.graph.ir import Function
from headrace._src.jit import native, threads
from headrace._src.jit.lowering import lower
from headrace._src.jit.memory import address_of, aligned_zeros, copy_bytes, lay_out
from headrace._src.jit.steps import Nest, Steps
from headrace._src.jit.table import TableWriter
from headrace._src.jit.views import View


class Plan:
    def __init__(self, function: Function, may_reorder: bool = True) -> None:
        self._pool, target = threads.pool(), native.host()
        steps = Steps(target, self._pool.size, may_reorder)
        self.inputs, self.steps, self.outputs = lower(function, steps)
        self.has_reordered = steps.has_reordered
        every_step = [each for step in self.steps for each in step.walk()]
        self.is_shared = any(step.is_shared for step in every_step)
        kernels = {step.kernel for step in every_step if not isinstance(step.kernel, Nest)}
        self.kernels = {kernel: native.compiled(kernel, target) for kernel in kernels}
        touched = [self.inputs, *(step.views() for step in self.steps), self.outputs]
        buffers = [[view.buffer for view in views] for views in touched]
        if any(buffer.size >> 31 for each in buffers for buffer in each):
            raise OverflowError("a buffer has more elements than an offset table can count")
        self.weights = {b: b.weight for each in buffers for b in each if b.weight}
        self.variables = list({v for weight in self.weights.values() for v in weight.variables})
        self.offsets, self.arena_bytes = lay_out(
            [[b for b in each if not b.weight] for each in buffers]
        )
        self._idle: list[_Instance] = []

    def _idle_instance(self) -> "_Instance":
        try:
            instance = self._idle.pop()
        except IndexError:
            return _Instance(self)
        is_current = instance.writes == writes.count or instance.is_current(self)
        return instance if is_current else _Instance(self)

    def __call__(self, arguments: Sequence[Array], stopwatch: Any = None) -> list[Array] | None:
        """The results, or None if a kernel met a value that it cannot judge."""
        instance = self._idle_instance()
        for view, array in zip(instance.inputs, arguments, strict=False):
            view[...] = array
        pool = stopwatch or self._pool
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
            size = copy_bytes(buffer) * buffer.copies
            self._memory[buffer] = arena[start : start + size].view(held)
            if buffer.border and any(buffer.border[0]):
                self._memory[buffer][:] = np.frombuffer(buffer.border[0], held)
        self.inputs = list(map(self._array, plan.inputs))
        self.outputs = list(map(self._array, plan.outputs))

        addresses = {buffer: address_of(array) for buffer, array in self._memory.items()}
        self._writer = TableWriter(plan.kernels, addresses)
        head = [address_of(self._writer.failure), plan.is_shared, 0, len(plan.steps)]
        self.call = np.array(head + self._writer.words(plan.steps), np.int64)
        self.address = address_of(self.call)

    def is_current(self, plan: Plan) -> bool:
        """Whether the weights that the table points to are still the variables' values."""
        self.writes = writes.count
        return self._versions == [variable.version for variable in plan.variables]

    def _array(self, view: View) -> Array:
        memory = self._memory[view.buffer]
        size = memory.itemsize
        strides = [stride * size for stride in view.strides]
        return np.ndarray(view.shape, memory.dtype, memory, view.offset * size, strides)
