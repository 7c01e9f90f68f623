"""Rewrites a function's tree so that its control flow goes through calls on `__flow__`.

The bodies of an `if` or a loop become inner functions that assign to the outer one's names. With
Python values the calls just run those; with traced tensors they trace them.
"""

import ast
import itertools
from typing import Any

from headrace._src.function.python_flow import liveness
from headrace._src.function.python_flow.jumps import (
    flags_of,
    in_scope,
    is_flag,
    parsed,
    without_jumps,
)

_FRAME_READERS = ("locals", "vars", "eval", "exec")
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)
_numbers = itertools.count()


def can_transform(function: ast.AST) -> bool:
    for node in in_scope(function):
        match node:
            case ast.Call(func=ast.Name(id=name), args=args) if name in _FRAME_READERS:
                if name != "vars" or not args:
                    return False
            case ast.Try(finalbody=block):  # A jump there would swallow an exception.
                inside = in_scope(ast.Module(block, []))
                if any(isinstance(x, ast.Return | ast.Break | ast.Continue) for x in inside):
                    return False
            case _ if isinstance(node, _SUSPENDING):
                return False
    return True


def transformed(function: Any) -> Any:
    """The definition, changed in place."""
    parameters = [*function.args.posonlyargs, *function.args.args]
    if isinstance(function, ast.Lambda):
        function.body = _Transformer(function, parameters).visit(function.body)
        return function
    function.body = without_jumps(function)
    transformer = _Transformer(function, parameters)
    liveness.annotate(function.body, set())
    own = liveness.assigned(function.body) - transformer.globals - transformer.nonlocals
    # A bare annotation makes a name local, so that inner functions can assign to it.
    head = "\n".join(
        [
            *transformer.declarations(transformer.nonlocals | transformer.globals),
            *(f"{name}: 0" for name in sorted(own)),
        ]
    )
    function.body = parsed(head, function) + transformer.block(function.body)
    return function


def _call(text: str, at: ast.AST, *arguments: Any) -> Any:
    call = parsed(f"__flow__.{text}", at)[0].value
    call.args += arguments
    return ast.copy_location(call, at)


def _deferred(value: ast.expr) -> ast.Lambda:
    function = parsed("lambda: 0", value)[0].value
    function.body = value
    return function


def _has_walrus(node: ast.AST) -> bool:
    return any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))


