"""Combines a set of taps for each output: depthwise convolution, pooling, and other reductions."""

from typing import NamedTuple

from headrace._src.base import dtypes
from headrace._src.jit.assembly import Code, literal
from headrace._src.jit.kernels.arithmetic import COMBINERS, ELEMENTS, EMITTERS, cast, neutral
from headrace._src.jit.kernels.expression import (
    Columns,
    Evaluator,
    Expression,
    Operand,
    row_address,
)
from headrace._src.jit.kernels.grid import task_columns, task_rows


class WindowKernel(NamedTuple):
    """Taps lie in runs: a table gives each run's offset, and a stride leads from tap to tap."""

    source: Operand
    reduction: str
    is_weighted: bool  # Each tap is first multiplied by its row of the filter.
    is_long: bool  # So many taps that a float32 total would lose the later ones.
    block: int  # Rows at a time, which share each load from the filter.
    epilogue: Expression

    def emit(self, code: Code) -> None:
        source, dtype = self.source, self.source.dtype
        wide = dtypes.float64 if self.is_long else dtype
        combine = EMITTERS[COMBINERS[self.reduction]]
        nothing = literal(neutral(self.reduction, wide), ELEMENTS[wide], code.lanes)
        evaluator = Evaluator(code, self.epilogue)
        start, stop = task_columns(code)
        run_length, filter_stride = code.argument("run taps"), code.argument("columns")
        with task_rows(code, (source, *self.epilogue.operands), self.block) as offset:
            rows = [row_address(code, source, offset(row)) for row in range(self.block)]
            with code.loop(start, stop, code.lanes) as vector:
                columns = Columns(code, vector.index, stop)
                with code.loop(0, code.argument("runs"), 1, [nothing] * self.block) as run:
                    first = code.lookup("run offsets", run.index)
                    first_tap = code.mul(run.index, run_length)
                    with code.loop(0, run_length, 1, run.values) as tap:
                        at = code.add(first, code.mul(tap.index, code.argument("tap stride")))
                        values = [
                            columns.load(source, code.offset(row, at, source.element))
                            for row in rows
                        ]
                        pairs = list(zip(tap.values, values, strict=True))
                        if self.is_weighted:
                            line = code.mul(code.add(first_tap, tap.index), filter_stride)
                            address = code.offset(
                                code.argument("filter", "ptr"),
                                code.add(line, vector.index),
                                "float",
                            )
                            weights = code.load(address, "float", code.lanes)
                            tap.next = [code.fma(value, weights, total) for total, value in pairs]
                        else:
                            tap.next = [
                                combine(code, wide, total, cast(code, dtype, wide, value))
                                for total, value in pairs
                            ]
                    run.next = tap.next
                for row, total in enumerate(run.next):
                    if self.reduction == "Mean":
                        count = code.mul(code.argument("runs"), run_length)
                        divisor = code.splat(code.convert("sitofp", count, total.element))
                        total = code.binary("fdiv", total, divisor)
                    evaluator.start_row(offset(row))
                    evaluator.finish(columns, cast(code, wide, dtype, total))
