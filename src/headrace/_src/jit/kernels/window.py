"""Combines a set of taps for each output: depthwise convolution, pooling, and other reductions."""

import contextlib
from typing import NamedTuple

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.arithmetic import COMBINERS, ELEMENTS, EMITTERS, cast, neutral
from headrace._src.jit.kernels.expression import (
    Columns,
    Evaluator,
    Expression,
    Operand,
    row_address,
)
from headrace._src.jit.kernels.grid import task_columns, task_rows

_TOGETHER = 4  # Rows whose epilogues overlap.


class Slide(NamedTuple):
    """Rows and a run's taps that lie along one axis, so that neighbouring rows share loads."""

    taps: int
    row_step: int  # These two count the argument "unit stride".
    tap_step: int


class WindowKernel(NamedTuple):
    """Taps lie in runs: a table gives each run's offset, and a stride leads from tap to tap."""

    source: Operand
    reduction: str
    is_weighted: bool  # Each tap is first multiplied by its row of the filter.
    is_long: bool  # So many taps that a float32 total would lose the later ones.
    block: int  # Rows at a time, which share each load from the filter.
    slide: Slide | None
    is_whole: bool  # Whether the columns fill whole vectors.
    epilogue: Expression

    @property
    def _wide(self) -> DType:
        return dtypes.float64 if self.is_long else self.source.dtype

    def emit(self, code: Code) -> None:
        source, wide = self.source, self._wide
        nothing = literal(neutral(self.reduction, wide), ELEMENTS[wide], code.lanes)
        evaluator = Evaluator(code, self.epilogue)
        start, stop = task_columns(code)
        runs, run_taps = code.argument("runs"), code.argument("run taps")
        run_weights = code.mul(run_taps, code.argument("columns"))
        mode = code.flushing_denormals() if self.is_weighted else contextlib.nullcontext()
        with mode, task_rows(code, (source, *self.epilogue.operands), self.block) as offset:
            offsets = list(map(offset, range(self.block)))
            rows = [row_address(code, source, each) for each in offsets]
            with code.loop(start, stop, code.lanes) as vector:
                columns = Columns(code, vector.index, stop, self.is_whole)
                with code.loop(0, runs, 1, [vector.index, *[nothing] * self.block]) as run:
                    first, (weights, *totals) = code.lookup("run offsets", run.index), run.values
                    over = self._slide_over if self.slide else self._loop_over
                    totals = over(columns, rows, first, weights, totals)
                    run.next = [code.add(weights, run_weights), *totals]
                if self.reduction == "Mean":
                    count = code.convert("sitofp", code.mul(runs, run_taps), nothing.element)
                    totals = [code.binary("fdiv", total, code.splat(count)) for total in totals]
                totals = [cast(code, wide, source.dtype, total) for total in totals]
                for top in range(0, self.block, _TOGETHER):
                    some = totals[top : top + _TOGETHER]
                    evaluator.finish_rows(offsets[top : top + _TOGETHER], [columns], some)

    def _loop_over(
        self,
        columns: Columns,
        rows: list[Register],
        first: Register,
        first_weight: Register,
        totals: list[Register],
    ) -> list[Register]:
        code, source = columns.code, self.source
        with code.loop(0, code.argument("run taps"), 1, totals) as tap:
            at = code.add(first, code.mul(tap.index, code.argument("tap stride")))
            weights = self._weights(code, first_weight, tap.index)
            values = [columns.load(source, code.offset(row, at, source.element)) for row in rows]
            pairs = zip(tap.values, values, strict=True)
            tap.next = [self._combined(code, total, value, weights) for total, value in pairs]
        return tap.next

    def _slide_over(
        self,
        columns: Columns,
        rows: list[Register],
        first: Register,
        first_weight: Register,
        totals: list[Register],
    ) -> list[Register]:
        assert self.slide
        code, source, (taps, row_step, tap_step) = columns.code, self.source, self.slide
        weights = [self._weights(code, first_weight, tap) for tap in range(taps)]
        uses = sorted(
            (row * row_step + tap * tap_step, row, tap)
            for row in range(self.block)
            for tap in range(taps)
        )
        totals, address = list(totals), code.offset(rows[0], first, source.element)
        reached, value = 0, columns.load(source, address)
        for place, row, tap in uses:
            if place > reached:
                step = code.mul(code.argument("unit stride"), place - reached)
                address = code.offset(address, step, source.element)
                reached, value = place, columns.load(source, address)
            totals[row] = self._combined(code, totals[row], value, weights[tap])
        return totals

    def _weights(self, code: Code, first: Register, tap: Register | int) -> Register | None:
        if not self.is_weighted:
            return None
        at = code.add(first, code.mul(code.argument("columns"), tap))
        address = code.offset(code.argument("filter", "ptr"), at, "float")
        return code.load(address, "float", code.lanes)

    def _combined(
        self, code: Code, total: Register, value: Register, weights: Register | None
    ) -> Register:
        if weights:
            return code.fma(value, weights, total)
        value = cast(code, self.source.dtype, self._wide, value)
        return EMITTERS[COMBINERS[self.reduction]](code, self._wide, total, value)
