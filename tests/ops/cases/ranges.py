import numpy as np

from headrace._src.opkit.types import FLOATS, WIDE_FLOATS
from tests.ops.table import Case, Rejects, values


def bits(x):
    return [x.view(np.uint8)]


CASES = [
    *(Case("Range", *map(values, row)) for row in [(0, 5, 1), (7, -4, -3), (2, 2, 1), (2, 2, -1)]),
    Case("Range", [0], [3], [1]),
    Case("Range", -(2**31), 2**31 - 1, 2**30),
    Case("Range", *np.int64([2**62, 2**62 + 3, 1])),
    *(
        Case("Range", *map(values, row), only=FLOATS, canonical=bits)
        for row in [(0, 0.3, 0.1), (1, 1.3, 0.1), (0.1, 100, 0.7), (1, 0, -1 / 49)]
    ),
    Rejects("Range", 0, 3, 0, match="not be 0"),
    Rejects("Range", 3, 0, 1, match="lead from"),
    Rejects("Range", [0, 1], 3, 1, match="scalar"),
    Rejects("Range", *np.float32([0, np.nan, 1]), match="lead from"),
    Rejects("Range", *np.float32([0, np.inf, 1]), match="count of steps"),
    Rejects("Range", *np.int64([0, 2**50, 1]), match="limit", error="ResourceExhaustedError"),
    *(
        Case("LinSpace", values(-1.3), values(7.1), count, only=WIDE_FLOATS, canonical=bits)
        for count in (1, 2, 50, np.int64(7))
    ),
    Rejects("LinSpace", values(0), values(1), 0, match="positive"),
    Rejects("LinSpace", values([0]), values(1), 2, match="rank 0"),
]
