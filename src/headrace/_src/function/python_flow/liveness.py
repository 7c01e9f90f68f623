"""Which names a statement assigns, and which are still to be read after it."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.function.python_flow.jumps import in_scope

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFERRED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


def _each(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return in_scope(ast.Module(list(nodes), []))  # type: ignore[arg-type]


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    everything = list(_each(nodes))
    targets = (x.target for x in everything if isinstance(x, ast.comprehension))
    own_scope = {id(each) for target in targets for each in ast.walk(target)}
    names = set()
    for node in everything:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()) if id(node) not in own_scope:
                names.add(node.id)
            case ast.alias():
                names.add((node.asname or node.name).partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                names.add(name)
            case _ if isinstance(getattr(node, "name", None), str):
                names.add(node.name)  # type: ignore[attr-defined]
    return names


def read(node: Any) -> set[str]:
    """The names from the scope of `node` that it reads, in inner functions too."""
    if node is None:
        return set()
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    names = set().union(*map(read, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    elif isinstance(node, _COMPREHENSIONS):
        bound = assigned(each.target for each in node.generators)
        names = (names - bound) | read(node.generators[0].iter)
    elif isinstance(node, ast.FunctionDef | ast.Lambda):
        body = node.body if isinstance(node.body, list) else [node.body]
        own = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)} | assigned(body)
        names = (names - own) | declared(node, ast.Nonlocal) | read(node.args)
    return names


def declared(function: ast.AST, kind: type[ast.Nonlocal | ast.Global]) -> set[str]:
    return {name for node in in_scope(function) if isinstance(node, kind) for name in node.names}


def read_at_any_time(function: ast.AST) -> set[str]:
    """What inner functions and exception handlers read: nobody can say when that will be."""
    names = set()
    for node in in_scope(function):
        if isinstance(node, (*_DEFERRED, ast.ExceptHandler)):
            names |= read(node)
        for statement in getattr(node, "finalbody", ()):
            names |= read(statement)
    return names


def annotate(block: list[ast.stmt], live: set[str]) -> set[str]:
    """The names live before a block without jumps, from those live after it.

    Gives each `if` and loop `live_after`, and each loop `live_in_step`: what a step starts from.
    """
    for statement in reversed(block):
        live = _before(statement, live)
    return live


def _before(node: Any, live: set[str]) -> set[str]:
    match node:
        case ast.If():
            node.live_after = live  # type: ignore[attr-defined]
            return read(node.test) | annotate(node.body, live) | annotate(node.orelse, live)
        case ast.For() | ast.While():
            return _before_loop(node, live)
        case ast.With():
            inside = annotate(node.body, live) - assigned(node.items)
            return inside.union(*map(read, node.items))
        case ast.Match():
            cases = (
                annotate(case.body, live) | read(case.guard) | read(case.pattern)
                for case in node.cases
            )
            return live.union(read(node.subject), *cases)
        case ast.Try() | ast.TryStar():
            live = annotate(node.finalbody, live)
            handled = [annotate(handler.body, live) for handler in node.handlers]
            return annotate(node.body, annotate(node.orelse, live)).union(*handled)
    may_not_run = {x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr)}
    return (live - (assigned([node]) - may_not_run)) | read(node)


def _before_loop(node: Any, live: set[str]) -> set[str]:
    is_for = isinstance(node, ast.For)
    target = assigned([node.target]) if is_for else set()
    at_end = live | (set() if is_for else read(node.test))
    if hasattr(node, "stop"):
        at_end.add(node.stop)
    for _ in range(2):  # The second time, it is known what the next step reads.
        node.live_in_step = annotate(node.body, at_end) - target
        at_end = at_end | node.live_in_step
    node.live_after = at_end
    return at_end | (read(node.iter) if is_for else set())
