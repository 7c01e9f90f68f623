"""For a Python function, one that does the same and also takes traced tensors as conditions."""

import ast
import copy
import functools
import sys
import types
import weakref
from typing import Any

from headrace._src.core.handlers import current_trace
from headrace._src.function.branches import UNUSED
from headrace._src.function.python_flow import branching, expressions, looping, source, state
from headrace._src.function.python_flow.jumps import parsed
from headrace._src.function.python_flow.transformer import can_transform, transformed

# Their functions never branch on our tensors.
_LIBRARIES = {"headrace", "numpy", "scipy", "pandas", "matplotlib", "_pytest", "tensorflow"}
_LIBRARIES |= sys.stdlib_module_names
_NAME = "__converted__"

_codes: "weakref.WeakKeyDictionary[types.CodeType, dict[str, Any]]" = weakref.WeakKeyDictionary()


def converted(target: Any) -> Any:
    """What the result calls is converted in turn. What cannot be converted stays as it is."""
    if isinstance(target, type):
        return target
    if isinstance(target, types.FunctionType):
        return _converted_function(target)
    if isinstance(target, types.MethodType):
        return types.MethodType(converted(target.__func__), target.__self__)
    if type(target) is functools.partial:
        return functools.partial(converted(target.func), *target.args, **target.keywords)
    method = next(
        (vars(x)["__call__"] for x in type(target).__mro__ if "__call__" in vars(x)), None
    )
    if isinstance(method, types.FunctionType) and (changed := converted(method)) is not method:
        return types.MethodType(changed, target)
    return target


def converted_if_wanted(target: Any) -> Any:
    """For a user's function that our own code calls."""
    trace = current_trace()
    return converted(target) if trace is not None and trace.root.converts_python else target


def do_not_convert(func: Any = None) -> Any:
    """Mark a function whose control flow is to stay Python's own."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    return unconverted


def _callee(target: Any) -> Any:
    return expressions.BUILTINS.get(id(target)) or converted(target)


_FLOW = types.SimpleNamespace(
    callee=_callee,
    UNUSED=UNUSED,
    State=state.State,
    globals_of=state.globals_of,
    if_statement=branching.if_statement,
    while_statement=looping.while_statement,
    for_statement=looping.for_statement,
    conjunction=expressions.conjunction,
    disjunction=expressions.disjunction,
    negation=expressions.negation,
    choice=expressions.choice,
    chain=expressions.chain,
)


def _converted_function(function: types.FunctionType) -> Any:
    code = function.__code__
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    if package in _LIBRARIES or "__flow__" in code.co_freevars:
        return function
    by_file = _codes.setdefault(code, {})  # Equal code from two files compares equal.
    if code.co_filename not in by_file:
        by_file[code.co_filename] = _converted_code(function)
    if (changed := by_file[code.co_filename]) is None:
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells["__flow__"] = types.CellType(_FLOW)
    closure = tuple(cells[name] for name in changed.co_freevars)
    result = types.FunctionType(
        changed, function.__globals__, code.co_name, function.__defaults__, closure
    )
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _converted_code(function: types.FunctionType) -> types.CodeType | None:
    code, found = function.__code__, source.find(function)
    if found is None or not can_transform(found.definition):
        return None
    definition = transformed(copy.deepcopy(found.definition))
    (inner,) = parsed(f"def {_NAME}(): return 0", definition)
    inner.args = definition.args
    # The function keeps the defaults that it has, and they may hold functions too.
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(inner.args.kwonlyargs)
    if isinstance(definition, ast.Lambda):
        inner.body[0].value = definition.body
    else:
        inner.body = definition.body
    names = ", ".join(["__flow__", *code.co_freevars])
    (outer,) = parsed(f"def outer({names}): pass", definition)
    outer.body = [inner]
    if found.class_name:
        is_global = found.class_name not in code.co_freevars
        text = f"global {found.class_name}\n" * is_global + f"class {found.class_name}: pass"
        outer.body = parsed(text, definition)
        outer.body[-1].body = [inner]
    module = ast.fix_missing_locations(ast.Module([outer], []))
    compiled = compile(module, code.co_filename, "exec", dont_inherit=True)
    changed = next(each for each in source.nested_code(compiled) if each.co_name == _NAME)
    return changed.replace(co_name=code.co_name, co_qualname=code.co_qualname)
