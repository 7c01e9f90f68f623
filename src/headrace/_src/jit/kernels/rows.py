"""Elementwise work, copies and gathers, with any reductions along each row."""

import collections
from typing import NamedTuple

from headrace._src.base import dtypes
from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.arithmetic import ELEMENTS, EMITTERS, REDUCTIONS, cast, neutral
from headrace._src.jit.kernels.expression import (
    Columns,
    Evaluator,
    Expression,
    Instruction,
    to_memory,
)
from headrace._src.jit.kernels.grid import task_columns, task_rows

LONG_ROW = 2048  # A longer one is summed in float64, and none of it is kept on the stack.
_MOST_KEPT = 4


class RowKernel(NamedTuple):
    expression: Expression
    is_whole: bool  # Whether the columns fill whole vectors.
    reduces_output: bool = False  # Whether each row gives one element.
    is_long: bool = False

    def emit(self, code: Code) -> None:
        evaluator = Evaluator(code, self.expression)
        start, stop = task_columns(code)
        if not self.is_long:
            repeated = _repeated(self.expression, evaluator.is_uniform)[:_MOST_KEPT]
            evaluator.kept = {number: code.stack("float", LONG_ROW) for number in repeated}

        def reduce(instruction: Instruction) -> Register:
            """One pass over the row. Every lane of the result holds the total."""
            op, dtype, (source,) = instruction
            # A float32 total of a long row would lose its later terms.
            widens = op == "Sum" and dtype is dtypes.float32 and self.is_long
            wide = dtypes.float64 if widens else dtype
            combine = EMITTERS[REDUCTIONS[op]]
            nothing = literal(neutral(op, wide), ELEMENTS[wide], code.lanes)
            with code.loop(start, stop, code.lanes, [nothing]) as loop:
                columns = Columns(code, loop.index, stop, self.is_whole)
                value = evaluator.value(source, columns)
                value = code.select(columns.mask, value, neutral(op, dtype))
                loop.next = [combine(code, wide, loop.values[0], cast(code, dtype, wide, value))]
            (total,) = loop.next
            for shift in range(code.lanes.bit_length() - 1):
                total = combine(code, wide, total, code.rotated(total, 1 << shift))
            return cast(code, wide, dtype, total)

        with task_rows(code, self.expression.operands) as offset:
            evaluator.start_row(offset(0), reduce)
            if self.reduces_output:
                result = code.first_lane(evaluator.per_row[len(self.expression.instructions) - 1])
                code.store(
                    to_memory(code, self.expression.operands[-1], result), evaluator.rows[-1]
                )
            else:
                with code.loop(start, stop, code.lanes) as loop:
                    evaluator.finish(Columns(code, loop.index, stop, self.is_whole))


def _repeated(expression: Expression, is_uniform: list[bool]) -> list[int]:
    """The computed float32 values that a pass over the row would take over from an earlier one."""
    instructions = expression.instructions
    passes = [each.inputs[0] for each in instructions if each.op in REDUCTIONS]
    computed: set[int] = set()
    found: collections.Counter[int] = collections.Counter()
    for last in (*passes, len(instructions) - 1):
        pending, seen = [last], set()
        while pending:
            number = pending.pop()
            op, dtype, inputs = instructions[number]
            if number in seen or is_uniform[number] or op in ("load", "gather"):
                continue
            seen.add(number)
            if number in computed and dtype is dtypes.float32:
                found[number] += 1
            else:
                pending += inputs
        computed |= seen
    return [number for number, _ in found.most_common()]
