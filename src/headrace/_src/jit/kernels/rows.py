"""Elementwise work, copies and gathers, with any reductions along each row."""

import collections
import contextlib
import functools
from itertools import product
from typing import NamedTuple

from headrace._src.base import dtypes
from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.arithmetic import ELEMENTS, EMITTERS, REDUCTIONS, cast, neutral
from headrace._src.jit.kernels.expression import (
    Columns,
    Evaluator,
    Expression,
    to_memory,
    vectors_from,
)
from headrace._src.jit.kernels.grid import task_columns, task_rows

LONG_ROW = 2048  # A longer one is summed in float64, and none of it is kept on the stack.
_MOST_KEPT = 4
_SKEW = 208  # Room for a last vector, and keeps kept rows from sharing their low address bits.
_UNDERFLOWING = ("Exp", "Sigmoid", "Erf", "Erfc")


class RowKernel(NamedTuple):
    expression: Expression
    vectors: int  # At a time.
    is_whole: bool  # Whether the columns are a multiple of that many.
    reduces_output: bool = False  # Whether each row gives one element.
    is_long: bool = False
    rows: int = 1  # At a time, so that one row's work fills the waits of another's reductions.

    def emit(self, code: Code) -> None:
        instructions, operands = self.expression
        evaluators = [Evaluator(code, self.expression) for _ in range(self.rows)]
        (start, stop), width = task_columns(code), self.vectors * code.lanes
        for each in () if self.is_long else evaluators:
            repeated = _repeated(self.expression, each.is_uniform)[:_MOST_KEPT]
            each.kept = {number: code.stack("float", LONG_ROW + _SKEW) for number in repeated}

        # Masked attention scores underflow by the million.
        underflows = any(each.op in _UNDERFLOWING for each in instructions)
        mode = code.flushing_denormals() if underflows else contextlib.nullcontext()
        with mode, task_rows(code, operands, self.rows) as offset:
            uniform, *_ = [each.move_to(offset(row)) for row, each in enumerate(evaluators)]
            for number in uniform:
                if instructions[number].op in REDUCTIONS:
                    self._reduce(evaluators, number, start, stop)
                else:
                    for each in evaluators:
                        each.emit_uniform(number)
            if self.reduces_output:
                for each in evaluators:
                    result = code.first_lane(each.per_row[len(instructions) - 1])
                    code.store(to_memory(code, operands[-1], result), each.rows[-1])
                return
            with code.loop(start, stop, width) as loop:
                parts = vectors_from(code, loop.index, stop, self.vectors, self.is_whole)
                results = _values(evaluators, len(instructions) - 1, parts)
                for (each, part), result in zip(product(evaluators, parts), results, strict=True):
                    part.store(operands[-1], each.rows[-1], result)

    def _reduce(
        self, evaluators: list[Evaluator], number: int, start: Register, stop: Register
    ) -> None:
        """One pass over the rows. Every lane of each one's result holds its total."""
        code, (op, dtype, (source,)) = evaluators[0].code, self.expression.instructions[number]
        # A float32 total of a long row would lose its later terms.
        wide = dtypes.float64 if op == "Sum" and dtype is dtypes.float32 and self.is_long else dtype
        combine = functools.partial(EMITTERS[REDUCTIONS[op]], code, wide)
        nothing = [literal(neutral(op, wide), ELEMENTS[wide], code.lanes)] * self.vectors
        with code.loop(start, stop, self.vectors * code.lanes, nothing * self.rows) as loop:
            parts = vectors_from(code, loop.index, stop, self.vectors, self.is_whole)
            for at, value in enumerate(_values(evaluators, source, parts)):
                value = code.select(parts[at % self.vectors].mask, value, neutral(op, dtype))
                loop.next[at] = combine(loop.values[at], cast(code, dtype, wide, value))

        def total_of(row: int) -> Register:
            totals = loop.next[row * self.vectors : (row + 1) * self.vectors]
            while len(totals) > 1:
                totals = [*totals[2:], combine(*totals[:2])]
            (total,) = totals
            for shift in range(code.lanes.bit_length() - 1):
                total = combine(total, code.rotated(total, 1 << shift))
            return cast(code, wide, dtype, total)

        totals = code.interleaved(functools.partial(total_of, row) for row in range(self.rows))
        for each, total in zip(evaluators, totals, strict=True):
            each.per_row[number] = total


def _values(evaluators: list[Evaluator], wanted: int, parts: list[Columns]) -> list[Register]:
    """Several vectors of one row, or one vector of several rows."""
    first, *others = evaluators
    if not others:
        return first.values(wanted, parts)
    (part,) = parts
    return first.code.interleaved(functools.partial(x.value, wanted, part) for x in evaluators)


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
