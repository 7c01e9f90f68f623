"""A function with known shapes as one native call."""

import collections
import operator
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.core.context import Context
from headrace._src.core.padded import Padded
from headrace._src.core.variable import writes
from headrace._src.graph.ir import Function
from headrace._src.jit import native, threads
from headrace._src.jit.leases import SPARE_BLOCKS, Lender, is_leasable
from headrace._src.jit.lookout import PATIENCE, Lookout, patience
from headrace._src.jit.lowering import lower
from headrace._src.jit.memory import address_of, aligned_zeros, copy_bytes, lay_out
from headrace._src.jit.steps import Nest, Steps
from headrace._src.jit.table import TableWriter
from headrace._src.jit.views import View

_STOPPED = -1
_copy, _version_of = np.ndarray.copy, operator.attrgetter("version")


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
        ends = collections.Counter([*buffers[0], *buffers[-1]])
        self.borrowed, leased = (
            [at for at, view in enumerate(views) if ends[view.buffer] == 1 and is_leasable(view)]
            for views in (self.inputs, self.outputs)
        )
        self.lenders = {at: Lender(self.outputs[at]) for at in leased}
        self.leased = [self.outputs[at].buffer for at in leased]
        outside = {*self.weights, *self.leased}
        self.offsets, self.own_bytes = lay_out(
            [[b for b in each if b not in outside] for each in buffers]
        )
        self.arena_bytes = self.own_bytes + SPARE_BLOCKS * sum(map(copy_bytes, self.leased))
        self._idle: list[_Instance] = []

    def run(
        self, context: Context, arguments: Sequence[Array], stopwatch: Any = None
    ) -> list[Array] | None:
        """The results, or None if a kernel met a value that it cannot judge."""
        first_look = None if context.deadline is None else patience(context)
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = _Instance(self)
        if instance.writes != writes.count and not instance.is_current(self):
            instance = _Instance(self)
        if instance.moved:
            leased = instance.pointed_at(self, arguments)
        else:
            for position, view in instance.inputs:
                view[...] = arguments[position]
        pool = stopwatch or self._pool
        if self.is_shared and pool.resting:
            pool.wake()
        instance.lookout.context = context
        if first_look is None and stopwatch is None:
            outcome = pool.enter(*instance.entry)
        else:
            outcome = pool.enter(pool.address, instance.address, first_look or PATIENCE)
        if outcome == _STOPPED:
            raise instance.lookout.cause()  # The instance is not used again.
        results = None if outcome else [*map(_copy, instance.outputs)]
        if results is not None and instance.moved:
            for position, array in leased:
                results.insert(position, array)
        self._idle.append(instance)
        return results


class _Instance:
    """An arena, and the step table that points into it. One call at a time has it."""

    def __init__(self, plan: Plan) -> None:
        self.writes = writes.count
        self._versions = [variable.version for variable in plan.variables]
        arena = aligned_zeros(plan.own_bytes, np.dtype(np.uint8))
        self._memory = {buffer: weight.get() for buffer, weight in plan.weights.items()}
        for buffer, start in plan.offsets.items():
            held = numpy_dtype(buffer.dtype)
            size = copy_bytes(buffer) * buffer.copies
            self._memory[buffer] = arena[start : start + size].view(held)
            if buffer.border and any(buffer.border[0]):
                self._memory[buffer][:] = np.frombuffer(buffer.border[0], held)
        self.inputs = list(enumerate(map(self._array, plan.inputs)))
        self.outputs = [
            self._array(x) for at, x in enumerate(plan.outputs) if at not in plan.lenders
        ]

        addresses = {buffer: address_of(array) for buffer, array in self._memory.items()}
        self._writer = TableWriter(plan.kernels, addresses | dict.fromkeys(plan.leased, 0))
        head = [address_of(self._writer.failure), plan.is_shared, 0, len(plan.steps), 0, 0]
        words, views = self._writer.table(plan.steps)
        self.call = np.array(head + words, np.int64)
        self.address = address_of(self.call)
        # Converted once, since ctypes would take as long for that as a small layer does.
        self.entry = c_void_p(plan._pool.address), c_void_p(self.address), c_int64(PATIENCE)
        self.lookout = Lookout()
        self._callback = self.lookout.attach(self.call)

        # The buffers that lie elsewhere from call to call, and the words that point into them.
        self._homes = {at: addresses[plan.inputs[at].buffer] for at in plan.borrowed}
        moving = [*(plan.inputs[at].buffer for at in plan.borrowed), *plan.leased]
        self.moved = numbers = {buffer: number for number, buffer in enumerate(moving)}
        self._patches = [
            (len(head) + at, numbers[view.buffer], int(words[at]) - addresses.get(view.buffer, 0))
            for at, view in views
            if view.buffer in numbers
        ]
        self._words = self.call.data  # After a call has emptied the caches, NumPy is slow to start.

    def pointed_at(self, plan: Plan, arguments: Sequence[Array]) -> list[tuple[int, Array]]:
        """Take the arguments, padded ones where they lie. Gives the leased results, by position."""
        starts = []
        for position, view in self.inputs:
            array, home = arguments[position], self._homes.get(position)
            if home and isinstance(base := array.base, Padded):
                starts.append(base.address)
                continue
            view[...] = array
            if home:
                starts.append(home)
        leased = [(position, lender.array()) for position, lender in plan.lenders.items()]
        starts += [array.base.address for _, array in leased]  # type: ignore[union-attr]
        words = self._words
        for at, owner, offset in self._patches:
            words[at] = starts[owner] + offset
        return leased

    def is_current(self, plan: Plan) -> bool:
        """Whether the weights that the table points to are still the variables' values."""
        self.writes = writes.count
        return self._versions == [*map(_version_of, plan.variables)]

    def _array(self, view: View) -> Array:
        memory = self._memory[view.buffer]
        size = memory.itemsize
        strides = [stride * size for stride in view.strides]
        return np.ndarray(view.shape, memory.dtype, memory, view.offset * size, strides)
