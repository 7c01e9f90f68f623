import numpy as np

from tests.ops.table import Case, Rejects, rand

SHORT = ([[0, 0], [0, 1], [0, 2], [2, 0], [3, 0], [3, 1]], rand(6, low=0, high=3), [5, 3])
LONG = ([[row, at] for row in (0, 1, 3) for at in range(5)], rand(15, low=0, high=3), [4, 5])
EMPTY = (np.empty((0, 2), np.int64), rand(0), [2, 0])
DEEP = ([[0, 1, 0], [1, 0, 0], [1, 0, 1]], rand(3, low=0, high=2), [2, 2, 2])

CASES = [
    Case("EditDistance", *SHORT, *LONG),
    Case("EditDistance", *LONG, *SHORT, normalize=False),
    Case("EditDistance", *EMPTY, *SHORT),
    Case("EditDistance", *DEEP, *DEEP),
    Rejects("EditDistance", *SHORT, *DEEP, match="ranks"),
    Rejects("EditDistance", [[0]], rand(1), [1], [[0]], rand(1), [1], match="rank 2"),
]
