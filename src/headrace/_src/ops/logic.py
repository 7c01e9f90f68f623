"""Comparisons, Boolean logic, and choosing between elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.opkit import Array, Shape, Spec, dtypes, op, raw
from headrace._src.opkit.elementwise import binary, broadcast_inputs, unary
from headrace._src.opkit.gradients import filled_like, no_gradients, unbroadcast
from headrace._src.opkit.shapes import broadcast, merge, merge_shapes, same_as_first
from headrace._src.opkit.types import ANY, FLOATS, NUMBERS, QUANTIZED, REALS

_MANY_STRINGS = 256
_COMPARISON = "x: T, y: T -> z: bool"
binary("Less", np.less, REALS, signature=_COMPARISON)
binary("LessEqual", np.less_equal, REALS, signature=_COMPARISON)
binary("Greater", np.greater, REALS, signature=_COMPARISON)
binary("GreaterEqual", np.greater_equal, REALS, signature=_COMPARISON)

_TEST = "x: T -> y: bool"
unary("IsNan", np.isnan, FLOATS, signature=_TEST, expand=lambda x: raw.NotEqual(x, x))
unary("IsInf", np.isinf, FLOATS, signature=_TEST, expand=lambda x: raw.Equal(raw.Abs(x), np.inf))
unary("IsFinite", np.isfinite, FLOATS, signature=_TEST, expand=lambda x: raw.Abs(x) < np.inf)


def _broadcasts(*shapes: Shape) -> bool:
    try:
        broadcast(*shapes)
    except InvalidArgumentError:
        return False
    return True


def _equality_shape(x: Spec, y: Spec, *, incompatible_shape_error: bool) -> Shape:
    if incompatible_shape_error or 0 in (x.rank, y.rank):
        return broadcast(x.shape, y.shape)
    if not _broadcasts(x.shape, y.shape):
        return ()
    return broadcast(x.shape, y.shape) if x.is_static and y.is_static else None


def _compare_strings(compare: Callable[..., Any], strings: Array, one: Array) -> Array:
    """Padding is one object many times over, so only the other objects are looked into."""
    flat = np.ascontiguousarray(strings).reshape(-1)
    addresses = np.frombuffer(flat.data, np.intp)
    result = np.full(flat.size, compare(one, one))
    others = np.flatnonzero(addresses != id(one.item()))
    result[others] = compare(flat[others], one)
    return result.reshape(strings.shape)


def _equality(name: str, compare: Callable[..., Any], if_incompatible: bool) -> None:
    def kernel(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Any:
        if not (incompatible_shape_error or _broadcasts(x.shape, y.shape)):
            return if_incompatible
        if x.dtype.names:
            return compare(x[x.dtype.names[0]], y[x.dtype.names[0]])
        if x.dtype.hasobject and y.ndim == 0 and x.size > _MANY_STRINGS:
            return _compare_strings(compare, x, y)
        return compare(x, y)

    def expand(x: Any, y: Any, *, incompatible_shape_error: bool) -> Any:
        if incompatible_shape_error:
            return None
        if _broadcasts(x.shape, y.shape):
            return defined(x, y)
        return raw.Const(value=np.array(if_incompatible), dtype=dtypes.bool_)

    types = NUMBERS | QUANTIZED | dtypes.bool_ | dtypes.string
    defined = op(_COMPARISON, name=name, T=types, widen=True)(kernel)
    defined.shape(_equality_shape)
    defined.expand(expand)


_equality("Equal", np.equal, False)
_equality("NotEqual", np.not_equal, True)


@op(_COMPARISON, T=FLOATS, widen=True)
def ApproximateEqual(x: Array, y: Array, *, tolerance: float = 1e-5) -> Array:
    """Whether elements differ by the tolerance or less."""
    return np.abs(x - y) <= tolerance


@ApproximateEqual.shape
def _approximate_shape(x: Spec, y: Spec) -> Shape:
    return merge_shapes(x.shape, y.shape)


@ApproximateEqual.expand
def _approximate_expand(x: Any, y: Any, *, tolerance: float) -> Any:
    return raw.Abs(x - y) <= tolerance


@op("x: bool, y: bool -> z: bool")
def LogicalAnd(x: Array, y: Array) -> Array:
    return x & y


@op("x: bool, y: bool -> z: bool")
def LogicalOr(x: Array, y: Array) -> Array:
    return x | y


@op("x: bool -> y: bool")
def LogicalNot(x: Array) -> Array:
    return ~x


LogicalAnd.shape(broadcast_inputs)
LogicalOr.shape(broadcast_inputs)
LogicalNot.shape(same_as_first)


@op("condition: bool, t: T, e: T -> output: T", T=ANY)
def SelectV2(condition: Array, if_true: Array, if_false: Array) -> Array:
    """Elements of one tensor or the other. All three inputs broadcast."""
    return np.where(condition, if_true, if_false)


SelectV2.shape(broadcast_inputs)
SelectV2.gradient("t")(
    lambda grad, condition, like_t: unbroadcast(SelectV2(condition, grad, 0), like_t)
)
SelectV2.gradient("e")(
    lambda grad, condition, like_e: unbroadcast(SelectV2(condition, 0, grad), like_e)
)


@op("condition: bool, t: T, e: T -> output: T", T=ANY)
def Select(condition: Array, if_true: Array, if_false: Array) -> Array:
    """As SelectV2 without broadcasting, but a vector picks rows and a scalar picks a tensor."""
    if condition.ndim == 0:
        return if_true if condition else if_false
    aligned = condition.reshape(condition.shape + (1,) * (if_true.ndim - condition.ndim))
    return np.where(aligned, if_true, if_false)


@Select.shape
def _select_shape(condition: Spec, if_true: Spec, if_false: Spec) -> Shape:
    shape = merge_shapes(if_true.shape, if_false.shape, what="the shapes of both choices")
    if not condition.shape or (len(condition.shape) == 1 and shape is None):
        return shape
    if len(condition.shape) == 1 and shape:
        rows = merge(condition.shape[0], shape[0], "the counts of conditions and of rows")
        return (rows, *shape[1:])
    return merge_shapes(condition.shape, shape, what="the shapes of the condition and the choices")


@Select.expand
def _select_expand(condition: Any, if_true: Any, if_false: Any) -> Any:
    if 0 < condition.rank < if_true.rank:
        condition = raw.Reshape(condition, [-1] + [1] * (if_true.rank - 1))
    return raw.SelectV2(condition, if_true, if_false)


Select.gradient("t")(lambda grad, condition: Select(condition, grad, filled_like(grad, 0)))
Select.gradient("e")(lambda grad, condition: Select(condition, filled_like(grad, 0), grad))
no_gradients("Less LessEqual Greater GreaterEqual Equal NotEqual ApproximateEqual")
no_gradients("LogicalAnd LogicalOr LogicalNot")
