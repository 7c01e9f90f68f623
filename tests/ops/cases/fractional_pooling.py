import numpy as np

from tests.ops.table import Case, Rejects, rand, values

ROWS, COLUMNS = [0, 2, 3, 6], [0, 1, 3, 4, 7]
TIED = np.random.default_rng(0).integers(0, 2, (2, 6, 7, 2))
TIED[:, np.subtract(ROWS[1:], 1)[:, None], np.subtract(COLUMNS[1:], 1)] = 1  # In every cell.
POOLED = (2, 3, 4, 2)

CASES = [
    *(
        Case(
            name,
            rand(2, 13, 21, 2, low=-9, high=9),
            pooling_ratio=[1, *ratios, 1],
            pseudo_random=pseudo_random,
            overlapping=overlapping,
            deterministic=True,
            seed=seed,
            seed2=seed2,
        )
        for name in ("FractionalMaxPool", "FractionalAvgPool")
        for pseudo_random in (False, True)
        for ratios, overlapping, seed, seed2 in [((1.4, 2.6), False, 5, 0), ((1, 1.5), True, -3, 7)]
    ),
    Rejects("FractionalMaxPool", rand(1, 2, 2, 1), pooling_ratio=[1, 3, 1, 1], match="exceed"),
    Rejects("FractionalMaxPool", rand(1, 2, 2, 1), pooling_ratio=[1, 0.5, 1, 1], match="from 1"),
    Rejects("FractionalAvgPool", rand(1, 2, 2, 1), pooling_ratio=[1] * 4, seed=1, match="seeds"),
    *(
        Case(name, *inputs, rand(*POOLED, low=-9, high=9), ROWS, COLUMNS, overlapping=overlapping)
        for name, inputs in [
            ("FractionalMaxPoolGrad", [values(TIED), values(np.ones(POOLED))]),
            ("FractionalAvgPoolGrad", [[2, 6, 7, 2]]),
        ]
        for overlapping in (False, True)
    ),
    Rejects(
        "FractionalAvgPoolGrad", [2, 6, 7, 2], rand(*POOLED), [-1, 2, 3, 6], COLUMNS, match="rise"
    ),
]
