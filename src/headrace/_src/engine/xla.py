"""Runs a function through XLA, with a module for each set of shapes.

A call writes no variable until its checks have passed. If one fails, the NumPy kernels repeat the
call, and so raise the error that it deserves, after the writes that come before it.
"""

import dataclasses
import functools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes, forks
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.context import Context, Resources
from headrace._src.core.spec import Spec, describe
from headrace._src.core.variable import VariableState
from headrace._src.core.weights import Weight
from headrace._src.engine import jax_runtime
from headrace._src.engine.jax_runtime import Backend, Buffer
from headrace._src.engine.program import Program
from headrace._src.graph.ir import Function
from headrace._src.mlir.lowering import FAILED
from headrace._src.mlir.module import Module, lowered
from headrace._src.mlir.rules.draws import Stream
from headrace._src.opkit.variables import kept
from headrace._src.passes.structure import structured
from headrace._src.passes.surgery import dtypes_of

_MOST_PLANS = 64


def on_host(value: Array | Buffer) -> Array:
    return value if isinstance(value, np.ndarray) else jax_runtime.fetch(value)


@dataclasses.dataclass(eq=False)
class _Sent:
    array: Array
    buffer: Buffer


# The plans that use a weight share one copy of it on their device.
_weights: "weakref.WeakValueDictionary[Hashable, _Sent]" = weakref.WeakValueDictionary()


@dataclasses.dataclass(frozen=True)
class _Passed:
    """Stands for whichever variable the handle at this position leads to."""

    position: int


class _Plan:
    """A compiled module. `passed` are the variables that later calls may replace by others."""

    def __init__(self, module: Module, backend: Backend, passed: dict[Any, _Passed]) -> None:
        def general(key: Any) -> Any:
            return passed.get(key, key) if isinstance(key, VariableState) else key

        self.execute = backend.compile(module.text) if module.computes else lambda buffers: []
        self.results, self.failed = module.results, module.written.get(FAILED)
        self.handles: list[Any] = []  # Those whose ids are in its key.
        self.state = _State(
            [_sent(x, backend) if isinstance(x, np.ndarray) else general(x) for x in module.inputs],
            [(general(key), *facts) for key, facts in module.seen.items()],
            [(general(key), place) for key, place in module.written.items() if key != FAILED],
        )
        self.is_general = bool(passed)


class _State:
    """Where a plan's inputs come from, what it has counted on, and what it writes."""

    def __init__(self, inputs: list[Any], seen: list[Any], written: list[Any]) -> None:
        self.inputs, self.seen, self.written = inputs, seen, written
        targets = sorted([key for key, _ in written], key=id)  # One order, so none waits in a ring.
        self.locks = [key.lock for key in targets if isinstance(key, VariableState)]
        self.draws = any(isinstance(key, Stream) for key in targets)

    def given(self, arguments: Sequence[Any]) -> "_State":
        """The same for the variables that are passed to this call."""

        def found(key: Any) -> Any:
            return arguments[key.position].item() if type(key) is _Passed else key

        seen, written = ([(found(k), *x) for k, *x in each] for each in (self.seen, self.written))
        return _State(list(map(found, self.inputs)), seen, written)

    def holds(self) -> bool:
        for variable, shape, value in self.seen:
            if variable.shape != shape:
                return False
            if value is not None and variable.read().tobytes() != value.tobytes():
                return False
        return True


def _sent(array: Array, backend: Backend) -> _Sent:
    return _weights.get(key := (backend, id(array))) or _weights.setdefault(
        key, _Sent(array, backend.send(array))
    )


