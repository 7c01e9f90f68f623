"""Elementwise work, copies and gathers, with any reductions along each row."""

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


class RowKernel(NamedTuple):
    expression: Expression
    reduces_output: bool  # Whether each row gives one element.

    def emit(self, code: Code) -> None:
        evaluator = Evaluator(code, self.expression)
        start, stop = task_columns(code)

        def reduce(instruction: Instruction) -> Register:
            """One pass over the row. Every lane of the result holds the total."""
            op, dtype, (source,) = instruction
            # A float32 total of a long row would lose its later terms.
            wide = dtypes.float64 if op == "Sum" and dtype is dtypes.float32 else dtype
            combine = EMITTERS[REDUCTIONS[op]]
            nothing = literal(neutral(op, wide), ELEMENTS[wide], code.lanes)
            with code.loop(start, stop, code.lanes, [nothing]) as loop:
                columns = Columns(code, loop.index, stop)
                value = evaluator.value(source, columns)
                value = cast(
                    code, dtype, wide, code.select(columns.mask, value, neutral(op, dtype))
                )
                loop.next = [combine(code, wide, loop.values[0], value)]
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
                    evaluator.finish(Columns(code, loop.index, stop))
