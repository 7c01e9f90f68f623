"""Fused elementwise work: the body of a row kernel, and the epilogue of the others.

A kernel goes through rows, and through each row's columns one vector at a time. Every buffer
ends in spare bytes, so a load may run past the last column; a store never does.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from headrace._src.base.dtypes import DType
from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.arithmetic import ELEMENTS, EMITTERS, REDUCTIONS, cast

Layout = Literal["uniform", "dense", "strided"]  # For column strides of 0, of 1, and the rest.


class Operand(NamedTuple):
    """An array that a kernel reads or writes. Its address is the argument with its name."""

    name: str
    dtype: DType
    layout: Layout
    moves: bool  # Whether different rows lie at different addresses.

    @property
    def element(self) -> str:
        return ELEMENTS[self.dtype]


class Instruction(NamedTuple):
    """A core op on earlier instructions, or one of three kinds of leaf.

    "load" reads the operand `inputs[0]`. "gather" reads it at the indices in operand `inputs[1]`.
    "anchor" is the product or window that the kernel has just computed. The op "finite" passes its
    input on, and fails the run unless it is.
    """

    op: str
    dtype: DType
    inputs: tuple[int, ...] = ()


class Expression(NamedTuple):
    """The last instruction's value goes to the last operand."""

    instructions: tuple[Instruction, ...]
    operands: tuple[Operand, ...]


class Columns:
    """The vector of columns that starts at `start`, in a row that ends at `stop`.

    `is_whole` promises that no lane is past the end.
    """

    def __init__(self, code: Code, start: Register, stop: Register, is_whole: bool) -> None:
        self.code = code
        self.start = start
        self.is_whole = is_whole
        self.mask = literal(1, "i1", code.lanes)
        if not is_whole:
            self.remaining = code.sub(stop, start)
            count = code.splat(code.convert("trunc", self.remaining, "i32"))
            self.mask = code.compare("slt", code.lane_numbers("i32"), count)

    def addresses(self, operand: Operand, row: Register) -> Register:
        """Of the first lane, or for a strided operand of every lane."""
        code = self.code
        if operand.layout == "uniform":
            return row
        if operand.layout == "dense":
            return code.offset(row, self.start, operand.element)
        stride = code.argument(f"{operand.name} column stride")
        with code.at_entry():
            steps = code.mul(
                code.lane_numbers("i32"), code.splat(code.convert("trunc", stride, "i32"))
            )
        first = code.offset(row, code.mul(self.start, stride), operand.element)
        return code.offset(first, steps, operand.element)

    def load(self, operand: Operand, row: Register, has_spare_bytes: bool = True) -> Register:
        code = self.code
        if operand.layout == "uniform":
            return load_uniform(code, operand, row)
        addresses = self.addresses(operand, row)
        if operand.layout == "dense" and (has_spare_bytes or self.is_whole):
            return _from_memory(code, operand, code.load(addresses, operand.element, code.lanes))
        return _from_memory(code, operand, code.masked_load(addresses, operand.element, self.mask))

    def store(self, operand: Operand, row: Register, value: Register) -> None:
        code = self.code
        value = to_memory(code, operand, value)
        addresses = self.addresses(operand, row)
        if self.is_whole and not addresses.lanes:
            code.store(value, addresses)
            return
        if addresses.lanes or code.target.has_free_masks:
            code.masked_store(value, addresses, self.mask)
            return
        with code.when(code.compare("sge", self.remaining, code.lanes)):
            code.store(value, addresses)
        with code.when(code.compare("slt", self.remaining, code.lanes)):
            code.masked_store(value, addresses, self.mask)


def vectors_from(
    code: Code, start: Register, stop: Register, count: int, is_whole: bool
) -> list[Columns]:
    starts = [code.add(start, number * code.lanes) for number in range(count)]
    return [Columns(code, each, stop, is_whole) for each in starts]


def _from_memory(code: Code, operand: Operand, value: Register) -> Register:
    return code.compare("ne", value, 0) if operand.dtype.is_bool else value


def to_memory(code: Code, operand: Operand, value: Register) -> Register:
    return code.convert("zext", value, "i8") if operand.dtype.is_bool else value


def load_uniform(code: Code, operand: Operand, row: Register) -> Register:
    return _from_memory(code, operand, code.splat(code.load(row, operand.element)))


def fail_when(code: Code, condition: Register) -> None:
    """Flag the run as failed. The caller then repeats it on the NumPy kernels."""
    # With no branch, so that the code around it can be interleaved.
    flag = code.select(condition, code.argument("failure", "ptr"), code.stack("i64", 1))
    code.store(literal(1), flag)


def any_lane(code: Code, mask: Register) -> Register:
    bits = code.emit(f"i{mask.lanes}", 0, f"bitcast {mask} to i{mask.lanes}")
    return code.compare("ne", bits, 0)