class XlaProgram:
    """Takes and gives buffers on its device, or arrays, which nobody may change afterwards."""

    def __init__(self, function: Function, resources: Resources, backend: Backend) -> None:
        self._function, self.resources, self._backend = structured(function), resources, backend
        kinds = [value.dtype for value in function.parameters]
        self._handles = [at for at, dtype in enumerate(kinds) if dtype is dtypes.resource]
        # One op on a variable is the same for all variables of a shape, and must keep none alive.
        is_one_op = [node.op.takes_functions for node in function.nodes] == [False]
        self._is_general = is_one_op and dtypes.resource not in dtypes_of(function.results)
        self._plans: dict[Hashable, _Plan] = {}
        self._fixed: dict[Hashable, Sequence[int]] = {}
        self._last_sent: dict[Hashable, _Sent] = {}
        self._drawing = forks.reentrant_lock()

    def __call__(self, context: Context, arguments: Sequence[Any]) -> list[Any]:
        context.remaining()
        while True:
            plan = self._plan_for(arguments)
            state = plan.state.given(arguments) if plan.is_general else plan.state
            held = []
            try:
                for lock in [self._drawing, *state.locks] if state.draws else state.locks:
                    lock.acquire()
                    held.append(lock)
                if state.holds():
                    results = self._run(plan, state, arguments)
                    break
            finally:
                for lock in held:
                    lock.release()
            self._plans = {
                key: each for key, each in self._plans.copy().items() if each is not plan
            }
        if results is None:
            return self._on_numpy(context, list(map(on_host, arguments)))
        return results

    @functools.cached_property
    def _on_numpy(self) -> Program:
        return Program(self._function, self.resources, "never", takes_passes=False)

    def _plan_for(self, arguments: Sequence[Any]) -> _Plan:
        handles = [arguments[position].item() for position in self._handles]
        shapes: tuple[Any, ...] = tuple([each.shape for each in arguments])
        if is_general := self._is_general and all(isinstance(x, VariableState) for x in handles):
            shapes += tuple([(type(x), x.dtype, x.shape, handles.index(x)) for x in handles])
        else:
            shapes += tuple(map(id, handles))

        if plan := self._plans.get(shapes):
            return plan

        def key_with(fixed: Sequence[int]) -> Hashable:
            return shapes + tuple([(at, on_host(arguments[at]).tobytes()) for at in fixed])

        fixed = self._fixed.get(shapes, ())
        if plan := self._plans.get(key_with(fixed)):
            return plan
        module = self._lowered(arguments, fixed)
        passed = dict(zip(handles, map(_Passed, self._handles), strict=True)) if is_general else {}
        plan = _Plan(module, self._backend, passed)
        plan.handles = [] if is_general else handles
        for table in (self._plans, self._fixed):
            for oldest in list(table)[:-_MOST_PLANS]:
                table.pop(oldest, None)
        self._fixed[shapes], self._plans[key_with(module.fixed)] = module.fixed, plan
        return plan

    def _lowered(self, arguments: Sequence[Any], fixed: Sequence[int]) -> Module:
        function = self._function
        return lowered(
            function,
            specs_of(function, arguments),
            lambda position: on_host(arguments[position]),
            self.resources,
            fixed=frozenset(fixed),
        )

    def _run(self, plan: _Plan, state: _State, arguments: Sequence[Any]) -> list[Any] | None:
        """The results, or None if a check failed."""
        backend = self._backend
        values = [self._buffer(source, arguments) for source in state.inputs]
        values += plan.execute(values)
        if (at := plan.failed) is not None and on_host(values[at] if type(at) is int else at):
            return None
        for target, at in state.written:
            value = values[at] if type(at) is int else at
            if type(target) is Stream:
                target.reserve(self.resources, int(on_host(value)))
            elif value is at:
                target.write(kept(value))
            else:
                target.write_resident(backend, value, jax_runtime.fetch)
        return [values[at] if type(at) is int else at for at in plan.results]

    def _buffer(self, source: Any, arguments: Sequence[Any]) -> Buffer:
        backend = self._backend
        if type(source) is int:
            if not isinstance(value := arguments[source], np.ndarray):
                return value
            last = self._last_sent.get(source)  # What a function captures is the same each time.
            if last is None or last.array is not value:
                last = self._last_sent[source] = _Sent(value, backend.send(value))
            return last.buffer
        if type(source) is _Sent:
            return source.buffer
        if type(source) is Weight:
            last = self._last_sent[source] = _sent(source.get(), backend)
            return last.buffer
        if type(source) is Stream:
            return backend.send(source.reserve(self.resources, 0))
        return source.resident_on(backend, backend.send)


def specs_of(function: Function, arguments: Sequence[Any]) -> list[Spec]:
    """The Specs to lower for, from arguments that must fit the parameters. A handle is known."""
    specs = []
    for parameter, given in zip(function.parameters, arguments, strict=True):
        if not parameter.admits(given.shape):
            shapes = f"{describe(parameter.shape)}, got {describe(given.shape)}"
            raise invalid(f"{function.name} needs a tensor of shape {shapes}")
        known = given if parameter.dtype is dtypes.resource else parameter.constant
        specs.append(Spec(parameter.dtype, tuple(given.shape), known))
    return specs
