"""Default arguments for a block of layers."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

NAMES_ITS_NODES = True
_defaults: contextvars.ContextVar[Mapping[Any, Any]] = contextvars.ContextVar("arg_scope")


def add_arg_scope(func: Callable[..., Any]) -> Any:
    """Let `arg_scope` give the function keywords."""

    @functools.wraps(func)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **_defaults.get({}).get(func, {}) | kwargs)

    wrapper._scoped = func  # type: ignore[attr-defined]
    return wrapper


@contextlib.contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[dict[Any, Any]]:
    """Give these functions these keywords, or go back to a scope that an earlier block gave."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("a scope that is opened again takes no keywords")
        scope = dict(list_ops_or_scope)
    else:
        scope = dict(_defaults.get({}))
        for function in list_ops_or_scope:
            if not hasattr(function, "_scoped"):
                raise ValueError(f"{function!r} is not decorated with add_arg_scope")
            scope[function._scoped] = scope.get(function._scoped, {}) | kwargs
    token = _defaults.set(scope)
    try:
        yield scope
    finally:
        _defaults.reset(token)
