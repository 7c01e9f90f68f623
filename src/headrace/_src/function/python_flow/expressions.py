"""`and`, `or`, `not`, conditional expressions and built-in functions, for traced tensors too."""

import builtins
import functools
from collections.abc import Callable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.function.branches import as_predicate, chosen
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.state.variable import Variable

Deferred = Callable[[], Any]


def is_traced(value: Any) -> bool:
    """Whether the value is not known until the trace runs."""
    is_variable = isinstance(value, Variable) and current_trace() is not None
    return is_variable or isinstance(value, SymbolicTensor)


def choice(condition: Any, if_true: Deferred, if_false: Deferred) -> Any:
    if is_traced(condition):
        return chosen(as_predicate(condition), [if_true, if_false])
    return if_true() if condition else if_false()


def conjunction(first: Deferred, *rest: Deferred) -> Any:
    value = first()
    return choice(value, lambda: conjunction(*rest), lambda: value) if rest else value


def disjunction(first: Deferred, *rest: Deferred) -> Any:
    value = first()
    return choice(value, lambda: value, lambda: disjunction(*rest)) if rest else value


def negation(value: Any) -> Any:
    return raw.LogicalNot(value) if is_traced(value) else not value


def chain(first: Deferred, test: Callable[[Any, Any], Any], second: Deferred, *rest: Any) -> Any:
    """`a < b < c`, with each operand computed at most once."""
    left, right = first(), second()
    if not rest:
        return test(left, right)
    return conjunction(lambda: test(left, right), lambda: chain(lambda: right, *rest))


def _length(value: Any, /) -> Any:
    dims = value._dims if is_traced(value) else ()
    return shape_of(convert(value))[0] if dims is None or dims[:1] == (None,) else len(value)


def _range(*bounds: Any) -> Any:
    if not any(map(is_traced, bounds)):
        return range(*bounds)
    full = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)
    start, stop, step = convert_alike(*full[:3])
    # The op refuses bounds in the wrong order, where Python gives nothing.
    return raw.Range(start, raw.SelectV2((stop < start) ^ (step < 0), start, stop), step)


def _cast(plain: Any, dtype: dtypes.DType) -> Any:
    def cast(*args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs or not is_traced(args[0]):
            return plain(*args, **kwargs)
        if args[0].dtype is dtypes.string:
            return raw.StringToNumber(args[0], out_type=dtype)
        return raw.Cast(args[0], DstT=dtype)

    return cast


def _extreme(plain: Any, pairwise: str, reduction: str) -> Any:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not any(map(is_traced, args)):
            return plain(*args, **kwargs)
        if len(args) == 1 and args[0].shape.rank == 1:
            return getattr(raw, reduction)(args[0], 0)
        if len(args) == 1 or any(x._dims != () for x in args if isinstance(x, TensorOperators)):
            raise ValueError(f"{plain.__name__}() takes one traced vector, or several scalars")
        return functools.reduce(getattr(raw, pairwise), args)

    return extreme


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    if not is_traced(items):
        return sorted(items, key=key, reverse=reverse)
    keys = convert(items) if key is None else key(items)  # As in TensorFlow, of the whole vector.
    if items.shape.rank != 1 or keys.shape.rank != 1:
        raise ValueError("sorted() takes a traced vector, and a key that gives a vector for it")
    if not reverse:  # The op puts the largest first, and keeps equal ones in their order.
        items, keys = items[::-1], keys[::-1]
    result = raw.GatherV2(items, raw.TopKV2(keys, shape_of(keys)[0])[1], 0)
    return result if reverse else result[::-1]


# By identity, since a callable need not be hashable.
BUILTINS = {
    id(builtins.len): _length,
    id(builtins.range): _range,
    id(builtins.sorted): _sorted,
    id(builtins.int): _cast(int, dtypes.int32),
    id(builtins.float): _cast(float, dtypes.float32),
    id(builtins.max): _extreme(max, "Maximum", "Max"),
    id(builtins.min): _extreme(min, "Minimum", "Min"),
}
