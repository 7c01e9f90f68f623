"""Replaces `break`, `continue` and `return` with flags, and `if`s that skip what follows them."""

import ast
import itertools
from collections.abc import Iterator
from typing import Any

RESULT = "__result__"
RETURNED = "__returned__"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_numbers = itertools.count()


def is_flag(name: str) -> bool:
    return name.startswith((RETURNED, "__stop_", "__skip_"))


def flags_of(loop_number: int | None) -> tuple[str, str]:
    return f"__skip_{loop_number}__", f"__stop_{loop_number}__"


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes below this one, without those inside other functions and classes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from in_scope(child)


def parsed(text: str, at: ast.AST) -> list[Any]:
    """Statements that tracebacks place at the first line of `at`."""
    statements = ast.parse(text).body
    for node in (each for statement in statements for each in ast.walk(statement)):
        if "lineno" in node._attributes:
            node.lineno = node.end_lineno = at.lineno  # type: ignore[attr-defined]
            node.col_offset = node.end_col_offset = 0  # type: ignore[attr-defined]
    return statements


def without_jumps(function: ast.FunctionDef) -> list[ast.stmt]:
    """The new body. A loop that can be left early names its flag in the attribute `stop`."""
    controls = (x for x in in_scope(function) if isinstance(x, ast.If | ast.For | ast.While))
    if not any(isinstance(x, ast.Return) for each in controls for x in in_scope(each)):
        return _Lowering(False).block(function.body, [])[0]
    last = function.body[-1]
    body = function.body + ([] if _always_leaves(function.body) else parsed("return None", last))
    start = parsed(f"{RETURNED} = False; {RESULT} = __flow__.UNUSED", function)
    return [*start, *_Lowering(True).block(body, [])[0], *parsed(f"return {RESULT}", last)]


def _always_leaves(block: list[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.Return() | ast.Raise()]:
            return True
        case [ast.If(body=body, orelse=orelse)]:
            return _always_leaves(body) and _always_leaves(orelse)
        case [ast.While(test=ast.Constant(value=True)) as loop]:
            return not any(isinstance(each, ast.Break) for each in in_scope(loop))
    return False


class _Lowering:
    def __init__(self, lowers_returns: bool) -> None:
        self._lowers_returns = lowers_returns
        self._stopped: set[int] = set()

    def block(self, statements: list[ast.stmt], loops: list[int]) -> tuple[list[ast.stmt], bool]:
        """The statements, and whether they may jump. `loops` numbers the loops around them."""
        done: list[ast.stmt] = []
        for position, statement in enumerate(statements):
            lowered, may_jump = self._statement(statement, loops)
            done += lowered
            if may_jump:
                if not isinstance(statement, ast.Return | ast.Break | ast.Continue):
                    done += self._guarded(statements[position + 1 :], loops)
                return done, True
        return done, False

    def _guarded(self, statements: list[ast.stmt], loops: list[int]) -> list[ast.stmt]:
        if not statements:
            return []
        flag = f"__skip_{loops[-1]}__" if loops else RETURNED
        # Setting it again tells the tracing that nothing on that side will be read.
        (guard,) = parsed(f"if {flag}: {flag} = True", statements[0])
        guard.orelse = self.block(statements, loops)[0]
        return [guard]

    def _leaving(self, loops: list[int], at: ast.stmt) -> list[ast.stmt]:
        self._stopped.update(loops)
        return [x for n in loops for x in parsed(f"__skip_{n}__ = __stop_{n}__ = True", at)]

    def _statement(self, node: Any, loops: list[int]) -> tuple[list[ast.stmt], bool]:
        match node:
            case ast.Return() if self._lowers_returns:
                keep, mark = parsed(f"{RESULT} = None; {RETURNED} = True", node)
                keep.value = node.value or keep.value
                return [keep, mark, *self._leaving(loops, node)], True
            case ast.Break():
                return self._leaving(loops[-1:], node), True
            case ast.Continue():
                return parsed(f"__skip_{loops[-1]}__ = True", node), True
            case ast.For() | ast.While():
                return self._loop(node, loops)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return [node], False
        may_jump = False
        for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for field in ("body", "orelse", "finalbody"):
                if block := getattr(part, field, None):
                    is_after_try = field == "orelse" and hasattr(node, "handlers") and may_jump
                    block, jumps = (
                        (self._guarded(block, loops), True)
                        if is_after_try
                        else self.block(block, loops)
                    )
                    setattr(part, field, block)
                    may_jump |= jumps
        return [node], may_jump

    def _loop(self, node: Any, loops: list[int]) -> tuple[list[ast.stmt], bool]:
        number = node.number = next(_numbers)
        body = ast.Module(node.body, [])
        returns = self._lowers_returns and any(isinstance(x, ast.Return) for x in in_scope(body))
        node.body, may_jump = self.block(node.body, [*loops, number])
        if may_jump:
            node.body[:0] = parsed(f"__skip_{number}__ = False", node)
        after, leaves = self.block(node.orelse, loops)
        node.orelse = []
        if number not in self._stopped:
            return [node, *after], leaves
        node.stop = f"__stop_{number}__"
        start, guard = parsed(f"{node.stop} = False\nif {node.stop}: pass", node)
        guard.orelse = after
        return [start, node, *([guard] if after else [])], returns or leaves
