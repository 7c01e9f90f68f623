"""What a plan is made of, and how a group's nodes become an expression over views."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Value
from headrace._src.jit.fusion import Group
from headrace._src.jit.kernels.arithmetic import AGAINST_NUMBER, REDUCTIONS
from headrace._src.jit.kernels.expression import Instruction, Layout, Operand
from headrace._src.jit.native import Kernel
from headrace._src.jit.target import Target
from headrace._src.jit.views import Axes, Buffer, View, merged, offsets

# Costs are in vector instructions, of which a core does several in a nanosecond.
_SHARED_COST = 24_000  # Below this, handing work to another thread costs more than it saves.
_TASK_COST = 12_000
_TASKS_PER_THREAD = 16
_LONGEST_TASK = 200_000_000  # A call can be stopped only between tasks.


class Step(NamedTuple):
    kernel: "Kernel | Nest"
    arguments: dict[str, Any]  # Integers, and views and tables that stand for their addresses.
    tasks: int
    is_shared: bool
    name: str  # Of the node that it computes.
    multiply_adds: int = 0

    def walk(self) -> Iterator["Step"]:
        """This step, and all that are nested in it."""
        yield self
        for step in self.kernel.steps if isinstance(self.kernel, Nest) else ():
            yield from step.walk()

    def views(self) -> Iterator[View]:
        arguments = (each for step in self.walk() for each in step.arguments.values())
        return (each for each in arguments if isinstance(each, View))


@dataclasses.dataclass(eq=False)
class Nest:
    """Steps that run once in each round. `runtime.ll` says how."""

    steps: list[Step] = dataclasses.field(default_factory=list)
    private: set[Buffer] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class Fused:
    """A group's instructions, and each operand in the group's shape. The last is the result."""

    instructions: list[Instruction]
    views: list[View]
    arguments: dict[str, int] = dataclasses.field(default_factory=dict)

    @staticmethod
    def copy(source: View, destination: View) -> "Fused":
        return Fused([Instruction("load", source.buffer.dtype, (0,))], [source, destination])

    @property
    def cost(self) -> int:
        return sum(_COSTS.get(instruction.op, 1) for instruction in self.instructions) + 2


_COSTS = dict.fromkeys(("Exp", "Expm1", "Log", "Log1p", "Tanh", "Sigmoid"), 20)
_COSTS |= {"Erf": 40, "Erfc": 30, "Pow": 800, "Sin": 500, "Cos": 500, "gather": 6, "RealDiv": 6}


class Steps:
    """The steps so far, and what is needed to make more."""

    def __init__(self, target: Target, threads: int, may_reorder: bool) -> None:
        self.target = target
        # Whether steps may rearrange sums in ways that hold for finite numbers only.
        self.may_reorder, self.has_reordered = may_reorder, False
        self.threads = threads
        self.steps: list[Step] = []
        self.name = ""
        self._tables: dict[Any, Array] = {}

    def table(self, axes: Axes) -> Array:
        return self.shared_table(tuple(merged(axes)), lambda: offsets(axes))

    def shared_table(self, key: Any, make: Callable[[], Array]) -> Array:
        """Layers of one shape use one table."""
        if key not in self._tables:
            self._tables[key] = np.ascontiguousarray(make(), np.int32)
        return self._tables[key]

    def wanted_tasks(self, cost: int) -> int:
        if cost > _LONGEST_TASK * _TASKS_PER_THREAD * self.threads or self.threads == 1:
            return max(cost // _LONGEST_TASK, 1)
        if cost < _SHARED_COST:
            return 1
        per_thread = min(max(cost // (_TASK_COST * self.threads), 1), _TASKS_PER_THREAD)
        return per_thread * self.threads

    def add(
        self, kernel: Kernel, arguments: dict[str, Any], tasks: int, cost: int, work: int = 0
    ) -> None:
        is_shared = tasks > 1 and self.threads > 1 and self.wanted_tasks(cost) > 1
        self.steps.append(Step(kernel, arguments, tasks, is_shared, self.name, work))

    @contextlib.contextmanager
    def loop(self, rounds: int) -> Iterator[Nest]:
        """The steps added meanwhile run once for each round, in order."""
        nest, outer, name = Nest(), self.steps, self.name
        self.steps = nest.steps
        yield nest
        self.steps, self.name = outer, name
        work = rounds * sum(step.multiply_adds for step in nest.steps)
        outer.append(Step(nest, {}, rounds, False, name, work))

    @contextlib.contextmanager
    def side_by_side(self, rounds: int, outside: Iterable[View]) -> Iterator[Nest]:
        """As `loop`, but each round goes to one thread. Rounds have only `outside` in common."""
        threads, self.threads = self.threads, 1
        with self.loop(rounds) as nest:
            yield nest
        self.threads = threads
        if threads > 1 and rounds > 1:
            step = self.steps[-1] = self.steps[-1]._replace(is_shared=True)
            nest.private = {view.buffer for view in step.views() if not view.buffer.weight}
            nest.private -= {view.buffer for view in outside}
            for buffer in nest.private:
                buffer.copies = threads


def operand_name(number: int) -> str:
    return f"operand {number}"


def describe_operand(
    name: str, view: View, rows: Axes, columns: tuple[int, int], arguments: dict[str, Any]
) -> Operand:
    """How a kernel addresses a view with these row axes and this column axis."""
    size, stride = columns
    layout: Layout = (
        "uniform" if stride == 0 or size == 1 else "dense" if stride == 1 else "strided"
    )
    arguments[name] = view
    arguments[f"{name} column stride"] = stride
    moves = any(size > 1 and stride for size, stride in rows)
    return Operand(name, view.buffer.dtype, layout, moves)


def as_output(operand: Operand) -> Operand:
    """With one column, the result is stored through a mask like any other."""
    return operand._replace(layout="dense") if operand.layout == "uniform" else operand


def fused(group: Group, view_of: Callable[..., View], destination: View) -> Fused:
    result = Fused([], [])
    numbers: dict[Value, int] = {}

    def operand(view: View) -> int:
        result.views.append(view.broadcast(group.shape))
        return len(result.views) - 1

    def instruction(value: Value) -> Instruction:
        node = value.node
        if value is group.anchored:
            return Instruction("anchor", value.dtype)
        if node is None or node not in group.members:
            return Instruction("load", value.dtype, (operand(view_of(value)),))
        if node.op.name == "GatherV2":
            source, indices, axis = node.inputs
            return Instruction("gather", value.dtype, gather(source, indices, axis))
        name, inputs = node.op.name, node.inputs[: 1 if node.op.name in REDUCTIONS else None]
        if name in AGAINST_NUMBER and _is_number(inputs[1]):
            name = AGAINST_NUMBER[name]
        return Instruction(name, value.dtype, tuple(map(number, inputs)))

    def number(value: Value) -> int:
        if value not in numbers:
            result.instructions.append(instruction(value))
            numbers[value] = len(result.instructions) - 1
        return numbers[value]

    def gather(source: Value, indices: Value, axis: Value) -> tuple[int, int]:
        table, chosen = view_of(source, in_place=True), view_of(indices)
        at = (axis.known_ints() or (0,))[0] % len(table.shape)
        before, (limit, stride), after = table.axes[:at], table.axes[at], table.axes[at + 1 :]
        first = operand(table.with_axes([*before, *_still(chosen.axes), *after]))
        name = operand_name(first)
        result.arguments |= {f"{name} index limit": limit, f"{name} index stride": stride}
        return first, operand(chosen.with_axes([*_still(before), *chosen.axes, *_still(after)]))

    number(group.result)
    operand(destination)
    return result


def _still(axes: Sequence[tuple[int, int]]) -> Axes:
    return [(size, 0) for size, _ in axes]


def _is_number(value: Value) -> bool:
    return value.constant is not None and value.size == 1 and not np.isnan(value.constant).any()
