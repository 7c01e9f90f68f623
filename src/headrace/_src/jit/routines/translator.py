"""Turns a function in the language of `language.py` into LLVM text."""

import ast
import struct
from typing import Any

from headrace._src.jit.routines.language import Definition, Primitive
from headrace._src.jit.routines.machine import Machine, Value, integer

_ON_INTEGERS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "udiv"}
_ON_INTEGERS |= {ast.Mod: "urem", ast.LShift: "shl", ast.RShift: "lshr"}
_ON_INTEGERS |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_ON_FLOATS = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle"}
_COMPARISONS |= {ast.Gt: "sgt", ast.GtE: "sge"}
_READS = {"four_bytes": (4, "i32"), "eight_bytes": (8, "i64"), "float_at": (4, "float")}


def translated(definition: Definition) -> str:
    machine = Machine()
    arguments = machine.arguments([kind for _, kind in definition.parameters])
    (result,) = _Call(machine, definition).results(arguments) or [integer(0)]
    machine.do(f"ret {result}")
    return machine.text()


class _Call:
    """One call of a function, written out in place."""

    def __init__(self, machine: Machine, definition: Definition) -> None:
        self._machine, self._definition = machine, definition
        self._slots: dict[str | int, Value] = {}  # Variables by name, and results by number.
        self._end = machine.fresh()

    def results(self, arguments: list[Value]) -> list[Value]:
        for (name, kind), value in zip(self._definition.parameters, arguments, strict=True):
            value = self._machine.as_view(value) if kind == "Bytes" else value
            assert value.kind == kind, f"{name} must be {kind}, got {value.kind}"
            self._set(name, value)
        self._run(self._definition.tree.body)
        self._machine.jump(self._end, self._end)
        return [self._get(key) for key in self._slots if isinstance(key, int)]

    def _set(self, key: str | int, value: Value) -> None:
        if key not in self._slots:
            self._slots[key] = self._machine.slot(value)
        assert self._slots[key].kind == value.kind, f"{key} must keep its type"
        self._machine.do(f"store {value}, ptr {self._slots[key].name}")

    def _get(self, key: str | int) -> Value:
        slot = self._slots[key]
        return Value(slot.kind, self._machine.emit(f"load {slot.type}, ptr {slot.name}"))

    # Statements.

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        machine = self._machine
        match node:
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(value):
                self._values(value)
            case ast.Assign([target], value):
                targets = target.elts if isinstance(target, ast.Tuple) else [target]
                for each, result in zip(targets, self._values(value), strict=True):
                    self._assign(each, result)
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._value(ast.BinOp(target, operator, value)))
            case ast.Assert(test):
                self._test(test, "give_up")
            case ast.Return(value):
                for number, result in enumerate(self._values(value) if value else []):
                    self._set(number, result)
                machine.jump(self._end)
            case ast.If(test, body, alternative):
                otherwise, after = machine.fresh(), machine.fresh()
                self._test(test, otherwise)
                self._run(body)
                machine.jump(after, otherwise)
                self._run(alternative)
                machine.jump(after, after)
            case ast.While(test, body, []):
                head, after = machine.fresh(), machine.fresh()
                machine.jump(head, head)
                self._test(test, after)
                self._run(body)
                machine.jump(head, after)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), [*first, last]), body, []):
                (start,) = map(self._value, first or [ast.Constant(0)])
                self._count(name, start, self._value(last), body)
            case _:
                raise SyntaxError(f"a routine cannot have {ast.unparse(node)}")

    def _count(self, name: str, start: Value, stop: Value, body: list[ast.stmt]) -> None:
        machine = self._machine
        head, after = machine.fresh(), machine.fresh()
        self._set(head, start)
        machine.jump(head, head)
        self._set(name, index := self._get(head))
        machine.require(f"slt {index}, {stop.name}", after)
        self._run(body)
        self._set(head, Value("int", machine.emit(f"add nsw {index}, 1")))
        machine.jump(head, after)

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self._set(name, value)
            case ast.Subscript(_, ast.Slice()):
                self._machine.copy(self._value(target), self._machine.as_view(value))
            case ast.Subscript(view, index):
                self._machine.store(self._value(view), self._value(index), value)
            case _:
                raise SyntaxError(f"a routine cannot assign to {ast.unparse(target)}")

    def _test(self, node: ast.expr, otherwise: str) -> None:
        """Go on if the condition holds, and else to the label."""
        machine = self._machine
        match node:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self._test(part, otherwise)
            case ast.BoolOp(ast.Or(), [*parts, last]):
                holds = machine.fresh()
                for part in parts:
                    self._test(part, following := machine.fresh())
                    machine.jump(holds, following)
                self._test(last, otherwise)
                machine.jump(holds, holds)
            case ast.UnaryOp(ast.Not(), operand):
                self._test(operand, holds := machine.fresh())
                machine.jump(otherwise, holds)
            case ast.Compare(first, operators, others):
                left = self._value(first)
                for operator, right in zip(operators, map(self._value, others), strict=True):
                    assert left.kind == right.kind == "int"
                    machine.require(
                        f"{_COMPARISONS[type(operator)]} {left}, {right.name}", otherwise
                    )
                    left = right
            case _:
                machine.require(f"ne {self._value(node)}, 0", otherwise)

    # Expressions.

    def _view(self, node: ast.expr) -> Value:
        return self._machine.as_view(self._value(node))

    def _value(self, node: ast.expr) -> Value:
        (value,) = self._values(node)
        return value

    def _values(self, node: ast.expr) -> list[Value]:
        match node:
            case ast.Tuple(parts):
                return list(map(self._value, parts))
            case ast.Call(ast.Name(name), arguments, []):
                callee, given = self._definition.scope.get(name), list(map(self._value, arguments))
                if isinstance(callee, Definition):
                    return _Call(self._machine, callee).results(given)
                return [self._primitive(callee.name if type(callee) is Primitive else name, given)]
        return [self._expression(node)]

    def _expression(self, node: ast.expr) -> Value:
        machine = self._machine
        match node:
            case ast.Constant(number):
                return _constant(number)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return _constant(-number)
            case ast.Name(name):
                is_local = name in self._slots
                return self._get(name) if is_local else _constant(self._definition.scope[name])
            case ast.Subscript(source, ast.Slice(lower, upper, None)):
                view = self._view(source)
                start = self._value(lower) if lower else integer(0)
                stop = self._value(upper) if upper else machine.length(view)
                return machine.part(view, start, stop)
            case ast.Subscript(source, index):
                return machine.load(self._view(source), self._value(index))
            case ast.BinOp(left, operator, right):
                return self._arithmetic(type(operator), self._value(left), self._value(right))
            case ast.IfExp(test, chosen, other):
                held = ast.Name(machine.fresh())
                sides: Any = [[ast.Assign([held], each)] for each in (chosen, other)]
                self._statement(ast.If(test, *sides))
                return self._get(held.id)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self._expression(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
        raise SyntaxError(f"a routine cannot have {ast.unparse(node)}")

    def _arithmetic(self, operator: Any, left: Value, right: Value) -> Value:
        instruction = (_ON_INTEGERS if left.kind == "int" else _ON_FLOATS)[operator]
        assert left.kind == right.kind
        if instruction in ("udiv", "urem"):
            self._machine.require(f"ne {right}, 0")
        if instruction in ("shl", "lshr"):
            self._machine.require(f"ult {right}, 64")
        return Value(left.kind, self._machine.emit(f"{instruction} {left}, {right.name}"))

    def _primitive(self, name: str, arguments: list[Value]) -> Value:
        machine = self._machine
        match name, arguments:
            case "len", [source]:
                return machine.length(machine.as_view(source))
            case "min" | "max", [first, second]:
                wins = machine.emit(
                    f"icmp s{'lt' if name == 'min' else 'gt'} {first}, {second.name}"
                )
                return Value("int", machine.emit(f"select i1 {wins}, {first}, {second}"))
            case "float", [number]:
                return Value("float", machine.emit(f"sitofp {number} to float"))
            case "square_root", [number]:
                return Value("float", machine.emit(f"call float @llvm.sqrt.f32({number})"))
            case "four_bytes" | "eight_bytes" | "float_at", [source, start]:
                size, element = _READS[name]
                stop = self._arithmetic(ast.Add, start, integer(size))
                address = machine.address(machine.part(machine.as_view(source), start, stop))
                read = machine.emit(f"load {element}, ptr {address}, align 1")
                read = machine.emit(f"zext i32 {read} to i64") if element == "i32" else read
                return Value("float" if element == "float" else "int", read)
            case "new_text", [Value("Texts") as texts, index, length]:
                place = machine.place(texts, index)
                machine.put(place, made := machine.new_text("null", length))
                return machine.as_view(Value("Text", made))
            case "identities", [Value("Texts", texts)]:
                return Value("Ints", texts)
            case "result_of", [function, Value("Text") as text]:
                result = machine.call("PyObject_CallOneArg", function, text)
                machine.require(f"ne ptr {result}, null")
                number = machine.number_in(result)
                machine.call("Py_DecRef", Value("object", result))
                return number
        raise SyntaxError(f"a routine cannot call {name} with {[each.kind for each in arguments]}")


def _constant(number: Any) -> Value:
    if isinstance(number, float):
        return Value("float", f"0x{struct.pack('>d', number).hex()}")
    return integer(number)
