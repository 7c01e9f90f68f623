"""Runs a compilable function, with one plan for each set of input shapes."""

import contextlib
import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base import runtime_metrics
from headrace._src.base.collector import collector_paused
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError
from headrace._src.core.context import Context
from headrace._src.core.signature import Body
from headrace._src.core.spec import Spec
from headrace._src.executor.interpreter import Interpreter, body_of
from headrace._src.executor.recording import Recording
from headrace._src.graph.ir import Function, Node
from headrace._src.jit import support
from headrace._src.passes import columns
from headrace._src.passes.loops import is_enclosure
from headrace._src.passes.optimise import specialised
from headrace._src.passes.partition import partition
from headrace._src.passes.scan_lists import NoPlan

_MOST_PLANS = 64
_MOST_ARENA_BYTES = 1 << 30
_MOST_SHAPES_COUNTED = 1024
_LONGEST_GUARD = 64  # Elements. A longer input is no shape, so plans do not depend on its values.
# In `auto` mode, shapes that have been seen this often are compiled, and so is this much work.
CALLS_BEFORE_COMPILING = 2
_WORK_TO_COMPILE_AT_ONCE = 100_000_000
_SLIGHT_WORK, _MOST_DELAY = 1_000_000, 256  # A plan for such work pays after about so many calls.
_LOSS = 4  # Wins that a lost bet undoes.
_shape_of = operator.attrgetter("shape")


class CompileWarning(RuntimeWarning):
    """Work that should have been native code runs on the NumPy kernels."""


@functools.cache
def can_run_native_code() -> bool:
    try:
        from headrace._src.jit import threads

        threads.pool()
    except (ImportError, OSError, RuntimeError, AttributeError, TypeError) as error:
        message = f"native code cannot start, so NumPy runs everything: {error}"
        warnings.warn(message, CompileWarning, stacklevel=2)
        return False
    return True


def interpreted(function: Function) -> Body:
    return Interpreter(function, lambda node, inner: interpreted(inner))


