"""The one matrix product, which serves MatMul, Einsum and every convolution.

    out[m, n] = epilogue(sum over r, k of left[rows[m] + runs[r] + k * stride] * right[r, k, n])

Offset tables say where each row and each run of the inner dimension lies, so a convolution
copies no patches and a transpose moves nothing.
"""

from typing import NamedTuple

from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.expression import Columns, Evaluator, Expression


class ProductKernel(NamedTuple):
    """Keeps a tile of `rows` by `vectors` in registers. A panel is one tile's width of `right`."""

    rows: int
    vectors: int
    epilogue: Expression

    def emit(self, code: Code) -> None:
        evaluator = Evaluator(code, self.epilogue)
        width = self.vectors * code.lanes
        spill = code.stack("float", self.rows * width)
        tiles, panels = _task_range(code, "tiles"), _task_range(code, "panels")
        with code.loop(*panels) as panel:
            panel_offset = code.mul(panel.index, code.argument("panel stride"))
            right = code.offset(code.argument("right", "ptr"), panel_offset, "float")
            first_column = code.mul(panel.index, width)
            columns = [
                Columns(code, code.add(first_column, vector * code.lanes), code.argument("columns"))
                for vector in range(self.vectors)
            ]
            # While one panel is in use, its tiles fetch the next one between them.
            upcoming = code.offset(right, code.argument("panel stride"), "float")
            upcoming = code.offset(upcoming, code.lookup("right tiles", tiles[0]), "float")
            with code.loop(*tiles, 1, [upcoming]) as tile:
                first_row = code.mul(tile.index, self.rows)
                start = code.offset(right, code.lookup("right tiles", tile.index), "float")
                *totals, upcoming = self._multiply(code, first_row, start, tile.values[0])
                tile.next = [upcoming]
                # Through memory, so that a long epilogue is compiled once, not once for each row.
                for number, total in enumerate(totals):
                    code.store(total, code.offset(spill, number * code.lanes, "float"))
                with code.loop(0, self.rows) as row:
                    index = code.add(first_row, row.index)
                    evaluator.start_row(lambda each: code.lookup(f"{each.name} rows", index))
                    held = code.offset(spill, code.mul(row.index, width), "float")
                    for vector, part in enumerate(columns):
                        address = code.offset(held, vector * code.lanes, "float")
                        evaluator.finish(part, code.load(address, "float", code.lanes))

    def _multiply(
        self, code: Code, first_row: Register, right: Register, upcoming: Register
    ) -> list[Register]:
        """The tile's totals, row by row, and then how far prefetching has come."""
        left = code.argument("left", "ptr")
        rows = [
            code.offset(left, code.lookup("left rows", code.add(first_row, row)), "float")
            for row in range(self.rows)
        ]
        zeros = [literal(0.0, "float", code.lanes)] * (self.rows * self.vectors)
        with code.loop(0, code.argument("runs"), 1, [right, *zeros, upcoming]) as run:
            first = code.lookup("run offsets", run.index)
            stop = code.add(first, code.argument("run span"))
            with code.loop(first, stop, code.argument("left stride"), run.values) as inner:
                right, *totals, upcoming = inner.values
                weights = [
                    code.load(code.offset(right, vector * code.lanes, "float"), "float", code.lanes)
                    for vector in range(self.vectors)
                ]
                code.prefetch(upcoming)
                inner.next = [code.offset(right, code.argument("right stride"), "float")]
                for number, row in enumerate(rows):
                    value = code.splat(code.load(code.offset(row, inner.index, "float"), "float"))
                    old = totals[number * self.vectors : (number + 1) * self.vectors]
                    inner.next += [
                        code.fma(value, *pair) for pair in zip(weights, old, strict=True)
                    ]
                inner.next.append(code.offset(upcoming, code.argument("prefetch bytes"), "i8"))
            run.next = inner.next
        return run.next[1:]


def _task_range(code: Code, what: str) -> tuple[Register, Register]:
    part = code.binary("udiv", code.task, code.argument(f"{what} period"))
    part = code.binary("urem", part, code.argument(f"{what} parts"))
    start = code.mul(part, code.argument(f"task {what}"))
    return start, code.least(code.add(start, code.argument(f"task {what}")), code.argument(what))