class Evaluator:
    """Emits an expression's instructions. Values that no column changes are emitted once a row."""

    def __init__(self, code: Code, expression: Expression) -> None:
        self.code = code
        self.instructions, self.operands = expression
        self.is_uniform: list[bool] = []
        self.fixed: dict[int, Register] = {}
        self.rows: list[Register] = []
        self.per_row: dict[int, Register] = {}
        # Room for a row of each float32 value that one pass computes and a later one needs again.
        self.kept: dict[int, Register] = {}
        self._stored: set[int] = set()
        for number, (op, _, inputs) in enumerate(self.instructions):
            if op == "load":
                operand = self.operands[inputs[0]]
                self.is_uniform.append(operand.layout == "uniform")
                if operand.layout == "uniform" and not operand.moves:
                    address = code.argument(operand.name, "ptr")
                    with code.at_entry():
                        self.fixed[number] = load_uniform(code, operand, address)
            elif op in ("anchor", "gather"):
                self.is_uniform.append(False)
            else:
                self.is_uniform.append(op in REDUCTIONS or all(self.is_uniform[i] for i in inputs))

    def move_to(self, offset_of: Callable[[Operand], Register]) -> list[int]:
        """Move to the row that lies at these offsets. Gives its uniform values, yet to emit."""
        self.rows = [row_address(self.code, operand, offset_of) for operand in self.operands]
        self.per_row = dict(self.fixed)
        return [at for at, flag in enumerate(self.is_uniform) if flag and at not in self.fixed]

    def emit_uniform(self, number: int) -> None:
        """Any but a reduction."""
        instruction = self.instructions[number]
        if instruction.op == "load":
            (at,) = instruction.inputs
            self.per_row[number] = load_uniform(self.code, self.operands[at], self.rows[at])
        else:
            self.per_row[number] = self._apply(instruction, self.per_row)

    def start_row(self, offset_of: Callable[[Operand], Register]) -> None:
        for number in self.move_to(offset_of):
            self.emit_uniform(number)

    def value(self, wanted: int, columns: Columns, anchor: Register | None = None) -> Register:
        """One instruction's value in these columns of the current row."""
        code, values = self.code, dict(self.per_row)

        def emit(number: int) -> None:
            if number in values:
                return
            op, _, inputs = instruction = self.instructions[number]
            if slot := self.kept.get(number):
                slot = code.offset(slot, columns.start, "float")
            if slot and number in self._stored:
                values[number] = code.load(slot, "float", code.lanes)
            elif op == "load":
                values[number] = columns.load(self.operands[inputs[0]], self.rows[inputs[0]])
            elif op == "gather":
                values[number] = self._gather(inputs[0], inputs[1], columns)
            elif op == "anchor" and anchor:
                values[number] = anchor
            elif op == "finite":
                emit(inputs[0])
                values[number] = values[inputs[0]]
                is_bad = code.compare("ueq", code.intrinsic("fabs", values[number]), math.inf)
                fail_when(code, any_lane(code, code.binary("and", is_bad, columns.mask)))
            else:
                for source in inputs:
                    emit(source)
                values[number] = self._apply(instruction, values)
                if slot:
                    code.store(values[number], slot)
                    self._stored.add(number)

        emit(wanted)
        return values[wanted]

    def values(
        self, wanted: int, parts: Sequence[Columns], anchors: Sequence[Register] = ()
    ) -> list[Register]:
        """As `value`, for several vectors of the row."""
        stored = set(self._stored)

        def one(at: int) -> Register:
            self._stored = set(stored)
            return self.value(wanted, parts[at], anchors[at] if anchors else None)

        return self.code.interleaved(functools.partial(one, at) for at in range(len(parts)))

    def finish(self, parts: Sequence[Columns], anchors: Sequence[Register] = ()) -> None:
        """Compute and store the result in these vectors of the current row."""
        results = self.values(len(self.instructions) - 1, parts, anchors)
        for columns, result in zip(parts, results, strict=True):
            columns.store(self.operands[-1], self.rows[-1], result)

    def finish_rows(
        self,
        offsets: Sequence[Callable[[Operand], Register]],
        parts: Sequence[Columns],
        anchors: Sequence[Register],
    ) -> None:
        """As `finish`, for the same vectors of several rows."""
        places, homes = list(itertools.product(offsets, parts)), []

        def one(at: int) -> Register:
            offset_of, columns = places[at]
            self.start_row(offset_of)
            homes.append(self.rows[-1])
            return self.value(len(self.instructions) - 1, columns, anchors[at])

        results = self.code.interleaved(functools.partial(one, at) for at in range(len(places)))
        for (_, columns), home, result in zip(places, homes, results, strict=True):
            columns.store(self.operands[-1], home, result)

    def _apply(self, instruction: Instruction, values: dict[int, Register]) -> Register:
        operands = [values[number] for number in instruction.inputs]
        dtype = self.instructions[instruction.inputs[-1]].dtype
        if instruction.op == "Cast":
            return cast(self.code, dtype, instruction.dtype, *operands)
        return EMITTERS[instruction.op](self.code, dtype, *operands)

    def _gather(self, table_number: int, index_number: int, columns: Columns) -> Register:
        code, row = self.code, self.rows[table_number]
        table, indices = self.operands[table_number], self.operands[index_number]
        limit, stride = (
            code.argument(f"{table.name} index {what}") for what in ("limit", "stride")
        )
        if indices.layout == "uniform":
            index = code.load(self.rows[index_number], indices.element)
        else:
            index = columns.load(indices, self.rows[index_number])
            index = code.select(columns.mask, index, 0)
            limit, stride = code.splat(limit), code.splat(stride)
        index = index if index.element == "i64" else code.convert("sext", index, "i64")
        is_outside = code.compare("uge", index, limit)
        fail_when(code, any_lane(code, is_outside) if index.lanes else is_outside)
        offset = code.mul(code.select(is_outside, 0, index), stride)
        if not index.lanes:
            # A table of embeddings is used where it lies, so it has no spare bytes.
            return columns.load(table, code.offset(row, offset, table.element), False)
        lanes = code.add(code.lane_numbers("i64"), code.splat(columns.start))
        step = code.splat(code.argument(f"{table.name} column stride"))
        addresses = code.offset(row, code.add(offset, code.mul(lanes, step)), table.element)
        return _from_memory(code, table, code.masked_load(addresses, table.element, columns.mask))


def row_address(code: Code, operand: Operand, offset_of: Callable[[Operand], Register]) -> Register:
    base = code.argument(operand.name, "ptr")
    return code.offset(base, offset_of(operand), operand.element) if operand.moves else base
