"""Writes a routine's LLVM text: checked views of memory, and the Python objects behind them.

A routine is `i64 entry(PyObject *arguments, void **imports)`, and runs with the GIL held.
"""

import ctypes
from typing import NamedTuple

import numpy as np

from headrace._src.jit.assembly import ENTRY
from headrace._src.jit.routines.language import GAVE_UP, HELD, NEEDS_CONVERSION

_FUNCTIONS = {
    "PyBytes_FromStringAndSize": "ptr",
    "PyLong_AsUnsignedLongLongMask": "i64",
    "PyObject_CallOneArg": "ptr",
    "Py_DecRef": "void",
    "Py_IncRef": "void",
}
_OBJECTS = {"bytes": bytes, "ndarray": np.ndarray, **HELD}
_IMPORTS = [*_FUNCTIONS, *_OBJECTS]
_ELEMENTS = {"Bytes": "i8", "Flags": "i8", "Floats": "float", "Ints": "i64", "Texts": "ptr"}
_SCALARS = {"int": "i64", "float": "float", "object": "ptr", "Text": "ptr"}
_VIEW = "{ptr, i64}"

# Where fields lie, as the headers of Python and NumPy have them for every extension.
_HEAD = object.__basicsize__
_TYPE, _SIZE, _CHARACTERS, _ITEMS = _HEAD - 8, _HEAD, bytes.__basicsize__ - 1, tuple.__basicsize__
_DATA, _RANK, _SHAPE, _DTYPE, _FLAGS = (_HEAD + 8 * word for word in (0, 1, 2, 5, 6))

_PRELUDE = f"""
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare float @llvm.sqrt.f32(float)
define internal i64 @product(ptr %sizes, i32 %count) alwaysinline {{
start:
  br label %head
head:
  %at = phi i32 [0, %start], [%next, %body]
  %total = phi i64 [1, %start], [%more, %body]
  %goes_on = icmp slt i32 %at, %count
  br i1 %goes_on, label %body, label %end
body:
  %place = getelementptr i64, ptr %sizes, i32 %at
  %size = load i64, ptr %place
  %more = mul i64 %total, %size
  %next = add i32 %at, 1
  br label %head
end:
  ret i64 %total
}}
define i64 @{ENTRY}(ptr %arguments, ptr %imports) nounwind {{
start:"""


def imports() -> "ctypes.Array[ctypes.c_void_p]":
    functions = [getattr(ctypes.pythonapi, name) for name in _FUNCTIONS]
    addresses = [ctypes.cast(each, ctypes.c_void_p).value for each in functions]
    return (ctypes.c_void_p * len(_IMPORTS))(*addresses, *map(id, _OBJECTS.values()))


class Value(NamedTuple):
    """`kind` is one of the language's types, or "Text" for a string that is an object already."""

    kind: str
    name: str

    @property
    def type(self) -> str:
        return _SCALARS.get(self.kind, _VIEW)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def integer(number: int) -> Value:
    return Value("int", str((number + 2**63) % 2**64 - 2**63))


