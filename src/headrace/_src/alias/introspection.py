"""TensorFlow's private tools for decorating and listing Python functions, which libraries use."""

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.api.v1.spelling import either

contextmanager = contextlib.contextmanager


def _marking(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    """A decorator for TensorFlow's own docs and warnings. What it marks stays as it is."""
    return lambda marked: marked


deprecated = deprecated_arg_values = deprecated_args = deprecated_endpoints = _marking
keras_export = tf_export = _marking
silence = contextlib.nullcontext


def deprecated_argument_lookup(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    return either(old_name, old_value, new_name, new_value)


def make_decorator(target: Any, decorator_func: Any, *args: Any, **kwargs: Any) -> Any:
    return functools.update_wrapper(decorator_func, target)


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(obj: Any) -> ArgSpec:
    """What Python's own gave, before 3.11 dropped it, for the function under any decorators."""
    return ArgSpec(*inspect.getfullargspec(inspect.unwrap(obj))[:4])


def make_all(module_name: str) -> list[str]:
    """The module's names that its docstring marks with @@."""
    module = sys.modules[module_name]
    return [name for name in re.findall(r"@@(\w+)", module.__doc__ or "") if hasattr(module, name)]


def remove_undocumented(*args: Any, **kwargs: Any) -> None:
    """Leaves the names in place: hiding them changes no result."""