class _Transformer(ast.NodeTransformer):
    def __init__(self, function: Any, parameters: list[ast.arg]) -> None:
        self.globals = liveness.declared(function, ast.Global)
        self.nonlocals = liveness.declared(function, ast.Nonlocal)
        self._watched = liveness.read_at_any_time(function) | self.nonlocals
        self._self = parameters[0].arg if parameters else None

    def declarations(self, names: set[str]) -> list[str]:
        kinds = ("global", names & self.globals), ("nonlocal", names - self.globals)
        return [f"{word} {', '.join(sorted(found))}" for word, found in kinds if found]

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[attr-defined]

    def _inner(self, at: ast.AST, parameter: str, body: list[ast.stmt]) -> Any:
        head = "; ".join([*self.declarations(liveness.assigned(body)), "pass"])
        (function,) = parsed(f"def __body_{next(_numbers)}__({parameter}): {head}", at)
        function.body += self.block(body)
        return function

    def _state(self, node: Any, parts: list[Any]) -> str:
        """The text of a call that makes the State: all that the parts change."""
        changed = liveness.assigned(parts)
        needed = changed & node.live_after - self.globals
        loops = (getattr(x, "number", None) for x in in_scope(ast.Module(parts, [])))
        inner_flags = {flag for number in loops for flag in flags_of(number)}
        flags = set(filter(is_flag, changed)) - inner_flags
        kept = sorted(needed | flags | changed & self._watched)
        names = sorted(changed - self.globals)
        members = [
            f"({name!r}, lambda: __flow__.globals_of(lambda: 0), lambda: {name!r}, False)"
            for name in sorted(changed & self.globals)
        ]
        for part in in_scope(ast.Module(parts, [])):
            is_member = isinstance(part, ast.Attribute | ast.Subscript)
            if is_member and isinstance(part.ctx, ast.Store) and _is_fixed(part, changed):  # type: ignore[attr-defined]
                members.append(_member(part))
        fresh = sorted(needed - getattr(node, "live_in_step", needed))
        cells = f"lambda: [{', '.join(names)}]"
        listed = ", ".join(dict.fromkeys(members))
        return f"__flow__.State({cells}, {kept}, {sorted(needed)}, {fresh}, [{listed}])"

    def visit_If(self, node: ast.If) -> Any:
        state = self._state(node, node.body + node.orelse)
        bodies = [self._inner(node, "", block) for block in (node.body, node.orelse)]
        call = _call(
            f"if_statement({bodies[0].name}, {bodies[1].name}, {state})",
            node,
            self.visit(node.test),
        )
        return [*bodies, ast.copy_location(ast.Expr(call), node)]

    def visit_While(self, node: ast.While) -> Any:
        state = self._state(node, [node.test, *node.body])
        test = self._inner(node, "", [ast.copy_location(ast.Return(node.test), node.test)])
        body = self._inner(node, "", node.body)
        text = f"__flow__.while_statement({test.name}, {body.name}, {state}, {_stop(node)})"
        return [test, body, *parsed(text, node)]

    def visit_For(self, node: ast.For) -> Any:
        (first,) = parsed("_ = __item__", node)
        first.targets = [node.target]
        state = self._state(node, [first, *node.body])
        body = self._inner(node, "__item__", [first, *node.body])
        call = _call(
            f"for_statement({body.name}, {state}, {_stop(node)})", node, self.visit(node.iter)
        )
        return [body, ast.copy_location(ast.Expr(call), node)]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """A name that is declared nonlocal may have no annotation."""
        plain = (
            ast.Pass() if node.value is None else ast.Assign([node.target], node.value, lineno=0)
        )
        return self.generic_visit(ast.copy_location(plain, node))

    def visit_Global(self, node: ast.AST) -> Any:
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_ClassDef(self, node: ast.AST) -> Any:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_FunctionDef(self, node: Any) -> Any:
        return transformed(node) if can_transform(node) else node

    visit_Lambda = visit_FunctionDef

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        if _has_walrus(node):
            return node
        name = "conjunction()" if isinstance(node.op, ast.And) else "disjunction()"
        return _call(name, node, *map(_deferred, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        return _call("negation()", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        if _has_walrus(node):
            return node
        return _call("choice()", node, node.test, _deferred(node.body), _deferred(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1 or _has_walrus(node):
            return self.generic_visit(node)
        tests = [parsed("lambda a, b: a < b", node)[0].value for _ in node.ops]
        for test, operator in zip(tests, node.ops, strict=True):
            test.body.ops = [operator]
        operands = [_deferred(self.visit(each)) for each in (node.left, *node.comparators)]
        return _call(
            "chain()", node, *operands[:1], *itertools.chain(*zip(tests, operands[1:], strict=True))
        )

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[]) if self._self:
                return parsed(f"super(__class__, {self._self})", node)[0].value
        self.generic_visit(node)
        node.func = _call("callee()", node.func, node.func)
        return node


def _stop(loop: ast.AST) -> str:
    return f"lambda: {getattr(loop, 'stop', False)}"


def _is_fixed(member: Any, changed: set[str]) -> bool:
    """Whether the attribute or item is the same place throughout, and safe to look at."""
    plain = (ast.Attribute, ast.Subscript, ast.Name, ast.Constant, ast.UnaryOp, ast.USub)
    parts = [each for each in ast.walk(member) if not isinstance(each, ast.expr_context)]
    return all(isinstance(each, plain) for each in parts) and changed.isdisjoint(
        liveness.read(member)
    )


def _member(node: Any) -> str:
    is_attribute = isinstance(node, ast.Attribute)
    if is_attribute:  # The compiler is asked for the name, since it mangles private ones.
        key = f"(lambda _: _.{node.attr}).__code__.co_names[0]"
    else:
        key = ast.unparse(node.slice)
    return (
        f"({ast.unparse(node)!r}, lambda: {ast.unparse(node.value)}, lambda: {key}, {is_attribute})"
    )
