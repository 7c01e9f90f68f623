"""Lets a function that is written for dense tensors take ragged and sparse ones too."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from headrace._src.core.composite import Composite
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])
_ORDINARY = {Tensor, int, float, bool, str, type(None)}


def _is_special(value: Any) -> bool:
    if type(value) is list or type(value) is tuple:
        return any(isinstance(member, Composite) and _is_special(member) for member in value)
    return isinstance(value, Composite) and not isinstance(value, IndexedSlices)


def _redirecting(function: Any, handler: str) -> Any:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and _ORDINARY.issuperset(map(type, args)):
            return function(*args)
        if any(map(_is_special, args)) or (kwargs and any(map(_is_special, kwargs.values()))):
            # By name, since the handlers are written with the functions that they stand in for.
            module = importlib.import_module("headrace._src.api.composites.handlers")
            return getattr(module, handler)(
                function, inspect.signature(function).bind(*args, **kwargs)
            )
        return function(*args, **kwargs)

    return wrapper


def elementwise(function: Function) -> Function:
    """For a function of each element by itself: it runs on the values, and the structure stays."""
    return _redirecting(function, "on_values")


def overridable(function: Function) -> Function:
    """For a function that has a version of its own for such tensors, found by its name."""
    return _redirecting(function, "by_name")
