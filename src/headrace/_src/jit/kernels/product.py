"""The one matrix product, which serves MatMul, Einsum and every convolution.

    out[m, n] = epilogue(sum over r, k of left[rows[m] + runs[r] + k * stride] * right[r, k, n])

Offset tables say where each row and each run of the inner dimension lies, so a convolution
copies no patches and a transpose moves nothing. Runs come in blocks, and all of a task's tiles use
one block of `right` while it is in the cache.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.expression import (
    Columns,
    Evaluator,
    Expression,
    Operand,
    row_address,
    vectors_from,
)

MOST_STASHED_TILES = 40  # In a task with several blocks, each tile's totals wait on the stack.
MOST_PACKED_BYTES = 40 * 1024

_Range = tuple[Register, Register]


class ProductKernel(NamedTuple):
    """Keeps a tile of `rows` by `vectors` in registers. A panel is one tile's width of `right`."""

    rows: int
    vectors: int
    unroll: int  # Above 1, `right` is packed, and `left` has whole groups of this many neighbours.
    is_whole: bool  # Whether the columns fill every panel.
    is_brief: bool  # One short block and a short epilogue, which then works from the registers.
    epilogue: Expression
    last_vectors: int = 0  # If the last panel has fewer, and is worth code of its own.
    is_slow: bool = False  # Whether the epilogue is long.
    is_ordered: bool = False  # Whether a table says which task to do.
    packs: bool = False  # Whether it copies each block of `right`, whose rows lie far apart.

    def emit(self, code: Code) -> None:
        width = self.vectors * code.lanes
        stash = code.stack("float", MOST_STASHED_TILES * self.rows * width)
        task = code.lookup("task order", code.task) if self.is_ordered else code.task
        tiles, (first, stop) = _task_range(code, task, "tiles"), _task_range(code, task, "panels")
        with code.flushing_denormals():
            if not self.last_vectors:
                self._emit_panels(code, width, stash, tiles, (first, stop))
                return
            last = code.sub(code.argument("panels"), 1)
            with code.when(code.compare("slt", first, last)):
                whole = self._replace(is_whole=True)
                whole._emit_panels(code, width, stash, tiles, (first, code.least(stop, last)))
            with code.when(code.compare("sgt", stop, last)):
                narrow = self._replace(vectors=self.last_vectors)
                narrow._emit_panels(code, width, stash, tiles, (last, stop))

    def _emit_panels(
        self, code: Code, width: int, stash: Register, tiles: _Range, panels: _Range
    ) -> None:
        evaluator = Evaluator(code, self.epilogue)
        runs, block_runs = code.argument("runs"), code.argument("block runs")
        packed = code.stack("float", MOST_PACKED_BYTES // 4) if self.packs else stash
        with code.loop(*panels) as panel:
            panel_offset = code.mul(panel.index, code.argument("panel stride"))
            right = code.offset(code.argument("right", "ptr"), panel_offset, "float")
            first_column, stop = code.mul(panel.index, width), code.argument("columns")
            columns = vectors_from(code, first_column, stop, self.vectors, self.is_whole)
            with code.loop(0, runs, block_runs) as block:
                last_run = code.least(code.add(block.index, block_runs), runs)
                # While one block is in use, its tiles fetch the next one between them.
                here, upcoming = (
                    code.offset(right, code.lookup("right runs", run), "float")
                    for run in (block.index, last_run)
                )
                if self.packs:
                    self._pack(code, width, here, block.index, last_run, packed)
                    here = packed
                following = code.offset(upcoming, code.lookup("right tiles", tiles[0]), "float")
                with code.loop(*tiles, 1, [following, stash]) as tile:
                    upcoming, held = tile.values
                    if self.packs:  # Each tile fetches one line of every row.
                        _, line = code.divide(tile.index, literal(-(-width // 16)))
                        upcoming = code.offset(following, code.mul(line, 16), "float")
                    first_row = code.mul(tile.index, self.rows)
                    start = code.offset(here, code.lookup("right tiles", tile.index), "float")
                    *totals, upcoming = self._multiply(
                        code, width, first_row, (block.index, last_run), start, upcoming
                    )
                    tile.next = [upcoming, code.offset(held, code.argument("stash step"), "float")]
                    if self.is_brief:
                        for row in range(self.rows):
                            own = totals[row * self.vectors : (row + 1) * self.vectors]
                            _finish_row(evaluator, code.add(first_row, row), columns, own)
                    else:
                        _accumulate(code, held, totals, block.index)
                        with code.when(code.compare("eq", last_run, runs)):
                            self._finish(evaluator, first_row, held, columns)

    def _pack(
        self,
        code: Code,
        width: int,
        source: Register,
        first: Register,
        stop: Register,
        to: Register,
    ) -> None:
        """Rows a power of two apart would evict each other from the first-level cache."""
        length = code.sub(code.lookup("right runs", stop), code.lookup("right runs", first))
        with code.loop(0, length, code.argument("right stride"), [to]) as row:
            start = code.offset(source, row.index, "float")
            for at in range(0, self.vectors * code.lanes, code.lanes):
                vector = code.load(code.offset(start, at, "float"), "float", code.lanes)
                code.store(vector, code.offset(row.values[0], at, "float"))
            row.next = [code.offset(row.values[0], width, "float")]

    def _multiply(
        self,
        code: Code,
        width: int,
        first_row: Register,
        runs: _Range,
        right: Register,
        upcoming: Register,
    ) -> list[Register]:
        """The tile's totals over some runs, row by row, and then how far prefetching has come."""
        left = code.argument("left", "ptr")
        rows = [
            code.offset(left, code.lookup("left rows", code.add(first_row, row)), "float")
            for row in range(self.rows)
        ]
        is_unrolled = self.unroll > 1
        step = self.unroll if is_unrolled else code.argument("left stride")
        is_packed = is_unrolled or self.packs
        advance = self.unroll * width if is_packed else code.argument("right stride")
        zeros = [literal(0.0, "float", code.lanes)] * (self.rows * self.vectors)
        with code.loop(*runs, 1, [right, *zeros, upcoming]) as run:
            first, stop = code.lookup("run starts", run.index), code.lookup("run stops", run.index)
            with code.loop(first, stop, step, run.values) as inner:
                right, *totals, upcoming = inner.values
                starts = [code.offset(row, inner.index, "float") for row in rows]
                for turn in range(self.unroll):
                    weights = [
                        code.load(code.offset(right, at, "float"), "float", code.lanes)
                        for at in range(turn * width, (turn + 1) * width, code.lanes)[
                            : self.vectors
                        ]
                    ]
                    if turn % 2 == 0:
                        code.prefetch(upcoming)
                        upcoming = code.offset(upcoming, code.argument("prefetch bytes"), "i8")
                    for number, start in enumerate(starts):
                        value = code.splat(code.load(code.offset(start, turn, "float"), "float"))
                        for at, weight in enumerate(weights, number * self.vectors):
                            totals[at] = code.fma(value, weight, totals[at])
                inner.next = [code.offset(right, advance, "float"), *totals, upcoming]
            run.next = inner.next
        return run.next[1:]

    def _finish(
        self, evaluator: Evaluator, first_row: Register, held: Register, columns: list[Columns]
    ) -> None:
        """From memory and a few rows at a time, so that a long epilogue is compiled once."""
        code, count = evaluator.code, 1
        if self.is_slow:  # Its long chains need others beside them.
            count = math.gcd(self.rows, max(code.target.registers // 8 // self.vectors, 1))
        with code.loop(first_row, code.add(first_row, self.rows), count, [held]) as loop:
            (held,) = loop.values
            *slots, following = (
                code.offset(held, at * code.lanes, "float")
                for at in range(count * self.vectors + 1)
            )
            totals = [code.load(slot, "float", code.lanes) for slot in slots]
            rows = [code.add(loop.index, further) for further in range(count)]
            if count == 1:
                _finish_row(evaluator, loop.index, columns, totals)
            else:
                evaluator.finish_rows([_row_offsets(code, row) for row in rows], columns, totals)
            loop.next = [following]
            for row in rows if self.rows > 1 else ():
                _prefetch_row(evaluator, code.add(row, self.rows), columns)


def _prefetch_row(evaluator: Evaluator, row: Register, columns: list[Columns]) -> None:
    """The processor cannot guess where the next tile's rows are."""
    code = evaluator.code
    for operand in evaluator.operands:
        if operand.moves and operand.layout == "dense":
            address = row_address(code, operand, _row_offsets(code, row))
            for part in columns[:: max(16 // code.lanes, 1)]:
                code.prefetch(part.addresses(operand, address))


def _row_offsets(code: Code, row: Register) -> Callable[[Operand], Register]:
    return lambda operand: code.lookup(f"{operand.name} rows", row)


def _finish_row(
    evaluator: Evaluator, row: Register, columns: list[Columns], totals: list[Register]
) -> None:
    evaluator.start_row(_row_offsets(evaluator.code, row))
    evaluator.finish(columns, totals)


def _accumulate(code: Code, held: Register, totals: list[Register], first_run: Register) -> None:
    slots = [code.offset(held, number * code.lanes, "float") for number in range(len(totals))]
    with code.when(code.compare("eq", first_run, 0)):
        for slot, total in zip(slots, totals, strict=True):
            code.store(total, slot)
    with code.when(code.compare("ne", first_run, 0)):
        for slot, total in zip(slots, totals, strict=True):
            code.store(code.add(code.load(slot, "float", code.lanes), total), slot)


def _task_range(code: Code, task: Register, what: str) -> _Range:
    part, _ = code.divide(task, code.argument(f"{what} period"))
    _, part = code.divide(part, code.argument(f"{what} parts"))
    start = code.mul(part, code.argument(f"task {what}"))
    return start, code.least(code.add(start, code.argument(f"task {what}")), code.argument(what))
