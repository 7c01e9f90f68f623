"""Assertions about ranks, shapes and dtypes. What is known now raises ValueError or TypeError."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace._src.api.checks.assertions import Assert
from headrace._src.api.integers import joined, known, shape_parts
from headrace._src.api.scopes import gives_operation
from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.core.tensor_shape import TensorShape


def _led_by(message: Any, text: str) -> str:
    return f"{message}. {text}" if message else text


def _require(holds: Any, message: Any, text: str, shown: list[Any]) -> None:
    if isinstance(holds, Tensor):
        Assert(holds, [_led_by(message, text), *shown])
    elif not holds:
        raise ValueError(" ".join([_led_by(message, text), *map(str, shown)]))


def _any_kind(x: Any) -> Any:
    return x if isinstance(x, Composite) else convert(x)


def _check_rank(
    x: Any, ranks: Iterable[Any], test: Callable[[Any, Any], Any], words: str, message: Any
) -> None:
    x, wanted = _any_kind(x), []
    for each in ranks:
        if convert(each).ndim:
            raise ValueError(f"a rank must be a scalar, got {each!r:.60}")
        wanted.append(known(each))
    if (rank := x.shape.rank) is None:
        rank = rank_of(x) if isinstance(x, Tensor) else raw.Size(x.dense_shape)
    holds: Any = False
    for each in wanted:
        holds = holds | test(rank, each)
    _require(holds, message, f"The tensor must have rank {words}", [*wanted, "but has rank", rank])


@gives_operation
def assert_rank(x: Any, rank: Any, message: Any = None, name: str | None = None) -> None:
    """Require this rank."""
    _check_rank(x, [rank], operator.eq, "exactly", message)


@gives_operation
def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: str | None = None) -> None:
    """Require this rank or a higher one."""
    _check_rank(x, [rank], operator.ge, "at least", message)


@gives_operation
def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: str | None = None) -> None:
    """Require one of these ranks."""
    _check_rank(x, ranks, operator.eq, "among", message)


def assert_scalar(tensor: Any, message: Any = None, name: str | None = None) -> None:
    """Require a tensor that is known to be a scalar."""
    shape = convert(tensor).shape
    _require(shape.rank == 0, message, "A scalar is needed, got the shape", [shape])


@gives_operation
def assert_shapes(
    shapes: Any,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> None:
    """Require each (tensor, pattern) to fit. Equal symbols in the patterns need equal sizes.

    A pattern holds integers, symbols, and None or "." for any size. It may start with `...` or "*".
    """
    sizes: dict[Any, Any] = {}
    for x, pattern in shapes.items() if isinstance(shapes, dict) else shapes:
        if pattern is None or (isinstance(pattern, TensorShape) and pattern.rank is None):
            continue
        if not isinstance(pattern, Iterable):
            raise ValueError(_led_by(message, f"A pattern must be iterable, got {pattern!r}"))
        x = _any_kind(x)
        for symbol, size in _matched(x, list(pattern), message):
            if isinstance(symbol, Tensor | int | np.integer) or str(symbol).isdigit():
                wanted = known(int(symbol) if isinstance(symbol, str) else symbol)
            elif (wanted := sizes.setdefault(symbol, size)) is size:
                continue
            shown = [wanted, "but it is", size]
            holds = wanted == size
            if isinstance(holds, Tensor) and data is not None:
                Assert(holds, data, summarize)
            else:
                _require(holds, message, f"In {x.shape}, the size {symbol!r:.40} must be", shown)


def _matched(x: Any, pattern: list[Any], message: Any) -> list[tuple[Any, Any]]:
    """Each entry of the pattern that says something, with the size that it speaks of."""

    def spells(symbol: Any, *choices: Any) -> bool:
        return not isinstance(symbol, Tensor) and symbol in choices

    is_open = bool(pattern) and spells(pattern[0], ..., "*")
    pattern = pattern[is_open:]
    if any(spells(symbol, ..., "*") for symbol in pattern):
        raise ValueError(_led_by(message, "Only a pattern's first entry may be `...` or '*'"))
    if len(pattern) > 1:
        (assert_rank_at_least if is_open else assert_rank)(x, len(pattern), message)
    elif not is_open:
        assert_rank_in(x, (0, 1), message)
        pattern = pattern or [1]
    shape = _shape(x)
    pairs = [(symbol, shape[at - len(pattern)]) for at, symbol in enumerate(pattern)]
    return [pair for pair in pairs if not spells(pair[0], None, ".")]


def _shape(x: Any) -> Any:
    """The sizes after a 1, so that a scalar counts as a vector of one element."""
    if isinstance(x, Tensor):
        sizes = shape_parts(x)
    else:
        is_known = x.shape.is_fully_defined()
        sizes = x.shape.as_list() if is_known else raw.Cast(x.dense_shape, DstT=dtypes.int32)
    return [1, *sizes] if isinstance(sizes, list) else joined([1], sizes)


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> None:
    """Raise TypeError unless the tensor has this dtype."""
    found, wanted = _any_kind(tensor).dtype, dtypes.as_dtype(tf_type)
    if found is not wanted:
        raise TypeError(_led_by(message, f"The dtype must be {wanted.name}, got {found.name}"))


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> None:
    """Raise TypeError unless the tensor has an integer dtype."""
    if not (found := convert(x).dtype).is_integer:
        raise TypeError(_led_by(message, f"The dtype must be an integer one, got {found.name}"))


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> DType:
    """The one floating dtype of the tensors and of `dtype`; float32 if there are none."""
    found = {each.dtype for each in tensors or () if each is not None}
    found |= set() if dtype is None else {dtypes.as_dtype(dtype)}
    if len(found) > 1 or not all(each.is_floating for each in found):
        names = ", ".join(sorted(each.name for each in found))
        raise ValueError(f"one floating dtype is needed, got {names}")
    return found.pop() if found else dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Raise TypeError unless this is a collection, and no tensor, array or string."""
    is_single = isinstance(values, TensorOperators | Composite | np.ndarray | str | bytes)
    if is_single or not isinstance(values, Iterable):
        raise TypeError(f"a list or another collection is needed, got {type(values).__name__}")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric
