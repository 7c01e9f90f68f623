import dataclasses

import numpy as np

from headrace._src.opkit.types import REALS
from tests.ops.table import Case, Gradient, Rejects, extremes, rand, values

NAMES = ["Cumsum", "Cumprod", "CumulativeLogsumexp"]
ZEROS = Gradient(not_second_derivative="it misses the terms in two zeros, as TensorFlow's does")

CASES = [
    *(
        Case(name, rand(2, 4, 3), axis, exclusive=exclusive, reverse=reverse)
        for name in NAMES
        for axis, exclusive, reverse in [(0, False, False), (1, True, False), (-1, True, True)]
    ),
    *(
        Case(
            "Cumprod",
            values([[2, 0, 3, 4], [0, 2, 3, 0]]),
            1,
            exclusive=each,
            reverse=each,
            gradient=ZEROS,
        )
        for each in (False, True)
    ),
    Case("Cumsum", rand(5), np.int64(0), reverse=True),
    *(Case("Cumsum", rand(0, 2), axis, exclusive=True) for axis in (0, 1)),
    *(Case(name, extremes(10, 3), 1, only=REALS) for name in NAMES[:2]),
    Case("CumulativeLogsumexp", values([-np.inf, -np.inf, 1, 1000, np.inf, np.inf]), 0),
    Rejects("Cumsum", rand(2), 1, match="axis"),
    Rejects("Cumsum", rand(2), [0], match="rank 0"),
    Rejects("Cumprod", rand(), 0, match="rank 1"),
]

for case in CASES:
    if case.name == "Cumprod":
        case.gradient = dataclasses.replace(
            case.gradient, not_complex_derivative="TensorFlow's rule is the one for reals"
        )
