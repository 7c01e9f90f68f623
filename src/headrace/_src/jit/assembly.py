"""Writes one LLVM function as text."""

import contextlib
import dataclasses
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from headrace._src.jit.target import Target

ENTRY = "ENTRY_POINT"  # Replaced by a name made from the text, which is unique to it.


class Register(NamedTuple):
    """An LLVM value. `lanes` is 0 for a scalar."""

    element: str
    lanes: int
    name: str

    @property
    def type(self) -> str:
        return type_name(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Number = Register | int | float


def type_name(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def _mangled(element: str, lanes: int) -> str:
    short = {"float": "f32", "double": "f64", "ptr": "p0"}.get(element, element)
    return f"v{lanes}{short}" if lanes else short


def literal(value: float, element: str = "i64", lanes: int = 0) -> Register:
    if element in ("float", "double"):
        rounded = struct.unpack("f", struct.pack("f", value))[0] if element == "float" else value
        text = f"0x{struct.pack('>d', rounded).hex()}"
    else:
        text = str(int(value))
    return Register(element, lanes, f"splat ({element} {text})" if lanes else text)


@dataclasses.dataclass
class Loop:
    """`values` are those carried into this round; the body sets `next`, the loop's results."""

    index: Register
    values: list[Register]
    next: list[Register]


class Code:
    """The body of `void kernel(i64 *arguments, i64 task, i64 thread)`."""

    task = Register("i64", 0, "%task")
    thread = Register("i64", 0, "%thread")

    def __init__(self, target: Target) -> None:
        self.target = target
        self.lanes = target.lanes
        self.argument_names: list[str] = []
        self._arguments: dict[str, Register] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._count = 0
        self._block = "start"

    def text(self) -> str:
        width = 32 * self.lanes
        return "\n".join(
            [
                f"define void @{ENTRY}(ptr %arguments, i64 %task, i64 %thread) nounwind"
                f' "min-legal-vector-width"="{width}" "prefer-vector-width"="{width}" {{',
                "start:",
                *self._entry,
                *self._lines,
                "ret void\n}",
                *self._declarations,
            ]
        )

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, element: str, lanes: int, instruction: str) -> Register:
        result = Register(element, lanes, f"%{self._fresh()}")
        self._lines.append(f"{result.name} = {instruction}")
        return result

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        """Emit before everything else. Only for straight-line code on arguments."""
        lines, self._lines = self._lines, self._entry
        yield
        self._lines = lines

    def interleaved(self, parts: Iterable[Callable[[], Register]]) -> list[Register]:
        """Emit independent straight-line code, an instruction from each part in turn.

        A processor looks too little ahead to overlap long chains that come one after the other.
        """
        lines, chains, results = self._lines, [], []
        for part in parts:
            self._lines = []
            results.append(part())
            chains.append(self._lines)
        lines += [line for turn in itertools.zip_longest(*chains) for line in turn if line]
        self._lines = lines
        return results

    def argument(self, name: str, element: str = "i64") -> Register:
        """The step's argument with this name: an integer, or with "ptr" an address."""
        if name not in self._arguments:
            with self.at_entry():
                block = Register("ptr", 0, "%arguments")
                slot = self.offset(block, len(self.argument_names), "i64")
                self._arguments[name] = self.load(slot, element)
            self.argument_names.append(name)
        return self._arguments[name]

    def stack(self, element: str, count: int) -> Register:
        with self.at_entry():
            alignment = 64 if count > 1 else 8
            return self.emit("ptr", 0, f"alloca {element}, i64 {count}, align {alignment}")

    # Arithmetic. A Python number takes the type of the other operand.

    def _pair(self, a: Number, b: Number) -> tuple[Register, Register]:
        like = a if isinstance(a, Register) else b
        assert isinstance(like, Register)
        return self.like(a, like), self.like(b, like)

    def like(self, value: Number, like: Register) -> Register:
        return value if isinstance(value, Register) else literal(value, like.element, like.lanes)

    def binary(self, operation: str, a: Number, b: Number) -> Register:
        a, b = self._pair(a, b)
        return self.emit(a.element, a.lanes, f"{operation} {a}, {b.name}")

    def _arithmetic(self, operation: str, a: Number, b: Number) -> Register:
        a, b = self._pair(a, b)
        return self.binary(operation if a.element[0] == "i" else f"f{operation}", a, b)

    def add(self, a: Number, b: Number) -> Register:
        return self._arithmetic("add", a, b)

    def sub(self, a: Number, b: Number) -> Register:
        return self._arithmetic("sub", a, b)

    def mul(self, a: Number, b: Number) -> Register:
        return self._arithmetic("mul", a, b)

    def fma(self, a: Register, b: Number, c: Number) -> Register:
        """a * b + c, rounded once where the processor can."""
        return self.intrinsic("fmuladd", a, self.like(b, a), self.like(c, a))

    def divide(self, a: Register, b: Register) -> tuple[Register, Register]:
        """The quotient and remainder of two counts. In 32 bits, which is several times faster."""
        narrow = self.binary("udiv", *(self.convert("trunc", each, "i32") for each in (a, b)))
        quotient = self.convert("zext", narrow, "i64")
        return quotient, self.sub(a, self.mul(quotient, b))

    def least(self, a: Number, b: Number) -> Register:
        return self.intrinsic("smin", *self._pair(a, b))

    def compare(self, predicate: str, a: Number, b: Number) -> Register:
        a, b = self._pair(a, b)
        kind = "icmp" if a.element[0] == "i" else "fcmp"
        return self.emit("i1", a.lanes, f"{kind} {predicate} {a}, {b.name}")

    def select(self, condition: Register, a: Number, b: Number) -> Register:
        a, b = self._pair(a, b)
        return self.emit(a.element, a.lanes, f"select {condition}, {a}, {b}")

    def convert(self, operation: str, value: Register, element: str) -> Register:
        to = type_name(element, value.lanes)
        return self.emit(element, value.lanes, f"{operation} {value} to {to}")

    def splat(self, scalar: Register) -> Register:
        vector = type_name(scalar.element, self.lanes)
        first = self.emit(
            scalar.element, self.lanes, f"insertelement {vector} poison, {scalar}, i64 0"
        )
        mask = f"<{self.lanes} x i32> zeroinitializer"
        return self.emit(
            scalar.element, self.lanes, f"shufflevector {first}, {vector} poison, {mask}"
        )

    def first_lane(self, vector: Register) -> Register:
        return self.emit(vector.element, 0, f"extractelement {vector}, i64 0")

    def shuffled(self, a: Register, b: Register, lanes: Iterable[int]) -> Register:
        """These lanes of the two vectors, where those of `b` follow those of `a`."""
        order = ", ".join(f"i32 {lane}" for lane in lanes)
        return self.emit(a.element, a.lanes, f"shufflevector {a}, {b}, <{a.lanes} x i32> <{order}>")

    def rotated(self, vector: Register, by: int) -> Register:
        return self.shuffled(vector, vector, range(by, by + vector.lanes))

    def lane_numbers(self, element: str) -> Register:
        numbers = ", ".join(f"{element} {lane}" for lane in range(self.lanes))
        return Register(element, self.lanes, f"<{numbers}>")

    def call(self, name: str, result: Register | None, *arguments: Register) -> Register:
        """Call an intrinsic whose result is typed like `result`."""
        returns = result.type if result else "void"
        types = ", ".join(argument.type for argument in arguments)
        self._declarations[f"declare {returns} @llvm.{name}({types})"] = None
        text = f"call {returns} @llvm.{name}({', '.join(map(str, arguments))})"
        if result:
            return self.emit(result.element, result.lanes, text)
        self._lines.append(text)
        return arguments[0]

    def intrinsic(self, name: str, first: Register, *others: Register) -> Register:
        return self.call(f"{name}.{_mangled(first.element, first.lanes)}", first, first, *others)

    # Memory. Vectors need no alignment.

    def offset(self, pointer: Register, index: Register | int, element: str) -> Register:
        index = index if isinstance(index, Register) else literal(index)
        return self.emit("ptr", index.lanes, f"getelementptr {element}, {pointer}, {index}")

    def load(self, pointer: Register, element: str, lanes: int = 0) -> Register:
        return self.emit(element, lanes, f"load {type_name(element, lanes)}, {pointer}, align 1")

    def store(self, value: Register, pointer: Register) -> None:
        self._lines.append(f"store {value}, {pointer}, align 1")

    def lookup(self, table: str, index: Register) -> Register:
        """An entry of the argument `table`, an array of int32."""
        entry = self.load(self.offset(self.argument(table, "ptr"), index, "i32"), "i32")
        return self.convert("sext", entry, "i64")

    def _masked(self, verb: str, value: Register, pointer: Register) -> str:
        return (
            f"masked.{verb}.{_mangled(value.element, value.lanes)}.{_mangled('ptr', pointer.lanes)}"
        )

    def masked_load(self, pointer: Register, element: str, mask: Register) -> Register:
        """From one address, or from one for each lane. Lanes that are off read nothing."""
        zero = literal(0, element, self.lanes)
        name = self._masked("gather" if pointer.lanes else "load", zero, pointer)
        return self.call(name, zero, pointer, literal(1, "i32"), mask, zero)

    def masked_store(self, value: Register, pointer: Register, mask: Register) -> None:
        name = self._masked("scatter" if pointer.lanes else "store", value, pointer)
        self.call(name, None, value, pointer, literal(1, "i32"), mask)

    def prefetch(self, pointer: Register) -> None:
        """Ask for a line in the second-level cache."""
        self.call("prefetch.p0", None, pointer, *(literal(flag, "i32") for flag in (0, 2, 1)))

    @contextlib.contextmanager
    def flushing_denormals(self) -> Iterator[None]:
        """Take numbers below 1e-38 for zero, as TensorFlow does: x86 multiplies them slowly."""
        if not self.target.is_x86:
            yield
            return
        saved, changed = self.stack("i32", 1), self.stack("i32", 1)
        self.call("x86.sse.stmxcsr", None, saved)
        self.store(self.binary("or", self.load(saved, "i32"), 0x8040), changed)
        self.call("x86.sse.ldmxcsr", None, changed)
        yield
        self.call("x86.sse.ldmxcsr", None, saved)

    # Control flow.

    def _begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    @contextlib.contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        then, after = self._fresh(), self._fresh()
        self._lines.append(f"br {condition}, label %{then}, label %{after}")
        self._begin(then)
        yield
        self._lines.append(f"br label %{after}")
        self._begin(after)

    @contextlib.contextmanager
    def loop(
        self, start: Number, stop: Number, step: Number = 1, carried: Sequence[Register] = ()
    ) -> Iterator[Loop]:
        """Count from `start` up to `stop`. The body runs at least once."""
        before, head, after = self._block, self._fresh(), self._fresh()
        first = [self.like(start, self.task), *carried]
        index, *values = (each._replace(name=f"%{self._fresh()}") for each in first)
        self._lines.append(f"br label %{head}")
        self._begin(head)
        position = len(self._lines)
        loop = Loop(index, values, list(values))
        yield loop
        following = self.add(index, step)
        self._lines.append(
            f"br {self.compare('slt', following, stop)}, label %{head}, label %{after}"
        )
        self._lines[position:position] = [
            f"{phi.name} = phi {phi.type} [{a.name}, %{before}], [{b.name}, %{self._block}]"
            for phi, a, b in zip([index, *values], first, [following, *loop.next], strict=True)
        ]
        self._begin(after)
