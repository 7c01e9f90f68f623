"""Finds the syntax tree of a function."""

import ast
import dis
import functools
import linecache
import types
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda


class Found(NamedTuple):
    definition: Definition
    class_name: str | None  # Of the class around it, by which private names are mangled.


def find(function: types.FunctionType) -> Found | None:
    """None if the source is not to be had, or is no longer that of the code."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if (parsed := _parsed(text)) is None:
        return None
    tree, compiled = parsed
    is_rewritten = any(name.startswith("@py") for name in code.co_names)  # pytest's assertions.
    namesakes = (each for each in compiled if each.co_firstlineno == code.co_firstlineno)
    if not is_rewritten and _outline(code) not in map(_outline, namesakes):
        return None
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
    matches = [found for found in _definitions(tree, None) if _is_match(found[0], code, spans)]
    return matches[-1] if matches else None  # Of lambdas inside one another, the innermost.


@functools.lru_cache(16)
def _parsed(text: str) -> tuple[ast.Module, list[Any]] | None:
    try:
        tree = ast.parse(text)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compiled = compile(tree, "<source>", "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    return tree, list(nested_code(compiled))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _outline(code: types.CodeType) -> Any:
    """Not the bytecode itself, which depends on what else a notebook compiled with it."""
    constants = [each for each in code.co_consts if not isinstance(each, types.CodeType)]
    operators = [each.argrepr for each in dis.get_instructions(code) if each.opname.endswith("_OP")]
    return code.co_name, code.co_names, code.co_varnames, constants, operators


def _definitions(node: ast.AST, class_name: str | None) -> Iterator[Found]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.Lambda):
            yield Found(child, class_name)
        yield from _definitions(
            child, child.name if isinstance(child, ast.ClassDef) else class_name
        )


def _is_match(node: Definition, code: types.CodeType, spans: list[Any]) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return node.name == code.co_name and first == code.co_firstlineno
    start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno, node.end_col_offset)
    is_inside = all(start <= (a, c) and (b, d) <= end for a, b, c, d in spans)
    is_here = code.co_name == "<lambda>" and node.lineno == code.co_firstlineno
    return is_here and bool(spans) and is_inside
