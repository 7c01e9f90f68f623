"""The names of the counter-based generators. Only Philox runs."""

import enum
import operator
from typing import Any

from headrace._src.opkit.philox import check_algorithm


class Algorithm(enum.Enum):
    """A generator of random bits. On a CPU, AUTO_SELECT is Philox."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def algorithm_number(alg: Any) -> int:
    """From a member, a name or a number. It refuses what we cannot run."""
    if isinstance(alg, str):
        names = {each.name.lower().replace("_", ""): each for each in Algorithm}
        alg = names.get(alg.strip().lower().replace("-", "").replace("_", ""), alg)
    if isinstance(alg, str):
        raise ValueError(f"alg must be 'philox', 'threefry' or 'auto_select', got {alg!r}")
    number = Algorithm(alg if isinstance(alg, Algorithm) else operator.index(alg)).value
    check_algorithm(number)
    return number
