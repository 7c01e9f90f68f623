"""Works out how many rounds a loop has, and what its counters are in each of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.passes.rewriter import Rewriter
from headrace._src.passes.rounds import over_rounds
from headrace._src.passes.scan_lists import NoPlan, require

# Counts of rounds that are tried in turn. A plan has tables with an entry for each round.
_ROUND_LIMITS = 1 << 8, 1 << 14, 1 << 20


def passes_through(body: Function, position: int) -> bool:
    return body.results[position] is body.parameters[position]


def counted(
    loop: Node, inputs: Sequence[Any], expands: Callable[[Node], bool] | None
) -> tuple[int, dict[int, Array]]:
    """The count, and by position each counter's value before each round and after the last.

    A counter goes up in equal steps, or follows from such, as a test made in the body does.
    """
    body, test, arguments = loop.attrs["body"], Rewriter({}, expands), []
    starts: dict[int, Array] = {}
    for position, value in enumerate(inputs):
        known = value.constant if isinstance(value, Value) else None
        if known is not None and passes_through(body, position):
            arguments.append(test.constant(known, value.dtype))
            continue
        spec = value if isinstance(value, Value) else body.parameters[position]
        arguments.append(test.parameter(Spec(spec.dtype, spec.shape)))
        if known is not None and not value.rank and (spec.dtype.is_integer or spec.dtype.is_bool):
            starts[position] = known
    steps = {at: step for at in starts if (step := _step(body, at)) is not None}
    others = [at for at in starts if at not in steps]
    own = Function(body.name, body.parameters, body.nodes, [body.results[at] for at in others])
    following = test.inline(own.pruned(), arguments) if others else []
    (goes_on,) = test.inline(loop.attrs["cond"], arguments)
    require(goes_on.dtype is dtypes.bool_)
    for limit in _ROUND_LIMITS:
        found = {arguments[at]: _stepped(starts[at], step, limit) for at, step in steps.items()}
        for at, value in zip(others, following, strict=True):
            if (values := over_rounds(value, found, limit)) is not None:
                found[arguments[at]] = np.append(starts[at], values[:-1])
        answers = over_rounds(goes_on, found, limit)
        if answers is None or not answers[0]:
            break
        if not answers.all():
            count = int(answers.argmin())
            places = [at for at in starts if arguments[at] in found]
            return count, {at: found[arguments[at]][: count + 1].copy() for at in places}
    raise NoPlan


def _stepped(start: Array, step: int, count: int) -> Array:
    """Wraps as the counter's dtype does. With mixed signs, NumPy would turn to floats."""
    gains = np.arange(count, dtype=np.uint64) * np.uint64(step % 2**64)
    return (gains + start.astype(np.uint64)).astype(start.dtype)


def _step(body: Function, position: int) -> int | None:
    """What each round adds to the variable, if that is always the same."""
    result = body.results[position]
    if not result.dtype.is_integer or result.op not in ("Add", "AddV2", "Sub"):
        return None
    counter, step = result.inputs
    if counter is not body.parameters[position] or step.constant is None or step.rank:
        return None
    return int(step.constant) * (-1 if result.op == "Sub" else 1)
