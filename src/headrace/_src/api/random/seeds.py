"""How the global seed and an op's own seed become the op's pair of seed attributes."""

import operator
import random
import weakref
from typing import Any

from headrace._src.core import eager
from headrace._src.core.handlers import current_trace

_LARGEST = 2**31 - 1
_STAND_IN = 87654321  # For the global seed, when only the op has one.


class _Global:
    seed: int | None = None
    op_seeds = random.Random()  # For eager ops that have none of their own.


# A seed that is set while a function is traced holds only until that trace ends.
_traced: "weakref.WeakKeyDictionary[Any, int | None]" = weakref.WeakKeyDictionary()


def set_seed(seed: Any) -> None:
    """Set the global seed, or clear it with None, and start every seeded stream afresh."""
    seed = None if seed is None else operator.index(seed)
    if (trace := current_trace()) is not None and trace.root.is_graph:
        trace.root.seed = seed
        return
    if trace is not None:
        _traced[trace] = seed
        return
    _Global.seed, _Global.op_seeds = seed, random.Random(seed)
    eager.resources.reset_nodes()


def get_seed(op_seed: Any) -> tuple[int, int] | tuple[None, None]:
    """The pair of seeds for an op that is given this one."""
    first, trace = _Global.seed, current_trace()
    if trace is not None and trace.root.is_graph:
        first = trace.root.seed
    elif trace is not None:
        first = [first, *(seed for each, seed in _traced.items() if each.is_open)][-1]
    if op_seed is None:
        if first is None:
            return None, None
        op_seed = _Global.op_seeds.randint(0, _LARGEST) if trace is None else next(trace.seeds)
    pair = (_STAND_IN if first is None else first) % _LARGEST, operator.index(op_seed) % _LARGEST
    return (0, _LARGEST) if pair == (0, 0) else pair  # To the op, two zeros mean no seed.


def seed_attrs(op_seed: Any) -> dict[str, Any]:
    first, second = get_seed(op_seed)
    return {} if first is None else {"seed": first, "seed2": second}
