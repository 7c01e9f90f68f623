"""Assertions about values. They fail at once if the values are known, else when they run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.api.casts import cast_dense
from headrace._src.api.idioms import listed
from headrace._src.api.integers import reduced_axes
from headrace._src.api.overrides import elementwise, overridable
from headrace._src.api.scopes import gives_operation
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.devices import DeviceTensor
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor, literal

_SHOWN = 3  # Elements of each tensor in a message, unless the caller chooses.


@gives_operation
def Assert(
    condition: Any, data: Any, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError, showing the tensors in `data`, unless the condition holds."""
    condition = cast_dense(condition, dtypes.bool_)
    if condition.ndim != 0:
        condition = raw.All(condition, reduced_axes(condition, None))
    shown = listed(data)
    raw.Assert(condition, shown or [""], summarize=_SHOWN if summarize is None else summarize)


def _require(
    test: Callable[..., Tensor],
    operands: dict[str, Tensor],
    claim: str,
    message: Any,
    summarize: int | None = None,
) -> None:
    """Assert that the test holds for every element of the operands."""
    values = [each._static_value for each in operands.values()]
    if current_trace() is not None and all(value is not None for value in values):
        known = zip(operands.items(), values, strict=True)
        tensors = {label: literal(np.asarray(value), x.dtype) for (label, x), value in known}
        with handled_by(None):
            return _check(test, tensors, claim, message, summarize)
    return _check(test, operands, claim, message, summarize)


def _check(
    test: Callable[..., Tensor],
    operands: dict[str, Tensor],
    claim: str,
    message: Any,
    summarize: int | None,
) -> None:
    results = test(*operands.values())
    holds = raw.All(results, reduced_axes(results, None))
    if current_trace() is None and not isinstance(holds, DeviceTensor) and holds:
        return None
    words = [] if message is None else [message]
    shown = [part for label, tensor in operands.items() for part in (f"{label} =", tensor)]
    return Assert(holds, [*words, f"Condition {claim} did not hold.", *shown], summarize)


def _compare(op: Any, symbol: str, x: Any, y: Any, message: Any, summarize: int | None) -> None:
    _require(op, {"x": convert(x), "y": convert(y)}, f"x {symbol} y", message, summarize)


def _comparison(public_name: str, op_name: str, symbol: str) -> Callable[..., Any]:
    def function(
        x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
    ) -> None:
        _compare(getattr(raw, op_name), symbol, x, y, message, summarize)

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"Raise InvalidArgumentError unless x {symbol} y everywhere."
    return gives_operation(overridable(function))


def _sign_check(public_name: str, op_name: str, symbol: str) -> Callable[..., Any]:
    def function(
        x: Any, message: Any = None, summarize: int | None = None, name: str | None = None
    ) -> None:
        op = getattr(raw, op_name)
        _require(lambda x: op(x, 0), {"x": convert(x)}, f"x {symbol} 0", message, summarize)

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"Raise InvalidArgumentError unless x {symbol} 0 everywhere."
    return gives_operation(function)


assert_equal = _comparison("assert_equal", "Equal", "==")
assert_greater = _comparison("assert_greater", "Greater", ">")
assert_greater_equal = _comparison("assert_greater_equal", "GreaterEqual", ">=")
assert_less = _comparison("assert_less", "Less", "<")
assert_less_equal = _comparison("assert_less_equal", "LessEqual", "<=")
assert_negative = _sign_check("assert_negative", "Less", "<")
assert_non_negative = _sign_check("assert_non_negative", "GreaterEqual", ">=")
assert_non_positive = _sign_check("assert_non_positive", "LessEqual", "<=")
assert_positive = _sign_check("assert_positive", "Greater", ">")


@gives_operation
@overridable
def assert_none_equal(
    x: Any, y: Any, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless x != y everywhere."""
    _compare(raw.NotEqual, "!=", x, y, message, summarize)


@gives_operation
@overridable
def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raise InvalidArgumentError unless |x - y| < atol + rtol * |y|. Both default to 10 ulps."""
    x = convert(x)
    real = x.dtype.real_dtype
    if not real.is_floating:
        raise ValueError(f"x must be floating or complex, got {x.dtype.name}")
    ulps = 10 * float(real._range.eps)
    operands = {
        "x": x,
        "y": convert(y, x.dtype),
        "rtol": convert(ulps if rtol is None else rtol, real),
        "atol": convert(ulps if atol is None else atol, real),
    }

    def is_near(x: Tensor, y: Tensor, rtol: Tensor, atol: Tensor) -> Tensor:
        return abs(x - y) < atol + rtol * abs(y)

    # As in TensorFlow, this one waits until it runs: the branch that holds it may never be taken.
    _check(is_near, operands, "|x - y| < atol + rtol * |y|", message, summarize)


@elementwise
def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """The same tensor. InvalidArgumentError if it holds a NaN or an infinity."""
    return raw.CheckNumerics(tensor, message=message)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Tensor:
    """The same tensor. InvalidArgumentError if it holds a NaN or an infinity."""
    return raw.CheckNumerics(convert(x), message=message)