class Machine:
    def __init__(self) -> None:
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def text(self) -> str:
        ends = [f"give_up:\nret i64 {GAVE_UP}", f"convert:\nret i64 {NEEDS_CONVERSION}", "}"]
        return "\n".join([_PRELUDE, *self._slots, *self._lines, *ends])

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.do(f"{name} = {instruction}")
        return name

    def slot(self, like: Value) -> Value:
        """A place for a variable. Read before it is set, it gives zero or an empty view."""
        name = f"%{self.fresh()}"
        self._slots.append(f"{name} = alloca {like.type}")
        self._slots.append(f"store {like.type} zeroinitializer, ptr {name}")
        return Value(like.kind, name)

    # Control flow.

    def jump(self, label: str, then: str | None = None) -> None:
        """End the block. What follows goes into the block `then`."""
        self.do(f"br label %{label}\n{then or self.fresh()}:")

    def branch(self, condition: str, otherwise: str) -> None:
        label = self.fresh()
        self.do(f"br i1 {condition}, label %{label}, label %{otherwise}\n{label}:")

    def require(self, comparison: str, otherwise: str = "give_up") -> None:
        self.branch(self.emit(f"icmp {comparison}"), otherwise)

    # Views.

    def view(self, kind: str, address: str, length: str) -> Value:
        first = self.emit(f"insertvalue {_VIEW} poison, ptr {address}, 0")
        return Value(kind, self.emit(f"insertvalue {_VIEW} {first}, i64 {length}, 1"))

    def as_view(self, value: Value) -> Value:
        if value.kind != "Text":
            return value
        length = self._field(value.name, _SIZE, "i64")
        return self.view("Bytes", self._offset(value.name, _CHARACTERS), length)

    def length(self, view: Value) -> Value:
        return Value("int", self.emit(f"extractvalue {view}, 1"))

    def address(self, view: Value, index: str = "0") -> str:
        start = self.emit(f"extractvalue {view}, 0")
        return self.emit(f"getelementptr {_ELEMENTS[view.kind]}, ptr {start}, i64 {index}")

    def place(self, view: Value, index: Value) -> str:
        self.require(f"ult {index}, {self.length(view).name}")
        return self.address(view, index.name)

    def part(self, view: Value, start: Value, stop: Value) -> Value:
        self.require(f"ule {stop}, {self.length(view).name}")
        self.require(f"ule {start}, {stop.name}")
        length = self.emit(f"sub {stop}, {start.name}")
        return self.view(view.kind, self.address(view, start.name), length)

    def load(self, view: Value, index: Value) -> Value:
        element = _ELEMENTS[view.kind]
        name = self.emit(f"load {element}, ptr {self.place(view, index)}, align 1")
        if element == "ptr":
            self.require(f"ne ptr {name}, null")
            self._require_type(name, "bytes")
            return Value("Text", name)
        if element == "i8":
            return Value("int", self.emit(f"zext i8 {name} to i64"))
        return Value("int" if element == "i64" else "float", name)

    def store(self, view: Value, index: Value, value: Value) -> None:
        place = self.place(view, index)
        if view.kind == "Texts" and value.kind == "Text":
            self.call("Py_IncRef", value)
            self.put(place, value.name)
        elif view.kind == "Texts":
            assert value.kind == "Bytes"
            self.put(place, self.new_text(self.address(value), self.length(value)))
        elif (element := _ELEMENTS[view.kind]) == "i8":
            self.do(f"store i8 {self.emit(f'trunc {value} to i8')}, ptr {place}")
        else:
            self.do(f"store {element} {value.name}, ptr {place}, align 1")

    def copy(self, target: Value, source: Value) -> None:
        assert target.kind == source.kind != "Texts"
        length = self.length(target)
        self.require(f"eq {length}, {self.length(source).name}")
        size = self.emit(f"mul {length}, {HELD[target.kind].itemsize}")
        ends = f"ptr {self.address(target)}, ptr {self.address(source)}"
        self.do(f"call void @llvm.memmove.p0.p0.i64({ends}, i64 {size}, i1 false)")

    # Python's objects.

    def _offset(self, address: str, count: int) -> str:
        return self.emit(f"getelementptr i8, ptr {address}, i64 {count}")

    def _field(self, address: str, offset: int, element: str = "ptr") -> str:
        return self.emit(f"load {element}, ptr {self._offset(address, offset)}")

    def _imported(self, name: str) -> str:
        return self._field("%imports", 8 * _IMPORTS.index(name))

    def _require_type(self, address: str, name: str, otherwise: str = "give_up") -> None:
        self.require(f"eq ptr {self._field(address, _TYPE)}, {self._imported(name)}", otherwise)

    def call(self, name: str, *arguments: Value) -> str:
        text = f"call {_FUNCTIONS[name]} {self._imported(name)}({', '.join(map(str, arguments))})"
        if _FUNCTIONS[name] != "void":
            return self.emit(text)
        self.do(text)
        return ""

    def new_text(self, source: str, length: Value) -> str:
        made = self.call("PyBytes_FromStringAndSize", Value("object", source), length)
        self.require(f"ne ptr {made}, null")  # Python then raises the MemoryError.
        return made

    def put(self, place: str, owned: str) -> None:
        """Hand a reference over to an array of objects."""
        old = Value("object", self.emit(f"load ptr, ptr {place}"))
        self.do(f"store ptr {owned}, ptr {place}")
        self.call("Py_DecRef", old)

    def number_in(self, address: str) -> Value:
        return Value("int", self.call("PyLong_AsUnsignedLongLongMask", Value("object", address)))

    def arguments(self, kinds: list[str]) -> list[Value]:
        self.require(f"eq i64 {self._field('%arguments', _SIZE, 'i64')}, {len(kinds)}")
        return [
            self._unpacked(self._field("%arguments", _ITEMS + 8 * at), kind)
            for at, kind in enumerate(kinds)
        ]

    def _unpacked(self, address: str, kind: str) -> Value:
        if kind not in HELD:
            return self.number_in(address) if kind == "int" else Value(kind, address)
        self._require_type(address, "ndarray", "convert")
        self.require(f"eq ptr {self._field(address, _DTYPE)}, {self._imported(kind)}", "convert")
        is_contiguous = self.emit(f"trunc i32 {self._field(address, _FLAGS, 'i32')} to i1")
        self.branch(is_contiguous, "convert")
        shape, rank = self._field(address, _SHAPE), self._field(address, _RANK, "i32")
        size = self.emit(f"call i64 @product(ptr {shape}, i32 {rank})")
        return self.view(kind, self._field(address, _DATA), size)
