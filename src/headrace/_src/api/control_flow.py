"""Branches and loops as functions. Eagerly they are Python's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.function.branches import as_predicate, chosen
from headrace._src.function.loops import looped
from headrace._src.function.python_flow.conversion import converted_if_wanted
from headrace._src.structures import nest


def _callables(*functions: Any) -> list[Callable[..., Any]]:
    for function in functions:
        if not callable(function):
            raise TypeError(f"a branch or a loop needs a callable, got {function!r:.80}")
    return list(map(converted_if_wanted, functions))


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """What `true_fn()` gives if `pred` holds, else what `false_fn()` gives."""
    functions = _callables(true_fn, false_fn)
    if current_trace() is None:
        return functions[0 if pred else 1]()
    predicate = convert(pred)
    if predicate.dtype.is_integer or predicate.dtype.is_floating:
        predicate = raw.NotEqual(predicate, 0)
    return chosen(as_predicate(predicate), functions)


def case(
    pred_fn_pairs: Any,
    default: Any = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """What the function of the first true predicate gives. Without `default`, the last is that."""
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    predicates = [convert(predicate) for predicate, _ in pairs]
    if any(predicate.dtype is not dtypes.bool_ for predicate in predicates):
        raise TypeError("each predicate must be a bool tensor")
    functions = _callables(*(each for _, each in pairs), *([] if default is None else [default]))
    if predicates and (exclusive or default is None):
        count = raw.Sum(raw.Cast(raw.Pack(predicates), DstT=dtypes.int32), 0)
        if exclusive:
            raw.Assert(count <= 1, ["more than one predicate is true:", count])
        if default is None:
            raw.Assert(count >= 1, ["no predicate is true, and there is no default"])

    def from_position(position: int) -> Any:
        if position == len(functions) - 1:
            return functions[position]()
        return cond(predicates[position], functions[position], lambda: from_position(position + 1))

    result = from_position(0)
    is_single = not strict and isinstance(result, list | tuple) and len(result) == 1
    return result[0] if is_single else result


def switch_case(
    branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case"
) -> Any:
    """What the function with this number gives. Any other number takes `default`, or the last."""
    if not isinstance(branch_index, Tensor) or not branch_index.dtype.is_integer:
        raise TypeError(f"branch_index must be an integer tensor, got {branch_index!r:.80}")
    if not branch_fns:
        raise ValueError("there must be at least one branch")
    if not isinstance(branch_fns, Mapping):
        is_numbered = isinstance(branch_fns[0], tuple)
        pairs = list(branch_fns if is_numbered else enumerate(branch_fns))
    else:
        pairs = list(branch_fns.items())
    if sorted(number for number, _ in pairs) != list(range(len(pairs))):
        raise ValueError(f"the branches must be numbered from 0 to {len(pairs) - 1}, each once")
    ordered = [function for _, function in sorted(pairs, key=lambda pair: pair[0])]
    functions = _callables(*ordered, *([] if default is None else [default]))
    if current_trace() is None:
        index = int(branch_index)
        return functions[index if 0 <= index < len(functions) else -1]()
    if branch_index.dtype is not dtypes.int32:
        wide = raw.Cast(branch_index, DstT=dtypes.int64)
        branch_index = raw.Cast(raw.ClipByValue(wide, -1, len(functions)), DstT=dtypes.int32)
    return chosen(branch_index, functions, is_case=True)


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """The loop variables after `body` has replaced them for as long as `cond` held."""
    test, step = _callables(cond, body)
    if parallel_iterations < 1:
        raise TypeError(f"parallel_iterations must be above 0, got {parallel_iterations}")
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"loop_vars must be a list or a tuple, got {loop_vars!r:.80}")
    limit = None if maximum_iterations is None else convert(maximum_iterations)
    if limit is not None and limit.shape.rank:
        raise ValueError(f"maximum_iterations must be a scalar, got the shape {limit.shape}")
    if current_trace() is None:
        return _eager_loop(test, step, loop_vars, limit)
    count = len(loop_vars)

    def goes_on(index: Tensor, *state: Any) -> Any:
        is_due = as_predicate(test(*state))
        return is_due if limit is None else is_due & (index < limit)

    final = looped(
        goes_on,
        lambda index, *state: [index + 1, *_as_state(step(*state), count)],
        [convert(0, hint=None if limit is None else limit.dtype), *loop_vars],
        ["the count", *(f"loop variable {position}" for position in range(count))],
        [
            None,
            *([None] * count if shape_invariants is None else _as_state(shape_invariants, count)),
        ],
    )[1:]
    if not back_prop:
        final = nest.map_structure(raw.StopGradient, final, expand_composites=True)
    return nest.pack_sequence_as(loop_vars, nest.flatten(final))


def _as_state(value: Any, count: int) -> Sequence[Any]:
    state = value if isinstance(value, list | tuple) else [value]
    if len(state) != count:
        if count == 1:
            return [value]
        raise ValueError(f"there are {count} loop variables, but the body gave {len(state)}")
    return state


def _eager_loop(test: Any, step: Any, loop_vars: Any, limit: Tensor | None) -> Any:
    state, steps = loop_vars, 0
    while (limit is None or steps < int(limit)) and test(*state):
        result, steps = step(*state), steps + 1
        state = _as_state(result, len(loop_vars))
        state = state if state is result or isinstance(loop_vars, list) else tuple(state)
        nest.assert_same_structure(list(loop_vars), list(state), check_types=False)
    return nest.map_structure(lambda x: x if isinstance(x, Composite) else convert(x), state)
