"""Arrays of strings. They stay object arrays: NumPy's fixed-width bytes drop trailing NULs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array


def objects(items: Iterable[Any]) -> Array:
    """A vector of strings, or of any other objects."""
    return np.fromiter(items, object)


def elements(array: Array) -> list[Any]:
    """The elements in order, as Python objects."""
    return array.ravel().tolist()


def mapped(function: Callable[[Any], Any], array: Array, dtype: Any = object) -> Array:
    """`function` of each element. It is several times faster with a callable written in C."""
    return np.fromiter(map(function, elements(array)), dtype, array.size).reshape(array.shape)


def lengths_of(items: list[Any]) -> Array:
    return np.fromiter(map(len, items), np.int64, len(items))


def shown(text: bytes) -> str:
    """A string as messages show it."""
    return repr(text[:60])[1:] + ("..." if len(text) > 60 else "")
