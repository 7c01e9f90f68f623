"""Python's operators on the values of the IR, for expansions and rewrite rules."""

from collections.abc import Callable
from typing import Any

from headrace._src.core.registry import raw


def _forward(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: getattr(raw, name)(self, other)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: getattr(raw, name)(other, self)


class Operators:
    __slots__ = ()
    __array_ufunc__ = None  # So that `array + tensor` comes here, not to NumPy.

    __add__, __radd__ = _forward("AddV2"), _reflected("AddV2")
    __sub__, __rsub__ = _forward("Sub"), _reflected("Sub")
    __mul__, __rmul__ = _forward("Mul"), _reflected("Mul")
    __truediv__, __rtruediv__ = _forward("RealDiv"), _reflected("RealDiv")
    __and__, __or__ = _forward("LogicalAnd"), _forward("LogicalOr")
    __lt__, __le__ = _forward("Less"), _forward("LessEqual")
    __gt__, __ge__ = _forward("Greater"), _forward("GreaterEqual")

    def __neg__(self) -> Any:
        return raw.Neg(self)

    def __invert__(self) -> Any:
        return raw.LogicalNot(self)
