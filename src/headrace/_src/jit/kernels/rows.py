"""Elementwise work, copies and gathers, with any reductions along each row."""

import collections
import contextlib
from typing import NamedTuple

from headrace._src.base import dtypes
from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.arithmetic import ELEMENTS, EMITTERS, REDUCTIONS, cast, neutral
from headrace._src.jit.kernels.expression import (
    Evaluator,
    Expression,
    Instruction,
    to_memory,
    vectors_from,
)
from headrace._src.jit.kernels.grid import task_columns, task_rows

LONG_ROW = 2048  # A longer one is summed in float64, and none of it is kept on the stack.
_MOST_KEPT = 4
_UNDERFLOWING = ("Exp", "Sigmoid", "Erf", "Erfc")


class RowKernel(NamedTuple):
    expression: Expression
    vectors: int  # At a time.
    is_whole: bool  # Whether the columns are a multiple of that many.
    reduces_output: bool = False  # Whether each row gives one element.
    is_long: bool = False

    def emit(self, code: Code) -> None:
        evaluator = Evaluator(code, self.expression)
        (start, stop), width = task_columns(code), self.vectors * code.lanes
        if not self.is_long:
            repeated = _repeated(self.expression, evaluator.is_uniform)[:_MOST_KEPT]
            evaluator.kept = {number: code.stack("float", LONG_ROW + width) for number in repeated}

        def reduce(instruction: Instruction) -> Register:
            """One pass over the row. Every lane of the result holds the total."""
            op, dtype, (source,) = instruction
            # A float32 total of a long row would lose its later terms.
            widens = op == "Sum" and dtype is dtypes.float32 and self.is_long
            wide = dtypes.float64 if widens else dtype
            combine = EMITTERS[REDUCTIONS[op]]
            nothing = literal(neutral(op, wide), ELEMENTS[wide], code.lanes)
            with code.loop(start, stop, width, [nothing] * self.vectors) as loop:
                parts = vectors_from(code, loop.index, stop, self.vectors, self.is_whole)
                for at, value in enumerate(evaluator.values(source, parts)):
                    value = code.select(parts[at].mask, value, neutral(op, dtype))
                    loop.next[at] = combine(
                        code, wide, loop.values[at], cast(code, dtype, wide, value)
                    )
            totals = loop.next
            while len(totals) > 1:
                totals = [*totals[2:], combine(code, wide, *totals[:2])]
            (total,) = totals
            for shift in range(code.lanes.bit_length() - 1):
                total = combine(code, wide, total, code.rotated(total, 1 << shift))
            return cast(code, wide, dtype, total)

        # Masked attention scores underflow by the million.
        underflows = any(each.op in _UNDERFLOWING for each in self.expression.instructions)
        mode = code.flushing_denormals() if underflows else contextlib.nullcontext()
        with mode, task_rows(code, self.expression.operands) as offset:
            evaluator.start_row(offset(0), reduce)
            if self.reduces_output:
                result = code.first_lane(evaluator.per_row[len(self.expression.instructions) - 1])
                code.store(
                    to_memory(code, self.expression.operands[-1], result), evaluator.rows[-1]
                )
            else:
                with code.loop(start, stop, width) as loop:
                    evaluator.finish(
                        vectors_from(code, loop.index, stop, self.vectors, self.is_whole)
                    )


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
