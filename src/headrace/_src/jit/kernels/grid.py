"""How the row and window kernels walk their rows.

Rows come in lines. A table gives each line's offset in an operand, and a stride leads from row to
row within it. A task is a range of blocks of rows, and a range of columns.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from headrace._src.jit.assembly import Code, Register
from headrace._src.jit.kernels.expression import Operand

# For a row of the current block, gives that row's offset in any operand.
RowOffset = Callable[[int], Callable[[Operand], Register]]


def task_columns(code: Code) -> tuple[Register, Register]:
    _, part = code.divide(code.task, code.argument("column tasks"))
    start = code.mul(part, code.argument("task columns"))
    return start, code.least(
        code.add(start, code.argument("task columns")), code.argument("columns")
    )


@contextlib.contextmanager
def task_rows(code: Code, operands: tuple[Operand, ...], block: int = 1) -> Iterator[RowOffset]:
    """Loop over the task's blocks. A line's last block moves back to fit, and repeats some rows."""
    part, _ = code.divide(code.task, code.argument("column tasks"))
    first = code.mul(part, code.argument("task blocks"))
    last = code.least(code.add(first, code.argument("task blocks")), code.argument("blocks"))
    per_line = code.argument("line blocks")
    lines = code.divide(first, per_line)[0], code.divide(code.sub(last, 1), per_line)[0]
    with code.loop(lines[0], code.add(lines[1], 1)) as line:
        before = code.mul(line.index, per_line)
        start = code.intrinsic("smax", code.sub(first, before), code.like(0, first))
        starts = {
            each: code.lookup(f"{each.name} lines", line.index) for each in operands if each.moves
        }
        with code.loop(start, code.least(code.sub(last, before), per_line)) as blocks:
            row = blocks.index
            if block > 1:
                row = code.least(code.mul(row, block), code.sub(code.argument("line rows"), block))

            # Each row's offset is made here, outside the loop over the columns.
            found = {}
            for operand, line_start in starts.items():
                stride = code.argument(f"{operand.name} row stride")
                first_row = code.add(line_start, code.mul(row, stride))
                found[operand] = list(
                    itertools.accumulate([stride] * (block - 1), code.add, initial=first_row)
                )
            yield lambda further: lambda operand: found[operand][further]