class _Native:
    """One plan. A run that fails is repeated with plain sums, if it had others, and then by the
    NumPy kernels, which raise the error that it deserves."""

    def __init__(self, function: Function, may_reorder: bool = True) -> None:
        from headrace._src.jit.plan import Plan

        self.plan = Plan(function, may_reorder)
        self._function = function

    @functools.cached_property
    def _fallback(self) -> Body:
        if self.plan.has_reordered:
            return _Native(self._function, may_reorder=False).run
        return interpreted(self._function)

    def run(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        if type(context) is Recording:
            from headrace._src.engine.stopwatch import Stopwatch

            stopwatch = Stopwatch(self.plan.steps, context.recorder)
            results = self.plan.run(context, arguments, stopwatch)
        else:
            results = self.plan.run(context, arguments)
        return self._fallback(context, arguments) if results is None else results


class _Bet:
    """A plan whose last result says whether its others hold. It gives way if they often do not."""

    def __init__(self, plan: Body, otherwise: Callable[[], Body]) -> None:
        self._plan, self._otherwise = plan, otherwise
        self._credit = _LOSS

    def __call__(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        if self._credit > 0:
            # After a lost bet, an error means no more than a result does.
            with contextlib.suppress(OpError):
                *results, holds = self._plan(context, arguments)
                if holds:
                    self._credit = min(self._credit + 1, 16 * _LOSS)
                    return results
            self._credit -= _LOSS
        return self._otherwise()(context, arguments)


class Specialiser:
    """`guards` are the parameters that hold shapes, whose values a plan depends on too.

    `otherwise` makes what runs the shapes that have no plan. For `bets`, see `columns.py`.
    """

    def __init__(
        self,
        function: Function,
        guards: Sequence[int],
        is_eager: bool,
        otherwise: Callable[[], Body] | None = None,
        bets: bool = False,
    ) -> None:
        self._otherwise, self._bets = otherwise, bets
        self._function = function
        self._guards = guards
        self._is_eager = is_eager
        self._plans: dict[Any, Body] = {}
        self._arena_bytes: dict[Any, int] = {}
        self._sightings: dict[Any, int] = {}
        self._patience = CALLS_BEFORE_COMPILING
        # Inputs with no more elements than these are known to mean light work, or very light work.
        self._light_size = self._slight_size = -1.0

    @functools.cached_property
    def _interpreter(self) -> Body:
        return self._otherwise() if self._otherwise else interpreted(self._function)

    def run(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        """A method, since Python calls one several times as fast as it calls an object."""
        key: tuple[Any, ...] = (
            (arguments[0].shape,) if len(arguments) == 1 else (*map(_shape_of, arguments),)
        )
        for position in self._guards:
            if arguments[position].size <= _LONGEST_GUARD:
                key += (arguments[position].tobytes(),)
        return (self._plans.get(key) or self._choose(key, arguments))(context, arguments)

    def _choose(self, key: Any, arguments: Sequence[Array]) -> Body:
        if len(self._sightings) >= _MOST_SHAPES_COUNTED:
            self._sightings.clear()
        seen = self._sightings[key] = self._sightings.get(key, 0) + 1
        size = sum([array.size for array in arguments])
        # Where there is little to gain, each further plan has to be asked for more often.
        delay = min((len(self._plans) // 4) ** 4, _MOST_DELAY) if size <= self._slight_size else 0
        is_due = self._is_eager or seen > self._patience + delay
        if not is_due and (seen > 1 or size <= self._light_size):
            return self._interpreter
        specs = [
            Spec(value.dtype, array.shape, array.copy() if is_guard else None)
            for position, (value, array) in enumerate(
                zip(self._function.parameters, arguments, strict=True)
            )
            for is_guard in [position in self._guards and array.size <= _LONGEST_GUARD]
        ]
        if not (is_due or self._is_heavy(specs, size)) or not can_run_native_code():
            return self._interpreter
        try:
            plan, arena_bytes = self._compile(specs)
        except NoPlan:
            plan, arena_bytes = self._interpreter, 0
        except Exception as error:
            # A fault of the compiler's costs the caller speed, not the result.
            message = f"could not compile {self._function.name!r}, so NumPy runs it: {error!r}"
            warnings.warn(message, CompileWarning, stacklevel=2)
            plan, arena_bytes = self._interpreter, 0
        self._arena_bytes[key] = arena_bytes
        for oldest in list(self._plans):
            if (
                len(self._plans) < _MOST_PLANS
                and sum(list(self._arena_bytes.values())) <= _MOST_ARENA_BYTES
            ):
                break
            for table in (self._plans, self._arena_bytes, self._sightings):
                table.pop(oldest, None)
            self._patience += 1  # Or more shapes than there is room for would be planned for ever.
        self._plans[key] = plan
        return plan

    def _is_heavy(self, specs: Sequence[Spec], size: int) -> bool:
        """Whether one call on the NumPy kernels would take longer than compiling."""
        known = dict(zip(self._function.parameters, specs, strict=True))
        work = 0
        for node in self._function.nodes:
            sized = Node(node.op, [known[value] for value in node.inputs], node.attrs, node.name)  # type: ignore[misc]
            known.update(zip(node.outputs, sized.outputs, strict=True))
            work += support.multiply_adds(sized)
            if work >= _WORK_TO_COMPILE_AT_ONCE:
                return True
        # Work may grow with the square of the size, and sizing it up takes longer than light work.
        self._light_size = size * (_WORK_TO_COMPILE_AT_ONCE / max(work, 1)) ** 0.5
        if not any(map(is_enclosure, self._function.nodes)):  # A loop's work is not counted.
            self._slight_size = size * (_SLIGHT_WORK / max(work, 1)) ** 0.5
        return False

    @runtime_metrics.counted_as_compiling
    @collector_paused()
    def _compile(self, specs: Sequence[Spec]) -> tuple[Body, int]:
        function = columns.with_verdict(self._function) if self._bets else self._function
        function = specialised(function, specs, support, self._bets)
        lowered = set(filter(support.lowers, function.nodes))
        function = partition(function, lowered, functools.partial(is_worthwhile, self._is_eager))
        natives = []

        def bind(node: Node, inner: Function) -> Body:
            if node.op.name != "_Compiled":
                return interpreted(inner)
            natives.append(_Native(inner))
            return natives[-1].run

        body = body_of(function, bind)
        if self._bets:
            body = _Bet(body, lambda: self._interpreter)
        return body, sum(native.plan.arena_bytes for native in natives)


def is_worthwhile(is_eager: bool, nodes: Sequence[Node]) -> bool:
    """Whether a native call, with its copies in and out, can beat these nodes' NumPy kernels."""
    return is_eager or sum(map(support.gain, nodes)) >= 3
