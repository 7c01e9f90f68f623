"""Public functions that are one elementwise op and nothing more."""

from collections.abc import Callable
from typing import Any

from headrace._src.api.overrides import elementwise
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

Public = Callable[..., Any]


def _described(function: Public, name: str, summary: str) -> Public:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


def unary(public_name: str, op_name: str, summary: str) -> Public:
    """`function(x, name=None)`."""

    def dense(x: Any, name: str | None = None) -> Any:
        return getattr(raw, op_name)(convert(x))

    general = elementwise(_described(dense, public_name, summary))

    def function(x: Any, name: str | None = None) -> Any:
        return getattr(raw, op_name)(x) if type(x) is Tensor else general(x)

    return _described(function, public_name, summary)


def binary(public_name: str, op_name: str, summary: str) -> Public:
    """`function(x, y, name=None)`."""

    def dense(x: Any, y: Any, name: str | None = None) -> Any:
        return getattr(raw, op_name).pair(x, y)

    general = elementwise(_described(dense, public_name, summary))

    def function(x: Any, y: Any, name: str | None = None) -> Any:
        if type(x) is Tensor and type(y) in (Tensor, float, int):
            return getattr(raw, op_name).pair(x, y)
        return general(x, y)

    return _described(function, public_name, summary)
